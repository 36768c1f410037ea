"""Follows the process's DDP modules, as the observer of the `fix` and `adapters` rows of hooks.py."""

from __future__ import annotations

import functools
import itertools
import weakref
from typing import Any

import torch.distributed as dist

from .. import settings, torch_compat
from ..errors import is_the_jobs, own_errors_ignored, reason_of
from ..objects import attributes_of
from ..patching import Around, Call, Function
from ..session import Session
from ..store import is_torchs_store
from .consent import Consent
from .ddp_adapter import DdpAdapter
from .interfaces import fix_interfaces
from .messages import Messages
from .reducer import builtin_hook, has_default_buckets, owns, was_built_at_a_barrier


class Fixer:
    def __init__(self, session: Session | None) -> None:
        self._consents: weakref.WeakKeyDictionary[Any, Consent] = weakref.WeakKeyDictionary()  # By default group.
        self._adapters: dict[int, DdpAdapter] = {}  # By their module's id, since a subclass may define equality.
        self._compress = session.compress if session else ""
        self.messages = Messages(session)
        self._numbers = itertools.count()
        self._sets_own_threads = self._has_own_store = False

    def fail(self, error: Exception) -> None:
        self.messages.say(f"A DDP module is left as it is, since Paceline failed: {reason_of(error)}.")

    def attach(self, ddp: Any, compress: str) -> None:
        try:
            if (adapter := self._adapter(ddp, sets_buckets=False)) is not None:
                self._consent().vote_in_attach(adapter, compress)
        except Exception as error:
            if is_the_jobs(error):
                raise
            self.fail(error)

    def may_vote(self) -> bool:
        return not self._has_own_store

    def set_threads(self, _call: Call) -> None:
        self._sets_own_threads = True

    def start(self, call: Call) -> None:
        self._has_own_store = not is_torchs_store(call.given().get("store"))
        with own_errors_ignored():  # The job then starts as it would have.
            if settings.allows("interfaces"):
                fix_interfaces(call.given(), self.messages)

    def build(self, call: Call) -> Around:
        if self._has_own_store:
            self.messages.say("Nothing is changed, since the ranks would have to vote through the script's own store.")
            return
        given = call.given() if dist.is_initialized() else {}
        group, syncs = given.get("process_group"), given.get("init_sync", True)
        is_offered = given and syncs and (group is None or group is dist.group.WORLD)
        agreement = self._consent().offer_before_build(self._compress) if is_offered else None
        yield
        ddp = call.arguments[0]
        if call.raised or (adapter := self._adapter(ddp, given.get("bucket_cap_mb") is not None)) is None:
            return
        if not syncs:
            self._consent().vote_after_first_step(adapter, self._compress, "it was built with init_sync=False")
            return
        agreed = self._consent().vote_after_build(agreement, adapter, was_built_at_a_barrier(ddp))
        if agreed is not None and not self._sets_own_threads and settings.allows("fewer_threads"):
            agreed.share_cpus()

    def _consent(self) -> Consent:
        if dist.group.WORLD not in self._consents:
            consent = self._consents[dist.group.WORLD] = Consent(self.messages)
            weakref.finalize(dist.group.WORLD, consent.close)
        return self._consents[dist.group.WORLD]

    def _adapter(self, ddp: Any, sets_buckets: bool) -> DdpAdapter | None:
        if attributes_of(ddp)["process_group"] is not dist.group.WORLD:
            self.messages.say("A DDP module with a process group of its own is left as it is.")
            return None
        if id(ddp) not in self._adapters:
            has_own_buckets = sets_buckets or not has_default_buckets(ddp)
            self._adapters[id(ddp)] = DdpAdapter(ddp, next(self._numbers), self.messages, has_own_buckets)
            weakref.finalize(ddp, self._adapters.pop, id(ddp)).atexit = False
        return self._adapters[id(ddp)]

    def count_ranks_present(self, call: Call) -> Around:
        yield
        joinable = call.arguments[0] if call.arguments else call.options.get("joinable")
        if (adapter := self._adapters.get(id(joinable))) is not None:
            counts = call.result is not None and not torch_compat.divides_by_initial_size(joinable)
            adapter.ranks_present = call.result if counts else None

    def register_hook(self, call: Call) -> None:
        if len(call.arguments) == 3:
            self._give_way(call, lambda _adapter: functools.partial(call.arguments[2], call.arguments[1]))

    def register_builtin_hook(self, call: Call) -> None:
        if len(call.arguments) == 2:
            self._give_way(call, lambda adapter: builtin_hook(call.arguments[1], adapter.process_group))

    def _give_way(self, call: Call, hook_for: Function) -> None:
        for adapter in list(self._adapters.values()):
            if not owns(adapter.module, call.arguments[0]):
                continue
            if adapter.give_way(hook_for(adapter)):
                call.function = lambda *_: None
            else:  # The module may have a new reducer now.
                call.arguments = (attributes_of(adapter.module)["reducer"], *call.arguments[1:])
