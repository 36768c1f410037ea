"""The layout of a bucket on the wire, from src/codec/layout.h."""

from __future__ import annotations

import ctypes
from typing import Any, Sequence

import torch

from . import library

_SEGMENT_FIELDS = 5


class _NativeShard(ctypes.Structure):
    _fields_ = [("segments", ctypes.c_void_p)] + [
        (name, ctypes.c_int64) for name in ("count", "blocks", "begin", "end", "wire_bytes")
    ]


class Shard:
    def __init__(self, native: _NativeShard, table: Any, device: Any) -> None:
        self.begin, self.end, self.wire_bytes = int(native.begin), int(native.end), int(native.wire_bytes)
        # Each is its first block, first value, values, first byte and bits.
        self.segments: list[list[int]] = table[: native.count].tolist()
        self._table = table[: native.count].to(device)
        native.segments = self._table.data_ptr()
        self.native = ctypes.byref(native)


def cut_into_shards(sizes: Sequence[int], bits: int, count: int, device: Any) -> list[Shard]:
    tables = torch.empty(count, len(sizes), _SEGMENT_FIELDS, dtype=torch.int64, device="cpu")
    natives = (_NativeShard * count)(*(_NativeShard(table.data_ptr()) for table in tables))
    library.cut((ctypes.c_int64 * len(sizes))(*sizes), len(sizes), bits, natives, count)
    return [Shard(native, table, device) for native, table in zip(natives, tables)]
