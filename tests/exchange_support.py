"""Starts a job like tests/jobs/exchange_job.py with one torchrun for each host, all on loopback."""

import json
import os
import subprocess
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from support import BINARY, JOBS, ROOT, WARM_TORCHRUN, free_port

ROUNDING = 1e-5  # What another order of summation may change.
# The relative error of a gradient lies between these. From 4 bits up, each two quarter it.
ERROR_RANGES = {16: (ROUNDING, 2e-4), 8: (2e-3, 0.04), 4: (0.05, 0.7), 2: (0.2, 0.7), 1: (0.45, 1.5)}


@dataclass
class Outcome:
    results: dict  # For each scenario, each rank's line.
    stderr: list  # For each host.

    def agreed(self, scenario, ranks=None):
        """The first rank's line, after checking that the replicas are identical."""
        lines = self.results[scenario]
        assert len(lines) == ranks if ranks else len(lines) > 1
        assert len({line["digest"] for line in lines}) == 1
        return lines[0]


def launch(folder, ranks_by_host, options, scenarios, torchrun=WARM_TORCHRUN, job="exchange_job.py", **variables):
    """`options` is for `paceline run`, or None for a host without it; a list has one for each host."""
    port = free_port()
    environment = {**os.environ, "OMP_NUM_THREADS": "1", "PYTHONPATH": str(ROOT / "python"), **variables}
    environment = {name: str(value) for name, value in environment.items() if value is not None}

    def run_host(host):
        own = options[host] if isinstance(options, list) else options
        command = [] if own is None else [BINARY, "run", "--out", folder / str(host), *own.split(), "--"]
        command += [*torchrun, f"--nnodes={len(ranks_by_host)}", f"--node_rank={host}"]
        command += [f"--nproc_per_node={ranks_by_host[host]}", "--master_addr=127.0.0.1", f"--master_port={port}"]
        command += [JOBS / job, *scenarios]
        return subprocess.run([*map(str, command)], env=environment, capture_output=True, text=True, timeout=300)

    with ThreadPoolExecutor() as pool:
        hosts = list(pool.map(run_host, range(len(ranks_by_host))))
    assert all(host.returncode == 0 for host in hosts), "\n".join(host.stderr[-5000:] for host in hosts)
    results = defaultdict(list)
    for line in (json.loads(text) for host in hosts for text in host.stdout.splitlines() if text.startswith("{")):
        results[line["scenario"]].append(line)
    return Outcome(results, [" ".join(host.stderr.split()) for host in hosts])


def assert_compressed(line, bits):
    low, high = ERROR_RANGES[bits]
    assert low < line["error"] < high
    assert line["small_error"] < ROUNDING
