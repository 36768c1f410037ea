"""The state of one process's recording, and the guard that keeps the agent's errors from the job."""

from __future__ import annotations

import atexit
import contextlib
import multiprocessing.util
import os
import sys
import threading
import time
import weakref
from typing import Any, Callable

from .cuda_clock import CudaClock
from .heartbeat import Heartbeat
from .last_error import last_error_notes
from .native import Recorder

_LONGEST_BACKLOG = 3 * 512


class Session:
    def __init__(self) -> None:
        self.folder = os.environ["PACELINE_FOLDER"]
        self.launch = os.environ.get("PACELINE_LAUNCH", "")
        self.ddp_modules: weakref.WeakSet[Any] = weakref.WeakSet()
        self.optimizers: weakref.WeakSet[Any] = weakref.WeakSet()
        # Called after each optimizer step with the number of steps so far, which is the same on every rank.
        self.after_step: list[Callable[[int], None]] = []
        self.compress = os.environ.get("PACELINE_COMPRESS", "")
        self.fixes = bool(self.compress or os.environ.get("PACELINE_FIX"))
        heartbeat_folder = os.environ.get("PACELINE_HEARTBEATS")
        self.heartbeat = Heartbeat(heartbeat_folder) if heartbeat_folder else None
        self.active = True
        self._reset()
        os.register_at_fork(after_in_child=self._reset)

    def _reset(self) -> None:
        """A forked child has no writer thread. If it trains, it gets a recorder of its own."""
        self.thread = threading.get_ident()
        self.in_backward = False
        self._recorder: Recorder | None = None
        self._marks: list[Any] = []
        self._cuda_clock: CudaClock | None = None
        self._stamp: Callable[[], Any] = time.perf_counter

    @property
    def recorder(self) -> Recorder:
        """Opened at first use, so that launchers and loader workers leave no file."""
        if self._recorder is None:
            self._recorder = Recorder(self.folder, self.launch)
            atexit.register(self._close_at_exit)
            # multiprocessing ends a forked child without running atexit.
            multiprocessing.util.Finalize(None, self._close_at_exit, exitpriority=0)
        return self._recorder

    def guarded(self, action: Callable[..., object], *arguments: object) -> None:
        """Runs the agent's own code. Its first error ends the recording, with one warning."""
        if not self.active:
            return
        try:
            action(*arguments)
        except Exception as error:
            self._fail(error)

    def mark(self, kind: int, value: float = 0) -> None:
        if not self.active:
            return
        try:
            self._marks += (kind, self._stamp(), value)
        except Exception as error:
            self._fail(error)

    def flush_if_long(self) -> None:
        if len(self._marks) > _LONGEST_BACKLOG and not self.in_backward:
            self.guarded(self.flush)

    def flush(self) -> None:
        marks, self._marks = self._marks, []
        if self._recorder is None:
            return
        for resolved in self._cuda_clock.resolve(marks) if self._cuda_clock else [marks]:
            self._recorder.add_marks(resolved)

    def time_on(self, device: Any) -> None:
        if device.type == "cuda":
            self.flush()
            self._cuda_clock = CudaClock(device)
            self._stamp = self._cuda_clock.stamp

    def wait_for_device(self) -> None:
        if self._cuda_clock is not None:
            self._cuda_clock.synchronize()

    def close(self) -> None:
        if self._recorder is not None:
            self.guarded(self.flush)
            self.guarded(self._recorder.close)
            self.active = False

    def _close_at_exit(self) -> None:
        self.guarded(self._note_last_error)
        self.close()

    def _note_last_error(self) -> None:
        if self._recorder is not None:
            for key, value in last_error_notes().items():
                self._recorder.note(key, value)

    def _fail(self, error: Exception) -> None:
        self.active = False
        self._marks = []
        if self.heartbeat is not None:
            self.heartbeat.note_agent_failure()
        with contextlib.suppress(Exception):
            sys.stderr.write(f"paceline: stopped recording this process: {error!r}. Training goes on.\n")
        with contextlib.suppress(Exception):
            if self._recorder is not None:
                self._recorder.close()
