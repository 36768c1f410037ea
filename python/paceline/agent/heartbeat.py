"""Publishes this process's progress in a mapped file, which the watchdog can read even while the process hangs.

The file has slots of 512 bytes. The first holds four 64-bit numbers: a progress counter, the count of backward passes,
the exit state, and the id of the thread that answers requests. Each other slot holds one record in the recording's
format: first the process, and then a ring of the latest calls for each process group.
"""

from __future__ import annotations

import _thread
import atexit
import contextlib
import faulthandler
import mmap
import os
import signal
import threading
from pathlib import Path
from typing import Any, Callable

from . import frames
from .last_error import fatal_exception

_SLOT_BYTES = 512
RINGS, RING_SLOTS = 8, 4
_FIRST_CALL = 2
_SLOTS = _FIRST_CALL + RINGS * RING_SLOTS
_EXITS_CLEANLY, _EXITS_BY_EXCEPTION, _AGENT_FAILED = 1, 2, 3
_STACK_SIGNAL = signal.SIGRTMAX - 2  # One that no scheduler or library uses.


def escaped(text: str) -> str:
    return text.replace("%", "%25").replace("\t", "%09").replace("\n", "%0a")


class Heartbeat:
    def __init__(self, folder: str) -> None:
        self._folder = Path(folder)
        self.on_handshake_request: Callable[[], None] = lambda: None
        self._reset()
        os.register_at_fork(after_in_child=self._reset)
        atexit.register(self._note_exit)

    def _reset(self) -> None:
        """A forked child gets a file of its own, if it turns out to be a rank."""
        self._memory: mmap.mmap | None = None
        self.counters: Any = [0, 0, 0, 0]
        self.identity: dict[str, object] = {}
        self.thread = 0

    @property
    def is_open(self) -> bool:
        return self._memory is not None

    def describe(self, **fields: object) -> None:
        """Opens the file at the first call."""
        self.identity.update(fields)
        if self._memory is None:
            return self._open()
        return self._write(1, "process" + "".join(f"\t{k}={escaped(str(v))}" for k, v in self.identity.items()))

    def follow_this_thread(self) -> None:
        self.thread = threading.get_ident()
        self.describe(thread=threading.get_native_id(), pthread=f"0x{self.thread:X}")

    def write_call(self, slot: int, record: str) -> None:
        self._write(_FIRST_CALL + slot, record)

    def forget_calls(self) -> None:
        for slot in range(RINGS * RING_SLOTS):
            self.write_call(slot, "")

    def note_agent_failure(self) -> None:
        self.counters[2] = _AGENT_FAILED

    def note_clean_exit(self) -> None:
        self.counters[2] = _EXITS_CLEANLY

    def _note_exit(self) -> None:
        self.counters[2] = _EXITS_CLEANLY if fatal_exception() is None else _EXITS_BY_EXCEPTION

    def _write(self, slot: int, record: str) -> None:
        if self._memory is not None:
            data = record.encode(errors="replace")[: _SLOT_BYTES - 1] + b"\n"
            self._memory[slot * _SLOT_BYTES : slot * _SLOT_BYTES + len(data)] = data

    def _open(self) -> None:
        path = self._folder / str(os.getpid())
        draft = path.with_suffix(".draft")
        # Fill the file before mapping it: on a full file system, writing to a mapped hole would kill the process.
        draft.write_bytes(bytes(_SLOTS * _SLOT_BYTES))
        with draft.open("r+b") as file:
            self._memory = mmap.mmap(file.fileno(), 0)
        self.counters = memoryview(self._memory)[:32].cast("q")
        with contextlib.suppress(FileExistsError):
            os.mkfifo(path.with_suffix(".ask"))
        requests = os.open(path.with_suffix(".ask"), os.O_RDWR)
        stacks = os.open(path.with_suffix(".stack"), os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
        if signal.getsignal(_STACK_SIGNAL) == signal.SIG_DFL:
            faulthandler.register(_STACK_SIGNAL, stacks, all_threads=True)
            self.identity["signal"] = int(_STACK_SIGNAL)
        self.identity["namespace"] = Path("/proc/self/ns/pid").stat().st_ino
        self.follow_this_thread()
        # The new thread blocks all signals, which are the job's. `_thread` keeps it out of threading.enumerate().
        before = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        try:
            _thread.start_new_thread(self._answer, (requests, stacks))
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, before)
        draft.rename(path)

    def _answer(self, requests: int, stacks: int) -> None:
        """Serves the watchdog's one-byte requests: `s` writes the stack, `p` checks for progress, `h` shakes hands."""
        with contextlib.suppress(Exception):
            self.counters[3] = threading.get_native_id()
            if "signal" in self.identity:
                signal.pthread_sigmask(signal.SIG_UNBLOCK, [_STACK_SIGNAL])
            while asked := os.read(requests, 4096):
                if b"s" in asked:
                    os.write(stacks, frames.stack_of(self.thread).encode(errors="replace"))
                elif b"p" in asked and frames.runs_forwards(self.thread):
                    self.counters[0] += 1
                if b"h" in asked:
                    self.on_handshake_request()
