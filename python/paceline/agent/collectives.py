"""Marks the collectives that the script, SyncBatchNorm and DDP's buffers call, apart from the exchange of gradients."""

from __future__ import annotations

import sys
import threading
from typing import Any

import torch

from . import marks
from .patching import Function, wrap
from .session import Session

COLLECTIVES = (
    "_all_gather_base",
    "all_gather",
    "all_gather_into_tensor",
    "all_gather_object",
    "all_gather_single",
    "all_reduce",
    "all_to_all",
    "all_to_all_single",
    "barrier",
    "broadcast",
    "broadcast_object_list",
    "gather",
    "gather_object",
    "reduce",
    "reduce_scatter",
    "reduce_scatter_single",
    "reduce_scatter_tensor",
    "scatter",
)
_SYNC_BATCH_NORM_MODULE = "torch.nn.modules._functions"


def _bytes_of(value: object) -> int:
    if isinstance(value, (list, tuple)):
        return sum(_bytes_of(item) for item in value if isinstance(item, torch.Tensor))
    return int(value.numel() * value.element_size()) if isinstance(value, torch.Tensor) else 0


class _Collectives:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._inside = False

    def call(self, original: Function, /, *arguments: Any, **options: Any) -> Any:
        session = self._session
        if self._inside or not session.active:
            return original(*arguments, **options)
        # On CUDA, backward runs in a thread of its own while the training thread waits.
        blocks = not options.get("async_op") and (session.in_backward or threading.get_ident() == session.thread)
        caller = sys._getframe(2).f_globals.get("__name__")
        kind = marks.NORM_COLLECTIVE_BEGIN if caller == _SYNC_BATCH_NORM_MODULE else marks.COLLECTIVE_BEGIN
        session.guarded(self._begin, kind if blocks else marks.COLLECTIVE_COUNTED, (*arguments, *options.values()))
        if not blocks:
            return original(*arguments, **options)
        self._inside = True
        try:
            return original(*arguments, **options)
        finally:
            self._inside = False
            session.mark(marks.COLLECTIVE_END)

    def _begin(self, kind: int, arguments: tuple[object, ...]) -> None:
        if threading.get_ident() == self._session.thread:
            self._session.flush_if_long()
        self._session.mark(kind, max(map(_bytes_of, arguments), default=0))


def watch_collectives(session: Session) -> None:
    if not torch.distributed.is_available():
        return
    collectives = _Collectives(session)
    for name in COLLECTIVES:
        wrap(torch.distributed, name, collectives.call)
    wrap(torch.nn.parallel.DistributedDataParallel, "_distributed_broadcast_coalesced", collectives.call)
