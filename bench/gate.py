"""Counts how often `compare --fail-on regression` is right on a machine whose load comes and goes.

Each round records a job, its twin, and the job with 30% more work, in a random order. Several rounds run at
once, beside processes that spin now and then. The jobs are forked from one Python, which saves importing torch.
"""

from __future__ import annotations

import argparse
import collections
import json
import multiprocessing
import os
import random
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

PROGRAM = "build/bin/paceline"
ROUNDS_AT_ONCE = 4
PASS_SECONDS = 0.005  # With --sleep.
PASSES = {"baseline": 10, "twin": 10, "slower": 13}  # Through one layer.
LOAD_SECONDS = (0.5, 8)  # For so long a process of the load spins, or rests.
FORK = multiprocessing.get_context("fork")


def spin_now_and_then(seed: int) -> None:
    rng = random.Random(seed)
    while True:
        end = time.monotonic() + rng.uniform(*LOAD_SECONDS)
        while time.monotonic() < end:
            pass
        time.sleep(rng.uniform(*LOAD_SECONDS))


def train(passes: int, rank: int, given: argparse.Namespace, store: Path) -> None:
    import torch

    width, ranks = 8 if given.sleep else 384, given.ranks
    layer = torch.nn.Linear(width, width)
    model = torch.nn.Sequential(*[layer, torch.nn.Tanh()] * passes)
    if ranks > 1:
        torch.distributed.init_process_group("gloo", f"file://{store}", rank=rank, world_size=ranks)
        model = torch.nn.parallel.DistributedDataParallel(model)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.0)
    for batch in torch.utils.data.DataLoader(torch.ones(1, width).expand(256 * given.steps, width), 256):
        optimizer.zero_grad()
        loss = model(batch).sum()
        time.sleep(PASS_SECONDS * passes if given.sleep else 0)
        loss.backward()
        optimizer.step()


def record_rounds(numbers: range, given: argparse.Namespace) -> None:
    """Gives each job's recordings a folder of their own."""
    for number in numbers:
        for name in random.Random(number).sample(list(PASSES), len(PASSES)):
            folder = given.inside / f"{number}-{name}"
            store = given.inside / f"store-{folder.name}"
            jobs = [FORK.Process(target=train, args=(PASSES[name], rank, given, store)) for rank in range(given.ranks)]
            run_all(jobs)
            folder.mkdir()
            for job in jobs:
                shutil.move(next(Path(os.environ["PACELINE_FOLDER"]).glob(f"*-{job.pid}-*.paceline")), folder)


def run_all(processes: list[multiprocessing.context.ForkProcess]) -> None:
    for process in processes:
        process.start()
    for process in processes:
        process.join()


def record_all(given: argparse.Namespace) -> None:
    """Runs under `paceline run`."""
    import torch

    torch.set_num_threads(1)
    torch.optim.SGD([torch.ones(1)], lr=0.0)  # The first one imports much.
    lanes = [range(first, given.rounds, ROUNDS_AT_ONCE) for first in range(ROUNDS_AT_ONCE)]
    run_all([FORK.Process(target=record_rounds, args=(lane, given)) for lane in lanes])


def judge(root: Path, rounds: int) -> None:
    for name, truth in (("twin", 1.0), ("slower", 1.3)):
        results: collections.Counter[str] = collections.Counter()
        plain_alarms = covered = 0
        for number in range(rounds):
            folders = (str(root / f"{number}-baseline"), str(root / f"{number}-{name}"))
            command = [PROGRAM, "compare", *folders, "--fail-on", "regression", "--json"]
            done = subprocess.run(command, capture_output=True, check=False)
            report = json.loads(done.stdout)
            gate, (before, after) = report["gate"], (run["step_seconds"] for run in report["runs"])
            results[f"{gate['status']} (exit {done.returncode})"] += 1
            plain_alarms += after > 1.1 * before
            covered += gate["low"] <= truth - 1 <= gate["high"]
        print(f"{name}: {dict(results)}; the interval holds {truth} in {covered}; step times alone fail {plain_alarms}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=20)
    parser.add_argument("--steps", type=int, default=100)
    parser.add_argument("--ranks", type=int, default=1)
    parser.add_argument("--sleep", action="store_true", help="sleep in place of computing, as if a GPU did that")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="keep the recordings here")
    parser.add_argument("--inside", type=Path, help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.inside:
        record_all(given)
        return
    cpus = len(os.sched_getaffinity(0))
    load = [multiprocessing.Process(target=spin_now_and_then, args=(seed,), daemon=True) for seed in range(cpus)]
    for process in load:
        process.start()
    with tempfile.TemporaryDirectory() as scratch:
        root = given.keep or Path(scratch)
        job = [sys.executable, *sys.argv, "--inside", str(root)]
        subprocess.run([PROGRAM, "run", "--out", str(root / "run"), "--", *job], check=True, stderr=subprocess.DEVNULL)
        judge(root, given.rounds)


if __name__ == "__main__":
    main()
