"""The recorder in libpaceline_runtime.so, through its C ABI."""

from __future__ import annotations

import ctypes
import os
from array import array
from pathlib import Path

LIBRARY_PATH = str(Path(__file__).parents[1] / "libpaceline_runtime.so")
_FUNCTIONS = (
    "add_marks",
    "add_sample",
    "close",
    "marked_gradients",
    "note",
    "set_device_memory",
    "set_gradient_bytes",
    "watch_gpu",
)


class Recorder:
    """Methods raise OSError once the recording cannot be written."""

    def __init__(self, folder: str, launch: str) -> None:
        # PyDLL keeps the GIL: the calls are short, and giving it up could cost a whole switch interval.
        self._library = ctypes.PyDLL(LIBRARY_PATH)
        self._library.paceline_open.restype = ctypes.c_void_p
        self._handle = ctypes.c_void_p(self._library.paceline_open(os.fsencode(folder), launch.encode()))
        self._functions = {name: self._library["paceline_" + name] for name in _FUNCTIONS}
        for function in self._functions.values():
            function.restype = ctypes.c_int64
        if not self._handle:
            raise MemoryError

    def note(self, key: str, value: object) -> None:
        self._call("note", key.encode(), str(value).encode(errors="replace"))

    def watch_gpu(self, device: str) -> None:
        self._call("watch_gpu", device.encode())

    def set_gradient_bytes(self, sizes: list[int]) -> None:
        self._call_with_numbers("set_gradient_bytes", array("d", sizes))

    def add_marks(self, marks: list[float]) -> None:
        """Takes triples of kind, seconds and value."""
        self._call_with_numbers("add_marks", array("d", marks))

    def set_device_memory(self, used: int, peak: int, free: int) -> None:
        self._call("set_device_memory", *map(ctypes.c_int64, (used, peak, free)))

    def add_sample(self, phase: str, at: str, inside: str, backwards: int, progress: int) -> None:
        texts = (text.encode(errors="replace") for text in (phase, at, inside))
        self._call("add_sample", *texts, *map(ctypes.c_int64, (backwards, progress)))

    def marked_gradients(self, capacity: int) -> set[int]:
        numbers = array("d", [0]) * capacity
        count = self._call_with_numbers("marked_gradients", numbers)
        return {int(number) for number in numbers[:count]}

    def close(self) -> None:
        self._call("close")

    def _call_with_numbers(self, name: str, numbers: array[float]) -> int:
        address, count = numbers.buffer_info()
        return self._call(name, ctypes.c_void_p(address), ctypes.c_int64(count))

    def _call(self, name: str, *arguments: object) -> int:
        function = self._functions[name]
        result: int = function(self._handle, *arguments)
        if result < 0:
            raise OSError(-result, os.strerror(-result))
        return result
