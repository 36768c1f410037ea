"""Marks the phases of a training loop, and counts its steps. The counting goes on if the recording has failed."""

from __future__ import annotations

import os
import threading
from typing import Any, Callable

import torch

from . import describe, frames, marks, measures, settings, torch_compat
from .forward import ForwardHook
from .gradients import GradientHooks
from .group import note_rank
from .layout import describe_layout, has_plain_gradients, splits_model
from .loaders import Loaders
from .parameters import trained_parameters
from .patching import Around, Call
from .readings import DeviceMemory, mark_nan_loss
from .session import Session
from .step_counter import StepCounter
from .tokens import Tokens

_BY_HAND = -1  # In place of an optimizer's number.
_STEPS_TO_SHOW_TOKENS = 3


class Loop:
    def __init__(self, session: Session, loaders: Loaders, forward: ForwardHook, tokens: Tokens) -> None:
        self._session, self._loaders, self._forward, self._tokens = session, loaders, forward, tokens
        self._last_iterator = 0  # The id of the one that gave the latest fetch its batch.
        # Called after each optimizer step with the number of steps so far, which is the same on every rank.
        self.on_count: list[Callable[[int], None]] = []
        self.on_split: list[Callable[[], None]] = []  # Called once, if the job shards or splits its model.
        self.on_described: list[Callable[[], None]] = []  # Called in the first backward.
        self._described_in: int | None = None  # A pid.
        self._gradients: GradientHooks | None = None
        self._autograd_runs = 0  # On all threads.
        self._autograd_lock = threading.RLock()  # No run may begin while the gradients' hooks change.
        self._has_updated_in_backward = False
        self._in_optimizer = False
        self._steps = StepCounter()

    def fail(self, error: Exception) -> None:
        self._session.fail(error)

    def fetch(self, call: Call) -> Around:
        """Times a loader's __iter__, which starts its workers, or its iterator's __next__."""
        session = self._session
        if session.in_data or not session.is_watched():
            return
        session.flush_if_long()
        session.mark(marks.DATA_BEGIN, not torch.is_grad_enabled())
        starts_loader = call.name == "__iter__"
        if starts_loader:
            session.mark(marks.EPOCH_BEGIN)
        try:
            session.in_data = True
            yield
        finally:
            session.in_data = False
        iterator = 0 if starts_loader or call.raised else id(call.arguments[0])
        session.mark(marks.DATA_END, iterator != 0 and iterator == self._last_iterator)
        self._last_iterator = iterator
        if iterator and self._tokens.is_wanted:
            session.measure(measures.TOKENS, lambda: self._tokens.count_batch(call.result))
        self._await_forward()

    def _await_forward(self) -> None:
        if self._described_in is not None:
            self._forward.set()

    def _count_autograd(self, change: int) -> None:
        with self._autograd_lock:
            self._autograd_runs += change

    def grad(self, _call: Call) -> Around:
        try:
            self._count_autograd(1)
            yield
        finally:
            self._count_autograd(-1)

    def backward(self, call: Call) -> Around:
        session = self._session
        is_outermost = not session.in_backward  # Checkpointing calls backward from inside backward.
        try:
            self._count_autograd(1)
            if is_outermost:
                session.thread = threading.get_ident()
                if call.arguments:
                    session.measure(measures.LOSS, lambda: mark_nan_loss(session, call.arguments[0]))
                session.guarded(self._before_backward)
                session.in_backward, self._has_updated_in_backward = True, False
            yield
        finally:
            self._count_autograd(-1)
            if is_outermost:
                session.in_backward = False
                session.mark(marks.BACKWARD_END)
                if self._gradients is not None:
                    with self._autograd_lock:
                        self._gradients.detach(autograd_is_idle=self._autograd_runs == 0)
        if not is_outermost or call.raised:
            return
        if session.optimizers.alive() and not self._has_updated_in_backward:
            session.flush_if_long()
            self._await_forward()
        else:
            self._end_update(_BY_HAND)

    def _before_backward(self) -> None:
        session = self._session
        if self._described_in != os.getpid():
            self._describe()
        self._forward.remove()
        self._loaders.on_backward()
        exchanges = session.exchanging_module() is not None
        if torch_compat.compiles_autograd():
            if exchanges:
                session.go_without(measures.COMMUNICATION, "compiled autograd would trace a hook on a gradient")
        elif self._gradients is not None:
            with self._autograd_lock:
                if self._autograd_runs <= 1:
                    session.measure(measures.COMMUNICATION, self._gradients.attach)
        session.mark(marks.BACKWARD_BEGIN, exchanges)

    def _describe(self) -> None:
        session = self._session
        self._described_in = os.getpid()
        session.open()
        session.loop_functions = frames.calling_functions()
        note_rank(session)
        session.note({"option.compile": self._forward.compiles, **self._loaders.notes()})
        if session.step_limit:
            session.note({"step_limit": session.step_limit})
        if session.fixes:
            session.note({"fix.asked": settings.option_name(session.compress)})
        if settings.TEXT:
            session.note({"option.tuned": settings.TEXT})
        placed = trained_parameters(session)
        parameters = [parameter for _, parameter in placed]
        session.measure(measures.SETTINGS, lambda: session.note(describe.describe_process(parameters)))
        session.note(describe.describe_ddp(session.ddp_modules.alive()))
        layout = self._note_layout(parameters)
        device = torch_compat.device_of(parameters[0]) if parameters else torch.device("cpu")
        if device.type == "cuda":
            session.measure(measures.SETTINGS, lambda: session.note(describe.describe_gpu(device)))
            session.recorder.watch_gpu(describe.nvml_name_of(device))
            memory = DeviceMemory(session, device)
            session.after_step.append(memory.read_if_due)
            session.before_close.append(memory.read)
        session.time_on(device)
        is_plain = parameters and "sharding" not in layout and has_plain_gradients(parameters)
        self._gradients = GradientHooks(session, placed) if is_plain else None
        for action in self.on_described:
            session.measure(measures.SETTINGS, action)

    def _note_layout(self, parameters: list[Any]) -> dict[str, object]:
        self._session.note(notes := describe_layout(self._session, parameters))
        while self.on_split and splits_model(notes):
            self.on_split.pop()()
        return notes

    def adopt(self, call: Call) -> Around:
        yield
        if call.raised is None and self._session.optimizers.get(call.arguments[0]) is None:
            self._session.optimizers.put(call.arguments[0], self._steps.add_optimizer())

    def step(self, call: Call) -> Around:
        session = self._session
        self._has_updated_in_backward |= session.in_backward  # From a gradient's hook. That backward ends the step.
        if self._in_optimizer or session.in_backward:  # An optimizer may wrap another.
            return
        session.mark(marks.OPTIMIZER_BEGIN)
        try:
            self._in_optimizer = True
            yield
        finally:
            self._in_optimizer = False
        if call.raised is None:
            number = session.optimizers.get(call.arguments[0]) if call.arguments else None
            self._end_update(_BY_HAND if number is None else number)

    def _end_update(self, optimizer_number: int) -> None:
        self._steps.add_update(optimizer_number)
        self._session.guarded(self._record_update, optimizer_number)
        for action in self.on_count:
            action(self._steps.count)

    def _record_update(self, optimizer_number: int) -> None:
        session = self._session
        session.mark(marks.OPTIMIZER_END, optimizer_number)
        session.flush()
        # Some pipeline schedules never call backward. The first update may still be part of a framework's set-up.
        if self._described_in is None and self._steps.count == 2:
            self._note_layout([parameter for _, parameter in trained_parameters(session)])
        if self._steps.count == _STEPS_TO_SHOW_TOKENS:
            self._tokens.settle()
        if self._gradients is not None:
            self._gradients.thin_out()
        for action in session.after_step:
            action()
        self._await_forward()
