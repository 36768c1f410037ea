"""Numbers the uses that a split job makes of collectives: each an operation, a framework that calls it, and a group."""

from __future__ import annotations

from typing import Any

import torch.distributed as dist

from . import marks, torch_compat
from .group import as_progression
from .objects import IdentityMap, is_a
from .session import Session

# In place of a module: `--fix` has carried the collective, and these bytes of it have left the host.
FIXED, LINK = "paceline", "link"

_MOST_USES = 64
# The first that a function's name holds.
_OPERATIONS = ("all_gather", "all_reduce", "reduce_scatter", "all_to_all", "broadcast", "reduce", "send", "recv")


def _caller_of(module: object) -> str:
    for caller, packages in torch_compat.CALLERS_OF_COLLECTIVES.items():
        if type(module) is str and module.startswith(packages):
            return caller
    return module if module is FIXED or module is LINK else "other"


class CollectiveUses:
    """Its methods return what a mark's kind adds for the use: 0 for those past the limit."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._ranks: IdentityMap[str] = IdentityMap()
        self._numbers: dict[str, int] = {}
        self._known: dict[tuple[str, object, str, int], int] = {}

    def of_group(self, function: str, module: object, group: Any, value_bytes: int = 0) -> int:
        if not is_a(group, dist.ProcessGroup):
            return 0  # This rank is no member.
        ranks = self._ranks.get(group)
        if ranks is None:
            ranks = self._ranks.put(group, as_progression(torch_compat.ranks_of_group(group)))
        return self._find(function, module, ranks, value_bytes)

    def of_peer(self, function: str, module: object, peer: object) -> int:
        return self._find(function, module, as_progression([peer]) if type(peer) is int else "")

    def _find(self, function: str, module: object, ranks: str, value_bytes: int = 0) -> int:
        key = (function, module, ranks, value_bytes)
        if key not in self._known:
            operation = next((each for each in _OPERATIONS if each in function and "object" not in function), "other")
            text = f"{operation} {_caller_of(module)} {ranks}" + (f" {value_bytes}" if value_bytes else "")
            if text not in self._numbers and len(self._numbers) < _MOST_USES:
                self._numbers[text] = len(self._numbers) + 1
                self._session.note({f"use.{len(self._numbers)}": text})
            self._known[key] = self._numbers.get(text, 0) * marks.KINDS
        return self._known[key]
