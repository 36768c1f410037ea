"""What the codecs in torch ops share: bits and bytes in tensors of int64."""

from __future__ import annotations

from typing import Any

import torch

COLUMNS = 8
WORD = 0xFFFFFFFF
NAN_SCALE = 0x7FC0


def mix(x: Any) -> Any:
    x = ((x ^ (x >> 16)) * 0x85EBCA6B) & WORD
    x = ((x ^ (x >> 13)) * 0xC2B2AE35) & WORD
    return x ^ (x >> 16)


def split(numbers: Any, width: int, count: int) -> Any:
    """Cuts each number of the last dimension into `count` of `width` bits, the lowest first."""
    shifts = torch.arange(count, device=numbers.device) * width
    return ((numbers.unsqueeze(-1) >> shifts) & ((1 << width) - 1)).flatten(-2)


def join(numbers: Any, width: int, count: int) -> Any:
    """The reverse of split."""
    shifts = torch.arange(count, device=numbers.device) * width
    return (numbers.reshape(*numbers.shape[:-1], -1, count) << shifts).sum(-1)


def as_floats(words: Any) -> Any:
    return (words - ((words >> 31) << 32)).to(torch.int32).view(torch.float32)
