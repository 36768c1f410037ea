"""Measures on a sample of a bucket how far a rank's own gradients are from the mean of all."""

from __future__ import annotations

import functools
from typing import Any

import torch

from . import library
from .devices import Cpu

_SAMPLED_VALUES = 8192  # Of each bucket, at least.


@functools.lru_cache(maxsize=1024)
def _places(sizes: tuple[int, ...], device: Any) -> tuple[Any, int]:
    """Evenly through the tensors that a codec would round, and the stride between them."""
    # Odd, so that it meets every column of a matrix of the usual widths.
    stride = sum(size for size in sizes if size >= library.SMALL_TENSOR_VALUES) // _SAMPLED_VALUES | 1
    parts, start = [torch.zeros(0, dtype=torch.int64, device=device)], 0
    for size in sizes:
        if size >= library.SMALL_TENSOR_VALUES:
            parts.append(torch.arange(start, start + size, stride, device=device))
        start += size
    return torch.cat(parts), stride


class SpreadSample:
    def __init__(self, buffer: Any, sizes: tuple[int, ...], device: Cpu) -> None:
        """Before the exchange."""
        self._buffer, self._device = buffer, device
        self._places, self._stride = _places(sizes, buffer.device)
        self._own = buffer.index_select(0, self._places)

    def products(self) -> Any:
        """After the exchange: the last two fields of a BucketTiming, as a tensor."""
        own = self._device.used_here(self._own).float()
        difference = own - self._buffer.index_select(0, self._places)
        return torch.stack([(own * own).sum(), (own * difference).sum()]) * self._stride
