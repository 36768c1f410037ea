"""Replaces a sharded job's collectives, as the observer of the `shards` rows of hooks.py.

The ranks post their offers before the first such collective, let it run, and vote after it. So none waits where the job
would not.
"""

from __future__ import annotations

import atexit
import functools
import threading
import weakref
from types import FrameType
from typing import Any, Callable

import torch.distributed as dist

from ... import torch_compat
from ...errors import is_the_jobs, reason_of
from ...patching import Around, Call
from ...settings import allows, option_name
from ..agreement import Agreement, Disagreement
from ..consent import compare_offers
from ..devices import wait_for
from ..exchange_group import vote_seconds_for
from ..messages import Messages
from . import fsdp, zero
from .callers import Buffers, framework_frames
from .deferral import Settler
from .exchange import ShardExchange
from .requests import Gather, Reduce, Unrecognised

_STEPS_TO_RECOGNISE = 2
_OPERATIONS = ("all_gather", "reduce_scatter", "all_reduce")
_FRAMEWORKS: dict[str, tuple[str, Any]] = {"torch": ("FSDP", fsdp), "deepspeed": ("DeepSpeed", zero)}


def _find_adapter(call: Call) -> tuple[str, FrameType, Any] | None:
    operation = next(each for each in _OPERATIONS if each in call.name)
    for frame in framework_frames():
        package = frame.f_globals["__name__"].partition(".")[0]
        if package in _FRAMEWORKS and (
            adapter := _FRAMEWORKS[package][1].ADAPTERS.get((frame.f_code.co_name, operation))
        ):
            return package, frame, adapter
    return None


@functools.lru_cache(maxsize=None)
def _check_release(package: str) -> None:
    version, (first, last) = torch_compat.version_named(package), _FRAMEWORKS[package][1].RELEASES
    if not first <= tuple(map(int, version.split(".")[:2])) <= last:
        raise Unrecognised(f"this release of Paceline does not know {package} {version}")


class ShardFixer:
    def __init__(
        self, compress: str, messages: Messages, may_vote: Callable[[], bool], watch: Callable[..., None]
    ) -> None:
        """`watch` adds a watcher to the hooks."""
        self._compress, self._messages, self._may_vote, self._watch = compress, messages, may_vote, watch
        self._threads_inside: set[int] = set()  # One collective may be made of another.
        self._world: Callable[[], object] = lambda: None  # The default group, once its ranks have voted.
        self._votes = self._steps = 0
        self._exchange: ShardExchange | None = None
        self._reported_bytes = {Gather: 0, Reduce: 0}
        self._has_met_shards = False
        self._reduced: set[object] = set()  # FSDP's units, in this step.
        atexit.register(self._close)

    def fail(self, error: Exception) -> None:
        if self._exchange is not None and (isinstance(error, MemoryError) or "memory" in reason_of(error)):
            raise error  # The other ranks may have had enough, and would wait for this one in the exchange.
        self._messages.say(f"A collective stays as it is, since Paceline failed: {reason_of(error)}.")

    def after_split_step(self) -> None:
        self._steps += 1
        self._reduced.clear()
        if self._steps == _STEPS_TO_RECOGNISE and not self._has_met_shards:
            self._messages.note("asked", option_name(self._compress))
            self._messages.say(
                "The job's collectives stay as they are, since Paceline changes only those of FSDP and ZeRO that shard "
                f"over all ranks, and recognised none in {' and '.join(torch_compat.versions_of_sharding())}."
            )

    def collective(self, call: Call) -> Around:
        thread = threading.get_ident()
        if thread in self._threads_inside or (found := _find_adapter(call)) is None:
            return
        group = call.argument("group") or dist.group.WORLD
        if dist.get_world_size() == 1 or not torch_compat.is_whole_world(group):
            return
        has_voted = self._world() is dist.group.WORLD
        if has_voted and (self._exchange is None or self._exchange.is_capturing()):
            return
        request = self._adapt(call, group, *found)
        if has_voted and found[0] == "torch" and isinstance(request, Reduce):
            self._notice_accumulation(request.pieces_of(0)[0].key)
        del found  # A frame would keep the framework's buffers.
        try:
            self._threads_inside.add(thread)
            if request is None:
                yield
            elif not has_voted:
                yield from self._vote_around(call, group, request.rows[0].device)
            else:
                self._replace(call, request)
                yield
        finally:
            self._threads_inside.discard(thread)

    def _adapt(self, call: Call, group: Any, package: str, frame: FrameType, adapter: Any) -> Gather | Reduce | None:
        kind = "collectives"
        try:
            _check_release(package)
            kind = "gathers" if "gather" in call.name else "reductions"
            request: Gather | Reduce | None = adapter(frame, Buffers(call, group.size()), group)
        except (Unrecognised, AttributeError, LookupError, TypeError) as error:
            if is_the_jobs(error):
                raise
            reason = (
                str(error) if isinstance(error, Unrecognised) else f"its code is new to Paceline: {reason_of(error)}"
            )
            self._has_met_shards = True
            self._messages.note("asked", option_name(self._compress))
            self._messages.say(f"{_FRAMEWORKS[package][0]}'s {kind} stay as they are, since {reason}.")
            return None
        return request

    def _notice_accumulation(self, unit: object) -> None:
        if unit in self._reduced and self._steps:
            self._messages.say(
                "Gradients cross between hosts for each micro-batch, since FSDP does not show which is the last. "
                "no_sync, or set_requires_gradient_sync(False), on the others would have them cross once."
            )
        self._reduced.add(unit)

    def _replace(self, call: Call, request: Gather | Reduce) -> None:
        exchange, kind = self._exchange, type(request)
        assert exchange is not None

        def link_bytes() -> int:
            before, self._reported_bytes[kind] = self._reported_bytes[kind], exchange.sent_bytes(kind)
            return self._reported_bytes[kind] - before

        call.function, call.link_bytes = lambda *_, **__: exchange.run(request), link_bytes

    def _vote_around(self, call: Call, group: Any, device: Any) -> Around:
        self._close()
        self._world, self._has_met_shards = weakref.ref(dist.group.WORLD), True
        self._votes += 1
        self._messages.note("asked", option_name(self._compress))
        try:
            if not any(map(allows, ("sum_inside_hosts", "cache_shards", "defer_gradients"))):
                raise Disagreement("the tuned settings have none of their savings")
            if not self._may_vote():
                raise Disagreement("the ranks would have to vote through the script's own store")
            agreement = Agreement(f"shards-{self._votes}", self._compress)
            yield
            if call.raised:
                return
            if call.result is not None:
                call.result.wait()
            wait_for(device)
            compare_offers(agreement, device, self._messages, are_all_posted=True)
            self._exchange = ShardExchange(agreement, vote_seconds_for(device), group, device, self._messages)
        except Disagreement as reason:
            self._messages.say(f"The sharded model's collectives stay as they are, since {reason}.")
        else:
            self._watch(zero=Settler(self._exchange, self._messages))

    def _close(self) -> None:
        if self._exchange is not None:
            self._exchange.close()
        self._exchange, self._reported_bytes = None, {Gather: 0, Reduce: 0}
