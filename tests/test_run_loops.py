"""What is recorded of loops of different shapes. A sleep gives a phase its least length; none is bounded above."""

import json
import statistics

import pytest
from support import (
    JOBS,
    PYTHON,
    TWO_RANKS,
    WARM_PYTHON,
    WARM_TWO_RANKS,
    blamed_ids,
    record,
    recorded_steps,
    succeed,
)

pytestmark = pytest.mark.needs_torch

LOOPS = JOBS / "loops.py"
SLEPT_MS = {"data_ms": 10, "forward_ms": 20, "backward_ms": 30, "optimizer_ms": 40}


def typical(steps, field):
    return statistics.median(float(step.get(field, 0)) for step in steps[2:])


@pytest.mark.any_stack
@pytest.mark.parametrize("loop", ["plain", "closure", "validation"])
def test_each_phase_holds_its_own_time(loop, tmp_path):
    record(tmp_path, WARM_PYTHON, LOOPS, loop)
    (steps,) = recorded_steps(tmp_path)
    assert len(steps) == 12
    for field, slept in SLEPT_MS.items():
        assert typical(steps, field) >= slept, field
    for step in steps:
        assert sum(float(step[field]) for field in SLEPT_MS) <= float(step["wall_ms"]) + 0.01
    assert (typical(steps, "pause_ms") >= 300) == (loop == "validation")


def test_a_loop_with_no_optimizer(tmp_path):
    record(tmp_path, WARM_PYTHON, LOOPS, "by_hand")
    (steps,) = recorded_steps(tmp_path)
    assert len(steps) == 12
    assert typical(steps, "backward_ms") >= SLEPT_MS["backward_ms"]


def test_torch_compile_sees_the_same_graphs(tmp_path):
    done, report = record(tmp_path, *TWO_RANKS, LOOPS, "compiled")
    assert sorted(done.stdout.splitlines()) == sorted(succeed(*WARM_TWO_RANKS, LOOPS, "compiled").stdout.splitlines())
    assert "Warning" not in done.stderr
    assert [len(steps) for steps in recorded_steps(tmp_path)] == [12, 12]
    assert report["runs"][0]["forward_seconds"] > 0


def test_fsdp_has_its_phases_and_its_collectives(tmp_path):
    _, report = record(tmp_path, *TWO_RANKS, LOOPS, "sharded")
    assert report["runs"][0]["backward_seconds"] > 0
    assert "not-distributed" not in blamed_ids(report)
    assert report["runs"][0]["layout"]["shard"] == 2
    assert {"weights", "gradients"} <= {group["purpose"] for group in report["runs"][0]["groups"]}


@pytest.mark.any_stack
def test_steps_stops_the_job_and_profile_captures_a_trace(tmp_path):
    done, report = record(tmp_path, PYTHON, LOOPS, "endless", flags=("--steps", "19", "--profile"))
    assert "Where a step goes" in done.stderr
    (steps,) = recorded_steps(tmp_path)
    # The profiled steps are left out.
    assert [int(step["index"]) for step in steps] == [*range(10), *range(15, 19)]
    (trace,) = tmp_path.rglob("*.trace.json")
    assert any(event["name"].startswith("aten::") for event in json.loads(trace.read_text())["traceEvents"])
    assert len(report["runs"]) == 1
