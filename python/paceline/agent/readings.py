"""Figures that the agent reads beside the times: whether a loss is a number, and the device's memory."""

from __future__ import annotations

import contextlib
import ctypes
import math
import time
from typing import Any

import torch

from . import marks, measures
from .session import Session

_MEMORY_PERIOD = 0.5


def mark_nan_loss(session: Session, loss: Any) -> None:
    """Reads the memory itself, as `item` would show in a profile. On a GPU any reading would make the host wait."""
    if type(loss) is torch.Tensor and loss.device.type == "cpu" and loss.dtype == torch.float32 and loss.dim() == 0:
        with contextlib.suppress(RuntimeError):  # Under torch.func it has no storage.
            if (address := loss.data_ptr()) and math.isnan(ctypes.c_float.from_address(address).value):
                session.mark(marks.NAN_LOSS)


class DeviceMemory:
    """Reads the counters of torch's allocator, which are on the host."""

    def __init__(self, session: Session, device: Any) -> None:
        self._session, self._device = session, device
        self._due = 0.0

    def read_if_due(self) -> None:
        if time.monotonic() >= self._due:
            self.read()

    def read(self) -> None:
        self._due = time.monotonic() + _MEMORY_PERIOD
        self._session.measure(measures.DEVICE_MEMORY, self._read)

    def _read(self) -> None:
        counters = torch.cuda.memory_stats_as_nested_dict(self._device)["allocated_bytes"]["all"]
        total = torch.cuda.get_device_properties(self._device).total_memory
        self._session.recorder.set_device_memory(counters["current"], counters["peak"], total - counters["peak"])
