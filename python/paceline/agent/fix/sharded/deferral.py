"""Lets ZeRO's gradients wait inside each host until DeepSpeed announces the last micro-batch, and settles the rest.

DeepSpeed only adds up what it gets before that. A parameter that the last micro-batch does not use is reduced once
more with zeros, by DeepSpeed's own path. Nothing waits in the first step, which shows whether the script reads partial
sums.
"""

from __future__ import annotations

import weakref
from typing import TYPE_CHECKING, Any, Callable

import torch

from ...objects import IdentityMap
from ...patching import Call
from ..devices import wait_for
from ..messages import Messages
from .callers import number_of
from .requests import Piece, Reduce

if TYPE_CHECKING:
    from .exchange import ShardExchange

_CLASSES = ("DeepSpeedZeroOptimizer", "DeepSpeedZeroOptimizer_Stage3")


def piece_of(parameter: Any) -> Piece:
    """Under stage 3."""
    return Piece(("zero", parameter.ds_id), parameter.ds_tensor.ds_numel, not parameter.requires_grad)


def _obstacle_in(optimizer: Any, dtype: Any) -> str:
    """What does more to a micro-batch's gradients than add them up."""
    if type(optimizer).__name__ not in _CLASSES or optimizer.zenflow or "Muon" in type(optimizer.optimizer).__name__:
        return "this optimizer may read them in between"
    if optimizer.gradient_predivide_factor != 1 or optimizer.sequence_parallel_size != 1:
        return "DeepSpeed rescales them"
    if getattr(optimizer, "has_moe_layers", False) or getattr(optimizer, "autoep_folding_tp_group", None) is not None:
        return "the model has experts"
    if dtype == torch.float16 and optimizer.gradient_accumulation_dtype != dtype:
        return "their sum could overflow fp16. A communication_data_type of fp32 would allow it"
    return ""


class Deferral:
    """For one ZeRO optimizer. All but `was_read` is the same on every rank."""

    def __init__(self, optimizer: Any) -> None:
        self._optimizer = weakref.ref(optimizer)
        self.unsettled: dict[int, Any] = {}  # The type in which each parameter is reduced, by DeepSpeed's number.
        self.may_wait = self.is_accumulating = self.has_accumulated = self.was_read = False
        self.dtypes: set[Any] = set()

    def note_reduction(self, numbers: list[int], dtype: Any) -> bool:
        """Returns whether it may wait."""
        optimizer: Any = self._optimizer()
        self.is_accumulating = not optimizer.is_gradient_accumulation_boundary()
        self.has_accumulated |= self.is_accumulating
        waits = self.may_wait and self.is_accumulating and dtype in self.dtypes
        self.dtypes.add(dtype)
        for number in numbers:
            if waits:
                self.unsettled[number] = dtype
            else:
                self.unsettled.pop(number, None)
        return waits


_deferrals: IdentityMap[Deferral] = IdentityMap()


def deferral_of(optimizer: Any) -> Deferral:
    return _deferrals.get(optimizer) or _deferrals.put(optimizer, Deferral(optimizer))


def _extend(call: Call, before: Callable[[], None] | None = None, after: Callable[[], None] | None = None) -> None:
    """Unlike an observer's, an error in these reaches the job, which must not go on with part of a gradient."""
    original = call.function

    def extended(*arguments: Any, **options: Any) -> Any:
        if before is not None:
            before()
        result = original(*arguments, **options)
        if after is not None:
            after()
        return result

    call.function = extended


class Settler:
    """The observer of the `zero` rows of hooks.py."""

    def __init__(self, exchange: ShardExchange, messages: Messages) -> None:
        self._exchange, self._messages = exchange, messages

    def fail(self, error: Exception) -> None:
        raise error

    def end_backward_2(self, call: Call) -> None:
        optimizer = call.arguments[0]

        def finish() -> None:
            if optimizer.cpu_offload:  # DeepSpeed then drops what the last micro-batch does not add to.
                unsettled = deferral_of(optimizer).unsettled
                self._exchange.gradients.discard({(number_of(optimizer), number) for number in unsettled})
                unsettled.clear()
            self._decide(optimizer, was_read=False)

        if optimizer.is_gradient_accumulation_boundary():
            _extend(call, None if optimizer.cpu_offload else lambda: self._add_zeros(optimizer), finish)

    def end_backward_3(self, call: Call) -> None:
        if call.arguments[0].is_gradient_accumulation_boundary():
            _extend(call, after=lambda: self._settle(call.arguments[0]))

    def step_3(self, call: Call) -> None:
        optimizer = call.arguments[0]

        def finish() -> None:
            self._settle(optimizer)
            self._decide(optimizer, self._exchange.is_true_anywhere(deferral_of(optimizer).was_read))

        _extend(call, finish)

    def read_together(self, call: Call) -> None:
        _extend(call, lambda: self._settle(call.arguments[0]))

    def read_alone(self, call: Call) -> None:
        deferral = deferral_of(call.arguments[0])
        deferral.was_read |= deferral.is_accumulating
        if deferral.unsettled:
            self._messages.speaks = True
            self._messages.say(
                "The script used its own shard of a gradient between micro-batches. In this one step, that shard "
                "lacked the other hosts' part."
            )

    def _decide(self, optimizer: Any, was_read: bool) -> None:
        deferral = deferral_of(optimizer)
        if deferral.unsettled:
            raise RuntimeError("Paceline could not complete this step's gradients. Run the job without --fix.")
        obstacle = next(
            filter(None, (_obstacle_in(optimizer, dtype) for dtype in sorted(deferral.dtypes, key=str))), ""
        )
        if was_read:
            obstacle = "the script reads them in between"
        elif deferral.is_accumulating:
            obstacle = (
                "DeepSpeed does not announce the last one. Call set_gradient_accumulation_boundary before backward"
            )
        deferral.may_wait = not obstacle
        if obstacle and deferral.has_accumulated:
            self._messages.say(f"Gradients cross between hosts for each micro-batch, since {obstacle}.")

    def _add_zeros(self, optimizer: Any) -> None:
        unsettled = deferral_of(optimizer).unsettled
        queued = {number for bucket in optimizer.ipg_buckets.values() for _, _, number in bucket.params}
        unused = unsettled.keys() - queued
        for index, parameters in enumerate(optimizer.bit16_groups) if unused else ():
            for parameter in parameters:
                if optimizer.get_param_id(parameter) in unused:
                    parameter.grad = torch.zeros_like(parameter)
                    optimizer.process_gradients(parameter, index)

    def _settle(self, optimizer: Any) -> None:
        """Under stage 3, adds the late sums as if an earlier micro-batch had brought them."""
        unsettled, peers = deferral_of(optimizer).unsettled, self._exchange.peers
        if not unsettled:
            return
        is_last, micro_step = optimizer.is_gradient_accumulation_boundary(), optimizer.micro_step_id
        optimizer.set_gradient_accumulation_boundary(False)
        optimizer.micro_step_id = max(1, micro_step)
        for parameter in (each for group in optimizer.fp16_groups for each in group if each.ds_id in unsettled):
            pieces = [piece_of(parameter)]
            length = pieces[0].length
            rows = torch.zeros(peers.hosts.ranks, length, dtype=unsettled.pop(parameter.ds_id), device=peers.device)
            self._exchange.run(Reduce(optimizer.dp_process_group, rows.unbind(), lambda _, own=pieces: own, ()))  # type: ignore[misc]
            own = rows[peers.rank, : max(0, parameter.ds_numel - peers.rank * length)]
            optimizer.partition_grads([parameter], [own.to(optimizer.gradient_accumulation_dtype)])
        optimizer.set_gradient_accumulation_boundary(is_last)
        optimizer.micro_step_id = micro_step
        wait_for(peers.device)
