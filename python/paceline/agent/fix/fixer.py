"""Follows the process's DDP modules from when they are built to their first forward."""

from __future__ import annotations

import contextlib
import functools
import itertools
import weakref
from typing import Any

import torch
import torch.distributed as dist
from torch.distributed.algorithms.join import Join
from torch.nn.parallel import DistributedDataParallel

from ..patching import Function, given_to, outside_compiler, wrap
from ..session import Session
from . import reducer
from .agreement import Agreement
from .ddp_adapter import DdpAdapter
from .exchange_group import ExchangeGroup
from .interfaces import fix_interfaces
from .messages import Messages

# DDP's constructor waits for all ranks, so an offer that was posted before it can be read right after it.
_PATIENCE_AFTER_BUILD_SECONDS = 5
_PATIENCE_IN_ATTACH_SECONDS = 30


class Fixer:
    def __init__(self, session: Session | None) -> None:
        self._session = session
        # By process group, and then by name.
        self._exchange_groups: weakref.WeakKeyDictionary[Any, dict[str, ExchangeGroup]] = weakref.WeakKeyDictionary()
        self._adapters: weakref.WeakKeyDictionary[Any, DdpAdapter] = weakref.WeakKeyDictionary()
        self._waiting: weakref.WeakSet[Any] = weakref.WeakSet()
        self._messages = Messages(session)
        self._numbers = itertools.count()
        self._sets_own_threads = False
        self._watch_forward()
        wrap(DistributedDataParallel, "register_comm_hook", self._register_hook)
        wrap(DistributedDataParallel, "_register_builtin_comm_hook", self._register_builtin_hook)
        wrap(DistributedDataParallel, "join_hook", self._join)
        wrap(Join, "notify_join_context", self._count_ranks_present)

    def fix_all(self, compress: str) -> None:
        """For `paceline run`: adapts every DDP module that is built from now on."""

        def set_threads(original: Function, /, *arguments: Any) -> None:
            self._sets_own_threads = True
            original(*arguments)

        def start(original: Function, /, *arguments: Any, **options: Any) -> Any:
            with contextlib.suppress(Exception):  # The job then starts as it would have.
                fix_interfaces(given_to(original, arguments, options), self._messages)
            return original(*arguments, **options)

        for owner in (dist, getattr(dist, "device_mesh", None)):
            wrap(owner, "init_process_group", start)
        wrap(DistributedDataParallel, "__init__", functools.partial(self._build, compress))
        wrap(torch, "set_num_threads", set_threads)

    def attach(self, ddp: Any, compress: str) -> None:
        if ddp in self._adapters and ddp not in self._waiting:
            return self._messages.say("attach() changes nothing in a module that Paceline already handles.")
        if ddp.process_group is not dist.group.WORLD:
            return self._leave_subgroup()
        name = f"attach {compress}"
        groups = self._exchange_groups.setdefault(dist.group.WORLD, {})
        if name not in groups:
            agreement = Agreement(f"attach-{sum(known != 'run' for known in groups)}", compress)
            self._form_group(name, agreement, compress, ddp, _PATIENCE_IN_ATTACH_SECONDS)
        return self._await_forward(ddp, groups[name], ddp in self._adapters and self._adapters[ddp].has_own_buckets)

    def _build(self, compress: str, original: Function, ddp: Any, /, *arguments: Any, **options: Any) -> None:
        given = given_to(original, (ddp, *arguments), options)
        if not given or not dist.is_initialized():
            return original(ddp, *arguments, **options)  # type: ignore[no-any-return]  # Torch reports the error.
        groups = self._exchange_groups.setdefault(dist.group.WORLD, {})
        agreement = None if "run" in groups else Agreement("run", compress)
        original(ddp, *arguments, **options)
        if ddp.process_group is not dist.group.WORLD:
            return self._leave_subgroup()
        if agreement is not None:
            group = self._form_group("run", agreement, compress, ddp, _PATIENCE_AFTER_BUILD_SECONDS)
            if group.agrees and not self._sets_own_threads:
                group.share_cpus()
        return self._await_forward(ddp, groups["run"], given.get("bucket_cap_mb") is not None)

    def _leave_subgroup(self) -> None:
        self._messages.say("A DDP module with a process group of its own is left as it is.")

    def _form_group(self, name: str, agreement: Agreement, compress: str, ddp: Any, patience: float) -> ExchangeGroup:
        device = next(parameter.device for parameter in ddp.module.parameters())
        group = self._exchange_groups[dist.group.WORLD][name] = ExchangeGroup(
            agreement, compress, device, patience, self._messages
        )
        weakref.finalize(dist.group.WORLD, group.close)
        return group

    def _await_forward(self, ddp: Any, group: ExchangeGroup, has_own_buckets: bool) -> None:
        if group.agrees:
            has_own_buckets = has_own_buckets or not reducer.has_default_buckets(ddp)
            self._adapters[ddp] = DdpAdapter(next(self._numbers), group, self._messages, has_own_buckets)
            self._waiting.add(ddp)

    def _begin(self, ddp: Any) -> None:
        if ddp in self._waiting:
            self._waiting.remove(ddp)
            self._adapters[ddp].begin(ddp)

    def _watch_forward(self) -> None:
        original = DistributedDataParallel.forward
        begin = outside_compiler(lambda ddp: self._begin(ddp), with_callees=True)

        @functools.wraps(original)
        def forward(ddp: Any, /, *arguments: Any, **options: Any) -> Any:
            # Under no_grad it may be one rank's validation, before the script has added its hook.
            if torch.is_grad_enabled():
                begin(ddp)
            return original(ddp, *arguments, **options)

        DistributedDataParallel.forward = outside_compiler(forward, with_callees=False)

    def _join(self, original: Function, ddp: Any, /, **options: Any) -> Any:
        self._begin(ddp)  # A rank with no batch has no forward.
        return original(ddp, **options)

    def _count_ranks_present(self, original: Function, joinable: Any, /) -> Any:
        work = original(joinable)
        if isinstance(joinable, DistributedDataParallel) and joinable in self._adapters:
            counts = work is not None and not joinable._divide_by_initial_world_size
            self._adapters[joinable].ranks_present = work if counts else None
        return work

    def _holds_hook_of(self, ddp: Any) -> bool:
        adapter = self._adapters.get(ddp)
        return adapter is not None and adapter.is_hooked and adapter.own_hook is None

    def _register_hook(self, original: Function, ddp: Any, /, state: object, hook: Function) -> None:
        if self._holds_hook_of(ddp):
            ddp._check_comm_hook(hook)
            self._adapters[ddp].delegate_to(functools.partial(hook, state))
        else:
            original(ddp, state, hook)

    def _register_builtin_hook(self, original: Function, ddp: Any, /, comm_hook_type: Any) -> None:
        if self._holds_hook_of(ddp):
            self._adapters[ddp].delegate_to(functools.partial(reducer.builtin_hook(comm_hook_type), None))
        else:
            original(ddp, comm_hook_type)
