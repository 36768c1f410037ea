"""Marks the moments at which gradients become ready, with hooks that exist only while a backward runs."""

from __future__ import annotations

import functools
from collections import OrderedDict
from typing import Any

from . import marks, torch_compat
from .parameters import Place
from .patching import hook_for
from .session import Session

_KEY = -1  # `register_hook` would use up an id, and the ids of a module's hooks are saved with it.


class GradientHooks:
    """Hooks every parameter until the recorder knows their order, and then only the few that it asks for."""

    def __init__(self, session: Session, parameters: list[tuple[Place, Any]]) -> None:
        self._session = session
        session.recorder.set_gradient_bytes([torch_compat.bytes_of(parameter) for _, parameter in parameters])
        self._hooks = [
            (place, hook_for(functools.partial(session.mark, marks.GRADIENT, number)))
            for number, (place, _) in enumerate(parameters)
        ]
        self._hooked: list[tuple[Any, Any, bool]] = []
        session.after_step.append(self._thin_out)

    def attach(self) -> None:
        for place, hook in self._hooks:
            if (parameter := place.parameter()) is None:
                continue
            hooks = torch_compat.gradient_hooks_of(parameter)
            if had_none := hooks is None:
                hooks = OrderedDict()
                torch_compat.set_gradient_hooks(parameter, hooks)
            self._hooked.append((parameter, hooks, had_none))
            hooks[_KEY] = hook

    def detach(self, autograd_is_idle: bool) -> None:
        """A backward on another thread may be reading a parameter's list of hooks, which must then stay."""
        hooked, self._hooked = self._hooked, []
        for parameter, hooks, had_none in hooked:
            hooks.pop(_KEY, None)
            if had_none and not hooks and autograd_is_idle:
                torch_compat.set_gradient_hooks(parameter, None)

    def _thin_out(self) -> None:
        if marked := self._session.recorder.marked_gradients(len(self._hooks)):
            self._hooks = [self._hooks[number] for number in marked]
            self._session.after_step.remove(self._thin_out)
