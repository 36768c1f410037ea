"""Captures a few steps with torch.profiler, for `--profile`."""

from __future__ import annotations

import atexit
import ctypes
import multiprocessing.util
import os
import threading
import time
from pathlib import Path
from typing import Any

import torch

from . import marks, measures, torch_compat
from .cuda_clock import is_capturing_graph
from .errors import is_the_jobs, own_errors_ignored, summary_of
from .patching import Call
from .session import Session

_FIRST_STEP = 10
_PROFILED_STEPS = 3
# gloo's thread logs a collective after its caller has gone on, and torch 1.10 crashes if the profiler has stopped.
_SETTLING_SECONDS = 0.25


def _on_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()


class ProfileCapture:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._profiler: Any = None
        self._steps_left = _PROFILED_STEPS + 1  # The first warms the profiler up.
        self._has_started = self._is_over = False
        self._has_lost_trace = False  # To a profiler on another thread.
        self._is_acting = False
        os.register_at_fork(after_in_child=self._forget_in_child)

    def after_step(self, steps: int) -> None:
        if steps < _FIRST_STEP or (self._is_over and self._profiler is None) or is_capturing_graph():
            return
        try:
            self._is_acting = True
            with torch_compat.without_dispatch_modes():  # The profiler's marks are operators.
                self._advance()
        except Exception as error:
            if is_the_jobs(error):
                raise
            self.fail(error)
        finally:
            self._is_acting = False

    def _advance(self) -> None:
        if self._has_lost_trace:  # Stopping now would end the script's trace, and crash whichever stops second.
            if _on_main_thread():
                torch_compat.record_operators(False)
            return
        if self._is_over or measures.PROFILE in self._session.unmeasured or not self._session.active:
            self._is_over = True
            self._stop()
            return
        if not _on_main_thread():
            self._give_up("the job trains on a thread that could end while the profiler runs")
            return
        if self._profiler is None:
            self._start()
        elif self._steps_left > 1:
            self._steps_left -= 1
            self._profiler.step()
        else:
            self._steps_left, self._is_over = 0, True
            self._stop()
        # The profiler slows the steps that it watches, and the one in which it saves them.
        self._session.mark(marks.DISCARD_STEP)

    def _start(self) -> None:
        # Torch crashes if the process ends while it profiles. multiprocessing ends a child without running atexit.
        atexit.register(self.close)
        multiprocessing.util.Finalize(None, self.close, exitpriority=1)
        self._has_started = True
        schedule = torch.profiler.schedule(wait=0, warmup=1, active=_PROFILED_STEPS, repeat=1)
        self._profiler = torch.profiler.profile(schedule=schedule, on_trace_ready=self._save)
        self._profiler.__enter__()

    def _stop(self) -> None:
        """Only the thread that started the profiler can stop it."""
        if self._profiler is not None and _on_main_thread():
            profiler, self._profiler = self._profiler, None
            self._session.mark(marks.DISCARD_STEP)
            try:
                if torch.distributed.is_available() and torch.distributed.is_initialized():
                    time.sleep(_SETTLING_SECONDS)
            finally:
                if self._has_lost_trace:
                    torch_compat.record_operators(True)
                    torch_compat.reopen_trace(profiler)
                profiler.__exit__(None, None, None)

    def _save(self, profiler: Any) -> None:
        if self._steps_left == 0:
            name = f"{os.uname().nodename}-{os.getpid()}.trace.json"
            profiler.export_chrome_trace(str(Path(self._session.folder) / name))

    def _give_up(self, reason: str) -> None:
        if not self._is_over:
            self._is_over = True
            self._session.go_without(measures.PROFILE, reason)
        with own_errors_ignored():
            self._stop()

    def _forget_in_child(self) -> None:
        if not self._has_started:
            return
        self._is_over = True
        with own_errors_ignored():
            # The profiler's static destructor would wait for ever for its thread, which a child lacks. This ends the
            # child with its own status once Python has finished, before that destructor runs.
            libc = ctypes.CDLL(None)
            libc.on_exit(libc["_exit"], None)
            if self._profiler is not None:
                self._profiler = None
                torch_compat.record_operators(False)  # Or a loader's worker keeps an event for each.

    def close(self) -> None:
        self._give_up(f"the job ended before step {_FIRST_STEP + _PROFILED_STEPS + 1}")

    def give_way(self, _call: Call) -> None:
        """Two profilers cannot run at once, and one may begin again at any step."""
        if not self._is_acting:
            self._has_lost_trace |= not _on_main_thread()
            self._give_up("the script runs a profiler of its own")

    def fail(self, error: Exception) -> None:
        self._is_over = False
        self._give_up(f"the profiler failed with {summary_of(error)}")
