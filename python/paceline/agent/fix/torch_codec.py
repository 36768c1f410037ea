"""src/codec/block.h in torch ops, bit for bit, for devices that have no kernels of ours."""

from __future__ import annotations

from typing import Any, Iterator

import torch

from . import torch_rotation
from .shards import Shard
from .torch_bits import COLUMNS, NAN_SCALE, WORD, as_floats, join, mix, split

_BLOCK = 64
_EXACT_BITS = 32
_MOST_BLOCKS = 1 << 14  # At a time, which bounds the temporary tensors.


def _pieces(shard: Shard) -> Iterator[tuple[int, slice, slice, int]]:
    """Yields a first block, its values and those of the blocks after it, their bytes, and their bits."""
    for first_block, first_value, values, first_byte, bits in shard.segments:
        if bits in torch_rotation.WIDTHS:
            continue
        record = _BLOCK * bits // 8 + (0 if bits == _EXACT_BITS else 2)
        blocks = -(-values // _BLOCK)
        for start in range(0, blocks, _MOST_BLOCKS):
            stop = min(blocks, start + _MOST_BLOCKS)
            of_values = slice(first_value + start * _BLOCK, first_value + min(values, stop * _BLOCK))
            yield first_block + start, of_values, slice(first_byte + start * record, first_byte + stop * record), bits


def _regroup(numbers: Any, width: int, new_width: int) -> Any:
    common = 2 if 6 in (width, new_width) else min(width, new_width)
    return join(split(numbers, common, width // common), common, new_width // common)


def _encode(blocks: Any, first_block: int, bits: int, seed: int) -> Any:
    words = blocks.view(torch.int32).long()
    if bits == _EXACT_BITS:
        return split(words, 8, 4)
    scale = (((words & 0x7FFFFFFF).amax(1, keepdim=True) + 0xFFFF + 16) >> 16).clamp(min=0x0F80)
    overflowed = scale >= 0x7F80
    scale = scale.masked_fill(overflowed, NAN_SCALE)
    # A tensor over a tensor, since torch divides a number by multiplying with a reciprocal.
    gain = blocks.new_full(scale.shape, ((1 << (bits - 1)) - 1) << 16) / as_floats(scale << 16)
    steps = (blocks * gain).masked_fill(overflowed, 0).long()
    numbers = torch.arange(first_block, first_block + len(blocks), device=blocks.device).unsqueeze(1)
    place = (mix(seed) + numbers * 0x9E3779B9) & WORD
    noise = ((mix(place) + torch.arange(_BLOCK, device=blocks.device) * mix(place ^ WORD)) & WORD) >> 16
    codes = (steps + noise + (1 << (bits + 15))) >> 16
    columns = _regroup(codes.view(-1, _BLOCK // COLUMNS, COLUMNS).transpose(1, 2), bits, 8)
    return torch.cat([split(scale, 8, 2), *(word.flatten(1) for word in columns.split(4, 2))], 1)


def _decode(data: Any, bits: int, factor: float) -> Any:
    factor32 = torch.tensor(factor, dtype=torch.float32, device="cpu")
    if bits == _EXACT_BITS:
        return as_floats(join(data.long(), 8, 4)) * factor32.item()
    records = data.long().view(-1, 2 + _BLOCK * bits // 8)
    step = as_floats(join(records[:, :2], 8, 2) << 16) * (factor32 / ((1 << (bits - 1)) - 1)).item()
    words = [word.reshape(len(records), COLUMNS, -1) for word in records[:, 2:].split(4 * COLUMNS, 1)]
    codes = _regroup(torch.cat(words, 2), 8, bits).transpose(1, 2).flatten(1)
    return ((codes - (1 << (bits - 1))).float() * step).flatten()


class TorchCodec:
    def encode(self, shard: Shard, values: Any, seed: int, wire: Any) -> None:
        torch_rotation.encode(shard, values, seed, wire)
        for first_block, of_values, of_wire, bits in _pieces(shard):
            piece = values[of_values].float()
            blocks = torch.nn.functional.pad(piece, (0, -len(piece) % _BLOCK)).view(-1, _BLOCK)
            wire[of_wire] = _encode(blocks, first_block, bits, seed).flatten()

    def decode_sum(self, shard: Shard, wires: Any, factor: float, values: Any) -> None:
        torch_rotation.decode_sum(shard, wires, factor, values)
        for _, of_values, of_wire, bits in _pieces(shard):
            total = _decode(wires[0, of_wire], bits, factor)
            for wire in wires[1:]:
                total += _decode(wire[of_wire], bits, factor)
            values[of_values] = total[: of_values.stop - of_values.start]
