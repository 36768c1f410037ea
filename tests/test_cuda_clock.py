"""The agent's CUDA timing: its bookkeeping against a stand-in GPU. scripts/gpu-check times a real one."""

import importlib.util

import pytest
import torch
from support import ROOT

pytestmark = pytest.mark.needs_torch


class StandInGpu:
    """Its events take the time that the test sets, and complete only when the test says so."""

    def __init__(self):
        self.now_ms = 0
        self.done_ms = -1
        self.events_made = 0

    def event(self, enable_timing):
        gpu = self
        gpu.events_made += enable_timing

        class Event:
            def record(self, _stream):
                self.ms = gpu.now_ms

            def query(self):
                return self.ms <= gpu.done_ms

            def elapsed_time(self, later):
                assert self.query() and later.query()
                return later.ms - self.ms

        return Event()


def test_events_are_read_late_and_used_again(monkeypatch):
    gpu = StandInGpu()
    monkeypatch.setattr(torch.cuda, "Event", gpu.event)
    monkeypatch.setattr(torch.cuda, "current_stream", lambda _device: None)
    monkeypatch.setattr(torch.cuda, "is_current_stream_capturing", lambda: False)
    spec = importlib.util.spec_from_file_location("cuda_clock", ROOT / "python/paceline/agent/cuda_clock.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)

    clock = module.CudaClock(None)
    seconds = []
    for step in range(50):
        gpu.done_ms = gpu.now_ms  # The GPU is one step behind.
        marks = []
        for _ in range(2):
            gpu.now_ms += 10
            marks += (0, clock.stamp(), 0)
        seconds += [time for resolved in clock.resolve(marks) for time in resolved[1::3]]
        assert len(seconds) == 2 * step
    assert [time - seconds[0] for time in seconds] == pytest.approx([0.01 * index for index in range(98)])
    assert gpu.events_made <= 5
