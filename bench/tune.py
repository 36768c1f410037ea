"""The driver of bench/tune. The search runs each combination once. Its best and tune's choice then take turns."""

from __future__ import annotations

import itertools
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any, NamedTuple

ROOT = Path(__file__).resolve().parents[1]
ROUNDS = 3
SOUND_TUNINGS = 10
TUNABLE, FRAMEWORKS = f"{ROOT}/tests/jobs/tunable.py", f"{ROOT}/bench/tune_job.py"
TRANSFORMER = f"{ROOT}/examples/train_transformer.py --steps 1000000"
SMALL = "--width 128 --depth 4"

Settings = dict[str, object]


class Job(NamedTuple):
    command: str
    grid: dict[str, tuple[object, ...]]  # None leaves a setting out.
    steps: int
    link: str = ""  # Between two hosts of the lab.
    threads: str = "1"


BITS = (None, 8, 4, 2)
JOBS = {
    "starved": Job(f"python {TUNABLE}", {"loader_workers": (1, 2, 4, 8, 16), "loader_prefetch": (None, 8)}, 100),
    "trainer": Job(f"python {FRAMEWORKS} trainer", {"loader_workers": (2, 4, 8, 16), "threads": (None, 2)}, 60),
    "lightning": Job(
        f"python {FRAMEWORKS} lightning", {"loader_workers": (None, 4, 8), "persistent_workers": (None, True)}, 80
    ),
    "threads": Job(
        f"torchrun --standalone --nproc-per-node 2 {TRANSFORMER} {SMALL}",
        {"threads": (1, 2), "cpu_affinity": (None, True), "bucket_mb": (None, 1)},
        30,
        threads="4",
    ),
    "sharded": Job(
        f"torchrun {ROOT}/tests/jobs/split.py fsdp2 --accumulate 2 --batch 128 --steps 1000000",
        {"sum_inside_hosts": (True,), "cache_shards": (None, True), "defer_gradients": (None, True)},
        14,
        "100mbit",
    ),
    "two-faults": Job(
        f"torchrun {TUNABLE} --width 1024 --load 0.2 --compute 0.05",
        {"loader_workers": (None, 4, 8), "compress": (None, 4, 2)},
        24,
        "100mbit",
    ),
    "slow-link": Job(f"torchrun {TRANSFORMER}", {"bucket_mb": (2, 8), "compress": BITS}, 14, "400mbit"),
}
SOUND = Job(f"torchrun --standalone --nproc-per-node 2 {TRANSFORMER} {SMALL} --batch-size 8", {}, 0)


def launch(job: Job, folder: Path, *words: str) -> str:
    lab = [f"{ROOT}/scripts/lab", "--link", job.link, "--"] if job.link else []
    out = "{host}" if job.link else "0"
    command = [*lab, "paceline", *words, "--out", out, "--", *job.command.split()]
    environment = {**os.environ, "OMP_NUM_THREADS": job.threads}
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        sys.exit(done.stderr)
    return "\n".join(line for line in done.stdout.splitlines() if not line.startswith("host1:"))


def tune(job: Job) -> tuple[Any, float]:
    with tempfile.TemporaryDirectory() as folder:
        start = time.monotonic()
        report = launch(job, Path(folder), "tune", "--json", *["--lossy"] * ("compress" in job.grid))
        return json.loads(report)["tuning"], time.monotonic() - start


def step_seconds(job: Job, settings: Settings) -> float:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "tuned.json").write_text(json.dumps({"version": 1, "settings": settings}))
        launch(job, folder, "run", "--tuned", "tuned.json", "--steps", str(job.steps), "--json", "report.json")
        return float(json.loads((folder / "report.json").read_text())["runs"][0]["step_seconds"])


def compare(name: str, job: Job) -> None:
    tuning, seconds = tune(job)
    chosen = tuning["settings"]
    print(f"{name}: {tuning['summary']} {len(tuning['trials'])} trials, {seconds:.0f} s")
    for trial in tuning["trials"]:
        print(f"  trial {trial}")
    grid = [
        {key: value for key, value in zip(job.grid, values) if value is not None}
        for values in itertools.product(*job.grid.values())
    ]
    times = [step_seconds(job, settings) for settings in grid]
    for settings, own in zip(grid, times):
        print(f"  search {own:.4f} {settings}")
    best = grid[times.index(min(times))]
    ratios = [1.0]
    if best != chosen:
        ratios = [step_seconds(job, best) / step_seconds(job, chosen) for _ in range(ROUNDS)]
    rounds = ", ".join(f"{each:.2f}" for each in ratios)
    print(f"  speed over the best of {len(grid)}, {best}: {statistics.median(ratios):.2f} ({rounds})", flush=True)


def main(names: list[str]) -> None:
    for name in names or [*JOBS, "sound"]:
        if name != "sound":
            compare(name, JOBS[name])
            continue
        for _ in range(SOUND_TUNINGS):
            tuning, seconds = tune(SOUND)
            tried = [trial["settings"] for trial in tuning["trials"]]
            print(f"sound: {tuning['settings']} in {seconds:.0f} s, after {tried}", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
