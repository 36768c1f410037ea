"""What the ranks of a sharded job have agreed to do. It runs their requests in the order of the job's collectives."""

from __future__ import annotations

import functools
from typing import Any, Callable

import torch

from ... import settings, torch_compat
from ...patching import aside
from ..agreement import Agreement, Disagreement
from ..codecs import NativeCodec, choose_codec
from ..devices import device_for
from ..executors import StreamExecutor, ThreadExecutor
from ..hosts import Hosts, backend_for
from ..messages import Messages
from ..policy import STOCK
from ..stages import Stage
from ..transfer import Transfer
from .gradients import GradientReducer
from .peers import Peers
from .plan import BUDGET_VARIABLE, Budget, allowed_bytes, make_plan
from .requests import Gather, Reduce
from .weights import WeightGatherer
from .wires import Encoder

_EXACT_BITS = 32


class _Task(Transfer):
    action: Callable[[], None]


def _perform(task: Any) -> Any:
    task.action()


class PendingGather:
    """Stands for the Work of an asynchronous collective."""

    def __init__(self, future: Any, is_on_cpu: bool) -> None:
        self._future, self._is_on_cpu = future, is_on_cpu

    def wait(self) -> bool:
        if self._is_on_cpu:
            torch_compat.work_of_future(self._future).wait()  # The recorder times this one, which hides errors.
        self._future.wait()
        return True


class ShardExchange:
    def __init__(self, agreement: Agreement, seconds: float, group: Any, device: Any, messages: Messages) -> None:
        """All ranks call this together. It raises Disagreement on each, if the job is to stay as it is."""
        self._messages, self._torch_device = messages, device
        self._sent_bytes = {Gather: 0, Reduce: 0}
        self._latest: Any = None
        agreement.vote("the sharded exchange", seconds, lambda: self._prepare(agreement))
        agreement.vote("the connections", seconds, lambda: self.peers.connect(agreement.prefix, group))
        agreement.vote("the plan", seconds, lambda: self._plan(agreement.compress, group))
        link = f"the link carries {8 * self._link_rate / 1e9:.2g} Gbit/s"
        if self.plan.gradient_bits == STOCK:
            raise Disagreement(f"{link}, which is about as fast as a cache of shards")
        self._budget_text = f"{self.plan.budget_bytes * len(self.peers.hosts.own) / 1e9:.3g} GB"
        crossing = "only when they change" if settings.allows("cache_shards") else "once for each host"
        messages.say(
            f"Since {link}, shards cross between hosts {crossing}, and gradients are summed inside each "
            f"host first. That may take {self._budget_text} of a host's memory."
        )
        if self.plan.gradient_bits != _EXACT_BITS:
            messages.say(
                f"Gradients cross at {self.plan.gradient_bits}-bit precision, and changes of weights at "
                f"{self.plan.weight_bits}-bit precision."
            )

    def _prepare(self, agreement: Agreement) -> tuple[str, ...]:
        """All that needs no other rank."""
        hosts, device = Hosts([offer["machine"] for offer in agreement.offers]), self._torch_device
        backend = backend_for(device)
        if hosts.count == 1:
            raise Disagreement("all ranks are on one host")
        if len(set(map(len, hosts.members))) > 1:
            raise Disagreement("the hosts have different numbers of ranks")
        if backend not in ("gloo", "nccl"):
            raise Disagreement(f"the backend is {backend}")
        self._allowed_bytes, self._is_gloo = allowed_bytes(), backend == "gloo"
        self._codec = choose_codec(device, self._messages.say) if agreement.compress else NativeCodec()
        self.peers = Peers(hosts, device, self._is_gloo)
        return device.type, backend, *torch_compat.versions_of_sharding()

    def _plan(self, compress: str, group: Any) -> bytes:
        peers = self.peers
        self._link_rate = peers.measure_link(group)
        plan = self.plan = make_plan(compress, peers, self._link_rate, self._allowed_bytes)
        budget = self._budget = Budget(peers, plan.budget_bytes)
        changes = Encoder(self._codec, peers, plan.weight_bits, 0)
        gradients = Encoder(self._codec, peers, plan.gradient_bits, 1)
        for_shards, for_gradients = (
            budget if settings.allows(saving) else Budget(peers, 0) for saving in ("cache_shards", "defer_gradients")
        )
        self._weights = WeightGatherer(peers, for_shards, changes, plan.largest_change_share)
        self.gradients = GradientReducer(peers, for_gradients, gradients, self._weights.is_frozen)
        if plan.gradient_bits != STOCK:
            self._start_executors()
        return bytes(plan)

    def _start_executors(self) -> None:
        device = self._device = device_for(self._torch_device)
        self._executors: dict[type, StreamExecutor | ThreadExecutor]
        if self._is_gloo:
            stages: list[Stage] = [_perform] if device.has_streams else [lambda _: None, _perform]
            self._executors = dict.fromkeys((Gather, Reduce), ThreadExecutor(stages, device))
        else:  # A stream each, so that a gather's comparison does not wait for backward.
            self._executors = {
                kind: StreamExecutor([_perform], device_for(self._torch_device), 0) for kind in (Gather, Reduce)
            }

    def run(self, request: Gather | Reduce) -> PendingGather | None:
        pending: PendingGather | None = aside(self._start, request)
        if self._budget.has_refused:
            self._messages.say(
                f"Not all shards and gradients fit in {self._budget_text}, so the rest cross at each use. "
                f"{BUDGET_VARIABLE} sets that limit."
            )
        return pending

    def _start(self, request: Gather | Reduce) -> PendingGather | None:
        is_async = isinstance(request, Gather) and request.is_async
        action = functools.partial(self._carry_out, request)
        if not (is_async or self._device.has_streams) and (self._latest is None or self._latest.done()):
            return action()
        task = _Task(request.rows[self.peers.rank], (), 0, self._device.future())
        task.action = action
        future = self._executors[type(request)].start(task)
        # On a GPU, a kept future would keep the gathered weights.
        self._latest = None if self._device.has_streams else future
        if is_async:
            return PendingGather(future, not self._device.has_streams)
        future.wait()
        return None

    def _carry_out(self, request: Gather | Reduce) -> None:
        swap, before = functools.partial(self.peers.swap, request.group), self.peers.sent_bytes
        # The buffers may have been made in inference mode, and only that mode may write to all kinds.
        with torch.inference_mode(), torch_compat.without_dispatch_modes(), torch_compat.without_autocast():
            if isinstance(request, Gather):
                for tensor in (request.own, request.rows[0]) if request.is_async else ():
                    self._device.used_here(tensor)  # The caller may free it before the device has come this far.
                self._weights.gather(request, swap)
            else:
                self.gradients.reduce(request, swap)
        self._sent_bytes[type(request)] += self.peers.sent_bytes - before

    def sent_bytes(self, kind: type) -> int:
        """To other hosts, so far."""
        return self._sent_bytes[kind]

    def is_capturing(self) -> bool:
        """A CUDA graph could not ask what has changed."""
        return self._device.is_capturing()

    def is_true_anywhere(self, flag: bool) -> bool:
        return bool(self.peers.largest(flag)[0])

    def close(self) -> None:
        for executor in set(self._executors.values()):
            executor.close()
