"""Traces and Flight Recorder dumps as torch really writes them."""

import os
import pickle
import shutil
from pathlib import Path

import pytest
from support import (
    JOBS,
    LAB,
    ROOT,
    TWO_RANKS,
    WARM_PYTHON,
    WARM_TORCHRUN,
    blamed,
    blamed_ids,
    paceline,
    record,
    report_of,
    succeed,
)

pytestmark = pytest.mark.needs_torch

WITH_STACKS = {**os.environ, "JOB_STACKS": "1", "OMP_NUM_THREADS": "1"}


@pytest.fixture(scope="module")
def traces(tmp_path_factory):
    folder = tmp_path_factory.mktemp("traces")
    for link, scenarios in (
        ("4gbit", ("healthy", "slow-rank", "slow-loader", "no-ddp", "by-parameter", "debugging")),
        ("150mbit", ("slow-link", "one-bucket", "accumulate")),
    ):
        succeed(LAB, "--link", link, "--", *WARM_TORCHRUN, JOBS / "traced.py", folder, *scenarios, env=WITH_STACKS)
    return folder


@pytest.mark.alone
@pytest.mark.parametrize(
    ("scenario", "cause", "ranks"),
    [
        ("slow-link", "slow-network", []),
        ("slow-rank", "slow-rank", [1]),
        ("slow-loader", "input-bound", [1]),
        ("one-bucket", "poor-overlap", []),
        ("accumulate", "accumulation-sync", []),
        ("by-parameter", "small-collectives", []),
        ("no-ddp", "not-distributed", []),
    ],
)
def test_the_fault_is_named_first(traces, scenario, cause, ranks):
    first = blamed(report_of("diagnose", traces / scenario))[0]
    assert (first["id"], first["ranks"]) == (cause, ranks)


@pytest.mark.alone
def test_a_healthy_job_has_no_straggler_and_its_parts_add_up(traces):
    report = report_of("diagnose", traces / "healthy")
    (run,) = report["runs"]
    # This job computes for real, and one core of a shared machine is sometimes really slower than the other.
    first, second = (sum(rank["trace"]["mean"]["parts"][p] for p in ("forward", "backward")) for rank in run["ranks"])
    deserved = {"slow-rank"} if abs(first - second) > 0.08 * run["step_seconds"] else set()
    assert {finding["id"] for finding in report["findings"] if finding["confidence"] == "cause"} <= deserved
    assert (run["world_size"], run["hosts"], len(run["ranks"])) == (2, 2, 2)
    for step in (step for rank in run["ranks"] for step in rank["trace"]["steps"]):
        assert sum(step["parts"].values()) == pytest.approx(step["seconds"], abs=1e-9)
        assert min(step["parts"].values()) >= 0


@pytest.mark.alone
def test_the_links_rate_is_measured(traces):
    rate = report_of("diagnose", traces / "one-bucket")["runs"][0]["collectives"]["bits_per_second"]
    assert rate == pytest.approx(150e6, rel=0.25)


@pytest.mark.alone
def test_a_late_rank_is_named_with_what_it_did_instead(traces):
    assert "write_summary" in blamed(report_of("diagnose", traces / "slow-rank"))[0]["summary"]


@pytest.mark.alone
@pytest.mark.parametrize("rank", [0, 1])
def test_one_rank_alone_says_what_it_cannot_know(traces, rank):
    report = report_of("diagnose", traces / "slow-rank" / f"rank{rank}.json")
    assert blamed_ids(report) == ["exposed-communication"][rank:]
    assert report["verdict"] != "healthy"
    assert any("One rank alone cannot tell" in step for step in report["next_steps"])


@pytest.mark.alone
def test_options_are_recognised_by_their_marks(traces):
    assert "debug-mode-on" in blamed_ids(report_of("diagnose", traces / "debugging"))
    assert (
        "unused_parameters" in paceline("compare", traces / "healthy", traces / "debugging", "--json").stdout.decode()
    )


@pytest.mark.alone
def test_two_jobs_in_one_folder_are_told_apart(traces, tmp_path):
    for scenario in ("healthy", "slow-loader"):
        for rank in (0, 1):
            shutil.copy(traces / scenario / f"rank{rank}.json", tmp_path / f"{rank}-{scenario}.json")
    shutil.copy(tmp_path / "0-healthy.json", tmp_path / "again.json")
    report = report_of("diagnose", tmp_path)
    names = [{Path(file).name[2:] for file in run["files"]} for run in report["runs"]]
    assert names == [{"healthy.json"}, {"slow-loader.json"}]
    assert "again.json is a duplicate" in " ".join(report["decisions"])


@pytest.mark.alone
def test_predict_takes_traces(traces):
    fast = report_of("predict", traces / "slow-link", "--hosts", 2, "--link", "10gbit")
    assert fast["forecast"]["gradient_bytes"] == pytest.approx(4 * 4 * 513 * 512)
    assert fast["predictions"][0]["speedup"] > 1.5


@pytest.mark.alone
@pytest.mark.any_stack
def test_a_planted_regression_comes_first(tmp_path):
    succeed(WARM_PYTHON, JOBS / "traced.py", tmp_path, "before", "planted", env=WITH_STACKS)
    report = report_of("compare", tmp_path / "before", tmp_path / "planted")
    work = report["comparisons"][0]["changes"]["work"]
    assert (work[0]["name"], work[0]["other_calls"] - work[0]["baseline_calls"]) == ("aten::copy_", 40)
    assert "log_statistics" in work[0]["line"]
    (read,) = (change for change in work if change["name"] == "aten::item")
    assert (read["kind"], read["status"], read["other_calls"]) == ("sync", "new", 40)
    assert blamed_ids(report) == ["regression"] and "aten::copy_" in report["summary"]
    gate = ("compare", "--fail-on", "regression")
    assert paceline(*gate, tmp_path / "before", tmp_path / "planted").returncode == 1
    assert paceline(*gate, tmp_path / "planted", tmp_path / "before").returncode == 0


def test_the_traces_of_a_recording_are_part_of_its_run(tmp_path):
    job = (ROOT / "examples" / "train_transformer.py", "--steps", 18, "--width", 32, "--depth", 1)
    _, report = record(tmp_path, *TWO_RANKS, *job, flags=("--profile",))
    (run,) = report["runs"]
    assert all(rank["trace"]["has_steps"] and rank["collectives"] for rank in run["ranks"])


def hang(folder, scenario):
    succeed(*WARM_TORCHRUN, "--standalone", "--nproc_per_node=3", JOBS / "hung.py", folder, scenario)
    reports = [report_of("diagnose", folder / kind) for kind in ("pickle", "json")]
    found = [[(finding["id"], finding["ranks"]) for finding in blamed(report)] for report in reports]
    assert found[0] == found[1]
    return found[0], reports[0]


@pytest.mark.parametrize(
    ("scenario", "cause", "ranks"),
    [("chain", "stuck-rank", [2]), ("timed-out", "stuck-rank", [2]), ("mismatch", "collective-mismatch", [2])],
)
def test_the_root_of_a_hang_is_reported_once(scenario, cause, ranks, tmp_path):
    found, report = hang(tmp_path, scenario)
    assert found == [(cause, ranks)]
    assert "in average_loss" in str(report["findings"][0]["evidence"])


def test_dumps_that_are_saved_again_or_missing(tmp_path):
    assert hang(tmp_path, "absent")[0] == [("stuck-rank", [1])]
    dumps = sorted((tmp_path / "pickle").iterdir())
    for protocol, dump in enumerate(dumps, 3):
        dump.with_suffix(".pkl").write_bytes(pickle.dumps(pickle.loads(dump.read_bytes()), protocol))
        dump.unlink()
    assert blamed(report_of("diagnose", tmp_path / "pickle"))[0]["ranks"] == [1]
    dumps[1].with_suffix(".pkl").unlink()
    (finding,) = blamed(report_of("diagnose", tmp_path / "pickle"))
    assert finding["ranks"] == [1] and "No dump is here" in finding["summary"]


def test_dumps_with_nothing_pending_blame_nobody(tmp_path):
    found, report = hang(tmp_path, "none")
    assert (found, report["verdict"]) == ([], "undecided")
