"""The exception that is ending this process, as notes for its recording."""

from __future__ import annotations

import datetime
import sys
import traceback

from .errors import summary_of

_MOST_FRAMES = 40


def fatal_exception() -> BaseException | None:
    # torch.multiprocessing catches a rank's exception, hands it to the parent and calls sys.exit.
    leaving = sys.exc_info()[1]
    if isinstance(leaving, SystemExit):
        return leaving.__context__ if leaving.code else None
    return getattr(sys, "last_value", None)


def last_error_notes() -> dict[str, str]:
    error = fatal_exception()
    if error is None:
        return {}
    frames = [
        f"{frame.f_code.co_filename}:{line} in {frame.f_code.co_name}"
        for frame, line in traceback.walk_tb(error.__traceback__)
    ]
    return {
        "error.time": datetime.datetime.now().isoformat(timespec="milliseconds"),
        "error.stack": "\n".join(reversed(frames[-_MOST_FRAMES:])),
        "error.exception": summary_of(error),
    }
