"""Troubles that come and go, in real jobs. A sleep gives each its least cost, so they show on a busy machine too."""

import json
import os
import re
import time

import pytest
from recording_builder import step_line, write_recording
from support import JOBS, WARM_PYTHON, WARM_TWO_RANKS, blamed, blamed_ids, paceline, record, report_of

pytestmark = pytest.mark.needs_torch

JOB = JOBS / "troubled.py"
ONE = (WARM_PYTHON,)


def found(report, finding_id):
    (finding,) = (each for each in blamed(report) if each["id"] == finding_id)
    assert finding["confidence"] == "cause" and finding["evidence"]
    return finding


@pytest.mark.any_stack
def test_a_checkpoint_is_laid_to_the_rank_that_saves(tmp_path):
    start = time.monotonic()
    _, report = record(tmp_path, *WARM_TWO_RANKS, JOB, "checkpoint", 40)
    seconds = time.monotonic() - start
    assert found(report, "checkpoint-stall")["ranks"] == [0]
    assert re.search(r"Rank 0 stops for [\d.]+ s every 10th step to save: \d+% of the run", report["summary"])
    assert "exposed-communication" not in blamed_ids(report)
    spent = report["runs"][0]["time"]
    assert spent["checkpoint_seconds"] > 3 and spent["training_seconds"] > 39 * 0.05
    assert min(spent.values()) >= 0 and 4 + 40 * 0.05 < sum(spent.values()) < seconds


@pytest.mark.parametrize(
    ("trouble", "finding_id", "part"),
    [
        ("safetensors", "checkpoint-stall", "checkpoint_seconds"),
        ("distributed-checkpoint", "checkpoint-stall", "checkpoint_seconds"),
        ("own-saver", "checkpoint-stall", "checkpoint_seconds"),
        ("evaluation", "evaluation-bound", "evaluation_seconds"),
        ("evaluation-by-hand", "evaluation-bound", "evaluation_seconds"),
    ],
)
def test_other_ways_to_save_and_evaluate(trouble, finding_id, part, tmp_path):
    _, report = record(tmp_path, *ONE, JOB, trouble, 35)
    assert found(report, finding_id)["ranks"] == []
    assert "every 10th step" in report["summary"] and report["runs"][0]["time"][part] > 2.5


@pytest.mark.any_stack
def test_stalls_have_their_rank_steps_and_line(tmp_path):
    _, report = record(tmp_path, *WARM_TWO_RANKS, JOB, "hiccups", 40)
    finding = found(report, "intermittent-stalls")
    assert finding["ranks"] == [1] and "at steps 14 and 32" in report["summary"]
    assert "outside forward and backward" in finding["summary"] and "in report_metrics" in finding["summary"]
    assert report["runs"][0]["time"]["stall_seconds"] > 3


@pytest.mark.parametrize(("trouble", "words"), [("drift", "steadily"), ("cliff", "at step 21")])
def test_slowing_says_when_and_in_which_phase(trouble, words, tmp_path):
    _, report = record(tmp_path, *ONE, JOB, trouble, 40)
    assert "forward" in found(report, "slowing-down")["summary"] and words in report["summary"]


def test_uneven_batches_are_no_stalls(tmp_path):
    _, report = record(tmp_path, *WARM_TWO_RANKS, JOB, "uneven", 45)
    assert found(report, "uneven-work")["ranks"] == [] and "intermittent-stalls" not in blamed_ids(report)


def test_the_loops_own_code_is_named(tmp_path):
    _, report = record(tmp_path, *ONE, JOB, "augmentation", 35)
    line = JOB.read_text().splitlines().index("    time.sleep(3 * WORK)") + 1
    assert f"troubled.py:{line} in mix_up" in found(report, "loop-overhead")["summary"]
    redacted = paceline("diagnose", tmp_path / "out", "--redact", "--json").stdout.decode()
    assert str(JOBS) not in redacted


@pytest.mark.parametrize("trouble", ["leak", "cache"])
def test_memory_that_grows_to_the_end(trouble, tmp_path):
    _, report = record(tmp_path, *ONE, JOB, trouble, 90)
    assert ("memory-growth" in blamed_ids(report)) == (trouble == "leak")
    assert report["runs"][0]["ranks"][0]["peak_host_bytes"] > 45 * 10e6


def test_workers_that_start_with_each_epoch(tmp_path):
    _, report = record(tmp_path, *ONE, JOB, "slow-workers", 48)
    assert "persistent_workers=True" in found(report, "input-bound")["fix"]
    assert "vmstat" not in json.dumps(report) and "intermittent-stalls" not in blamed_ids(report)


def test_a_loss_of_nan_is_not_healthy(tmp_path):
    _, report = record(tmp_path, *ONE, JOB, "nan", 20)
    assert report["verdict"] != "healthy" and "NaN from step 11 on" in report["summary"]


def test_a_steady_job_has_no_such_finding_and_counts_its_tokens(tmp_path):
    done, report = record(tmp_path, *WARM_TWO_RANKS, JOB, "none", 40)
    kinds = {"checkpoint-stall", "evaluation-bound", "intermittent-stalls", "slowing-down", "memory-growth"}
    assert (kinds | {"uneven-work", "loop-overhead"}).isdisjoint(blamed_ids(report))
    (run,) = report["runs"]
    assert run["tokens_per_second"] * run["step_seconds"] == pytest.approx(2 * 4 * 6)
    weights = 4 * (8 * 8 + 8) + 8 * 50 + 50
    assert run["flops_per_second"] == pytest.approx(6 * weights * run["tokens_per_second"])
    assert run["warm_up_steps"] >= 3
    # The report is no part of the log that it ends up in.
    (tmp_path / "job.log").write_text("".join(f"step {i} loss 1.0 time 0.5s\n" for i in range(9)) + done.stderr)
    assert [run["step_seconds"] for run in report_of("diagnose", tmp_path / "job.log")["runs"]] == [0.5]


def test_the_trainer_fetches_its_micro_batches_ahead(tmp_path):
    environment = {**os.environ, "OMP_NUM_THREADS": "1", "HF_HUB_OFFLINE": "1"}
    done, report = record(tmp_path, *ONE, JOBS / "trainer_job.py", env=environment)
    (run,) = report["runs"]
    assert run["samples_per_second"] * run["step_seconds"] == pytest.approx(4 * 2)
    assert run["tokens_per_second"] == pytest.approx(16 * run["samples_per_second"])
    weights = json.loads(done.stdout.splitlines()[-1])["weights"]
    assert run["flops_per_second"] == pytest.approx(6 * weights * run["tokens_per_second"])
    assert run["time"]["evaluation_seconds"] > 0 and run["time"]["checkpoint_seconds"] > 0


def test_accelerate_starts_each_host_alone(tmp_path):
    for host in (0, 1):
        flags = ("--cpu", "--num_machines", 2, "--num_processes", 2, "--machine_rank", host)
        master = ("--main_process_ip", "127.0.0.1", "--main_process_port", 1)
        _, report = record(tmp_path, *ONE, "-m", "accelerate.commands.launch", *flags, *master, JOB, "none", 6)
    assert len(report["runs"]) == 1 and blamed_ids(report)[0] == "not-distributed"


def test_a_rank_that_waits_for_a_save_after_an_evaluation_is_not_blamed(tmp_path):
    """As under the Hugging Face Trainer, where every rank saves its random state."""
    for rank in range(2):
        slow = {"rest": 3, "pause_ms": 800, "saves": 1, "save_ms": 5, "collectives_ms": 3000 * rank}
        steps = [step_line(index, 0.3, exchanges=1, **slow if index % 8 == 0 < index else {}) for index in range(30)]
        write_recording(tmp_path, steps, rank, size=2)
    assert found(report_of("diagnose", tmp_path), "checkpoint-stall")["ranks"] == [0]
