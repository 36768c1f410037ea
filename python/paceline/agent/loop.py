"""Marks the phases of a training loop: the data loader, forward, backward and the optimizers."""

from __future__ import annotations

import itertools
import os
import threading
import weakref
from collections import Counter
from typing import Any

import torch

from . import describe, marks
from .gradients import GradientHooks, trained_parameters
from .group import note_rank
from .layout import describe_layout, has_plain_gradients
from .patching import Function, after, is_compiling, wrap
from .profiling import ProfileCapture
from .session import Session
from .stopping import stop_after


class _Loop:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._described_in: int | None = None  # A pid.
        # Describe every loader as it starts: only the first backward shows which one trains, and it may be gone then.
        self._notes_by_iterator: weakref.WeakKeyDictionary[Any, dict[str, object]] = weakref.WeakKeyDictionary()
        self._loader_notes: dict[str, object] = {}
        self._in_data = False
        self._in_optimizer = False
        self._optimizer_classes: set[type] = set()
        self._optimizer_numbers = itertools.count()
        self._number_of: dict[int, int] = {}
        self._updates: Counter[int] = Counter()
        self._forward_hook: Any = None
        self.compiles = False

    def _is_watched(self) -> bool:
        return self._session.active and threading.get_ident() == self._session.thread

    def fetch(self, original: Function, source: Any, /) -> Any:
        """Times a loader's __iter__, which starts its workers, or its iterator's __next__."""
        if self._in_data or not self._is_watched():
            return original(source)
        session = self._session
        session.flush_if_long()
        session.mark(marks.DATA_BEGIN, not torch.is_grad_enabled())
        self._in_data = True
        try:
            result = original(source)
        finally:
            self._in_data = False
            session.mark(marks.DATA_END)
        session.guarded(self._after_fetch, source, result)
        return result

    def _after_fetch(self, source: Any, result: Any) -> None:
        if self._described_in is None:
            if isinstance(source, torch.utils.data.DataLoader):
                self._notes_by_iterator[result] = describe.describe_loader(source)
            else:
                self._loader_notes = self._notes_by_iterator.get(source, {})
        self._await_forward()

    def _await_forward(self) -> None:
        """Sets a global hook that removes itself at the first module called, so that later modules pay nothing."""
        hooks = torch.nn.modules.module
        # torch.compile warns about global hooks, and old releases cannot take one being removed before another runs.
        if (
            self._forward_hook is None
            and not self.compiles
            and not hooks._global_forward_pre_hooks
            and self._described_in
        ):
            self._forward_hook = hooks.register_module_forward_pre_hook(self._on_forward)

    def _on_forward(self, _module: Any, _inputs: Any) -> None:
        if is_compiling() or self._in_data or threading.get_ident() != self._session.thread:
            return
        self._session.mark(marks.FORWARD_BEGIN, not torch.is_grad_enabled())
        self.forget_forward()

    def forget_forward(self) -> None:
        hook, self._forward_hook = self._forward_hook, None
        if hook is not None:
            hook.remove()

    def backward(self, original: Function, /, *arguments: Any, **options: Any) -> Any:
        session = self._session
        # Checkpointing calls backward from inside backward.
        if session.in_backward or not session.active:
            return original(*arguments, **options)
        session.guarded(self._before_backward)
        session.in_backward = True
        try:
            result = original(*arguments, **options)
        finally:
            session.in_backward = False
            session.mark(marks.BACKWARD_END)
        session.guarded(self._after_backward)
        return result

    def _before_backward(self) -> None:
        session = self._session
        session.thread = threading.get_ident()
        if self._described_in != os.getpid():
            self._describe()
        self.forget_forward()
        # DDP sets this in each forward: true unless it ran under no_sync.
        session.mark(marks.BACKWARD_BEGIN, any(module.require_forward_param_sync for module in session.ddp_modules))

    def _after_backward(self) -> None:
        if self._session.optimizers:
            self._session.flush_if_long()
            self._await_forward()
        else:
            self._end_update(-1)  # The script updates its parameters by hand.

    def _describe(self) -> None:
        session = self._session
        self._described_in = os.getpid()
        parameters = trained_parameters(session)
        notes = {**describe.describe_process(parameters), **describe.describe_ddp(list(session.ddp_modules))}
        notes["option.compile"] = self.compiles
        notes.update(self._loader_notes)
        if session.fixes:
            notes["fix.asked"] = f"--compress {session.compress}" if session.compress else "--fix"
        notes.update(describe_layout(session, parameters))
        device = parameters[0].device if parameters else torch.device("cpu")
        if device.type == "cuda":
            notes.update(describe.describe_gpu(device))
            session.recorder.watch_gpu(describe.nvml_name_of(device))
        note_rank(session)
        for key, value in notes.items():
            session.recorder.note(key, value)
        session.time_on(device)
        if parameters and "sharding" not in notes and has_plain_gradients(parameters):
            GradientHooks(session, parameters)

    def adopt_optimizer(self, optimizer: Any) -> None:
        self._session.optimizers.add(optimizer)
        self._number_of[id(optimizer)] = next(self._optimizer_numbers)
        if type(optimizer) not in self._optimizer_classes:
            self._optimizer_classes.add(type(optimizer))
            wrap(type(optimizer), "step", self._step)

    def _step(self, original: Function, optimizer: Any, /, *arguments: Any, **options: Any) -> Any:
        # An optimizer may wrap another, or step from a gradient's hook.
        if self._in_optimizer or self._session.in_backward or not self._is_watched():
            return original(optimizer, *arguments, **options)
        self._session.mark(marks.OPTIMIZER_BEGIN)
        self._in_optimizer = True
        try:
            result = original(optimizer, *arguments, **options)
        finally:
            self._in_optimizer = False
        self._session.guarded(self._end_update, self._number_of.get(id(optimizer), -1))
        return result

    def _end_update(self, optimizer_number: int) -> None:
        session = self._session
        session.mark(marks.OPTIMIZER_END, optimizer_number)
        session.flush()
        self._updates[optimizer_number] += 1
        # Some pipeline schedules never call backward. The first update may still be part of a framework's set-up.
        if self._described_in is None and self._updates[optimizer_number] == 2:
            for key, value in describe_layout(session, trained_parameters(session)).items():
                session.recorder.note(key, value)
        for action in tuple(session.after_step):
            action(max(self._updates.values()))
        self._await_forward()


def watch_loop(session: Session) -> None:
    loop = _Loop(session)
    loaders = torch.utils.data.dataloader
    wrap(loaders.DataLoader, "__iter__", loop.fetch)
    wrap(loaders._BaseDataLoaderIter, "__next__", loop.fetch)
    wrap(torch.autograd, "backward", loop.backward)
    after(torch.optim.Optimizer, "__init__", lambda optimizer, *_: session.guarded(loop.adopt_optimizer, optimizer))

    def on_compile(*_: object) -> None:
        loop.compiles = True
        loop.forget_forward()

    after(torch, "compile", on_compile)
    if os.environ.get("PACELINE_PROFILE"):
        session.after_step.append(ProfileCapture(session).after_step)
    if limit := int(os.environ.get("PACELINE_STEPS", "0")):
        session.after_step.append(lambda steps: stop_after(session, steps, limit))
