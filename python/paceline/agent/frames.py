"""Reads the training thread's frames, also from another thread, without changing them."""

from __future__ import annotations

import dis
import functools
import gc
import os
import sys
import time
from pathlib import Path
from types import CodeType, FrameType
from typing import Iterator, NamedTuple

_AGENT = str(Path(__file__).parent) + os.sep
_SAMPLING_SECONDS = 0.25
_SAMPLE_PERIOD = 0.001
_CALLS = ("CALL", "CALL_KW", "PRECALL", "CALL_METHOD", "CALL_FUNCTION_KW")  # Of Python 3.8 to 3.14.


def _frames_by_thread() -> dict[int, FrameType]:
    # In most releases of Python 3.11, a collection that starts inside this call can deadlock (CPython gh-106883).
    if sys.version_info[:2] != (3, 11) or not gc.isenabled():
        return sys._current_frames()
    gc.disable()
    try:
        return sys._current_frames()
    finally:
        gc.enable()


def outwards(frame: FrameType | None) -> Iterator[FrameType]:
    while frame is not None:
        yield frame
        frame = frame.f_back


def outside_agent(frame: FrameType) -> FrameType:
    while frame.f_code.co_filename.startswith(_AGENT) and frame.f_back is not None:
        frame = frame.f_back
    return frame


def calling_module() -> object:
    """The name of the module that called a patched function."""
    return outside_agent(sys._getframe()).f_globals.get("__name__")


def calling_functions() -> set[str]:
    return {frame.f_code.co_name for frame in outwards(sys._getframe())}


@functools.lru_cache(maxsize=1024)
def _short_name(file: str, library: str) -> str:
    return "" if file.startswith((_AGENT, library)) else file.rpartition("/")[2][:80]


def calling_line(library: str) -> str:
    """The innermost that is neither the agent's nor in the library's folder."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        if name := _short_name(frame.f_code.co_filename, library):
            return f"{name}:{frame.f_lineno}"
        frame = frame.f_back
    return ""


def _is_in(frame: FrameType, *parts: str) -> bool:
    return any(part in frame.f_code.co_filename for part in parts)


def _up_to_callee(code: CodeType, now: int) -> list[dis.Instruction]:
    """The instructions that end with loading what is called at the offset `now`; none if that is no call."""
    steps = [step for step in dis.get_instructions(code) if step.offset <= now]
    if not steps or steps[-1].opname not in _CALLS:
        return []
    call = steps.pop()
    if steps[-1].opname == "PRECALL":
        steps.pop()
    arguments = (call.arg or 0) + call.opname.endswith("_KW")  # The keywords' names are one more.
    while steps and arguments > 0:
        step = steps.pop()
        arguments -= dis.stack_effect(step.opcode, step.arg)
    return steps


@functools.lru_cache(maxsize=256)
def _called_method(code: CodeType, now: int) -> str:
    steps = _up_to_callee(code, now)
    is_method = len(steps) >= 2 and steps[-1].opname in ("LOAD_METHOD", "LOAD_ATTR") and steps[-2].argval != "os"
    return str(steps[-1].argval) if is_method else ""


def _calls_native_wait(frame: FrameType) -> bool:
    """Such as `work.wait()`. The waits of threading and subprocess are Python's, and have frames of their own."""
    return _called_method(frame.f_code, frame.f_lasti) == "wait"


def _in_collective(frames: dict[int, FrameType]) -> FrameType | None:
    for frame in frames.values():
        if _is_in(frame, "/distributed_c10d.py") and not any(_is_in(each, "/agent/fix/") for each in outwards(frame)):
            return frame
    return None


def stack_of(thread: int) -> str:
    """As faulthandler writes it, after a line `Awaits` if the thread waits for an asynchronous operation."""
    frames = _frames_by_thread()
    top = frames.get(thread)
    if top is None:
        return ""
    # The thread may be waiting for a collective that another thread runs.
    helper = _in_collective(frames) if _is_in(top, "/threading.py") else None
    lines = ["Awaits\n"] if _calls_native_wait(outside_agent(top)) else []
    for frame in (*outwards(helper), *outwards(top)):
        lines.append(f'  File "{frame.f_code.co_filename}", line {frame.f_lineno} in {frame.f_code.co_name}\n')
    return "".join(lines)


class Frame(NamedTuple):
    file: str
    line: int
    function: str


def frames_of(thread: int) -> tuple[list[Frame], str]:
    """From the innermost, less the agent's own; and the native method that the innermost calls, if any."""
    top = _frames_by_thread().get(thread)
    if top is None:
        return [], ""
    top = outside_agent(top)
    code, offset = top.f_code, top.f_lasti
    found = [Frame(frame.f_code.co_filename, frame.f_lineno, frame.f_code.co_name) for frame in outwards(top)]
    del top  # Or this thread might be the one to free its locals.
    return [frame for frame in found if not frame.file.startswith(_AGENT)], _called_method(code, offset)


def _place_of_forward(thread: int, module_call: str) -> tuple[tuple[int, int], ...]:
    """Where the innermost module was called from; empty outside a forward."""
    place: list[tuple[int, int]] = []
    for frame in outwards(_frames_by_thread().get(thread)):
        if place or (frame.f_code.co_name == module_call and _is_in(frame, "torch/nn/")):
            place.append((id(frame.f_code), 0 if frame.f_code.co_name == module_call else frame.f_lasti))
    return tuple(place)


def runs_forwards(thread: int, module_call: str) -> bool:
    """Whether the thread enters or leaves a module in the next moment. A hook would cost every step, and recompile."""
    first = _place_of_forward(thread, module_call)
    deadline = time.monotonic() + _SAMPLING_SECONDS
    while time.monotonic() < deadline:
        time.sleep(_SAMPLE_PERIOD)
        if _place_of_forward(thread, module_call) != first:
            return True
    return False
