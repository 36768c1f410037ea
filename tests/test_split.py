"""Real FSDP, DeepSpeed, tensor parallelism and pipelines: what is recorded of them, and what the report says."""

import os
import re

import pytest
from support import (
    BINARY,
    DEEPSPEED,
    JOBS,
    LAB,
    WARM_TORCHRUN,
    WARM_TWO_RANKS,
    blamed,
    blamed_ids,
    record,
    report_of,
    succeed,
)

pytestmark = pytest.mark.needs_torch

JOB = JOBS / "split.py"
LINK = "50mbit"


def run_in_lab(folder, ranks_per_host, *arguments, link=LINK):
    """Returns the report, after checking its bytes against the interface's counter."""
    launcher = (*WARM_TORCHRUN, f"--nproc_per_node={ranks_per_host}")
    command = (BINARY, "run", "--out", folder / "{host}", "--", *launcher, JOB, *arguments)
    done = succeed(LAB, "--link", link, "--timeout", 200, "--", *command, env={**os.environ, "PYTHONPATH": DEEPSPEED})
    report = report_of("diagnose", folder / "0")
    sent = int(re.search(r"^sent (\d+)", done.stdout, re.MULTILINE)[1])
    assert report["runs"][0]["link_bytes"] == pytest.approx(sent, rel=0.05)
    return report


def purposes_on_link(report):
    return {group["purpose"] for group in report["runs"][0]["groups"] if group["link_bytes"] > 1e4}


def test_fsdp_across_hosts_is_told_to_shard_inside_them(tmp_path):
    report = run_in_lab(tmp_path, 2, "fsdp2", "--accumulate", 2, "--steps", 6)
    first = blamed(report)[0]
    assert (first["id"], first["confidence"]) == ("sharded-across-hosts", "cause")
    assert "a mesh of shape (2, 2)" in first["fix"] and first["fix"].count("sends 2.11 MB a step") == 2
    assert first["fix"].startswith("Start the same command with `paceline run --fix`")
    assert purposes_on_link(report) == {"weights", "gradients"}

    slow, fast = (report_of("predict", tmp_path / "0", "--link", link)["predictions"][0] for link in (LINK, "10gbit"))
    on_link = 8 * report["runs"][0]["link_bytes"] / 50e6
    assert slow["step_seconds"] - fast["step_seconds"] == pytest.approx(on_link, rel=0.1)
    for flags, share in ((("--fix",), 1), (("--compress", 4), 4.25 / 32)):
        slow, slower = (
            report_of("predict", tmp_path / "0", "--link", link, *flags)["predictions"][0] for link in (LINK, "25mbit")
        )
        assert slower["step_seconds"] - slow["step_seconds"] == pytest.approx(share * 8 * 2.1e6 / 50e6, rel=0.1)


def test_hsdp_sends_only_gradients_between_hosts(tmp_path):
    report = run_in_lab(tmp_path, 2, "hsdp", "--steps", 6, link="20mbit")
    assert blamed_ids(report)[0] == "slow-network" and "sharded-across-hosts" not in blamed_ids(report)
    assert purposes_on_link(report) == {"gradients"}


def test_zero_3_is_told_to_lower_its_stage(tmp_path):
    report = run_in_lab(tmp_path, 1, "zero3", "--accumulate", 2, "--steps", 6, link="20mbit")
    first = blamed(report)[0]
    assert (first["id"], report["runs"][0]["layout"]["shard"]) == ("sharded-across-hosts", 2)
    assert "since the model fits in the free memory, set ZeRO's stage to 1. A host then sends 3.16 MB" in first["fix"]


@pytest.mark.alone
@pytest.mark.parametrize(
    ("way", "ranks_per_host", "advice"),
    [("tensor", 1, "Lower its size to 1"), ("tensor_outside", 2, "the last of the")],
)
def test_a_tensor_group_across_hosts_is_a_slow_network(way, ranks_per_host, advice, tmp_path):
    report = run_in_lab(tmp_path, ranks_per_host, way, "--batch", 256, "--steps", 6, link="20mbit")
    first = blamed(report)[0]
    assert (first["id"], first["confidence"]) == ("slow-network", "cause") and advice in first["fix"]
    assert purposes_on_link(report) == {"activations"}


def test_a_straggler_among_shards_is_named(tmp_path):
    _, report = record(tmp_path, *WARM_TWO_RANKS, JOB, "fsdp1", "--pause", 0.03, "--slow-rank", 1)
    assert [(finding["id"], finding["ranks"]) for finding in blamed(report)] == [("slow-rank", [1])]
    assert report["runs"][0]["link_bytes"] is None


@pytest.mark.parametrize(
    ("blocks", "micro_batches", "ranks", "words"),
    [((3, 3), 1, [], "into 8 micro-batches"), ((1, 7), 8, [1], "of that stage's work")],
)
def test_an_idle_pipeline_is_explained(blocks, micro_batches, ranks, words, tmp_path):
    options = ("--blocks", *blocks, "--accumulate", micro_batches, "--pause", 0.08)
    first = blamed(record(tmp_path, *WARM_TWO_RANKS, JOB, "pipeline", *options)[1])[0]
    assert (first["id"], first["ranks"]) == ("pipeline-bubble", ranks) and words in first["fix"]


def test_a_full_pipeline_has_no_bubble(tmp_path):
    _, report = record(tmp_path, *WARM_TWO_RANKS, JOB, "pipeline", "--accumulate", 8, "--pause", 0.15)
    assert {"pipeline-bubble", "slow-rank"}.isdisjoint(blamed_ids(report))
    assert {group["operation"] for group in report["runs"][0]["groups"] if group["purpose"] == "stages"} == {
        "send",
        "recv",
    }
