"""Runs the checks of checks.py, each in a process of its own, and writes their results to one file."""

import argparse
import contextlib
import fnmatch
import json
import os
import platform
import signal
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from support import BINARY

from checks import CHECKS, Place

TOTAL_SECONDS = 520
CHECK_SECONDS = 150
GRACE_SECONDS = 10
CPUS_FOR_A_CHECK = 3
KEPT_OUTPUT = 6000
DESCRIBE_TORCH = """
import json, torch
found = {"torch": torch.__version__, "gpu": torch.cuda.get_device_name(0) if torch.cuda.is_available() else None}
if found["gpu"] and torch.distributed.is_nccl_available():
    found.update(cuda=torch.version.cuda, nccl=".".join(map(str, torch.cuda.nccl.version())))
print(json.dumps(found))
"""


def parse_arguments():
    parser = argparse.ArgumentParser(prog="scripts/gpu-check", description=__doc__)
    parser.add_argument("names", nargs="*", default=["*"], help="patterns of the checks to run, such as '*nccl'")
    parser.add_argument("--cpu", action="store_true", help="run the checks that need no GPU, on the CPU")
    parser.add_argument("--results", type=Path, default=Path("gpu-check.json"), help="%(default)s by default")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="keep each check's recordings and output here")
    parser.add_argument("--inside", nargs=2, help=argparse.SUPPRESS)
    return parser.parse_args()


def end(process):
    """SIGTERM comes first, since only torchrun knows its ranks."""
    for number in (signal.SIGTERM, signal.SIGKILL):
        with contextlib.suppress(ProcessLookupError, subprocess.TimeoutExpired):
            os.killpg(process.pid, number)
            time.sleep(GRACE_SECONDS if number == signal.SIGTERM else 0)
    process.wait()


def run_check(name, device, root, deadline):
    folder, start = root / name, time.monotonic()
    if start > deadline:
        return {"check": name, "result": "out of time"}
    folder.mkdir(parents=True)
    with (folder / "output").open("wb") as output:
        command = [sys.executable, __file__, "--inside", name, device]
        process = subprocess.Popen(command, cwd=folder, stdout=output, stderr=output, start_new_session=True)
    try:
        result = "failed" if process.wait(min(CHECK_SECONDS, deadline - start)) else "passed"
    except subprocess.TimeoutExpired:
        result = "out of time"
        end(process)
    entry = {"check": name, "result": result, "seconds": round(time.monotonic() - start)}
    if result == "passed":
        entry["figures"] = json.loads((folder / "figures.json").read_text())
    else:
        entry["output"] = (folder / "output").read_text(errors="replace")[-KEPT_OUTPUT:]
    print(f"{result:12}{name} ({entry['seconds']} s)", flush=True)
    return entry


def main(arguments):
    deadline = time.monotonic() + TOTAL_SECONDS
    if not BINARY.exists():
        sys.exit(f"gpu-check: {BINARY} is missing. Run ./paceline once to build it.")
    described = subprocess.run([sys.executable, "-c", DESCRIBE_TORCH], stdout=subprocess.PIPE, check=False)
    if described.returncode:
        sys.exit(f"gpu-check: {sys.executable} cannot import torch. Set PYTHON to one that can.")
    machine = {"python": platform.python_version(), **json.loads(described.stdout)}
    if not machine["gpu"] and not arguments.cpu:
        sys.exit(f"gpu-check: torch {machine['torch']} sees no GPU. With --cpu, the checks that need none run.")
    device = "cpu" if arguments.cpu else "cuda:0"
    chosen = [
        name
        for name, check in CHECKS.items()
        if any(fnmatch.fnmatch(name, pattern) for pattern in arguments.names)
        and not (arguments.cpu and check.needs_gpu)
        and (check.backend != "nccl" or "nccl" in machine)
    ]
    if not chosen:
        sys.exit(f"gpu-check: no check that can run here has such a name. The names are: {' '.join(CHECKS)}")
    with (
        tempfile.TemporaryDirectory() as scratch,
        ThreadPoolExecutor(max(2, os.cpu_count() // CPUS_FOR_A_CHECK)) as pool,
    ):

        def run(name):
            return run_check(name, device, (arguments.keep or Path(scratch)).resolve(), deadline)

        results = [run(name) for name in chosen if CHECKS[name].is_timed]
        results += pool.map(run, [name for name in chosen if not CHECKS[name].is_timed])
    arguments.results.write_text(json.dumps({"machine": machine, "device": device, "checks": results}, indent=1) + "\n")
    passed = sum(entry["result"] == "passed" for entry in results)
    print(f"{passed} of {len(results)} checks passed. The results are in {arguments.results}.")
    return passed < len(results)


def run_inside(name, device):
    check = CHECKS[name]
    Path("figures.json").write_text(json.dumps(check.run(Place(Path.cwd(), device, check.backend))))


if __name__ == "__main__":
    given = parse_arguments()
    sys.exit(run_inside(*given.inside) if given.inside else main(given))
