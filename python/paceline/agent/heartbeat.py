"""Publishes this process's progress in shared memory, which the watchdog can read even while the process hangs.

src/recording/heartbeat_format.h has the layout. No method raises: a heartbeat that cannot be opened stays closed.
"""

from __future__ import annotations

import atexit
import contextlib
import ctypes
import faulthandler
import os
import sys
import threading
from pathlib import Path
from typing import Any, Callable

from . import frames, torch_compat
from .errors import own_errors_ignored
from .last_error import fatal_exception
from .native import LIBRARY_PATH

_SLOT_BYTES = 512
RINGS, RING_SLOTS = 8, 4
_FIRST_CALL = 2
_SLOTS = _FIRST_CALL + RINGS * RING_SLOTS
_PROGRESS, _EXIT_STATE, _HAS_REACHED_STEPS = 0, 2, 3
_EXITS_CLEANLY, _EXITS_BY_EXCEPTION, _AGENT_FAILED = 1, 2, 3
_WRITE_STACK, _CHECK_PROGRESS, _SHAKE_HANDS, _TAKE_SAMPLE = 1, 2, 4, 32


def escaped(text: str) -> str:
    return text.replace("%", "%25").replace("\t", "%09").replace("\n", "%0a")


class Heartbeat:
    def __init__(self, socket_name: str) -> None:
        self._place = (os.fsencode(socket_name), os.fsencode(os.environ.get("PACELINE_FOLDER", "")))
        self._library: Any = None
        self.on_handshake_request: Callable[[], None] = lambda: None
        self.on_sample_request: Callable[[], None] = lambda: None
        self._reset()
        os.register_at_fork(after_in_child=self._reset)
        atexit.register(self._note_exit)

    def _reset(self) -> None:
        """A forked child gets a heartbeat of its own, if it turns out to be a rank."""
        self._memory: memoryview | None = None
        self._has_tried = False
        self.counters: Any = [0, 0, 0, 0]
        self.identity: dict[str, object] = {}
        self.thread = 0

    @property
    def is_open(self) -> bool:
        return self._memory is not None

    def describe(self, **fields: object) -> None:
        """Opens the heartbeat at the first call."""
        self.identity.update(fields)
        with own_errors_ignored():
            if not self._has_tried:
                self._has_tried = True
                self._open()
            self._write(1, "process" + "".join(f"\t{k}={escaped(str(v))}" for k, v in self.identity.items()))

    def follow_this_thread(self) -> None:
        self.thread = threading.get_ident()
        self.describe(thread=threading.get_native_id(), pthread=f"0x{self.thread:X}")

    def write_call(self, slot: int, record: str) -> None:
        self._write(_FIRST_CALL + slot, record)

    def forget_calls(self) -> None:
        for slot in range(RINGS * RING_SLOTS):
            self.write_call(slot, "")

    def note_agent_failure(self) -> None:
        self.counters[_EXIT_STATE] = _AGENT_FAILED

    def note_clean_exit(self) -> None:
        """For `--steps`. This tells `paceline run` of the stop even if the disk is full."""
        self.describe()
        self.counters[_EXIT_STATE] = _EXITS_CLEANLY
        self.counters[_HAS_REACHED_STEPS] = 1

    def _note_exit(self) -> None:
        with contextlib.suppress(Exception):
            self.counters[_EXIT_STATE] = _EXITS_CLEANLY if fatal_exception() is None else _EXITS_BY_EXCEPTION
        if self._library is not None:
            self._close()

    def _write(self, slot: int, record: str) -> None:
        if self._memory is not None and slot < _SLOTS:
            data = record.encode(errors="replace")[: _SLOT_BYTES - 1] + b"\n"
            self._memory[slot * _SLOT_BYTES : slot * _SLOT_BYTES + len(data)] = data

    def _load(self) -> None:
        library = ctypes.PyDLL(LIBRARY_PATH)
        library.paceline_heartbeat_open.restype = ctypes.c_void_p
        self._close = ctypes.CDLL(LIBRARY_PATH).paceline_heartbeat_close  # CDLL lets go of the GIL.
        self._callback = ctypes.CFUNCTYPE(None, ctypes.c_uint32)(self._answer)
        if sys.version_info >= (3, 12):
            # Python warns of a fork while other threads exist. These hooks are native, since Python would run the
            # job's signal handlers inside any other, and drop their exceptions.
            pause, resume = library.paceline_heartbeat_pause, library.paceline_heartbeat_resume
            os.register_at_fork(before=pause, after_in_parent=resume)
        self._library = library

    def _open(self) -> None:
        if self._library is None:
            self._load()
        descriptor = ctypes.c_int()
        address = self._library.paceline_heartbeat_open(ctypes.byref(descriptor))
        if not address:
            return
        self._memory = memoryview((ctypes.c_char * (_SLOTS * _SLOT_BYTES)).from_address(address)).cast("B")
        self.counters = self._memory[:32].cast("q")
        try:
            faulthandler.register(self._library.paceline_heartbeat_lend_signal(), descriptor.value, all_threads=True)
        finally:
            self._library.paceline_heartbeat_take_handler()
        with contextlib.suppress(OSError):
            self.identity["namespace"] = Path("/proc/self/ns/pid").stat().st_ino
        self.follow_this_thread()
        self._library.paceline_heartbeat_publish(*self._place, self._callback)

    def _answer(self, requests: int) -> None:
        """Runs on a thread that the library starts for it."""
        with contextlib.suppress(BaseException):
            if requests & _WRITE_STACK:
                stack = frames.stack_of(self.thread).encode(errors="replace")
                self._library.paceline_heartbeat_append(stack, len(stack))
            elif requests & _CHECK_PROGRESS and frames.runs_forwards(self.thread, torch_compat.MODULE_CALL):
                self.counters[_PROGRESS] += 1
            if requests & _SHAKE_HANDS:
                self.on_handshake_request()
            if requests & _TAKE_SAMPLE:
                self.on_sample_request()
