"""The agent: watches a training loop from inside its process, and tells the native recorder what it sees.

It runs on Python 3.8 with torch 1.10 and on everything newer, and imports nothing but torch and the standard library.
Only `fix`, which is loaded on request, changes what the job computes.
"""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING, Any

import torch

from .calls import watch_calls
from .collectives import watch_collectives
from .group import watch_group
from .loop import watch_loop
from .session import Session

if TYPE_CHECKING:
    from .fix.fixer import Fixer

_session: Session | None = None


@functools.lru_cache(maxsize=None)
def _fixer() -> Fixer:
    from .fix.fixer import Fixer

    return Fixer(_session)


def install() -> None:
    """For `paceline run`."""
    global _session
    _session = Session()
    # Install these first: the later wrappers must be outermost, since they inspect their caller's frame.
    if _session.heartbeat is not None and torch.distributed.is_available():
        watch_calls(_session, _session.heartbeat)
    watch_loop(_session)
    watch_collectives(_session)
    watch_group(_session)
    if _session.fixes and torch.distributed.is_available():
        _fixer().fix_all(_session.compress)


def attach(ddp: Any, compress: str) -> None:
    """For `paceline.attach`."""
    _fixer().attach(ddp, compress)
