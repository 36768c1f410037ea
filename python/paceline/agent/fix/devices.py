"""What differs between a CPU and an accelerator: streams, clocks, futures and memory."""

from __future__ import annotations

import contextlib
import time
from typing import Any, ContextManager

import torch


class Cpu:
    has_streams = False

    def __init__(self) -> None:
        self.device = torch.device("cpu")

    def side_stream(self) -> ContextManager[object]:
        """Enqueues work on the exchange's own stream."""
        return contextlib.nullcontext()

    def follow_caller(self) -> None:
        """Makes the side stream wait for what the calling thread has enqueued."""

    def synchronize(self) -> None:
        """Waits for the side stream."""

    def used_here(self, tensor: Any) -> Any:
        """Keeps the memory of another stream's tensor until the current stream has read it."""
        return tensor

    def is_capturing(self) -> bool:
        return False

    def future(self) -> Any:
        return torch.futures.Future()

    def stamp(self) -> Any:
        return time.perf_counter()

    def seconds_between(self, earlier: Any, later: Any) -> float:
        return float(later - earlier)

    def host_bytes(self, *shape: int) -> Any:
        return torch.zeros(shape, dtype=torch.uint8, device="cpu")


class Accelerator(Cpu):
    """CUDA, ROCm, or another device whose module in torch has streams and events."""

    has_streams = True

    def __init__(self, device: Any) -> None:
        self.device = device
        self._module = getattr(torch, device.type)
        self._stream = self._module.Stream(device, priority=-1)

    def side_stream(self) -> ContextManager[object]:
        context = contextlib.ExitStack()
        context.enter_context(self._module.device(self.device))
        context.enter_context(self._module.stream(self._stream))
        return context

    def follow_caller(self) -> None:
        self._stream.wait_stream(self._module.current_stream(self.device))

    def synchronize(self) -> None:
        self._stream.synchronize()

    def used_here(self, tensor: Any) -> Any:
        tensor.record_stream(self._module.current_stream(self.device))
        return tensor

    def is_capturing(self) -> bool:
        return bool(getattr(self._module, "is_current_stream_capturing", bool)())

    def future(self) -> Any:
        return torch.futures.Future(devices=[self.device])

    def stamp(self) -> Any:
        event = self._module.Event(enable_timing=True)
        event.record(self._module.current_stream(self.device))
        return event

    def seconds_between(self, earlier: Any, later: Any) -> float:
        later.synchronize()  # Only when a measurement window ends: in the long run, once in 70 steps.
        return float(earlier.elapsed_time(later)) / 1000

    def host_bytes(self, *shape: int) -> Any:
        return super().host_bytes(*shape).pin_memory()


def device_for(device: Any) -> Cpu:
    return Cpu() if device.type == "cpu" else Accelerator(device)


def wait_for(device: Any) -> None:
    """NCCL's collectives only order streams, so the host may be ahead of the last one."""
    torch.zeros(1, device=device).item()
