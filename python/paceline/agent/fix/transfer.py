"""One bucket in flight, and the memory that it uses at each stage."""

from __future__ import annotations

import copy
import functools
from typing import Any, Callable, Iterator

import torch

from .devices import Cpu
from .shards import cut_into_shards
from .transports import Transport, even_lengths

_ALIGNMENT = 16


def row_bytes_for(wire_bytes: int) -> int:
    return -(-wire_bytes // _ALIGNMENT) * _ALIGNMENT


class Wires:
    """One row of bytes for each host. gloo cannot send from a device, so there it sends a copy in pinned memory."""

    def __init__(self, rows: int, row_bytes: int, device: Cpu, is_staged: bool) -> None:
        self._device = device
        self.rows = torch.zeros(rows, row_bytes, dtype=torch.uint8, device=device.device)
        self.carried = device.host_bytes(rows, row_bytes) if is_staged else self.rows

    def before_sending(self, rows: int | slice) -> Any:
        if self.carried is not self.rows:
            self.carried[rows].copy_(self.rows[rows], non_blocking=True)
            self._device.synchronize()
        return self.carried[rows]

    def after_receiving(self, rows: int | slice) -> None:
        if self.carried is not self.rows:
            self.rows[rows].copy_(self.carried[rows], non_blocking=True)


def _shards_in_a_stripe(hosts: int) -> int:
    return 1 if hosts == 2 else hosts


@functools.lru_cache(maxsize=4096)
def stripe_lengths(sizes: tuple[int, ...], bits: int, hosts: int, stripes: int) -> list[int]:
    if not bits or stripes == 1:
        return even_lengths(sum(sizes), stripes)
    each = _shards_in_a_stripe(hosts)
    shards = cut_into_shards(sizes, bits, stripes * each, torch.device("cpu"))
    return [last.end - first.begin for first, last in zip(shards[::each], shards[each - 1 :: each])]


class Scratch:
    """For the stripe that this rank owns."""

    def __init__(
        self, sizes: tuple[int, ...], bits: int, hosts: int, transport: Transport, device: Cpu, is_staged: bool
    ) -> None:
        each = _shards_in_a_stripe(hosts)
        self.shards = cut_into_shards(sizes, bits, transport.stripes * each, device.device)[transport.stripe * each :][
            :each
        ]
        row_bytes = row_bytes_for(max(1, *(shard.wire_bytes for shard in self.shards)))
        self.outgoing = Wires(hosts, row_bytes, device, is_staged)
        self.incoming = self.outgoing if hosts == 2 else Wires(hosts, row_bytes, device, is_staged)
        longest = 0 if hosts == 2 else max(shard.end - shard.begin for shard in self.shards)
        self.sums = torch.empty(longest, dtype=torch.float32, device=device.device)


class ScratchPool:
    """Keyed by tensor sizes, since DDP does not always number its buckets. Only one thread may call `take`."""

    def __init__(self, hosts: int, transport: Transport, device: Cpu, is_staged: bool) -> None:
        self._arguments = (hosts, transport, device, is_staged)
        self._recent: dict[tuple[tuple[int, ...], int], list[Scratch]] = {}
        self._older = self._recent.copy()

    def take(self, sizes: tuple[int, ...], bits: int) -> Scratch:
        free = self._recent.get((sizes, bits)) or self._older.get((sizes, bits))
        return free.pop() if free else Scratch(sizes, bits, *self._arguments)

    def give_back(self, transfer: Transfer) -> None:
        self._recent.setdefault((transfer.sizes, transfer.bits), []).append(transfer.scratch)

    def sweep(self) -> None:
        """Frees what has not been used since the sweep before."""
        self._older, self._recent = self._recent, {}


class Transfer:
    scratch: Scratch  # From when it is encoded.

    def __init__(self, buffer: Any, sizes: tuple[int, ...], bits: int, future: Any) -> None:
        self.buffer = buffer
        self.sizes = sizes
        self.bits = bits  # 0 to cross exactly.
        self.future = future
        self.seed = 0
        self.work: Any = None  # The collective under way.
        self.on_done: Callable[[], None] | None = None
        self.errors: list[Any] | None = None  # In a round that measures the codec, each encoding adds to them.

    def pieces(self, longest: int) -> Iterator[Transfer]:
        """Cuts a long bucket, such as the whole model in DDP's first step. Each piece must end before the next."""
        if not longest or len(self.buffer) <= longest:
            yield self
            return
        groups: list[list[int]] = [[]]
        room = longest
        for size in self.sizes:
            for part in even_lengths(size, max(1, -(-size // longest))):
                if part > room:
                    groups.append([])
                    room = longest
                groups[-1].append(part)
                room -= part
        start = 0
        for sizes in groups:
            piece = copy.copy(self)
            piece.buffer, piece.sizes = self.buffer[start : start + sum(sizes)], tuple(sizes)
            yield piece
            start, self.seed = start + sum(sizes), piece.seed
