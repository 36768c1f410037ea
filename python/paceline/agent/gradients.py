"""Marks the moments at which gradients become ready, with hooks that exist only while a backward runs."""

from __future__ import annotations

from collections import OrderedDict
from typing import Any, Callable

from . import marks, torch_compat
from .parameters import Place
from .session import Session

_KEY = -1  # `register_hook` would use up an id, and the ids of a module's hooks are saved with it.


def _hook(mark: Callable[[int, int], None], number: int) -> Callable[[Any], None]:
    def hook(_gradient: Any) -> None:
        mark(marks.GRADIENT, number)

    torch_compat.never_compile(hook.__code__)
    hook.__torch_unserializable__ = True  # type: ignore[attr-defined]  # Or torch.save warns about it.
    return hook


class _HookedPlace:
    def __init__(self, place: Place, hook: Callable[[Any], None]) -> None:
        self.find, self.hook = place.parameter, hook
        self.own_hooks = OrderedDict({_KEY: hook})  # For a parameter that has none of the script's.


class GradientHooks:
    """Hooks every parameter until the recorder knows their order, and then only the few that it asks for."""

    def __init__(self, session: Session, parameters: list[tuple[Place, Any]]) -> None:
        self._session = session
        session.recorder.set_gradient_bytes([torch_compat.bytes_of(parameter) for _, parameter in parameters])
        self._places = [_HookedPlace(each[0], _hook(session.mark, number)) for number, each in enumerate(parameters)]
        self._hooked: list[tuple[_HookedPlace, Any, Any]] = []
        self._get: Any = None
        self._set: Any = None
        self._is_thinned = False

    def attach(self) -> None:
        if self._get is None:
            self._get, self._set = torch_compat.gradient_hooks_accessors()
        for place in self._places:
            if (parameter := place.find()) is None:
                continue
            if (hooks := self._get(parameter)) is None:
                self._hooked.append((place, parameter, place.own_hooks))
                self._set(parameter, place.own_hooks)
            else:
                self._hooked.append((place, parameter, hooks))
                hooks[_KEY] = place.hook

    def detach(self, autograd_is_idle: bool) -> None:
        """A backward on another thread may be reading a parameter's list of hooks, which must then stay."""
        hooked, self._hooked = self._hooked, []
        for place, parameter, hooks in hooked:
            if hooks is place.own_hooks and len(hooks) == 1 and autograd_is_idle:
                self._set(parameter, None)
            else:
                hooks.pop(_KEY, None)
                place.own_hooks = OrderedDict({_KEY: place.hook})

    def thin_out(self) -> None:
        if not self._is_thinned and (marked := self._session.recorder.marked_gradients(len(self._places))):
            self._places = [self._places[number] for number in marked]
            self._is_thinned = True
