"""Ends the process once `--steps` steps are recorded."""

from __future__ import annotations

import contextlib
import multiprocessing
import os
import signal
import sys
import time
from pathlib import Path

from .session import Session

_GRACE_SECONDS = 1.0
_LONGEST_WAIT_FOR_PARENT_SECONDS = 30


def stop_after(session: Session, limit: int, steps: int) -> None:
    """Every rank stops by itself at the same step, so none is left waiting in a collective.

    The process skips the script's own clean-up, which might save a barely trained model over a good one.
    """
    if steps < limit:
        return
    with contextlib.suppress(Exception):
        session.wait_for_device()
    with contextlib.suppress(Exception):
        session.close()
    if session.heartbeat is not None:
        session.heartbeat.note_clean_exit()
    with contextlib.suppress(OSError):
        (Path(session.folder) / ".stopped").touch()
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(Exception):
            stream.flush()
    time.sleep(_GRACE_SECONDS)  # The slowest rank may still be receiving.
    with contextlib.suppress(Exception):
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # Or the loader reports the end of its workers.
    with contextlib.suppress(Exception):
        for child in multiprocessing.active_children():
            if child.daemon:
                child.kill()
    # Its parent would take an exit for the end of training, and go on to save. `paceline run` ends the parent soon.
    if (parent := multiprocessing.parent_process()) is not None:
        with contextlib.suppress(BaseException):
            parent.join(_LONGEST_WAIT_FOR_PARENT_SECONDS)
    os._exit(0)
