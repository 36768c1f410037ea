"""Gathers weights in two levels, and keeps other hosts' shards in host memory until they change.

At every gather the owner compares its shard, bit for bit, with what it last sent, and tells its counterparts which
pieces differ. So no edit can go unseen, whatever made it. Only those pieces cross. Then each rank shares its
counterparts' shards inside its own host.

Under `--compress` a change crosses encoded. It is taken against the copy that all hold, so each error is corrected by
the next change, and the owner computes with that copy too.
"""

from __future__ import annotations

from typing import Any, Hashable, List, Tuple

import torch

from .. import library
from .peers import Peers, Round, Swap
from .plan import Budget
from .requests import Gather
from .wires import Encoder, can_shrink, joined, lengths_of

# What an owner says of a piece. A frozen one adds the last.
_SAME, _WHOLE, _CHANGE, _FROZEN = 0, 1, 2, 4
_BIT_TYPES = {1: torch.uint8, 2: torch.int16, 4: torch.int32, 8: torch.int64}


class _Copy:
    """Of one rank's piece. That rank and its counterparts hold equal ones."""

    values: Any = None
    source: Any = None  # On the owner, the exact weights that `values` stand for, if changes cross encoded.
    is_current = was_seen = is_frozen = False
    is_exact = True

    def has_room_for(self, part: Any) -> bool:
        return self.values is not None and self.values.dtype == part.dtype and self.values.shape == part.shape

    def holds(self, part: Any) -> bool:
        return self.is_current and self.has_room_for(part)


_Parts = List[Tuple[_Copy, Any]]


def _differs(part: Any, kept: Any) -> Any:
    bits = _BIT_TYPES[part.element_size()]
    return part.view(bits).ne(kept.to(part.device, non_blocking=True).view(bits)).any()


def _answers(questions: dict[int, Any]) -> list[int]:
    """The keys of those that are true. On a GPU this waits for the gathers' own stream."""
    answers = torch.stack(list(questions.values())).tolist() if questions else []
    return [key for key, answer in zip(questions, answers) if answer]


class WeightGatherer:
    def __init__(self, peers: Peers, budget: Budget, encoder: Encoder, largest_change_share: float) -> None:
        self._peers, self._budget, self._encoder = peers, budget, encoder
        self._largest_change_share = largest_change_share
        self._copies: dict[tuple[Hashable, int], _Copy] = {}
        self._is_midway = False  # If the script survives an error in here, the ranks' copies may differ.

    def is_frozen(self, key: Hashable, owner: int) -> bool:
        """As the owner said at the latest gather."""
        return (key, owner) in self._copies and self._copies[key, owner].is_frozen

    def gather(self, request: Gather, swap: Swap) -> None:
        peers, rows = self._peers, request.rows
        if rows[peers.rank].data_ptr() != request.own.data_ptr():
            rows[peers.rank].copy_(request.own)
        was_interrupted, self._is_midway = self._is_midway, True
        parts, verdicts = self._agree(request, was_interrupted)
        by_verdict = [
            {rank: [each for each, said in zip(parts[rank], verdicts[rank]) if said == verdict] for rank in parts}
            for verdict in (_SAME, _WHOLE, _CHANGE)
        ]
        self._restore(by_verdict[_SAME])
        self._send_whole(request, swap, by_verdict[_WHOLE])
        if can_shrink(request.own, self._encoder.bits):
            self._send_changes(swap, by_verdict[_CHANGE])
        self._is_midway = False
        swap(
            *(self._sharing_of([rows[rank] for rank in members]) for members in peers.hosts.members if peers.neighbours)
        )

    def _sharing_of(self, rows: list[Any]) -> Round:
        """Of one host's shards, inside this host."""
        peers = self._peers
        incoming = {rank: rows[place] for rank, place in peers.neighbours.items()}
        return dict.fromkeys(peers.neighbours, rows[peers.place]), incoming

    def _agree(self, request: Gather, was_interrupted: bool) -> tuple[dict[int, _Parts], dict[int, list[int]]]:
        """The parts of each counterpart's row, and its verdict on each."""
        peers = self._peers
        pieces = {rank: request.parts_of(rank) for rank in peers.counterparts}
        parts = {
            rank: [(self._copies.setdefault((piece.key, rank), _Copy()), part) for piece, part in own]
            for rank, own in pieces.items()
        }
        judged = zip(self._judge(parts[peers.rank], request.is_training), pieces[peers.rank])
        own = [was_interrupted, *(verdict + _FROZEN * piece.is_frozen for verdict, (piece, _) in judged)]
        votes = peers.tell_counterparts(own, {rank: 1 + len(each) for rank, each in parts.items()})
        starts_afresh = any(vote[0] for vote in votes.values())
        for copy in self._copies.values() if starts_afresh else ():
            copy.is_current = False
        verdicts: dict[int, list[int]] = {rank: [] for rank in parts}
        for rank, vote in votes.items():
            for (copy, part), said in zip(parts[rank], vote[1:]):
                copy.is_frozen = said >= _FROZEN
                verdicts[rank].append(_WHOLE if starts_afresh else said % _FROZEN)
                if verdicts[rank][-1] != _WHOLE and not copy.holds(part):
                    raise RuntimeError(f"ranks {rank} and {peers.rank} are gathering different parameters")
        return parts, verdicts

    def _judge(self, own: _Parts, is_training: bool) -> list[int]:
        held = {
            index: (copy, part)
            for index, (copy, part) in enumerate(own)
            if copy.holds(part) and (is_training or copy.is_exact)
        }
        changed = _answers(
            {
                index: _differs(part, copy.values if copy.source is None else copy.source)
                for index, (copy, part) in held.items()
            }
        )
        small = _answers(
            {
                index: self._is_small(*own[index])
                for index in changed
                if is_training and own[index][0].source is not None
            }
        )
        verdicts = {**dict.fromkeys(held, _SAME), **dict.fromkeys(changed, _WHOLE), **dict.fromkeys(small, _CHANGE)}
        return [verdicts.get(index, _WHOLE) for index in range(len(own))]

    def _is_small(self, copy: _Copy, part: Any) -> Any:
        """False too if a weight is not finite, or was not."""
        size = part.float().norm()
        return (_change_of(copy, part).norm() <= self._largest_change_share * size) & size.isfinite()

    def _restore(self, same: dict[int, _Parts]) -> None:
        for rank, parts in same.items():
            for copy, part in parts:
                if rank != self._peers.rank or not copy.is_exact:
                    part.copy_(copy.values, non_blocking=True)

    def _send_whole(self, request: Gather, swap: Swap, whole: dict[int, _Parts]) -> None:
        peers = self._peers
        parts = {rank: [part for _, part in each] for rank, each in whole.items()}
        messages = {rank: joined(each, request.rows[rank]) for rank, each in parts.items()}
        swap((dict.fromkeys(peers.remote, messages[peers.rank]), {rank: messages[rank] for rank in peers.remote}))
        for rank in peers.remote:
            if parts[rank] and messages[rank] is not request.rows[rank]:
                for part, values in zip(parts[rank], messages[rank].split(lengths_of(parts[rank]))):
                    part.copy_(values)
        for rank, each in whole.items():
            for copy, part in each:
                if copy.values is None:
                    self._admit(copy, part, rank, request.is_repeated)
                if copy.has_room_for(part):
                    for kept in (copy.values,) if copy.source is None else (copy.values, copy.source):
                        kept.copy_(part, non_blocking=True)
                    copy.is_current = copy.is_exact = True

    def _admit(self, copy: _Copy, part: Any, owner: int, is_repeated: bool) -> None:
        """A trained piece waits for its second gather. By then all frozen ones, which save the most, have had room."""
        peers, budget = self._peers, self._budget
        is_due, copy.was_seen = copy.is_frozen or copy.was_seen, True
        is_encoded = (
            not copy.is_frozen and can_shrink(part, self._encoder.bits) and len(part) >= library.SMALL_TENSOR_VALUES
        )
        keepers = [*peers.counterparts, *[owner] * is_encoded]
        if is_due and (is_repeated or is_encoded) and budget.take(len(part) * part.element_size(), keepers):
            copy.values = budget.allocate(len(part), part.dtype)
            if is_encoded and owner == peers.rank:
                copy.source = budget.allocate(len(part), part.dtype)

    def _send_changes(self, swap: Swap, changed: dict[int, _Parts]) -> None:
        peers, encoder = self._peers, self._encoder
        wires = {rank: encoder.empty_wires([part for _, part in changed[rank]], 1)[0] for rank in peers.remote}
        own = encoder.encode([_change_of(copy, part) for copy, part in changed[peers.rank]])
        swap((dict.fromkeys(peers.remote, own), wires))
        for rank, wire in {**wires, peers.rank: own}.items():
            for copy, part in changed[rank]:
                if copy.source is not None:
                    copy.source.copy_(part, non_blocking=True)
                part.copy_(copy.values, non_blocking=True)
            encoder.add_decoded(wire.unsqueeze(0), [part for _, part in changed[rank]])
            for copy, part in changed[rank]:
                copy.values.copy_(part, non_blocking=True)
                copy.is_exact = False


def _change_of(copy: _Copy, part: Any) -> Any:
    return part.float() - copy.values.to(part.device, non_blocking=True)
