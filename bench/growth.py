"""Generates inputs of each shape at several sizes, and prints the CPU time and peak memory of `diagnose` on them."""

from __future__ import annotations

import argparse
import json
import math
import os
import subprocess
import tempfile
from pathlib import Path
from typing import Callable, Iterator, NamedTuple, Tuple

Files = Iterator[Tuple[str, str]]  # Each one's name and text.
RANKS_PER_HOST = 8
STEPS = 20
# The culprit of the hangs.
STUCK_RANK = 5


def hosts(ranks: int) -> Iterator[tuple[int, range]]:
    for host, first in enumerate(range(0, ranks, RANKS_PER_HOST)):
        yield host, range(first, min(first + RANKS_PER_HOST, ranks))


def steps(prefix: str = "", seconds: float = 0.5) -> str:
    return "".join(f"{prefix}step={step} data_time=0.01 time={seconds:.4f}s\n" for step in range(1, STEPS + 1))


def start_up(rank: int, size: int) -> str:
    host, device = divmod(rank, RANKS_PER_HOST)
    lines = (
        f"Bootstrap : Using eth0:10.0.{host // 250}.{host % 250}<0>",
        "Using network IB",
        f"Channel 00/0 : {rank}[{device}] -> {(rank + 1) % size}[0] [send] via NET/IB/0",
        f"comm 0x1 rank {rank} nranks {size} cudaDev {device} busId {device + 1}000 - Init COMPLETE",
    )
    return "".join(f"cn{host}:{100 + device}:{100 + device} [{device}] NCCL INFO {line}\n" for line in lines)


def output(ranks: range, size: int) -> str:
    return "".join(start_up(rank, size) for rank in ranks) + "".join(steps(f"[rank{rank}]: ") for rank in ranks)


def recordings(size: int) -> Files:
    body = "".join(f"step\tindex={step}\twall_ms=100\tforward_ms=20\texposed_ms=45\n" for step in range(STEPS))
    for host, ranks in hosts(size):
        for rank in ranks:
            head = f"paceline-recording\tversion=1\tlaunch=l{host}\tprocess=p{rank}\thost=cn{host}\tpid={100 + rank}\n"
            note = f"note\trank={rank}\tgroup_size={size}\tbackend=nccl\tjob=l0\n"
            yield f"cn{host}-{rank}.paceline", head + note + body


def watches(size: int) -> Files:
    for host, ranks in hosts(size):
        text = f"paceline-watch\tversion=1\tlaunch=l{host}\thost=cn{host}\nstall\tidle_seconds=500\tjob=l0\n"
        for rank in ranks:
            call = "before=15\tafter=16\tstate=out" if rank == STUCK_RANK else "before=16\tstate=in"
            text += f"rank\trank={rank}\tsize={size}\tpid={100 + rank}\tlife=running\n"
            text += f"call\tname=all_reduce\tgroup=0\torder=9\t{call}\n"
        yield f"l{host}.watch", text + "complete\ndeclared\n"


def rank_logs(size: int) -> Files:
    for rank in range(size):
        yield f"rank{rank}.log", start_up(rank, size) + steps()


def host_logs(size: int) -> Files:
    for host, ranks in hosts(size):
        yield f"node{host}.log", output(ranks, size)


def one_log(size: int) -> Files:
    yield "train.log", output(range(size), size)


def timeouts(size: int) -> Files:
    message = (
        "Watchdog caught collective operation timeout: WorkNCCL(SeqNum=17, OpType=ALLREDUCE, NumelIn=1024, "
        "NumelOut=1024, Timeout(ms)=600000) ran for 600012 milliseconds before timing out.\n"
    )
    errors = (f"[rank{rank}]:[E ProcessGroupNCCL.cpp:563] [Rank {rank}] {message}" for rank in range(size))
    yield (
        "train.log",
        output(range(size), size) + "".join(line for rank, line in enumerate(errors) if rank != STUCK_RANK),
    )


def traces(size: int) -> Files:
    def span(name: str, start: int, length: int) -> dict[str, object]:
        return {"ph": "X", "cat": "user_annotation", "name": name, "pid": 1, "tid": 1, "ts": start, "dur": length}

    events = [span(f"ProfilerStep#{step}", 1000 * step, 999) for step in range(1, 5)]
    events += [span("gloo:all_reduce", 1000 * step + 600, 300) for step in range(1, 5)]
    for rank in range(size):
        group = {"backend": "gloo", "rank": rank, "world_size": size}
        yield f"rank{rank}.json", json.dumps({"schemaVersion": 1, "distributedInfo": group, "traceEvents": events})


def dumps(size: int) -> Files:
    """They list no group's members, which would make the input itself quadratic."""
    for rank in range(size):
        entries = [
            {
                "process_group": ["0", "default_pg"],
                "collective_seq_id": sequence,
                "profiling_name": "nccl:all_reduce",
                "state": "completed" if sequence < 5 else "scheduled",
                "retired": sequence < 5,
            }
            for sequence in range(1, 5 if rank == STUCK_RANK else 6)
        ]
        yield f"dump_{rank}", json.dumps({"version": "2.4", "pg_config": {}, "entries": entries})


def runs(size: int) -> Files:
    for run in range(size):
        yield f"slurm-{run}.out", steps(seconds=0.5 + run / size)


def runs_with_scripts(size: int) -> Files:
    for run in range(size):
        yield f"run{run}/train.log", steps(seconds=0.5 + run / size)
        yield f"run{run}/train.sh", f"torchrun --nproc-per-node {1 + run % RANKS_PER_HOST} train.py\n"


def commands(size: int) -> Files:
    for host in range(size):
        yield f"node{host}.sh", f"torchrun --nnodes {size} --node-rank {host} --nproc-per-node 1 train.py\n"


def settings(size: int) -> Files:
    yield "train.log", steps()
    for host in range(size):
        yield (
            f"env-node{host}.txt",
            "Collecting environment information...\nPyTorch version: 2.4.0\nexport NCCL_DEBUG=WARN\n",
        )


def rows(size: int) -> Files:
    """Tables hold up to 5,000 rows each."""
    for first in range(0, size, 5000):
        lines = (f"{1 + row % 8},{row // 8},{100 + 90 * (row % 8)}\n" for row in range(first, min(first + 5000, size)))
        yield f"table{first}.csv", "gpus,seed,samples/s\n" + "".join(lines)


class Shape(NamedTuple):
    files: Callable[[int], Files]
    is_one_run: bool = True  # Else the size is the number of runs.


SHAPES = {
    "recordings": Shape(recordings),
    "watches": Shape(watches),
    "rank-logs": Shape(rank_logs),
    "host-logs": Shape(host_logs),
    "one-log": Shape(one_log),
    "timeouts": Shape(timeouts),
    "traces": Shape(traces),
    "dumps": Shape(dumps),
    "commands": Shape(commands),
    "settings": Shape(settings),
    "runs": Shape(runs, is_one_run=False),
    "runs-with-scripts": Shape(runs_with_scripts, is_one_run=False),
    "rows": Shape(rows, is_one_run=False),
}


def write(folder: Path, files: Files) -> None:
    for name, text in files:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def measure(command: list[str], work: Path) -> tuple[float, float]:
    """CPU seconds and peak megabytes. A child of ours would inherit our own peak, so GNU time starts it."""
    before = os.times()
    with (work / "output").open("w") as out:
        timed = ["/usr/bin/time", "-o", str(work / "memory"), "-f", "%M", *command]
        subprocess.run(timed, cwd=work / "input", stdout=out, check=True)
    after = os.times()
    seconds = after.children_user + after.children_system - before.children_user - before.children_system
    return seconds, int((work / "memory").read_text()) * 1024 / 1e6


def run_shape(program: Path, shape: Shape, size: int) -> tuple[float, float]:
    """The worse of the terminal's report and the JSON, which also shows that nothing was left out."""
    with tempfile.TemporaryDirectory() as name:
        work = Path(name)
        write(work / "input", shape.files(size))
        figures = [measure([str(program), "diagnose", ".", *flags], work) for flags in ([], ["--json"])]
        report = json.loads((work / "output").read_text())
    cut = [entry for entry in report["inputs"] if entry["skipped"] or entry["warning"]]
    if cut or len(report["runs"]) != (1 if shape.is_one_run else size):
        raise SystemExit(f"{shape.files.__name__} of {size} gave {len(report['runs'])} runs; cut: {cut[:1]}")
    return max(seconds for seconds, _ in figures), max(megabytes for _, megabytes in figures)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path)
    parser.add_argument("shapes", nargs="*", metavar="SHAPE", help=", ".join(SHAPES))
    parser.add_argument("--sizes", default="1000,3000,10000")
    options = parser.parse_intermixed_args()
    sizes = [int(size) for size in options.sizes.split(",")]
    if len(set(sizes)) < 2 or not set(options.shapes) <= set(SHAPES):
        parser.error("give at least two sizes, and only shapes from: " + ", ".join(SHAPES))

    print("| Shape |", *(f"{size:,} |" for size in sizes), "Exponent |")
    print("| --- " * (len(sizes) + 2) + "|")
    for name in options.shapes or SHAPES:
        figures = [run_shape(options.program.resolve(), SHAPES[name], size) for size in sizes]
        first, last = (max(figures[index][0], 0.01) for index in (0, -1))  # The clock ticks every 10 ms.
        exponent = math.log(last / first) / math.log(sizes[-1] / sizes[0])
        cells = (f"{seconds:.2f} s, {megabytes:.0f} MB |" for seconds, megabytes in figures)
        print(f"| {name} |", *cells, f"{exponent:.2f} |", flush=True)


if __name__ == "__main__":
    main()
