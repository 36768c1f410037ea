"""Marks the collectives that the script, SyncBatchNorm and DDP's buffers call, apart from the exchange of gradients."""

from __future__ import annotations

import threading
from typing import Any

import torch

from . import frames, marks, measures, torch_compat
from .errors import summary_of
from .objects import is_a
from .patching import Around, Call
from .session import Session


def _bytes_of(value: Any) -> int:
    tensors = value if type(value) in (list, tuple) else (value,)
    return sum(torch_compat.bytes_of(each) for each in tensors if is_a(each, torch.Tensor))


class Collectives:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._threads_inside: set[int] = set()  # One collective may be made of others.

    def call(self, call: Call) -> Around:
        session, thread = self._session, threading.get_ident()
        if thread in self._threads_inside or not session.active:
            return
        if thread == session.thread:
            session.flush_if_long()
        size = max(map(_bytes_of, (*call.arguments, *call.options.values())), default=0)
        # On CUDA, backward runs in a thread of its own while the training thread waits.
        blocks = not call.options.get("async_op") and (session.in_backward or thread == session.thread)
        if not blocks:
            session.mark(marks.COLLECTIVE_COUNTED, size)
        elif frames.calling_module() == torch_compat.SYNC_BATCH_NORM_MODULE:
            session.mark(marks.NORM_COLLECTIVE_BEGIN, size)
        else:
            session.mark(marks.COLLECTIVE_BEGIN, size)
        try:
            self._threads_inside.add(thread)
            yield
        finally:
            self._threads_inside.discard(thread)
        if blocks:
            session.mark(marks.COLLECTIVE_END)

    def fail(self, error: Exception) -> None:
        self._session.go_without(measures.COMMUNICATION, f"timing a collective failed with {summary_of(error)}")
