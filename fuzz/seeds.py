"""Writes a first corpus for each fuzz target into a folder, from the tests' own inputs."""

from __future__ import annotations

import gzip
import json
import pickle
import sys
from collections.abc import Iterator
from pathlib import Path

TESTS = Path(__file__).resolve().parents[1] / "tests"
NEXT_RANK = b"\n\f\n"  # As targets.cc splits them.
LONGEST_BYTES = 12_000
QUOTE_BYTES = 600
TRACE_EVENTS = 24


def case_inputs() -> Iterator[bytes]:
    return (path.read_bytes() for path in sorted((TESTS / "cases").rglob("input/**/*")) if path.is_file())


def tables() -> Iterator[bytes]:
    yield from (
        path.read_bytes()
        for path in sorted((TESTS / "cases").rglob("input/**/*"))
        if path.is_file() and "table" in str(path.relative_to(TESTS))
    )
    yield b"GPUs;hosts;time per epoch\n1;1;27:56\n4;2;1h5m\n"


def traces() -> Iterator[bytes]:
    for path in sorted((TESTS / "traces").iterdir()):
        trace = json.loads(gzip.decompress(path.read_bytes()))
        events = trace["traceEvents"]
        steps = [event for event in events if event.get("name", "").startswith("ProfilerStep")]
        for start in range(0, len(events), max(1, len(events) // 8)):
            ranks = [{"backend": "nccl", "rank": rank, "world_size": 2} for rank in range(2)]
            kernel = {**steps[0], "cat": "kernel", "name": "ncclDevKernel_AllReduce", "args": {"correlation": 1}}
            part = [
                *steps,
                kernel,
                {**kernel, "cat": "gpu_memcpy", "name": "Memcpy HtoD"},
                *events[start : start + TRACE_EVENTS // 2],
            ]
            yield NEXT_RANK.join(json.dumps({"distributedInfo": rank, "traceEvents": part}).encode() for rank in ranks)


def dumps() -> Iterator[bytes]:
    def dump(calls: int) -> dict[str, object]:
        entry = {"process_group": ("0", "default_pg"), "pg_id": 0, "profiling_name": "nccl:all_reduce", "is_p2p": False}
        entry |= {
            "input_sizes": [[8]],
            "input_dtypes": ["Float"],
            "frames": [{"name": "f", "filename": "a.py", "line": 1}],
        }
        return {
            "version": "2.10",
            "pg_config": {"0": {"name": "0", "desc": "default_pg", "ranks": "[0, 1]"}},
            "pg_status": {"0": {"last_enqueued_collective": calls}},
            "entries": [
                {**entry, "collective_seq_id": n, "state": "scheduled", "retired": n < 2} for n in range(1, calls + 1)
            ],
        }

    for protocol in (2, 4, 5):
        yield NEXT_RANK.join(pickle.dumps(dump(calls), protocol) for calls in (1, 2))
    yield NEXT_RANK.join(json.dumps(dump(calls)).encode() for calls in (1, 2))


def own_files(*patterns: str) -> Iterator[bytes]:
    found = sorted(path for pattern in patterns for path in TESTS.rglob(pattern))
    for folder in sorted({path.parent for path in found}):
        yield NEXT_RANK.join(path.read_bytes()[: LONGEST_BYTES // 2] for path in found if path.parent == folder)


def main(corpus: Path) -> None:
    seeds = {"text": case_inputs(), "tables": tables(), "traces": traces(), "pickle": dumps()}
    for target, inputs in {
        **seeds,
        "recordings": own_files("*.paceline", "*.watch"),
        "probe": own_files("*.probe"),
        "redaction": (data[:QUOTE_BYTES] for data in case_inputs()),
    }.items():
        (corpus / target).mkdir(parents=True, exist_ok=True)
        for number, data in enumerate(inputs):
            (corpus / target / f"seed-{number}").write_bytes(data[:LONGEST_BYTES])


if __name__ == "__main__":
    main(Path(sys.argv[1]))
