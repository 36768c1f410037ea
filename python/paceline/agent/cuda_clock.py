"""Times marks on the GPU's own timeline, with events that are read late and never waited for."""

from __future__ import annotations

import time
from collections import deque
from typing import Any, Iterator

import torch


def _is_capturing() -> bool:
    return bool(hasattr(torch.cuda, "is_current_stream_capturing") and torch.cuda.is_current_stream_capturing())


def is_capturing_graph() -> bool:
    return bool(torch.cuda.is_initialized() and _is_capturing())


class CudaClock:
    def __init__(self, device: Any) -> None:
        # One stream for all marks keeps them in order, whatever stream the caller is on.
        self._stream = torch.cuda.current_stream(device)
        self._free: list[Any] = []
        self._pending: deque[list[Any]] = deque()
        self._anchor = self.stamp()
        if self._anchor is None:
            raise RuntimeError("the first step ran inside a CUDA graph")
        self._anchor_seconds = time.perf_counter()

    def stamp(self) -> Any:
        """An event, or None while a CUDA graph is being captured, when recording one would spoil the capture."""
        if _is_capturing():
            return None
        event = self._free.pop() if self._free else torch.cuda.Event(enable_timing=True)
        event.record(self._stream)
        return event

    def synchronize(self) -> None:
        """Only for a process that is about to end."""
        self._stream.synchronize()

    def resolve(self, marks: list[Any]) -> Iterator[list[float]]:
        """Takes triples that hold events, and yields the earlier lists that the GPU has passed, now with seconds."""
        self._pending.append(marks)
        while self._pending and not _is_capturing():
            events = [event for event in self._pending[0][1::3] if event is not None]
            if not all(event.query() for event in reversed(events)):
                return
            done = self._pending.popleft()
            seconds = self._anchor_seconds
            for index in range(1, len(done), 3):
                if done[index] is not None:
                    seconds = self._anchor_seconds + self._anchor.elapsed_time(done[index]) / 1000
                done[index] = seconds
            if events:
                # elapsed_time is a float32, so the anchor must stay near.
                self._free += [self._anchor, *events[:-1]]
                self._anchor, self._anchor_seconds = events[-1], seconds
            yield done
