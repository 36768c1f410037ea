"""What scripts/gpu-check asks of one device. A check raises if it fails, and returns the figures that it measured."""

import json
import os
import statistics
import subprocess
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from exchange_support import ROUNDING, assert_compressed, launch
from sharded_support import assert_as_stock
from support import BINARY, DEEPSPEED, PYTHON, TORCHRUN, blamed, free_port, recorded_steps, succeed

JOB = Path(__file__).with_name("job.py")
BUSY_MS = {"forward_ms": 20, "backward_ms": 30, "optimizer_ms": 40}
SCENARIOS = ["plain", "several_modules", "bucket_view", "unused_parameters", "no_sync", "sync_batch_norm"]
CHECKS = {}


@dataclass
class Check:
    run: Callable
    backend: str
    needs_gpu: bool
    is_timed: bool  # Then it has the machine to itself.


@dataclass
class Place:
    folder: Path
    device: str
    backend: str

    @property
    def variables(self):
        loopback = {"NCCL_SOCKET_IFNAME": "lo", "GLOO_SOCKET_IFNAME": "lo", "NCCL_IB_DISABLE": "1"}
        return {"JOB_DEVICE": self.device, "JOB_BACKEND": self.backend, "OMP_NUM_THREADS": "1", **loopback}

    def train(self, way, *flags, ranks=1, status=0):
        """Returns what the ranks print, and the report. With the flag None, the job runs without Paceline."""
        out = self.folder / way
        watcher = () if flags == (None,) else (BINARY, "run", "--out", out, *flags, "--")
        launcher = (*TORCHRUN, f"--nproc_per_node={ranks}", "--master_addr=127.0.0.1", f"--master_port={free_port()}")
        command = [*map(str, (*watcher, *(launcher if ranks > 1 else [PYTHON]), JOB, way))]
        done = subprocess.run(command, env={**os.environ, **self.variables}, capture_output=True, text=True)
        print(done.stdout, done.stderr, flush=True)
        assert done.returncode == status
        assert "Training goes on" not in done.stderr
        lines = [json.loads(line) for line in done.stdout.splitlines() if line.startswith("{")]
        return lines, diagnose(out) if watcher else None


def diagnose(*paths):
    return json.loads(succeed(BINARY, "diagnose", *paths, "--json").stdout)


def check(needs_gpu=False, is_timed=False, backends=("",)):
    def add(function):
        for backend in backends:
            name = f"{function.__name__} {backend}".strip().replace(" ", "-").replace("_", "-")
            CHECKS[name] = Check(function, backend, needs_gpu or backend == "nccl", is_timed)
        return function

    return add


on_each_backend = check(backends=("gloo", "nccl"))


def assert_blames(report, finding, ranks):
    assert [(each["id"], each["confidence"], each["ranks"]) for each in blamed(report)[:1]] == [
        (finding, "cause", ranks)
    ], report["summary"]


@check(needs_gpu=True, is_timed=True)
def codec_speed(place):
    import device_codec

    return device_codec.measure(place.device)


@check(needs_gpu=True)
def codec_bytes(place):
    import torch
    from codec_support import assert_matches_the_cpu, codecs

    device = torch.device(place.device)
    assert_matches_the_cpu(codecs.TorchCodec(), device)
    assert_matches_the_cpu(codecs.CudaCodec(device, codecs.find_nvrtcs()), device, rounds=10)


@check(is_timed=True)
def phases(place):
    (line,), _ = place.train("phases")
    (steps,) = recorded_steps(place.folder)
    figures = {field: statistics.median(float(step[field]) for step in steps[2:]) for field in BUSY_MS}
    on_gpu = place.device != "cpu"
    for field, busy in BUSY_MS.items():
        assert 0.9 * busy < figures[field] < (1.1 * busy if on_gpu else float("inf")), figures
    if on_gpu:
        assert line["host_step_ms"] < 20, f"the agent makes the host wait for the GPU: {line}"
        assert "\ngpu\t" in next(place.folder.rglob("*.paceline")).read_text(), "NVML gave no sample"
    return {**figures, "host_step_ms": line["host_step_ms"]}


def assert_unchanged(place, way, *flags, ranks=1):
    with ThreadPoolExecutor() as pool:
        alone = pool.submit(place.train, way, None, ranks=ranks)
        lines, report = place.train(way, *flags, ranks=ranks)
    assert len(lines) == ranks and lines == alone.result()[0]
    return report


@check(needs_gpu=True)
def mixed_precision(place):
    assert_unchanged(place, "mixed_precision", "--profile")


@check(needs_gpu=True)
def cuda_graph(place):
    assert_unchanged(place, "cuda_graph")


@check(needs_gpu=True)
def compiled(place):
    assert_unchanged(place, "compiled")


@check(needs_gpu=True)
def over_time(place):
    _, report = place.train("over_time")
    (run,) = report["runs"]
    assert {each["id"] for each in blamed(report)} == {"checkpoint-stall", "memory-growth"}, report["findings"]
    assert run["ranks"][0]["peak_device_bytes"] > 60 * 20e6
    assert abs(run["tokens_per_second"] * run["step_seconds"] - 4 * 16) < 1
    return {"summary": report["summary"], "time": run["time"]}


@on_each_backend
def profile(place):
    report = assert_unchanged(place, "sound", "--profile", ranks=2)
    assert len(list(place.folder.rglob("*.trace.json"))) == 2
    (run,) = report["runs"]
    assert run["step_seconds"] >= 0.05 and run["backward_seconds"] > 0
    if place.backend == "nccl":
        assert all(rank["gpu"]["communication_seconds"] > 0 for rank in run["ranks"])
    return {"summary": report["summary"]}


@on_each_backend
def slow_rank(place):
    assert_blames(place.train("slow-rank", "--steps", "12", ranks=2)[1], "slow-rank", [1])


@on_each_backend
def slow_loader(place):
    assert_blames(place.train("slow-loader", "--steps", "12", ranks=2)[1], "input-bound", [1])


def hang(place, way):
    # Long enough for a rank that is slow to import torch.
    return place.train(way, "--stall-timeout", "12", "--kill-on-stall", ranks=2, status=124)[1]


@on_each_backend
def watchdog(place):
    assert_blames(hang(place, "hang"), "stuck-rank", [1])


@check(backends=("nccl",))
def watchdog_host_ahead(place):
    """Rank 0 never reads its loss, so its host goes on enqueuing work."""
    assert_blames(hang(place, "hang-unread"), "stuck-rank", [1])


@check(backends=("nccl",))
def watchdog_mismatch(place):
    assert blamed(hang(place, "hang-mismatch"))[0]["id"] == "collective-mismatch"


def compress(place, ranks_by_host, bits):
    scenarios = SCENARIOS if place.device != "cpu" else SCENARIOS[:1]
    outcome = launch(
        place.folder, ranks_by_host, f"--compress {bits}", [*scenarios, "overflow"], TORCHRUN, **place.variables
    )
    print(*outcome.stderr, sep="\n")
    assert "falls back" not in outcome.stderr[0]
    assert outcome.agreed("overflow")["skipped"] == [3]
    for scenario in scenarios:
        assert_compressed(outcome.agreed(scenario), bits)
    return {"error": outcome.agreed("plain")["error"]}


@on_each_backend
def compress_two_hosts(place):
    return compress(place, [1, 1], 4)


@check(needs_gpu=True, backends=("gloo", "nccl"))
def compress_rotated(place):
    return compress(place, [1, 1], 2)


@check(needs_gpu=True, backends=("gloo", "nccl"))
def compress_uneven_hosts(place):
    return compress(place, [2, 1, 1], 8)


@check(needs_gpu=True, backends=("gloo", "nccl"))
def fix_two_ranks_on_each_host(place):
    outcome = launch(place.folder, [2, 2], "--fix", SCENARIOS, TORCHRUN, **place.variables)
    print(*outcome.stderr, sep="\n")
    errors = [outcome.agreed(scenario)["error"] for scenario in SCENARIOS]
    assert max(errors) < ROUNDING
    return {"error": max(errors)}


@check(needs_gpu=True, backends=("gloo", "nccl"))
def compress_auto(place):
    outcome = launch(place.folder, [1, 1], "--compress auto", ["plain"], TORCHRUN, JOB_STEPS=60, **place.variables)
    print(*outcome.stderr, sep="\n")
    return {"error": outcome.agreed("plain")["error"]}


def sharded(place, ranks_by_host, options, ways, tolerance):
    variables = {"PRETEND_SLOW_LINK": 1, "PYTHONPATH": DEEPSPEED, **place.variables}
    outcome = launch(place.folder, ranks_by_host, options, [place.folder, *ways], TORCHRUN, "stale.py", **variables)
    print(*outcome.stderr, sep="\n")
    assert "only when they change" in outcome.stderr[0]
    assert_as_stock(place.folder, tolerance)


@check(needs_gpu=True, backends=("gloo", "nccl"))
def fix_fsdp(place):
    sharded(place, [2, 2], "--fix", ["fsdp1", "fsdp2"], 1e-5)


@check(needs_gpu=True, backends=("nccl",))
def compress_fsdp(place):
    sharded(place, [1, 1], "--compress 8", ["fsdp1", "fsdp2"], 2e-3)


@check(needs_gpu=True, backends=("nccl",))
def fix_zero(place):
    """It needs the DeepSpeed that scripts/test installs, or that release in this Python."""
    sharded(place, [2, 2], "--fix", ["zero2", "zero3"], 1e-5)


@check(needs_gpu=True, is_timed=True)
def probe(place):
    done = succeed(BINARY, "probe", "--out", place.folder, "--json")
    print(done.stdout, done.stderr)
    return {"summary": json.loads(done.stdout)["summary"]}
