"""Sends some parts of a rank's row to its counterparts, exactly or through the codec."""

from __future__ import annotations

import functools
from typing import Any, Sequence

import torch

from ..codecs import VALUE_TYPES, Codec
from ..shards import Shard, cut_into_shards
from ..transfer import row_bytes_for
from .peers import Peers


def lengths_of(parts: Sequence[Any]) -> tuple[int, ...]:
    return tuple(part.numel() for part in parts)


def joined(parts: Sequence[Any], row: Any) -> Any:
    """The row itself, if the parts fill it."""
    if sum(lengths_of(parts)) == len(row):
        return row
    return torch.cat(list(parts)) if parts else row[:0]


def can_shrink(tensor: Any, bits: int) -> bool:
    return tensor.dtype in VALUE_TYPES and bits < 8 * tensor.element_size()


class Encoder:
    def __init__(self, codec: Codec, peers: Peers, bits: int, number: int) -> None:
        self.bits = bits
        self._codec, self._device = codec, peers.device
        self._seed = (peers.rank + 1) * 0x9E3779B9 + (number << 30)  # Ranks and encoders must round independently.
        self._layout = functools.lru_cache(maxsize=4096)(self._cut)

    def _cut(self, lengths: tuple[int, ...]) -> Shard:
        return cut_into_shards(lengths, self.bits, 1, self._device)[0]

    def empty_wires(self, parts: Sequence[Any], count: int) -> Any:
        size = self._layout(lengths_of(parts)).wire_bytes if parts else 0
        return torch.zeros(count, row_bytes_for(size), dtype=torch.uint8, device=self._device)

    def encode(self, parts: Sequence[Any]) -> Any:
        (wire,) = self.empty_wires(parts, 1)
        if parts:
            self._seed += 1
            self._codec.encode(self._layout(lengths_of(parts)), torch.cat(list(parts)), self._seed & 0xFFFFFFFF, wire)
        return wire

    def add_decoded(self, wires: Any, parts: Sequence[Any]) -> None:
        """Adds the sum of the rows of `wires` to the parts."""
        if lengths := lengths_of(parts):
            sums = torch.empty(sum(lengths), dtype=torch.float32, device=self._device)
            self._codec.decode_sum(self._layout(lengths), wires, 1.0, sums)
            for part, values in zip(parts, sums.split(lengths)):
                part.add_(values)
