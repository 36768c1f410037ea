"""`--fix` and `--compress` on real FSDP and DeepSpeed: fewer bytes cross, and the job never trains on stale data."""

import os
import re
import subprocess

import pytest
from sharded_support import assert_as_stock
from support import BINARY, DEEPSPEED, JOBS, LAB, WARM_TORCHRUN, WARM_TWO_RANKS, record, report_of, succeed

pytestmark = pytest.mark.needs_torch

SPLIT = JOBS / "split.py"
TRAINED_BYTES = 4 * 104_000  # Of the model in sharded_ways.py.


def in_lab(folder, flags, *job, hosts=2, ranks=1, link="1gbit"):
    launch = (
        BINARY,
        "run",
        "--out",
        folder / "{host}",
        *flags,
        "--",
        *WARM_TORCHRUN,
        f"--nproc_per_node={ranks}",
        *job,
    )
    return [*map(str, (LAB, "--hosts", hosts, "--link", link, "--timeout", 400, "--", *launch))]


def environment(**variables):
    return {**os.environ, "PYTHONPATH": DEEPSPEED, **variables}


def compare_with_stock(folder, ways, flags=("--fix",), tolerance=1e-5, variables=None, **lab):
    """Returns what a host sent in a plain step of each way, and all that Paceline said."""
    command = in_lab(folder, flags, JOBS / "stale.py", folder, *ways, **lab)
    done = succeed(*command, env=environment(**variables or {}), timeout=420)
    return assert_as_stock(folder, tolerance), done.stderr


def test_two_hosts_of_two_ranks_train_as_stock_does(tmp_path):
    sent, said = compare_with_stock(tmp_path, ("fsdp1", "fsdp2", "zero1", "zero2", "zero3"), ranks=2)
    assert all(size == pytest.approx(TRAINED_BYTES, rel=0.15) for size in sent.values()), sent
    assert "FSDP does not show which is the last" in said and "does not announce the last one" in said


@pytest.mark.extended
def test_three_hosts_train_as_stock_does_with_too_little_memory_and_nccls_order(tmp_path):
    variables = {"PACELINE_CACHE_GB": "0.0006", "PRETEND_NCCL": "1"}
    _, said = compare_with_stock(tmp_path, ("zero3", "fsdp1"), hosts=3, variables=variables)
    assert "Not all shards and gradients fit in 0.0006 GB" in said


def test_compressed_shards_follow_every_edit(tmp_path):
    ways = ("fsdp1", "fsdp2", "zero2-offload", "zero3-offload")
    sent, _ = compare_with_stock(tmp_path, ways, ("--compress", 8), tolerance=2e-3)
    assert all(size < 0.4 * TRAINED_BYTES for size in sent.values()), sent


def test_frozen_weights_cross_once_and_the_report_counts_what_does(tmp_path):
    done = succeed(*in_lab(tmp_path, ("--fix",), SPLIT, "fsdp1", "--lora", "--width", 512, "--steps", 6))
    adapters = 4 * 4 * (2 * 8 * 512 + 8 + 512)
    assert int(re.search(r"^sent (\d+)", done.stdout, re.MULTILINE)[1]) < 1.2 * adapters
    report = report_of("diagnose", tmp_path / "0")
    assert report["runs"][0]["link_bytes"] == pytest.approx(adapters, rel=0.01)
    assert "shards cross between hosts only when they change" in " ".join(report["runs"][0]["fix"]["changes"])


def test_a_dead_peer_is_an_error_and_no_hang(tmp_path):
    command = in_lab(tmp_path, ("--fix",), SPLIT, "fsdp2", "--die-at", 4)
    done = subprocess.run(command, capture_output=True, text=True, timeout=200, check=False)
    assert done.returncode not in (0, 124) and "only when they change" in done.stderr
    assert re.search(r"^\[rank0\]: RuntimeError: .*(closed by peer|reset by peer)", done.stderr, re.MULTILINE)


def test_a_host_without_the_flag_leaves_all_as_they_are(tmp_path):
    launch = f'exec {BINARY} run --out {tmp_path}/$LAB_HOST $([ $LAB_HOST = 0 ] && echo --fix) -- "$@"'
    done = succeed(LAB, "--", "sh", "-c", launch, "sh", *WARM_TORCHRUN, SPLIT, "fsdp2", "--steps", 4)
    assert "stay as they are, since this host has --fix, but rank 1 has neither" in done.stderr


def test_one_host_is_left_alone(tmp_path):
    done, _ = record(tmp_path, *WARM_TWO_RANKS, SPLIT, "fsdp2", "--steps", 4, flags=("--fix",))
    assert "stay as they are, since all ranks are on one host" in done.stderr


def test_an_unknown_release_runs_as_stock(tmp_path):
    (tmp_path / "sitecustomize.py").write_text("import torch\ntorch.__version__ = '3.1.0'\n")
    options = {"flags": ("--fix",), "env": environment(PYTHONPATH=str(tmp_path))}
    done, _ = record(tmp_path, *WARM_TWO_RANKS, SPLIT, "fsdp1", "--steps", 4, **options)
    assert done.stderr.count("paceline: FSDP's collectives stay as they are") == 1
    assert "does not know torch 3.1.0" in done.stderr
