"""Times `diagnose` on a week's recording of 8 ranks, and measures the CPU that `top` takes to follow a million steps.

The recordings are generated with the records, and at the rates, that docs/formats.md gives.
"""

from __future__ import annotations

import contextlib
import fcntl
import os
import random
import resource
import struct
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Iterator

PROGRAM = "build/bin/paceline"
RANKS = 8
STEP_SECONDS = 0.1
STEPS_IN_SUM = 20
STEPS_BETWEEN_STATUSES = 100
STEPS_BETWEEN_SAVES = 18000
MARKS = 32
WATCHED_SECONDS = 30


def head(rank: int) -> str:
    return (
        f"paceline-recording\tversion=1\tlaunch=a\tprocess=p{rank}\thost=host{rank // 4}\tpid={rank + 7}\n"
        f"note\trank={rank}\tgroup_size={RANKS}\tjob=a\tddp_modules=1\tparameters=8000000\tstartup_seconds=9\n"
        f"gradients\tbytes={','.join(['1000000'] * MARKS)}\tmarked={','.join(map(str, range(MARKS)))}\n"
    )


def step(rank: int, index: int, count: int, save_ms: float = 0) -> str:
    noise = random.uniform(0.99, 1.01) * count
    parts = {"data": 2, "forward": 30, "backward": 55, "exposed": 8, "optimizer": 4}
    fields = {"wall_ms": 100 * noise + save_ms, **{f"{name}_ms": ms * noise for name, ms in parts.items()}}
    fields["exposed_ms"] += save_ms if rank > 0 else 0
    text = f"step\tindex={index}\tcount={count}" + "".join(f"\t{key}={value:.3f}" for key, value in fields.items())
    text += "".join(f"\t{name}={count}" for name in ("batches", "backwards", "exchanges", "updates"))
    text += f"\tqueued_ms=0.012\ttokens={4096 * count}" + ("\tsaves=1" if save_ms and rank == 0 else "")
    ready = ",".join(f"{32 + 55 * (mark + 1) / MARKS:.3f}" for mark in range(MARKS))
    return text + (f"\tbackward_end_ms=95\tready_ms={ready}\n" if count == 1 and not save_ms else "\n")


def status(steps: int) -> str:
    memory = "host=4123456789\tpeak_host=5123456789\tfree_host=91234567890\tdevice=21234567890"
    return f"status\tseconds={9 + steps * STEP_SECONDS:.3f}\tsteps={steps}\t{memory}\tsent={steps * 56000000}\n"


def records(rank: int, first: int, end: int) -> Iterator[str]:
    index = first
    while index < end:
        stride = max(1, (1 << index.bit_length() >> 1) // 512)
        is_single = index % stride == 0 or index % STEPS_BETWEEN_SAVES == 0
        count = 1 if is_single else min(stride - index % stride, STEPS_IN_SUM - index % STEPS_IN_SUM)
        yield step(rank, index + count - 1, count, 20000 if index and index % STEPS_BETWEEN_SAVES == 0 else 0)
        index += count
        if index % STEPS_BETWEEN_STATUSES == 0:
            yield status(index)


def write(folder: Path, steps: int) -> list[Path]:
    paths = [folder / f"{rank}.paceline" for rank in range(RANKS)]
    for rank, path in enumerate(paths):
        with path.open("w") as file:
            file.write(head(rank))
            file.writelines(records(rank, 0, steps))
    return paths


def open_a_week(folder: Path) -> None:
    megabytes = sum(path.stat().st_size for path in write(folder, int(7 * 86400 / STEP_SECONDS))) / 1e6
    for _ in range(3):
        start = time.perf_counter()
        done = subprocess.run([PROGRAM, "diagnose", folder], capture_output=True, text=True, check=True)
        print(f"a week, {megabytes:.0f} MB: {time.perf_counter() - start:.1f} s")
    print(f"peak memory {resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024:.0f} MB")
    print(done.stdout.partition("\n\n")[0])


def cpu_seconds(pid: int) -> float:
    return int(Path(f"/proc/{pid}/schedstat").read_text().split()[0]) / 1e9


def follow(folder: Path, steps: int = 1_000_000) -> None:
    with contextlib.ExitStack() as stack:
        files = [stack.enter_context(path.open("a", buffering=1)) for path in write(folder, steps)]
        fcntl.fcntl(files[0], fcntl.F_OFD_SETLK, struct.pack("hhqqi", fcntl.F_WRLCK, os.SEEK_SET, 2**62, 1, 0))
        start = time.perf_counter()
        top = stack.enter_context(subprocess.Popen([PROGRAM, "top", folder], stdout=subprocess.PIPE, text=True))
        stack.callback(top.kill)
        assert top.stdout
        print(top.stdout.readline().strip(), f"(after {time.perf_counter() - start:.1f} s)")
        before = cpu_seconds(top.pid)
        for first in range(steps, steps + int(WATCHED_SECONDS / STEP_SECONDS), STEPS_IN_SUM):
            for rank, file in enumerate(files):
                file.writelines(records(rank, first, first + STEPS_IN_SUM))
            time.sleep(STEPS_IN_SUM * STEP_SECONDS)
        print(f"top takes {100 * (cpu_seconds(top.pid) - before) / WATCHED_SECONDS:.2f}% of a core")


if __name__ == "__main__":
    for measure in (open_a_week, follow):
        with tempfile.TemporaryDirectory() as scratch:
            measure(Path(scratch))
