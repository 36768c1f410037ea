"""The state of one process's recording, and the guard that keeps the agent's errors from the job."""

from __future__ import annotations

import atexit
import functools
import multiprocessing.util
import os
import threading
import time
from typing import Any, Callable

from .cuda_clock import CudaClock
from .errors import is_the_jobs, own_errors_ignored, summary_of, warn
from .heartbeat import Heartbeat
from .last_error import last_error_notes
from .marks import KINDS
from .native import Recorder
from .objects import IdentityMap, attributes_of
from .patching import aside
from .torch_compat import never_compile

_LONGEST_BACKLOG = 3 * 512


class Session:
    def __init__(self) -> None:
        self.folder = os.environ["PACELINE_FOLDER"]
        self.launch = os.environ.get("PACELINE_LAUNCH", "")
        self.ddp_modules: IdentityMap[None] = IdentityMap()
        self.optimizers: IdentityMap[int] = IdentityMap()  # With their numbers.
        self.after_step: list[Callable[[], None]] = []
        self.before_close: list[Callable[[], None]] = []
        self.loop_functions: set[str] = set()  # The names of those that called the first backward.
        self.unmeasured: dict[str, str] = {}  # The reason for each measure.
        self.step_limit = int(os.environ.get("PACELINE_STEPS", "0"))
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
        self.in_data = False
        self._recorder: Recorder | None = None
        self._marks: list[Any] = []
        self._cuda_clock: CudaClock | None = None
        self._stamp: Callable[[], Any] = time.perf_counter

    @property
    def recorder(self) -> Recorder:
        return self._recorder or self.open()

    def open(self) -> Recorder:
        """Only at first use, so that launchers and loader workers leave no file."""
        if self._recorder is None:
            self._recorder = Recorder(self.folder, self.launch)
            atexit.register(self._close_at_exit)
            # multiprocessing ends a forked child without running atexit.
            multiprocessing.util.Finalize(None, self._close_at_exit, exitpriority=0)
            self.note({f"not_measured.{measure}": reason for measure, reason in self.unmeasured.items()})
        return self._recorder

    @property
    def is_on_gpu(self) -> bool:
        return self._cuda_clock is not None

    def last_mark(self) -> int:
        """Its kind, or -1 just after a step. Any thread may call this."""
        latest = self._marks[-3:]
        return int(latest[0]) % KINDS if latest else -1

    def is_watched(self) -> bool:
        return self.active and threading.get_ident() == self.thread

    def exchanging_module(self) -> dict[str, Any] | None:
        """The attributes of a DDP module whose latest forward did not run under no_sync."""
        for module in map(attributes_of, self.ddp_modules.alive()):
            if module.get("require_forward_param_sync"):
                return module
        return None

    def note(self, notes: dict[str, Any]) -> None:
        for key, value in notes.items():
            self.guarded(lambda *note: self.recorder.note(*note), key, value)

    def go_without(self, measure: str, reason: str) -> None:
        if measure not in self.unmeasured:
            self.unmeasured[measure] = reason
            if self._recorder is not None:
                self.note({f"not_measured.{measure}": reason})

    def measure(self, measure: str, action: Callable[[], object]) -> None:
        """An error costs this measure alone."""
        if not self.active or measure in self.unmeasured:
            return
        try:
            action()
        except Exception as error:
            if is_the_jobs(error):
                raise
            self.go_without(measure, f"the agent failed with {summary_of(error)}")

    def guarded(self, action: Callable[..., object], *arguments: object) -> None:
        """Runs the agent's own code. Its first error ends the recording, with one warning."""
        if not self.active:
            return
        try:
            action(*arguments)
        except Exception as error:
            self.fail(error)

    def mark(self, kind: int, value: float = 0) -> None:
        if not self.active:
            return
        try:
            self._marks += (kind, self._stamp(), value)
        except Exception as error:
            self.fail(error)

    never_compile(mark.__code__)  # A gradient's hook calls it directly, which halves the hook's cost.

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
            self._stamp = functools.partial(aside, self._cuda_clock.stamp)

    def wait_for_device(self) -> None:
        if self._cuda_clock is not None:
            self._cuda_clock.synchronize()

    def close(self) -> None:
        if self._recorder is not None:
            for action in self.before_close:
                action()
            self.guarded(self.flush)
            self.guarded(self._recorder.close)
            self.active = False

    def _close_at_exit(self) -> None:
        if self._recorder is not None:
            self.guarded(lambda: self.note(last_error_notes()))
        self.close()

    def fail(self, error: Exception) -> None:
        if is_the_jobs(error):
            raise error
        if not self.active:
            return
        self.active = False
        self._marks = []
        if self.heartbeat is not None:
            self.heartbeat.note_agent_failure()
        warn(f"stopped recording this process: {summary_of(error)}. Training goes on.")
        with own_errors_ignored():
            if self._recorder is not None:
                self._recorder.close()
