"""Marks the first module that a step calls, with a global hook that removes itself so that later ones pay nothing."""

from __future__ import annotations

import threading
from typing import Callable

import torch

from . import marks, measures, torch_compat
from .patching import Call, aside
from .session import Session
from .tokens import Tokens

_KEY = -1  # `register_module_forward_pre_hook` would use up an id, and the ids of a module's hooks are saved with it.


class ForwardHook:
    """A global hook changes what torch.compile and torch.export do, so it is never set again once either has run."""

    def __init__(self, session: Session, tokens: Tokens, watch_compiler: Callable[[], None]) -> None:
        self._session, self._tokens, self._watch_compiler = session, tokens, watch_compiler
        self._is_set = False
        self._has_traced = False
        self.compiles = False

    def set(self) -> None:
        if not (self._is_set or self._has_traced):
            self._session.measure(measures.FORWARD, self._set)

    def _set(self) -> None:
        self._watch_compiler()
        self._has_traced = torch_compat.has_compiled()
        hooks = torch_compat.global_forward_hooks()
        # Old releases cannot take one being removed before another runs.
        if not (hooks or self._has_traced):
            self._is_set = True
            hooks[_KEY] = self._hook

    def remove(self) -> None:
        if self._is_set:
            torch_compat.global_forward_hooks().pop(_KEY, None)
            self._is_set = False

    def _hook(self, module: object, inputs: tuple[object, ...]) -> None:
        if not torch_compat.is_compiling():
            aside(self._on_forward, module, inputs)

    torch_compat.never_compile(_hook.__code__)

    def _on_forward(self, module: object, inputs: tuple[object, ...]) -> None:
        if not self._session.in_data and threading.get_ident() == self._session.thread:
            if self._tokens.is_wanted and torch.is_grad_enabled():
                self._session.measure(measures.TOKENS, lambda: self._tokens.count_input(module, inputs))
            self._session.mark(marks.FORWARD_BEGIN, not torch.is_grad_enabled())
            self.remove()

    def on_compile(self, call: Call) -> None:
        self.compiles = True
        self.on_tracing(call)

    def on_tracing(self, _call: Call) -> None:
        self._has_traced = True
        self.remove()

    def fail(self, error: Exception) -> None:
        self._session.fail(error)
