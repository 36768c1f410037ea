"""Sums gradients inside each host, and then sends each sum to the counterpart that owns it.

While the framework accumulates, it gets its own host's sum alone. The sums for other hosts wait in host memory, and
cross with the last micro-batch's.
"""

from __future__ import annotations

from typing import Any, Callable, Hashable

import torch

from .peers import Peers, Swap
from .plan import Budget
from .requests import Piece, Reduce
from .wires import Encoder, can_shrink, joined, lengths_of

_WAITING_TYPE, _WAITING_BYTES = torch.float32, 4


class GradientReducer:
    def __init__(
        self, peers: Peers, budget: Budget, encoder: Encoder, is_frozen: Callable[[Hashable, int], bool]
    ) -> None:
        self._peers, self._budget, self._encoder, self._is_frozen = peers, budget, encoder, is_frozen
        self._buffers: dict[tuple[Hashable, int], Any] = {}  # By piece and owner. None on the owner itself.
        self._waiting: set[tuple[Hashable, int]] = set()

    def reduce(self, request: Reduce, swap: Swap) -> None:
        peers, own = self._peers, request.rows[self._peers.rank]
        self._sum_inside(request, swap)
        crossing = {
            rank: [part for piece, part in request.parts_of(rank) if self._crosses(request, piece, part, rank)]
            for rank in peers.counterparts
        }
        if can_shrink(own, self._encoder.bits):
            wires = self._encoder.empty_wires(crossing[peers.rank], len(peers.remote))
            outgoing = {rank: self._encoder.encode(crossing[rank]) for rank in peers.remote}
            swap((outgoing, dict(zip(peers.remote, wires))))
            self._encoder.add_decoded(wires, crossing[peers.rank])
        else:
            self._add_exactly(request, swap, crossing)
        if request.factor != 1:
            own.mul_(request.factor)
        for result, values in zip(request.results, own.split(lengths_of(request.results)) if request.results else ()):
            result.copy_(values)

    def discard(self, keys: set[Hashable]) -> None:
        self._waiting = {each for each in self._waiting if each[0] not in keys}

    def _sum_inside(self, request: Reduce, swap: Swap) -> None:
        peers = self._peers
        by_host = [[request.rows[rank] for rank in members] for members in peers.hosts.members if peers.neighbours]
        incoming = [{rank: torch.empty_like(rows[peers.place]) for rank in peers.neighbours} for rows in by_host]
        outgoing = [{rank: rows[place] for rank, place in peers.neighbours.items()} for rows in by_host]
        swap(*zip(outgoing, incoming))
        for rows, received in zip(by_host, incoming):
            for values in received.values():
                rows[peers.place].add_(values)

    def _crosses(self, request: Reduce, piece: Piece, part: Any, owner: int) -> bool:
        """Puts the part by, or adds what was put by to it."""
        key, peers = (piece.key, owner), self._peers
        if request.skips_frozen and self._is_frozen(*key):
            return False
        if request.may_wait and key not in self._buffers:
            senders = [rank for rank in peers.counterparts if rank != owner]
            if self._budget.take(_WAITING_BYTES * len(part), senders):
                self._buffers[key] = None if owner == peers.rank else self._budget.allocate(len(part), _WAITING_TYPE)
        waits = request.may_wait and key in self._buffers
        if (buffer := self._buffers.get(key)) is not None:
            has_earlier = key in self._waiting and not request.restarts
            total = buffer.to(part.device, non_blocking=True).add_(part) if has_earlier else part
            (buffer if waits else part).copy_(total, non_blocking=True)
            (self._waiting.add if waits else self._waiting.discard)(key)
        return not waits

    def _add_exactly(self, request: Reduce, swap: Swap, crossing: dict[int, list[Any]]) -> None:
        peers, lengths = self._peers, lengths_of(crossing[self._peers.rank])
        incoming = {rank: request.rows[peers.rank].new_empty(sum(lengths)) for rank in peers.remote}
        swap(({rank: joined(crossing[rank], request.rows[rank]) for rank in peers.remote}, incoming))
        for message in incoming.values() if lengths else ():
            for part, values in zip(crossing[peers.rank], message.split(lengths)):
                part.add_(values)
