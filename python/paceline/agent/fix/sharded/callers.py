"""Finds the framework's function that calls a collective. Its variables say which parameters the buffers hold."""

from __future__ import annotations

import itertools
import sys
from types import FrameType
from typing import Any, Iterator, Sequence

from ... import frames
from ...objects import IdentityMap
from ...patching import Call
from .requests import Piece, Unrecognised

# A collective that any other code calls, such as a hook of the script's, is not the framework's own.
_PACKAGES = ("torch", "deepspeed", "contextlib", "typing_extensions", "warnings", "_py_warnings")
_numbers: IdentityMap[int] = IdentityMap()
_counter = itertools.count(1)


def number_of(holder: object) -> int:
    """Unlike an id, it is never reused. Not for parameters: even a weak reference stops `swap_tensors`."""
    return _numbers.get(holder) or _numbers.put(holder, next(_counter))


def framework_frames() -> Iterator[FrameType]:
    for frame in frames.outwards(frames.outside_agent(sys._getframe())):
        if str(frame.f_globals.get("__name__")).partition(".")[0] not in _PACKAGES:
            return
        yield frame


def variables_above(frame: FrameType, function: str) -> dict[str, Any]:
    """Those of the nearest call of that function, or none."""
    return next((dict(each.f_locals) for each in frames.outwards(frame) if each.f_code.co_name == function), {})


class Buffers:
    """A collective's arguments. `.data` leaves autograd's version counters alone, as NCCL does."""

    def __init__(self, call: Call, ranks: int) -> None:
        self.given = call.given()
        self._ranks = ranks
        self._tensors = list(self.given.values())[:2]

    def flat(self, position: int) -> Any:
        return self._tensors[position].data.view(-1)

    def rows(self, position: int) -> Sequence[Any]:
        if type(self._tensors[position]) is list:
            return [each.data.view(-1) for each in self._tensors[position]]
        flat = self.flat(position)
        return tuple(flat.view(self._ranks, len(flat) // self._ranks).unbind())


def filling(row: Any, pieces: list[Piece]) -> list[Piece]:
    if sum(piece.length for piece in pieces) != len(row):
        raise Unrecognised("its buffers hold something other than plain shards")
    return pieces
