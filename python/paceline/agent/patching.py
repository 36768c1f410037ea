"""Wraps torch's functions in a way that torch.compile sees through."""

from __future__ import annotations

import functools
import inspect
from typing import Any, Callable

import torch

Function = Callable[..., Any]


def _never() -> bool:
    return False


def _is_compiling_before_2_3() -> bool:
    return bool(torch._utils.is_compiling())


is_compiling: Callable[[], bool] = getattr(
    getattr(torch, "compiler", None),
    "is_compiling",
    _is_compiling_before_2_3 if hasattr(torch._utils, "is_compiling") else _never,
)


def outside_compiler(function: Function, with_callees: bool) -> Function:
    """Keeps torch.compile from tracing the function. Before torch 2.1 it breaks the graph there instead."""
    disable = getattr(torch, "_disable_dynamo", None)
    kept_out: Function = function if disable is None else disable(function, recursive=with_callees)
    return kept_out


def wrap(owner: Any, name: str, around: Function) -> None:
    """Makes `owner.name(...)` call `around(original, ...)`. Does nothing if this torch has no such function."""
    original = getattr(owner, name, None)
    if original is None:
        return

    @functools.wraps(original)
    def wrapper(*arguments: Any, **options: Any) -> Any:
        # Code that is being compiled gets the original, with no break in its graph.
        if is_compiling():
            return original(*arguments, **options)
        return around(original, *arguments, **options)

    setattr(owner, name, wrapper)


def given_to(function: Function, arguments: tuple[Any, ...], options: dict[str, Any]) -> dict[str, Any]:
    """The arguments by name; none if they do not fit, which the function itself will say."""
    try:
        return dict(inspect.signature(function).bind(*arguments, **options).arguments)
    except TypeError:
        return {}


def after(owner: Any, name: str, observe: Function) -> None:
    """Calls `observe` with the positional arguments after each call of `owner.name` that returns."""

    def around(original: Function, /, *arguments: Any, **options: Any) -> Any:
        result = original(*arguments, **options)
        observe(*arguments)
        return result

    wrap(owner, name, around)
