"""Wraps a function of torch so that observers see its calls, and nothing else can tell.

An observer takes the `Call`. If it is a generator, the function runs at its `yield`. No observer is on the stack
meanwhile, and no observer's error reaches the caller.
"""

from __future__ import annotations

import functools
import inspect
import linecache
import sys
import weakref
from types import FunctionType, ModuleType
from typing import Any, Callable, Iterator, Optional

import torch

from . import torch_compat
from .errors import is_the_jobs
from .objects import attributes_of, class_member, defining_class
from .torch_compat import is_compiling, never_compile, swap_frame_callback, without_torch_functions

Function = Callable[..., Any]
Around = Iterator[None]
Observer = Callable[["Call"], Optional[Around]]
OnError = Callable[[Exception], None]

_wrappers: weakref.WeakSet[Function] = weakref.WeakSet()


def aside(action: Function, /, *arguments: Any) -> Any:
    """Runs the agent's code out of sight of torch.compile and of the script's `__torch_function__`."""
    callback = swap_frame_callback(None)
    try:
        with without_torch_functions():
            return action(*arguments)
    finally:
        swap_frame_callback(callback)


never_compile(aside.__code__)


@functools.lru_cache(maxsize=None)
def _position_of(function: Function, name: str) -> int:
    names = list(inspect.signature(function).parameters)
    return names.index(name) if name in names else sys.maxsize


class Call:
    """Only `fix` and `tuning` may change what the call does, through `function` or `arguments`."""

    result: Any = None
    raised: type | None = None
    # Set if `fix` carries this collective. It returns the bytes sent to other hosts since it last did.
    link_bytes: Callable[[], int] | None = None

    def __init__(self, name: str, function: Function, arguments: tuple[Any, ...], options: dict[str, Any]) -> None:
        self.name, self.function, self.arguments, self.options = name, function, arguments, options
        self._original = function
        self.waiting: list[tuple[Around, OnError]] = []

    def argument(self, name: str) -> Any:
        """None if it is not given."""
        position = _position_of(self._original, name)
        return self.arguments[position] if position < len(self.arguments) else self.options.get(name)

    def given(self) -> dict[str, Any]:
        """The arguments by name; none if they do not fit, which the function itself will say."""
        try:
            return dict(inspect.signature(self._original).bind(*self.arguments, **self.options).arguments)
        except TypeError:
            return {}


class Patch:
    """The observers of one function. The first begins first and ends last."""

    def __init__(self, name: str) -> None:
        self._name = name
        self.was_pickled = False
        self.observers: list[tuple[Observer, OnError]] = []
        self.begin = functools.partial(aside, self._begin)
        self.end = functools.partial(aside, self._end)

    def __reduce__(self) -> tuple[type, tuple[()]]:
        """cloudpickle copies a script's optimizer class with its wrapper, which must then work without Paceline."""
        self.was_pickled = True
        return bool, ()

    def _begin(self, function: Function, arguments: tuple[Any, ...], options: dict[str, Any]) -> Call:
        call = Call(self._name, function, arguments, options)
        for observer, on_error in self.observers:
            try:
                around = observer(call)
                if around is not None and next(around, True) is None:
                    call.waiting.append((around, on_error))
            except BaseException as error:
                if not isinstance(error, Exception) or is_the_jobs(error):
                    call.raised = type(error)
                    self._end(call)
                    raise
                on_error(error)
        return call

    def _end(self, call: Call) -> None:
        while call.waiting:
            around, on_error = call.waiting.pop()
            try:
                next(around, None)
            except BaseException as error:
                if not isinstance(error, Exception) or is_the_jobs(error):
                    self._end(call)
                    raise
                on_error(error)


def _template(original: Function, patch: Patch, is_traced: Callable[[], bool]) -> Any:
    def wrapper(*arguments: Any, **options: Any) -> Any:
        # Code that is being compiled gets the original, with no break in its graph.
        if is_traced() or not patch:
            return original(*arguments, **options)
        call = patch.begin(original, arguments, options)
        try:
            call.result = call.function(*call.arguments, **options)
        except BaseException as error:
            call.raised = type(error)
            # From Python 3.11, this takes the wrapper out of the traceback.
            BaseException.with_traceback(error, error.__traceback__.tb_next)  # type: ignore[union-attr]
            raise
        finally:
            patch.end(call)
        return call.result

    return wrapper


# `warnings` passes over a file with these two words in its name, and so still names the script's line.
_WRAPPER_CODE = _template(bool, Patch(""), bool).__code__.replace(
    co_filename=f"{__file__} (hidden like importlib._bootstrap)"
)
never_compile(_WRAPPER_CODE)
# Or a stack would quote a line of the file whose globals the wrapper has.
linecache.cache[_WRAPPER_CODE.co_filename] = (0, None, linecache.getlines(__file__), __file__)


def _wrapper_of(original: Function, patch: Patch, is_traced: Callable[[], bool] = is_compiling) -> Function:
    # Its globals are torch's, since dill stores them with a function.
    closure = _template(original, patch, is_traced).__closure__
    wrapper = functools.wraps(original)(FunctionType(_WRAPPER_CODE, vars(torch), closure=closure))
    # The wrapper adds no level to what `inspect` and a script's own unwrapping see.
    if "__wrapped__" in attributes_of(original):
        wrapper.__wrapped__ = attributes_of(original)["__wrapped__"]
    elif type(original) is FunctionType:
        vars(wrapper)["__signature__"] = inspect.signature(original)
    _wrappers.add(wrapper)
    return wrapper


def find(target: str) -> tuple[Any, str] | None:
    """The owner and the name of `module:path`, if it is loaded."""
    module, _, path = target.partition(":")
    *classes, name = path.split(".")
    owner: Any = sys.modules.get(module)
    for step in classes:
        owner = getattr(owner, step, None)
    return (owner, name) if owner is not None and name in vars(owner) else None


def wrap_all(patches: list[tuple[Any, str, Patch, bool]]) -> None:
    """Each is an owner, a name, the observers, and whether they also run inside the compiler.

    A function gets its wrapper under every name that torch has for it, since pickle looks it up by its own.
    """
    wrappers = {}
    for owner, name, patch, inside_compiler in patches:
        original = vars(owner)[name]
        is_static = type(original) is staticmethod
        wrapper = _wrapper_of(getattr(owner, name), patch, bool if inside_compiler else is_compiling)
        setattr(owner, name, staticmethod(wrapper) if is_static else wrapper)
        if isinstance(owner, ModuleType):
            wrappers[id(original)] = wrapper
            torch_compat.script_alike(original, wrapper)
    for path, module in list(sys.modules.items()) if wrappers else ():
        if path.partition(".")[0] == "torch" and not path.startswith(torch_compat.NATIVE_MODULES):
            names = attributes_of(module)
            names.update({name: wrappers[id(value)] for name, value in list(names.items()) if id(value) in wrappers})


def wrap_method(kind: type, name: str, patch: Patch) -> None:
    """Wraps it once, in the class that defines it."""
    inner = method = class_member(kind, name)
    while type(inner) is FunctionType:
        if inner in _wrappers:
            return
        inner = vars(inner).get("__wrapped__")
    if type(method) is FunctionType:
        type.__setattr__(defining_class(kind, name), name, _wrapper_of(method, patch))
