"""src/codec/rotation.h in torch ops, bit for bit. Each function handles a shard's segments of 2 bits and 1."""

from __future__ import annotations

from typing import Any, Iterator, NamedTuple

import torch

from .shards import Shard
from .torch_bits import COLUMNS, NAN_SCALE, WORD, as_floats, join, mix, split

WIDTHS = (2, 1)
_VALUES = 256
_SEED_BYTES = 4
_GOLDEN = 0x9E3779B9
_FIXED_KEY = 1
_INNER, _OUTER = 3.0, 10.0
_SQUARED_BOUNDARY = 0.9635
_SMALLEST_SQUARED_NORM = 2.0**-110
_ENDS_WIDE = (1, 2, 4, 8, 16, 32, 64, 128)
_STARTS_WIDE = (64, 128, 1, 2, 4, 8, 16, 32)
_MOST_BLOCKS = 1 << 12  # At a time, which bounds the temporary tensors.


class _Piece(NamedTuple):
    numbers: range  # Of its blocks.
    values: slice
    records: slice
    seed: slice
    bits: int


def _pieces(shard: Shard) -> Iterator[_Piece]:
    for first_block, first_value, values, first_byte, bits in shard.segments:
        record, blocks, records = 2 + _VALUES * bits // 8, -(-values // _VALUES), first_byte + _SEED_BYTES
        for start in range(0, blocks if bits in WIDTHS else 0, _MOST_BLOCKS):
            stop = min(blocks, start + _MOST_BLOCKS)
            yield _Piece(
                range(first_block + 4 * start, first_block + 4 * stop, 4),
                slice(first_value + start * _VALUES, first_value + min(values, stop * _VALUES)),
                slice(records + start * record, records + stop * record),
                slice(first_byte, records),
                bits,
            )


def _signs_of(keys: Any) -> Any:
    words = mix((keys + torch.arange(_VALUES // 32, device=keys.device) * _GOLDEN) & WORD)
    return (1 - 2 * split(words, 1, 32)).float()


def _random_signs(piece: _Piece, seed: Any, device: Any) -> Any:
    numbers = torch.arange(piece.numbers.start, piece.numbers.stop, piece.numbers.step, device=device)
    return _signs_of(mix((seed + numbers.unsqueeze(1) * _GOLDEN) & WORD))


def _fixed_gains(device: Any) -> Any:
    return _signs_of(torch.full((1, 1), _FIXED_KEY, dtype=torch.int64, device=device)) * (1 / _VALUES)


def _transform(blocks: Any, strides: tuple[int, ...]) -> Any:
    for stride in strides:
        low, high = blocks.reshape(-1, 2, stride).unbind(1)
        blocks = torch.stack([low + high, low - high], 1)
    return blocks.view(-1, _VALUES)


def _sum(terms: Any) -> Any:
    for stride in (COLUMNS,) * 5 + (4, 2, 1):
        low, high = terms.reshape(-1, 2, stride).unbind(1)
        terms = low + high
    return terms


def _records(blocks: Any, signs: Any, bits: int) -> Any:
    blocks = _transform(_transform(blocks * _fixed_gains(blocks.device), _ENDS_WIDE) * signs, _STARTS_WIDE)
    squares = blocks * blocks
    norm = _sum(squares)
    planes, terms = [blocks < 0], blocks.abs()
    if bits == 2:
        is_inner = squares < norm * (_SQUARED_BOUNDARY / _VALUES)
        planes.append(planes[0] ^ is_inner)
        terms = torch.where(is_inner, terms * _INNER, terms * _OUTER)
    scale = ((norm / _sum(terms)).view(torch.int32).long() + 0x8000) >> 16
    is_zero, overflowed = norm < _SMALLEST_SQUARED_NORM, ~norm.isfinite()
    scale = scale.masked_fill(is_zero, 0).masked_fill(overflowed, NAN_SCALE)
    codes = join(torch.cat(planes, 1).long(), 1, 8).masked_fill(is_zero | overflowed, 0)
    return torch.cat([split(scale, 8, 2), codes], 1)


def encode(shard: Shard, values: Any, seed: int, wire: Any) -> None:
    for piece in _pieces(shard):
        own = values[piece.values].float()
        blocks = torch.nn.functional.pad(own, (0, -len(own) % _VALUES)).view(-1, _VALUES)
        wire[piece.seed] = split(torch.full((1,), mix(seed), dtype=torch.int64, device=wire.device), 8, _SEED_BYTES)
        wire[piece.records] = _records(blocks, _random_signs(piece, mix(seed), wire.device), piece.bits).flatten()


def _unflipped(piece: _Piece, wire: Any, factor: float) -> Any:
    records = wire[piece.records].long().view(len(piece.numbers), -1)
    planes = (1 - 2 * split(records[:, 2:], 1, 8)).float().split(_VALUES, 1)
    levels = planes[0] if piece.bits == 1 else planes[0] * ((_OUTER + _INNER) / 2) + planes[1] * ((_OUTER - _INNER) / 2)
    step = as_floats(join(records[:, :2], 8, 2) << 16) * torch.tensor(factor, dtype=torch.float32, device="cpu").item()
    signs = _random_signs(piece, join(wire[piece.seed].long(), 8, _SEED_BYTES), wire.device)
    return _transform(levels, _ENDS_WIDE) * (signs * step)


def decode_sum(shard: Shard, wires: Any, factor: float, values: Any) -> None:
    for piece in _pieces(shard):
        total = _unflipped(piece, wires[0], factor)
        for wire in wires[1:]:
            total += _unflipped(piece, wire, factor)
        total = _transform(total, _STARTS_WIDE) * _fixed_gains(total.device)
        values[piece.values] = total.flatten()[: piece.values.stop - piece.values.start]
