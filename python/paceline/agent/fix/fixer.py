"""Follows the process's DDP modules. All of `fix`'s patches of torch are here."""

from __future__ import annotations

import contextlib
import functools
import itertools
import weakref
from typing import Any, Iterator

import torch
import torch.distributed as dist
from torch.distributed.algorithms.join import Join
from torch.nn.parallel import DistributedDataParallel

from ..patching import Function, given_to, wrap
from ..session import Session
from .agreement import first_line
from .consent import Consent
from .ddp_adapter import DdpAdapter
from .interfaces import fix_interfaces
from .messages import Messages
from .reducer import builtin_hook, divides_by_ranks_present, has_default_buckets, owns, was_built_at_a_barrier


class Fixer:
    def __init__(self, session: Session | None) -> None:
        self._consents: weakref.WeakKeyDictionary[Any, Consent] = weakref.WeakKeyDictionary()  # By default group.
        self._adapters: dict[int, DdpAdapter] = {}  # By their module's id, since a subclass may define equality.
        self._messages = Messages(session)
        self._numbers = itertools.count()
        self._sets_own_threads = False
        wrap(dist, "_register_comm_hook", self._register_hook)
        wrap(dist, "_register_builtin_comm_hook", self._register_builtin_hook)
        wrap(Join, "notify_join_context", self._count_ranks_present)

    def fix_all(self, compress: str) -> None:
        """For `paceline run`: adapts every DDP module that is built from now on."""

        def set_threads(original: Function, /, *arguments: Any, **options: Any) -> None:
            original(*arguments, **options)
            self._sets_own_threads = True

        def start(original: Function, /, *arguments: Any, **options: Any) -> Any:
            with contextlib.suppress(Exception):  # The job then starts as it would have.
                fix_interfaces(given_to(original, arguments, options), self._messages)
            return original(*arguments, **options)

        for owner in (dist, getattr(dist, "device_mesh", None)):
            wrap(owner, "init_process_group", start)
        wrap(DistributedDataParallel, "__init__", functools.partial(self._build, compress))
        wrap(torch, "set_num_threads", set_threads)

    def attach(self, ddp: Any, compress: str) -> None:
        with self._guarded():
            if (adapter := self._adapter(ddp, sets_buckets=False)) is not None:
                self._consent().vote_in_attach(adapter, compress)

    def _build(self, compress: str, original: Function, ddp: Any, /, *arguments: Any, **options: Any) -> None:
        given: dict[str, Any] = {}
        agreement = None
        with self._guarded():
            given = given_to(original, (ddp, *arguments), options) if dist.is_initialized() else {}
            group = given.get("process_group")
            if given and given.get("init_sync", True) and (group is None or group is dist.group.WORLD):
                agreement = self._consent().offer_before_build(compress)
        original(ddp, *arguments, **options)
        with self._guarded():
            if (adapter := self._adapter(ddp, given.get("bucket_cap_mb") is not None)) is None:
                return
            if not given.get("init_sync", True):
                self._consent().vote_after_first_step(adapter, compress, "it was built with init_sync=False")
                return
            agreed = self._consent().vote_after_build(agreement, adapter, was_built_at_a_barrier(ddp))
            if agreed is not None and not self._sets_own_threads:
                agreed.share_cpus()

    @contextlib.contextmanager
    def _guarded(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self._messages.say(f"A DDP module is left as it is, since Paceline failed: {first_line(error)}.")

    def _consent(self) -> Consent:
        if dist.group.WORLD not in self._consents:
            consent = self._consents[dist.group.WORLD] = Consent(self._messages)
            weakref.finalize(dist.group.WORLD, consent.close)
        return self._consents[dist.group.WORLD]

    def _adapter(self, ddp: Any, sets_buckets: bool) -> DdpAdapter | None:
        if ddp.process_group is not dist.group.WORLD:
            self._messages.say("A DDP module with a process group of its own is left as it is.")
            return None
        if id(ddp) not in self._adapters:
            has_own_buckets = sets_buckets or not has_default_buckets(ddp)
            self._adapters[id(ddp)] = DdpAdapter(ddp, next(self._numbers), self._messages, has_own_buckets)
            weakref.finalize(ddp, self._adapters.pop, id(ddp)).atexit = False
        return self._adapters[id(ddp)]

    def _count_ranks_present(self, original: Function, /, joinable: Any) -> Any:
        work = original(joinable)
        if (adapter := self._adapters.get(id(joinable))) is not None:
            adapter.ranks_present = work if work is not None and divides_by_ranks_present(joinable) else None
        return work

    def _adapter_with(self, ddp_reducer: Any) -> DdpAdapter | None:
        return next((adapter for adapter in list(self._adapters.values()) if owns(adapter.module, ddp_reducer)), None)

    def _register_hook(self, original: Function, /, reducer: Any, state: object, comm_hook: Function) -> None:
        adapter = self._adapter_with(reducer)
        if adapter is None:
            original(reducer, state, comm_hook)
        elif not adapter.give_way(functools.partial(comm_hook, state)):
            original(adapter.module.reducer, state, comm_hook)

    def _register_builtin_hook(self, original: Function, /, reducer: Any, comm_hook_type: Any) -> None:
        adapter = self._adapter_with(reducer)
        if adapter is None:
            original(reducer, comm_hook_type)
        elif not adapter.give_way(builtin_hook(comm_hook_type, adapter.module.process_group)):
            original(adapter.module.reducer, comm_hook_type)
