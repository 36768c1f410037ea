"""Profiles a few steps of each scenario, into FOLDER/SCENARIO/rankN.json. Usage: traced.py FOLDER SCENARIO...

Where a scenario is about timing, it sleeps instead of computing, so that its timing is its own.
"""

import contextlib
import os
import sys
import time
from pathlib import Path

import tiny
import torch
import torch.distributed as dist
from torch import nn
from torch.utils.data import DataLoader, Dataset

RANK = int(os.environ.get("RANK", "0"))
WIDTH = 512


class Samples(Dataset):
    def __init__(self, seconds):
        self.seconds = seconds

    def __len__(self):
        return 1000

    def __getitem__(self, index):
        time.sleep(self.seconds)
        return torch.full((WIDTH,), index / 1000)


class Work(torch.autograd.Function):
    @staticmethod
    def forward(context, x, forward_seconds, backward_seconds):
        context.seconds = backward_seconds
        time.sleep(forward_seconds)
        return x.clone()

    @staticmethod
    def backward(context, gradient):
        time.sleep(context.seconds)
        return gradient, None, None


class Model(nn.Module):
    def __init__(self, forward_seconds, backward_seconds):
        super().__init__()
        self.layers = nn.ModuleList(nn.Linear(WIDTH, WIDTH) for _ in range(4))
        self.seconds = (forward_seconds / 4, backward_seconds / 4)

    def forward(self, x):
        for layer in self.layers:
            x = Work.apply(torch.relu(layer(x)), *self.seconds)
        return x


def log_statistics(source, targets):
    total = 0
    for target in targets:
        target.copy_(source)
        total += target[0].item()
    return total


def write_summary():
    time.sleep(0.15)


def train(scenario, path):
    model = Model(0.12, 0.6 if scenario == "one-bucket" else 0.04)
    if dist.is_initialized() and scenario not in ("no-ddp", "by-parameter"):
        options = {"bucket_cap_mb": 100 if scenario == "one-bucket" else 1}
        model = nn.parallel.DistributedDataParallel(model, find_unused_parameters=scenario == "debugging", **options)
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-4)
    batches = iter(DataLoader(Samples(0.04 if scenario == "slow-loader" and RANK == 1 else 0), 4))
    spare = torch.zeros(2, 1 << 22)
    schedule = torch.profiler.schedule(wait=2, warmup=1, active=4, repeat=1)
    details = {"record_shapes": True, "with_stack": "JOB_STACKS" in os.environ}

    def save(profiler):
        profiler.export_chrome_trace(str(path))

    with torch.profiler.profile(schedule=schedule, on_trace_ready=save, **details) as profiler:
        for _ in range(7):
            for _ in range(3 if scenario == "accumulate" else 1):
                with torch.autograd.detect_anomaly() if scenario == "debugging" else contextlib.nullcontext():
                    model(next(batches)).mean().backward()
            if scenario == "by-parameter":
                for piece in torch.zeros(800, 8):
                    dist.all_reduce(piece)
            optimizer.step()
            optimizer.zero_grad()
            if scenario == "planted":
                log_statistics(spare[0], [spare[1]] * 40)
            if scenario == "slow-rank" and RANK == 1:
                write_summary()
            profiler.step()


def main():
    if "RANK" in os.environ:
        dist.init_process_group("gloo")
    for scenario in sys.argv[2:]:
        folder = Path(sys.argv[1], scenario)
        folder.mkdir(parents=True, exist_ok=True)
        train(scenario, folder / f"rank{RANK}.json")
        if dist.is_initialized():
            dist.barrier()
    tiny.let_gloo_finish()


main()
