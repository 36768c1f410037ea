"""Measures what the agent adds to a step of a model with 300 parameter tensors.

A machine's speed drifts by more than that from one second to the next. So three copies of the job stay alive on one
CPU, one of them recorded, and take turns at a step each. A step is a little work under DDP, and a sleep that brings it
to about 100 ms, so that the caches are as cold as in a real job and the noise is small.
"""

from __future__ import annotations

import os
import statistics
import subprocess
import sys
import tempfile
import time

ROUNDS = 400
SLEEP_SECONDS = 0.09


def train_on_request() -> None:
    import torch

    torch.set_num_threads(1)
    torch.distributed.init_process_group("gloo", store=torch.distributed.HashStore(), rank=0, world_size=1)
    layers = torch.nn.Sequential(*(torch.nn.Linear(4, 4) for _ in range(150)))
    model = torch.nn.parallel.DistributedDataParallel(layers)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.0)
    batches = iter(torch.utils.data.DataLoader(torch.ones(ROUNDS, 4)))
    for _ in sys.stdin:
        start = time.perf_counter()
        optimizer.zero_grad()
        loss = model(next(batches)).sum()
        time.sleep(SLEEP_SECONDS)
        loss.backward()
        optimizer.step()
        print(time.perf_counter() - start, flush=True)


def take_turn(job: subprocess.Popen[bytes]) -> float:
    assert job.stdin and job.stdout
    os.write(job.stdin.fileno(), b"\n")
    return float(job.stdout.readline())


def describe(name: str, seconds: list[float]) -> None:
    low, middle, high = (1e6 * value for value in statistics.quantiles(seconds))
    print(f"{name:20} median {middle:.0f} us, quartiles {low:.0f} to {high:.0f}")


def main() -> None:
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    plain = [sys.executable, __file__, "--train"]
    with tempfile.TemporaryDirectory() as folder:
        commands = (plain, ["build/bin/paceline", "run", "--out", folder, "--", *plain], plain)
        pipe = subprocess.PIPE
        jobs = [subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe) for command in commands]
        rounds = [[take_turn(job) for job in jobs] for _ in range(ROUNDS)]
        reports = [job.communicate()[1] for job in jobs]
    if b"Where a step goes" not in reports[1] or b"Training goes on" in reports[1]:
        sys.exit(f"the job was not recorded: {reports[1].decode()}")
    describe("plain step", [first for first, _, _ in rounds])
    describe("added by the agent", [recorded - (first + second) / 2 for first, recorded, second in rounds])
    describe("same against same", [second - first for first, _, second in rounds])


if __name__ == "__main__":
    train_on_request() if "--train" in sys.argv else main()
