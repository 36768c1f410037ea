"""How recorded jobs ended. tests/cases/endings has the logs."""

import signal
import subprocess
import time

import pytest
from support import BINARY, CASES, JOBS, PYTHON, WARM_PYTHON, WARM_TORCHRUN, blamed_ids, paceline, report_of

JOB = JOBS / "ending.py"


def command_for(folder, *command, flags=()):
    return [*map(str, (BINARY, "run", "--out", folder, *flags, "--", *command))]


def run(folder, *command, flags=()):
    done = subprocess.run(
        command_for(folder, *command, flags=flags), capture_output=True, text=True, check=False, timeout=120
    )
    return done, report_of("diagnose", folder)


@pytest.mark.needs_torch
def test_an_exception_is_recorded_with_its_line(tmp_path):
    done, report = run(tmp_path, PYTHON, JOB, "raise")
    assert done.returncode == 1 and "Nothing is wrong" not in done.stderr
    assert "ended with status 1" in " ".join(done.stderr.split())
    (job,) = report["runs"]
    assert (report["verdict"], blamed_ids(report), job["outcome"]) == ("problem", ["job-error"], "failed")
    assert (job["failure"]["error"], job["failure"]["message"]) == ("ValueError", "a bad batch")
    assert job["failure"]["frame"].endswith("in check_batch")


@pytest.mark.needs_torch
def test_an_exit_status_is_recorded_without_the_watchdog(tmp_path):
    _, report = run(tmp_path, WARM_PYTHON, JOB, "exit", flags=("--stall-timeout", "0"))
    assert (report["runs"][0]["outcome"], report["runs"][0]["failure"]["exit_status"]) == ("failed", 3)
    assert not any("--steps" in step for step in report["next_steps"])


@pytest.mark.needs_torch
def test_a_job_that_steps_ended_has_finished(tmp_path):
    _, report = run(tmp_path, WARM_PYTHON, JOB, "never", flags=("--steps", "30"))
    assert (report["runs"][0]["outcome"], report["verdict"]) == ("finished", "healthy")


@pytest.mark.needs_torch
def test_a_job_is_running_until_it_is_killed(tmp_path):
    with subprocess.Popen(command_for(tmp_path, WARM_PYTHON, JOB, "never"), stdout=subprocess.PIPE, text=True) as job:
        try:
            assert job.stdout.readline() == "training\n"
            deadline = time.monotonic() + 30
            while not any(path.stat().st_size for path in tmp_path.rglob("*.paceline")):
                assert time.monotonic() < deadline
                time.sleep(0.05)
            assert report_of("diagnose", tmp_path)["runs"][0]["outcome"] == "running"
        finally:
            job.send_signal(signal.SIGTERM)
            job.communicate(timeout=60)
    report = report_of("diagnose", tmp_path)
    assert (blamed_ids(report), report["runs"][0]["failure"]["signal"]) == (["killed"], "SIGTERM")


@pytest.mark.needs_torch
def test_the_attempts_of_a_restarted_job_are_not_compared(tmp_path):
    done, report = run(tmp_path, *WARM_TORCHRUN, "--standalone", "--max-restarts=1", JOB, "raise-once")
    assert done.returncode == 0, done.stderr
    assert sorted((job["attempt"], job["outcome"]) for job in report["runs"]) == [(1, "failed"), (2, "finished")]
    assert report["comparisons"] == [] and "restarted the job once" in report["summary"]


@pytest.mark.parametrize(
    ("case", "status"),
    [("formats/gloo-dead-rank", 1), ("endings/faulthandler", 1), ("endings/pdsh", 1), ("endings/preempted", 0)],
)
def test_fail_on_stuck_rank_matches_a_rank_that_died(case, status):
    assert "stuck-rank" not in blamed_ids(report_of("diagnose", CASES / case / "input"))
    assert paceline("diagnose", CASES / case / "input", "--fail-on", "stuck-rank").returncode == status


def test_many_caught_errors_do_not_hide_the_last(tmp_path):
    caught = 'Traceback (most recent call last):\n  File "/srv/data.py", line 9, in load\nOSError: cannot read {}\n'
    steps = "step {0}0 loss=2.5 time=0.5s\nstep {0}1 loss=2.5 time=0.5s\n"
    with (tmp_path / "train.log").open("w") as log:
        log.writelines(caught.format(index) + steps.format(index) for index in range(1, 70_000))
        log.write('Traceback (most recent call last):\n  File "/srv/train.py", line 3, in <module>\nKeyError: 7\n')
    assert report_of("diagnose", tmp_path)["runs"][0]["failure"]["error"] == "KeyError"
