"""Marks the collectives that are called from Python. DDP's exchange of gradients is not among them.

Once a job is known to split its model, each mark also names the collective's use, and the waits for asynchronous ones
are marked too. Other jobs pay for neither.
"""

from __future__ import annotations

import threading
from typing import Any

import torch
import torch.distributed as dist

from . import frames, marks, measures, torch_compat
from .collective_uses import FIXED, LINK, CollectiveUses
from .errors import summary_of
from .objects import attributes_of, is_a
from .patching import Around, Call, Function
from .session import Session

_MOST_PENDING = 4096  # Some are never waited for.


def _bytes_of(value: Any) -> int:
    tensors = value if type(value) in (list, tuple) else (value,)
    return sum(torch_compat.bytes_of(each) for each in tensors if is_a(each, torch.Tensor))


def _largest_bytes(call: Call) -> int:
    return max(map(_bytes_of, (*call.arguments, *call.options.values())), default=0)


def _value_bytes(call: Call) -> int:
    """0 if it takes no tensor."""
    tensor = next((each for each in (*call.arguments, *call.options.values()) if is_a(each, torch.Tensor)), None)
    return 0 if tensor is None else min(8, torch.Tensor.element_size(tensor))


def _as_method(native: Function) -> Function:
    """A Python subclass of Work would be called for ever, unless pybind11 finds a frame of this name and `self`."""

    def wait(self: Any, *arguments: Any, **options: Any) -> Any:
        return native(self, *arguments, **options)

    return wait


class Collectives:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._threads_inside: set[int] = set()  # One collective may be made of others.
        self._uses: CollectiveUses | None = None
        self._pending: dict[int, int] = {}  # The use of each Work, by its id.
        self._latest_use = 0  # For a wait whose collective is not known.

    def tell_uses_apart(self) -> None:
        self._uses = CollectiveUses(self._session)

    def _is_outermost(self) -> bool:
        return self._session.active and threading.get_ident() not in self._threads_inside

    def _holds_up_training(self) -> bool:
        # On CUDA, backward runs in a thread of its own while the training thread waits.
        return self._session.in_backward or threading.get_ident() == self._session.thread

    def _mark(self, kind: int, size: int) -> Around:
        session, thread = self._session, threading.get_ident()
        if thread == session.thread:
            session.flush_if_long()
        session.mark(kind, size)
        try:
            self._threads_inside.add(thread)
            yield
        finally:
            self._threads_inside.discard(thread)
        if kind % marks.KINDS != marks.COLLECTIVE_COUNTED:
            session.mark(marks.COLLECTIVE_END)

    def _await(self, work: object, use: int) -> None:
        if len(self._pending) >= _MOST_PENDING:
            self._pending.clear()
        self._pending[id(work)] = self._latest_use = use

    def call(self, call: Call) -> Around:
        if not self._is_outermost():
            return
        module, use, uses = frames.calling_module(), 0, self._uses
        group = None if uses is None else call.argument("group") or dist.group.WORLD
        if uses is not None:
            use = uses.of_group(call.name, FIXED if call.link_bytes else module, group, _value_bytes(call))
        if not self._holds_up_training() or (call.options.get("async_op") and not use):
            kind = marks.COLLECTIVE_COUNTED
        elif module == torch_compat.SYNC_BATCH_NORM_MODULE:
            kind = marks.NORM_COLLECTIVE_BEGIN
        else:
            kind = marks.COLLECTIVE_BEGIN
        yield from self._mark(kind + use, _largest_bytes(call))
        if uses is not None and call.link_bytes is not None:
            self._session.mark(marks.LINK_BYTES + uses.of_group(call.name, LINK, group), call.link_bytes())
        if use and call.result is not None:
            self._await(call.result, use)

    def functional(self, call: Call) -> Around | None:
        if self._uses is None or not (self._is_outermost() and self._holds_up_training()):
            return None
        group = torch_compat.group_of_functional(call.argument("group"))
        use = self._latest_use = self._uses.of_group(call.name, frames.calling_module(), group)
        parts = group.size() if use and "all_gather" in call.name else 1
        return self._mark(marks.COLLECTIVE_BEGIN + use, parts * _largest_bytes(call))

    def point_to_point(self, call: Call) -> Around:
        if self._uses is None or not (self._is_outermost() and self._holds_up_training()):
            return
        end = "dst" if "send" in call.name else "src"
        peer, place = call.argument(end), call.argument(f"group_{end}")
        if type(place) is int:
            peer = dist.get_global_rank(call.argument("group") or dist.group.WORLD, place)
        use = self._uses.of_peer(call.name, frames.calling_module(), peer)
        yield from self._mark(marks.COLLECTIVE_BEGIN + use, _largest_bytes(call))
        if call.name.startswith("i"):
            self._await(call.result, use)

    def batch(self, call: Call) -> Around:
        operations = call.argument("p2p_op_list")
        if self._uses is None or type(operations) is not list or not self._is_outermost():
            return
        module, uses = frames.calling_module(), []
        for each in map(attributes_of, operations):
            uses.append(self._uses.of_peer(getattr(each.get("op"), "__name__", ""), module, each.get("peer")))
            self._session.mark(marks.COLLECTIVE_COUNTED + uses[-1], _bytes_of(each.get("tensor")))
        if uses and self._holds_up_training():
            yield from self._mark(marks.WAIT_BEGIN + uses[0], 0)
            for work, use in zip(call.result or (), uses):
                self._await(work, use)

    def wait(self, call: Call) -> Around | None:
        work = call.arguments[0] if call.arguments else None
        if call.name == "wait" and type(work) is not dist.Work:
            call.function = _as_method(call.function)
        if not (self._is_outermost() and self._holds_up_training()):
            return None
        return self._mark(marks.WAIT_BEGIN + self._pending.pop(id(work), self._latest_use), 0)

    def fail(self, error: Exception) -> None:
        self._session.go_without(measures.COMMUNICATION, f"timing a collective failed with {summary_of(error)}")
