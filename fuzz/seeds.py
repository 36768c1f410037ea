"""Writes a first corpus for each fuzz target into a folder, from the tests' own inputs."""

from __future__ import annotations

import bz2
import gzip
import io
import json
import lzma
import pickle
import runpy
import sys
import tarfile
import tempfile
import zipfile
from collections.abc import Iterator
from pathlib import Path

TESTS = Path(__file__).resolve().parents[1] / "tests"
NEXT_RANK = b"\n\f\n"  # As targets.cc splits them.
LONGEST_BYTES = 12_000
QUOTE_BYTES = 600
TRACE_EVENTS = 24
LOG = b"step=1 time=0.5s\nstep=2 time=0.5s\n"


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


def archives() -> Iterator[bytes]:
    plain, zipped = io.BytesIO(), io.BytesIO()
    with tarfile.open(fileobj=plain, mode="w") as tar, zipfile.ZipFile(zipped, "w") as zip_file:
        for name, data, method in (
            ("a/b.log", LOG, zipfile.ZIP_STORED),
            ("c.gz", gzip.compress(LOG), zipfile.ZIP_DEFLATED),
        ):
            member = tarfile.TarInfo(name)
            member.size = len(data)
            tar.addfile(member, io.BytesIO(data))
            zip_file.writestr(name, data, method)
    for data in (LOG, plain.getvalue()[:3072], zipped.getvalue()):
        yield from (data, gzip.compress(data), lzma.compress(data, preset=0), bz2.compress(data))
        yield b"\x28\xb5\x2f\xfd\0\x58" + (len(data) * 8 + 1).to_bytes(3, "little") + data  # One raw block of zstd.


def envelopes() -> Iterator[bytes]:
    lines = (LOG.decode() + "\x1b[1m\U0001f600\r1/2").splitlines(True)
    docker = ({"log": line, "stream": "stdout", "time": "2026-03-01T10:00:00.5Z"} for line in lines)
    journal = ({"__REALTIME_TIMESTAMP": "9", "_HOSTNAME": "a", "MESSAGE": text} for text in (*lines, list(LOG)))
    for entries in (docker, journal):
        yield "\n".join(json.dumps(entry, separators=(",", ":")) for entry in entries).encode()
    for stamp in ("Mar 01 10:00:00", "2026-03-01T10:00:00+0100", "Sun 2026-03-01 10:00:00 CET"):
        yield "".join(f"{stamp} a python[4]: {line}" for line in lines).encode()


def notebooks() -> Iterator[bytes]:
    error = {"traceback": ["Cell In[4], line 2\n----> 2 f()", "\x1b[0;31mKeyError\x1b[0m: 1"]}
    outputs = [{"text": LOG.decode().splitlines(True)}, {"data": {"text/plain": "a"}}, error]
    for indent in (1, None):
        yield json.dumps({"cells": [{"cell_type": "code", "outputs": outputs}]}, indent=indent).encode()


def wandb_files() -> Iterator[bytes]:
    yield from (path.read_bytes() for path in sorted(TESTS.glob("trackers/*.wandb")))
    yield b"fsdp:\n  value:\n  - full_shard\na:\n  value:\n    batch_size: 4\n"
    yield b'{"_runtime": 99, "train/global_step": 50, "train_runtime": 9, "train_samples_per_second": NaN}'
    yield b'{"python": "CPython 3.9", "gpu": "A10", "args": ["--batch_size", "4", "a=1"]}'


def exports() -> Iterator[bytes]:
    with tempfile.TemporaryDirectory() as folder:
        yield runpy.run_path(str(TESTS / "nsight_builder.py"))["write_export"](Path(folder, "a"), 3).read_bytes()


def main(corpus: Path) -> None:
    seeds = {"text": case_inputs(), "tables": tables(), "traces": traces(), "pickle": dumps()}
    for target, inputs in {
        **seeds,
        "recordings": own_files("*.paceline", "*.watch"),
        "probe": own_files("*.probe"),
        "archives": archives(),
        "envelopes": envelopes(),
        "notebooks": notebooks(),
        "wandb": wandb_files(),
        "events": (path.read_bytes() for path in sorted(TESTS.glob("trackers/*.tfevents"))),
        "nsight": exports(),
        "redaction": (data[:QUOTE_BYTES] for data in case_inputs()),
    }.items():
        (corpus / target).mkdir(parents=True, exist_ok=True)
        for number, data in enumerate(inputs):
            (corpus / target / f"seed-{number}").write_bytes(data[:LONGEST_BYTES])


if __name__ == "__main__":
    main(Path(sys.argv[1]))
