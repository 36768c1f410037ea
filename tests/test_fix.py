"""`--fix`, the choices of `--compress auto`, and hosts that disagree or fail."""

import json
import os
import re

import pytest
from exchange_support import ROUNDING, launch
from support import (
    BINARY,
    JOBS,
    LAB,
    PYTHON,
    RECORDINGS,
    ROOT,
    TORCHRUN,
    WARM_PYTHON,
    WARM_TORCHRUN,
    blamed,
    report_of,
    succeed,
)

pytestmark = pytest.mark.needs_torch


@pytest.fixture(scope="module")
def stock_digest(tmp_path_factory):
    return launch(tmp_path_factory.mktemp("stock"), [1, 1], None, ["plain"]).agreed("plain")["digest"]


@pytest.mark.any_stack
def test_fix_keeps_two_ranks_bit_identical_to_stock(stock_digest, tmp_path):
    line = launch(tmp_path, [1, 1], "--fix", ["plain"], TORCHRUN).agreed("plain")
    assert (line["digest"], line["bucket_mb"]) == (stock_digest, 1)


def test_the_report_has_the_size_that_the_buckets_were_given(tmp_path):
    launch(tmp_path, [2], "--fix", ["plain"])
    report = report_of("compare", RECORDINGS / "version-1" / "pair", tmp_path / "0")
    (comparison,) = report["comparisons"]
    assert [each["other"] for each in comparison["differences"] if each["key"] == "bucket_cap_mb"] == ["1"]


def test_one_host_stays_exact(stock_digest, tmp_path):
    outcome = launch(tmp_path, [2], "--compress 4", ["plain"])
    assert outcome.agreed("plain")["digest"] == stock_digest
    assert "all ranks are on one host" in outcome.stderr[0]


@pytest.mark.parametrize(
    ("options", "host", "message"),
    [
        (["--compress 4", "--compress 8"], 1, "this host has --compress 8, but rank 0 has --compress 4"),
        (["--compress 4", ""], 0, "rank 1 has neither --fix nor --compress"),
        pytest.param(["--compress 4", None], 0, "rank 1 did not answer", marks=pytest.mark.any_stack),
        ([None, "--fix"], 1, "rank 0 did not answer"),
    ],
)
def test_hosts_that_disagree_run_as_stock_and_say_why(options, host, message, stock_digest, tmp_path):
    outcome = launch(tmp_path, [1, 1], options, ["plain", "unused_parameters"], JOB_TIMEOUT=12)
    assert (outcome.agreed("plain")["digest"], outcome.agreed("plain")["bucket_mb"]) == (stock_digest, 25)
    assert outcome.agreed("unused_parameters")["error"] < ROUNDING
    assert message in outcome.stderr[host]


@pytest.mark.parametrize(
    ("scenario", "ranks_by_host", "cause"),
    [("peer_dies", [2, 1], "Connection"), ("peer_freezes", [1, 1], "Timed out|timeout")],
)
def test_a_lost_peer_is_an_error_on_every_other_rank(scenario, ranks_by_host, cause, tmp_path):
    outcome = launch(tmp_path, ranks_by_host, "--compress 8", [scenario], JOB_TIMEOUT=12)
    raised = {line["rank"]: line["raised"] for line in outcome.results[scenario]}
    assert len(raised) == sum(ranks_by_host) - 1
    assert all("the exchange of gradients failed" in text for text in raised.values())
    assert re.search(cause, raised[0])


@pytest.mark.parametrize(
    ("python", "scenario", "variable", "is_lowered"),
    [
        (PYTHON, "threads", "", True),
        (WARM_PYTHON, "own_threads", "", False),
        (WARM_PYTHON, "threads", "OMP_NUM_THREADS=2", False),
    ],
    ids=["default", "set by the script", "set by a variable"],
)
def test_threads_are_shared_out_unless_the_user_has_set_them(python, scenario, variable, is_lowered, tmp_path):
    # torchrun would set the variable itself.
    ranks = f'for r in 0 1; do RANK=$r {variable} "$@" & done; wait'
    group = ("env", "-u", "OMP_NUM_THREADS", "WORLD_SIZE=2", "MASTER_ADDR=127.0.0.1", "MASTER_PORT=29500")
    job = (*group, "sh", "-c", ranks, "sh", python, JOBS / "exchange_job.py", scenario)
    done = succeed(LAB, "--hosts", 1, "--no-pin", "--", BINARY, "run", "--out", tmp_path, "--fix", "--", *job)
    assert done.stdout.count(f'"threads": {len(os.sched_getaffinity(0)) // 2 if is_lowered else 2}}}') == 2
    assert ("Each rank's threads go from" in done.stderr) == is_lowered


def run_in_lab(folder, link, options, *job, steps=22, ranks=1):
    recorder = (BINARY, "run", "--out", folder / "{host}", "--steps", steps, *options.split(), "--")
    done = succeed(
        LAB, "--link", link, "--timeout", 200, "--", *recorder, *WARM_TORCHRUN, f"--nproc_per_node={ranks}", *job
    )
    return " ".join(done.stderr.split()), report_of("diagnose", folder / "0")


@pytest.mark.alone
def test_auto_compresses_on_a_slow_link_and_reports_what_it_measured(tmp_path):
    stderr, report = run_in_lab(tmp_path, "100mbit", "--compress auto", JOBS / "faulty.py", "none", steps=34)
    (run,) = report["runs"]
    fix = run["fix"]
    assert fix["bits"] is not None and fix["after_seconds"] < fix["before_seconds"]
    assert run["step_seconds"] == pytest.approx(fix["after_seconds"], rel=0.2)
    assert sum(use["steps"] for use in fix["methods"]) == 34 and fix["trial_steps"] >= 3
    assert 1.2 < fix["speedup"] < fix["before_seconds"] / fix["after_seconds"]
    assert "What --compress auto did" in stderr and "Over the whole run" in stderr
    assert all("--compress" not in finding["fix"] for finding in blamed(report))


@pytest.mark.alone
def test_auto_stays_exact_where_backward_hides_the_exchange(tmp_path):
    _, report = run_in_lab(tmp_path, "10gbit", "--compress auto", JOBS / "faulty.py", "slow-loader", steps=10)
    assert (report["runs"][0]["fix"]["bits"], report["runs"][0]["fix"]["reason"]) == (None, "since backward hides them")


def test_auto_leaves_cpus_on_a_fast_link_their_buckets(tmp_path):
    job = (JOBS / "fast_link.py", ROOT / "examples" / "train_transformer.py", "--batch-size", 1)
    stderr, _ = run_in_lab(tmp_path, "none", "--compress auto", *job, steps=4)
    assert "DDP keeps its buckets" in stderr


@pytest.mark.alone
def test_auto_stays_exact_when_the_hosts_gradients_are_the_same(tmp_path):
    _, report = run_in_lab(tmp_path, "100mbit", "--compress auto", JOBS / "faulty.py", "same-batches", steps=10)
    assert [use["bits"] for use in report["runs"][0]["fix"]["methods"]] == [None]
    assert "error neared the gradients' own spread" in report["runs"][0]["fix"]["reason"]


def test_fix_sums_inside_each_host_before_a_slow_link(tmp_path):
    job = (JOBS / "exchange_job.py", "plain")
    recorder = (BINARY, "run", "--out", tmp_path / "{host}", "--fix", "--", "env", "JOB_STEPS=17", "JOB_CHECK_FROM=16")
    done = succeed(LAB, "--link", "30mbit", "--", *recorder, *WARM_TORCHRUN, "--nproc_per_node=2", *job)
    assert "exactly, summed inside each host first" in done.stderr
    lines = [json.loads(line[line.index("{") :]) for line in done.stdout.splitlines()]
    assert len(lines) == 4 and len({line["digest"] for line in lines}) == 1
    assert lines[0]["error"] < ROUNDING


def test_replicas_stay_identical_while_methods_take_turns_down_to_the_rotated_codec(tmp_path):
    job = ("env", "JOB_STEPS=15", "JOB_CHECK_FROM=15", *WARM_TORCHRUN, JOBS / "exchange_job.py", "centred")
    recorder = (BINARY, "run", "--out", tmp_path / "{host}", "--compress", "auto", "--")
    done = succeed(LAB, "--link", "20mbit", "--", *recorder, *job)
    lines = [json.loads(line[line.index("{") :]) for line in done.stdout.splitlines()]
    assert len(lines) == 2 and lines[0]["digest"] == lines[1]["digest"]
    fix = report_of("diagnose", tmp_path / "0")["runs"][0]["fix"]
    assert fix["bits"] in (1, 2) and 0.3 < fix["error_share"] < 1.25 and fix["expected_loss_share"] > 0


@pytest.mark.alone
def test_a_slow_link_is_offered_the_fix_with_its_gain(tmp_path):
    _, report = run_in_lab(tmp_path, "100mbit", "", JOBS / "faulty.py", "none", steps=12)
    assert report["runs"][0]["fix"] is None
    assert re.search(r"the job is \d\.\dx faster:\npaceline run --compress auto --", blamed(report)[0]["fix"])
