"""A framework's collective, with what its anonymous buffers hold."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Callable, Hashable, NamedTuple, Sequence


class Unrecognised(Exception):
    """Its text says why a framework's collective stays as it is. Every rank finds the same reason."""


class Piece(NamedTuple):
    """One parameter's values in one rank's shard."""

    key: Hashable
    length: int
    is_frozen: bool = False  # Ranks may differ in this, so only the owner's counts.


@dataclass
class Request:
    group: Any
    rows: Sequence[Any]  # A flat tensor for each rank: its shard, or this rank's gradients for its shard.
    pieces_of: Callable[[int], Sequence[Piece]]  # They fill that rank's row.

    def parts_of(self, rank: int) -> list[tuple[Piece, Any]]:
        pieces = [piece for piece in self.pieces_of(rank) if piece.length]
        return list(zip(pieces, self.rows[rank].split([piece.length for piece in pieces])))


@dataclass
class Gather(Request):
    own: Any
    is_training: bool  # Evaluation and the script's own gathers get exact weights.
    is_repeated: bool = True  # Whether the same weights are gathered more than once.
    is_async: bool = False


@dataclass
class Reduce(Request):
    results: Sequence[Any]  # Flat tensors, which take the sum of this rank's row in turn.
    factor: float = 1
    skips_frozen: bool = False
    may_wait: bool = False  # Other hosts' sums are not needed until a later request.
    restarts: bool = False  # The framework discards its earlier sums.


def cut_into_pieces(whole: Sequence[Piece], begin: int, length: int) -> list[Piece]:
    """The stretch of a flat buffer from `begin`. What lies past the last piece is padding."""
    pieces, start = [], 0
    for piece in whole:
        overlap = min(start + piece.length, begin + length) - max(start, begin)
        if overlap > 0:
            pieces.append(piece._replace(length=overlap))
        start += piece.length
    padding = length - sum(piece.length for piece in pieces)
    return [*pieces, Piece(("padding", whole[0].key), padding, True)]
