"""Tells the agent's own errors, which must not reach the job, from the job's, which must."""

from __future__ import annotations

import contextlib
import os
import traceback
from typing import Iterator

from .objects import text_of


def is_the_jobs(error: BaseException) -> bool:
    """Whether a signal handler raised it. One runs inside any code, and is handed the frame that it interrupts."""
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    for caller, frame in zip(frames, frames[1:]):
        for value in frame.f_locals.values():
            if value is caller or (type(value) is tuple and any(item is caller for item in value)):
                return True
    return False


@contextlib.contextmanager
def own_errors_ignored() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if is_the_jobs(error):
            raise


def _first_line(error: BaseException) -> str:
    return text_of(error).strip().partition("\n")[0][:300]


def summary_of(error: BaseException) -> str:
    return f"{type(error).__name__}: {_first_line(error)}"


def reason_of(error: BaseException) -> str:
    """Fit to end a sentence, and to pass through the job's store."""
    return (_first_line(error).rstrip(".") or type(error).__name__).encode(errors="replace").decode()


def warn(text: str) -> None:
    """Bypasses `sys.stderr`, which the script may have replaced with an object of its own."""
    with contextlib.suppress(OSError):
        os.write(2, f"paceline: {text}\n".encode(errors="replace"))
