"""Writes the trace in tests/traces for the torch that runs it. Run it from that folder, on a host of the lab."""

import gzip
from pathlib import Path

import torch
from torch import nn

name = Path("torch-{}.{}.json".format(*torch.__version__.split(".")))
stages = [layer for _ in range(2) for layer in (nn.Conv2d(8, 8, 3), nn.BatchNorm2d(8), nn.ReLU())]
model = nn.Sequential(*stages, nn.Flatten(), nn.Linear(8 * 28 * 28, 10))
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
schedule = torch.profiler.schedule(wait=1, warmup=1, active=2, repeat=1)
with torch.profiler.profile(schedule=schedule, on_trace_ready=lambda done: done.export_chrome_trace(str(name))) as run:
    for _ in range(4):
        nn.functional.cross_entropy(model(torch.randn(4, 8, 32, 32)), torch.zeros(4, dtype=torch.long)).backward()
        optimizer.step()
        optimizer.zero_grad()
        run.step()
Path(f"{name}.gz").write_bytes(gzip.compress(name.read_bytes(), mtime=0))
name.unlink()
