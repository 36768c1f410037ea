"""`compare --fail-on regression` and `run --fail-on`. bench/gate measures how often the gate is right."""

import json
import subprocess

import pytest
from recording_builder import noisy_steps, step_line, write_recording
from support import BINARY, JOBS, WARM_PYTHON, blamed_ids, paceline, record, validator


def judge(folder, *flags):
    done = paceline("compare", folder / "a", folder / "b", "--fail-on", "regression", "--json", *flags)
    report = json.loads(done.stdout)
    validator().validate(report)
    return done.returncode, report["gate"], report


@pytest.fixture
def baseline(tmp_path):
    write_recording(tmp_path / "a", noisy_steps(0, 0.1))
    return tmp_path


@pytest.mark.parametrize(
    ("seconds", "flags", "status", "result"),
    [
        (0.1, (), 0, "passed"),
        (0.05, (), 0, "passed"),
        (0.13, (), 1, "regression"),
        (0.13, ("--threshold", "50%"), 0, "passed"),
        (0.106, ("--threshold", "0.03"), 1, "regression"),
    ],
)
def test_the_threshold_decides(seconds, flags, status, result, baseline):
    write_recording(baseline / "b", noisy_steps(1, seconds))
    code, gate, report = judge(baseline, *flags)
    assert (code, gate["status"], "regression" in blamed_ids(report)) == (status, result, status == 1)
    assert gate["low"] < seconds / 0.1 - 1 < gate["high"] < gate["low"] + 0.06


def test_noise_asks_for_more_steps(baseline):
    write_recording(baseline / "b", [step_line(index, 0.17 if index // 4 % 2 else 0.07) for index in range(21)])
    code, gate, _ = judge(baseline)
    assert (code, gate["status"]) == (0, "undecided") and gate["low"] < 0 < 0.1 < gate["slowdown"]
    text = paceline("compare", baseline / "a", baseline / "b", "--fail-on", "regression").stdout.decode()
    assert f"About {gate['steps_needed']} steps" in " ".join(text.split())


@pytest.mark.parametrize(
    "steps",
    [
        [step_line(index, 0.3 if index < 40 else 0.1) for index in range(100)],
        [step_line(index, 0.1, pause_ms=0 if index % 10 else 800) for index in range(100)],
        [step_line(index, 0.1, rest=0 if index % 10 else 0.8, saves=int(index % 10 == 0)) for index in range(40)],
    ],
    ids=["slow-start", "evaluation", "checkpoints"],
)
def test_the_whole_run_counts(steps, baseline):
    write_recording(baseline / "b", steps, examples=len(steps))
    code, gate, report = judge(baseline)
    assert code == 1 and 0.55 < gate["slowdown"] < 0.85 and report["comparisons"][0]["speedup"] < 0.7
    assert report["verdict"] != "healthy"


def test_waits_for_a_busy_cpu_do_not_count_unless_the_job_asks_for_more(baseline):
    write_recording(baseline / "a", noisy_steps(0, 0.1), threads=1)
    for threads, status in ((1, 0), (8, 1)):
        write_recording(baseline / "b", noisy_steps(1, 0.15, noise=0.02, queued_ms=50), threads=threads)
        assert judge(baseline)[0] == status


@pytest.mark.parametrize(("work", "status"), [(0.1, 0), (0.13, 1)])
def test_an_unsteady_cpu_is_judged_by_its_fast_steps(work, status, tmp_path):
    for side, seconds, slow_steps in (("a", 0.1, 35), ("b", work, 75)):
        steps = [step_line(index, seconds * (1.5 if index >= 100 - slow_steps else 1)) for index in range(100)]
        write_recording(tmp_path / side, steps)
    assert judge(tmp_path)[0] == status


def test_repeats_show_the_noise_between_runs(tmp_path):
    write_recording(tmp_path / "a" / "0", noisy_steps(0, 0.1, steps=101))
    write_recording(tmp_path / "b" / "1", noisy_steps(1, 0.13, steps=101))
    assert judge(tmp_path)[1]["status"] == "regression"
    write_recording(tmp_path / "a" / "2", noisy_steps(2, 0.13))
    write_recording(tmp_path / "b" / "3", noisy_steps(3, 0.11))
    assert judge(tmp_path)[1]["status"] == "undecided"
    write_recording(tmp_path / "b" / "4", noisy_steps(4, 0.1, steps=20), status=1)
    assert judge(tmp_path)[0] == 1


@pytest.mark.parametrize(
    ("steps", "options", "status", "result"),
    [(100, {"status": 1}, 1, "failed-run"), (100, {"parameters": 2000}, 2, "incomparable"), (1, {}, 2, "incomparable")],
)
def test_what_crashed_or_cannot_be_compared_never_passes(steps, options, status, result, baseline):
    write_recording(baseline / "b", noisy_steps(1, 0.05, steps), **options)
    code, gate, _ = judge(baseline)
    assert (code, gate["status"]) == (status, result)
    assert paceline("compare", baseline / "a", baseline / "b").returncode == 0


@pytest.mark.parametrize("threshold", ["10", "0%", "-5%", "much"])
def test_a_threshold_must_be_a_share(threshold, baseline):
    done = paceline("compare", baseline / "a", baseline / "a", f"--threshold={threshold}")
    assert done.returncode == 2 and b"--threshold cannot be" in done.stderr


def test_run_refuses_what_it_could_not_deliver(tmp_path):
    (tmp_path / "train.py").write_text("print(1)")
    for flags in (("--fail-on", "regression"), ("--json", "train.py")):
        done = paceline("run", *flags, "--", "touch", "started", cwd=tmp_path)
        assert done.returncode == 2 and not (tmp_path / "started").exists()
    assert paceline("run", "--fail-on", "problem", "--", "true", cwd=tmp_path).returncode == 2
    assert paceline("run", "--fail-on", "problem", "--", "sh", "-c", "exit 7", cwd=tmp_path).returncode == 7


@pytest.mark.needs_torch
@pytest.mark.parametrize(("trouble", "status"), [("none", 0), ("checkpoint", 1)])
def test_run_fails_on_a_finding_and_writes_its_report(trouble, status, tmp_path):
    flags = ("--fail-on", "checkpoint-stall", "--json", "report.json", "--steps", "32")
    command = (BINARY, "run", *flags, "--", WARM_PYTHON, JOBS / "troubled.py", trouble, "99")
    assert subprocess.run(command, cwd=tmp_path, timeout=240, check=False).returncode == status
    validator().validate(report := json.loads((tmp_path / "report.json").read_text()))
    assert ("checkpoint-stall" in blamed_ids(report)) == bool(status)


@pytest.mark.needs_torch
def test_a_real_job_with_a_slow_start_fails(tmp_path):
    for side, trouble in (("a", "none"), ("b", "slow-start")):
        (tmp_path / side).mkdir()
        _, report = record(tmp_path / side, WARM_PYTHON, JOBS / "troubled.py", trouble, 50)
    assert report["verdict"] != "healthy" and report["runs"][0]["warm_up_steps"] >= 20
    assert judge(tmp_path)[0] == 1
