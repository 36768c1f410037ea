"""Real hangs of real DDP. bench/watchdog measures how soon they are named."""

import re
import signal
import subprocess

import pytest
from support import (
    BINARY,
    JOBS,
    LAB,
    PYTHON,
    TORCHRUN,
    WARM_PYTHON,
    WARM_TORCHRUN,
    WARM_TWO_RANKS,
    blamed,
    blamed_ids,
    free_port,
    paceline,
    report_of,
)

pytestmark = pytest.mark.needs_torch

TIMEOUT = 4
LAB_TIMEOUT = 10  # Launchers start seconds apart, and torch backs off between its tries to reach the master.
LEFT_RUNNING = "paceline: the job is left running."


def watcher(folder, *flags, timeout=TIMEOUT):
    return (BINARY, "run", "--out", folder, "--stall-timeout", timeout, *flags, "--")


def run(*command):
    return subprocess.run([*map(str, command)], capture_output=True, text=True, check=False, timeout=150)


def run_in_lab(folder, fault, culprit=1, hosts=2, torchrun=WARM_TORCHRUN, redacting=None):
    """`redacting` is a shell's pattern for the numbers of the hosts that get --redact."""
    watch = watcher(folder / "{host}", "--kill-on-stall", timeout=LAB_TIMEOUT)
    if redacting:
        script = f'case {{host}} in {redacting}) set -- --redact "$@";; esac; exec "$0" run "$@"'
        watch = ("sh", "-c", script, BINARY, *watch[2:])
    job = (*watch, *torchrun, JOBS / "stalling.py", fault, culprit)
    done = run(LAB, "--hosts", hosts, "--timeout", 120, "--", *job)
    assert "lab: stopping" not in done.stderr, done.stderr
    return done, report_of("diagnose", folder / "0")


def first(report):
    finding = blamed(report)[0]
    return finding["id"], finding["confidence"], finding["ranks"]


@pytest.mark.parametrize(
    ("fault", "state", "collective"),
    [
        pytest.param("sleep", "elsewhere", "all_reduce", marks=pytest.mark.any_stack),
        pytest.param("gil", "holding-gil", "all_reduce", marks=pytest.mark.any_stack),
        pytest.param("stop", "stopped", "all_reduce", marks=pytest.mark.threads),
        pytest.param("before-init", "elsewhere", "init_process_group", marks=pytest.mark.any_stack),
        ("in-second-forward", "elsewhere", None),
        ("in-backward", "elsewhere", "backward"),
    ],
)
def test_the_rank_on_another_host_is_named(fault, state, collective, tmp_path):
    done, report = run_in_lab(tmp_path, fault, torchrun=TORCHRUN if fault == "sleep" else WARM_TORCHRUN)
    assert done.returncode == 124
    assert first(report) == ("stuck-rank", "cause", [1]), done.stderr
    waiter, culprit = report["standstill"]["ranks"]
    assert (waiter["state"], waiter["collective"], culprit["state"]) == ("waiting", collective, state)
    assert "stalling.py" in "".join(waiter["stack"])
    assert "stalling.py" in culprit["summary"]
    assert "go_wrong" in culprit["stack"][0]
    headline = "The job hangs because the others wait for rank 1."
    assert f"\n{headline}" in done.stderr and f"host1: {headline}" in done.stderr


@pytest.mark.parametrize(("fault", "torchrun"), [("die", WARM_TORCHRUN), ("raise", TORCHRUN)])
def test_a_rank_that_dies_is_named(fault, torchrun, tmp_path):
    done, report = run_in_lab(tmp_path, fault, torchrun=torchrun)
    finding, words = {"die": ("killed", "received SIGKILL"), "raise": ("job-error", "raised ValueError")}[fault]
    assert first(report) == (finding, "cause", [1]), done.stderr
    assert f"rank 1 {words}" in re.sub(r" on \S+", "", done.stderr)


def test_a_rank_that_dies_beside_the_others_is_named(tmp_path):
    run(*watcher(tmp_path), *WARM_TWO_RANKS, JOBS / "stalling.py", "die", 0)
    assert first(report_of("diagnose", tmp_path)) == ("killed", "cause", [0])
    assert paceline("diagnose", tmp_path, "--fail-on", "stuck-rank").returncode == 1


def test_a_different_collective_is_named(tmp_path):
    done, report = run_in_lab(tmp_path, "other-collective", culprit=2, hosts=3, redacting="*")
    assert "host1: This report is redacted." in done.stderr and str(tmp_path) not in done.stderr
    assert first(report) == ("collective-mismatch", "cause", [2]), done.stderr
    assert "broadcast" in blamed(report)[0]["summary"]


def test_waits_are_followed_across_groups(tmp_path):
    done, report = run_in_lab(tmp_path, "chain", culprit=2, hosts=3, redacting="1")
    assert "host1: The first host has the report." in done.stderr and "host1: The job hangs" not in done.stderr
    assert first(report) == ("stuck-rank", "cause", [2]), done.stderr


@pytest.mark.parametrize("work", ["validate", "checkpoint"])
def test_long_work_on_one_host_is_no_stall(work, tmp_path):
    done, report = run_in_lab(tmp_path, work)
    assert done.returncode == 0 and "stalled" not in done.stderr, done.stderr
    assert report["standstill"] is None


def run_tangled(folder, way, *flags, ranks=2):
    done = run(
        *watcher(folder, *flags), *WARM_TORCHRUN, "--standalone", f"--nproc_per_node={ranks}", JOBS / "tangled.py", way
    )
    return done, " ".join(done.stderr.split())


@pytest.mark.parametrize(
    ("way", "ranks", "finding", "words"),
    [
        pytest.param(
            "irecv", 3, ("stuck-rank", "cause", [0]), "waits for an asynchronous", marks=pytest.mark.any_stack
        ),
        ("irecv_with_a_timeout", 3, ("stuck-rank", "cause", [0]), "waits for an asynchronous"),
        ("spin_after_a_wait", 2, ("stuck-rank", "cause", [0]), "is in no collective"),
        ("sleep_for_an_option_called_wait", 2, ("stuck-rank", "cause", [0]), "is in no collective"),
        ("in_thread", 2, ("stuck-rank", "cause", [0]), "waits inside torch.distributed"),
        ("logging_waiter", 2, ("stuck-rank", "cause", [0]), "waits in barrier"),
        ("spin_in_forward", 2, ("stuck-rank", "cause", [0]), "in spin"),
        ("loader", 2, ("stuck-rank", "cause", [0]), "waits for its DataLoader's workers"),
        ("debugger", 2, ("stuck-rank", "cause", [0]), "is in the debugger"),
        ("both_receive", 2, ("collective-mismatch", "suspect", []), "Rank 0 waits in recv from rank 1"),
        ("lone_send", 2, ("collective-mismatch", "suspect", []), "Give each send its recv"),
        ("lone_group", 2, ("collective-mismatch", "suspect", []), "Call each new_group on every rank"),
        ("other_root", 2, ("collective-mismatch", "cause", []), "broadcast of 16 bytes from rank 1"),
        ("unused", 2, ("collective-mismatch", "cause", [1]), "find_unused_parameters=True"),
    ],
)
def test_the_hangs_that_scripts_have(way, ranks, finding, words, tmp_path):
    done, said = run_tangled(tmp_path, way, "--kill-on-stall", ranks=ranks)
    assert (done.returncode, first(report_of("diagnose", tmp_path))) == (124, finding), done.stderr
    assert words in said


@pytest.mark.parametrize("way", [pytest.param("validate_in_memory", marks=pytest.mark.any_stack), "download"])
def test_work_that_touches_no_loader_or_file_of_its_own_is_no_stall(way, tmp_path):
    done, said = run_tangled(tmp_path, way, "--kill-on-stall")
    assert done.returncode == 0 and "stalled" not in said, done.stderr


@pytest.mark.any_stack
def test_taking_a_stack_interrupts_no_system_call(tmp_path):
    done, said = run_tangled(tmp_path, "poll_with_gil")
    assert done.returncode == 0 and done.stdout.count("trained") == 2, done.stderr
    assert "holds the GIL" in said and "in poll_with_gil" in said and "making progress again" in said


def test_a_job_is_left_running_and_may_go_on(tmp_path):
    done = run(*watcher(tmp_path), *WARM_TWO_RANKS, JOBS / "stalling.py", "pause", 1)
    assert done.returncode == 0 and done.stdout.count("trained") == 2
    assert done.stderr.count(LEFT_RUNNING) == 1
    assert "stuck-rank" not in blamed_ids(report_of("diagnose", tmp_path))


def test_the_recording_shows_the_hang_while_it_lasts(tmp_path):
    command = (*watcher(tmp_path), *WARM_TWO_RANKS, JOBS / "stalling.py", "sleep", 0)
    with subprocess.Popen([*map(str, command)], stderr=subprocess.PIPE, text=True) as job:
        try:
            assert any(LEFT_RUNNING in line for line in job.stderr)
            assert first(report_of("diagnose", tmp_path)) == ("stuck-rank", "cause", [0])
            assert job.poll() is None
        finally:
            job.send_signal(signal.SIGTERM)
            job.communicate(timeout=60)
    assert first(report_of("diagnose", tmp_path)) == ("stuck-rank", "cause", [0])


def test_a_rank_that_never_starts_is_missed_in_init(tmp_path):
    place = ("RANK=0", "WORLD_SIZE=2", "MASTER_ADDR=127.0.0.1", f"MASTER_PORT={free_port()}")
    done = run("env", *place, *watcher(tmp_path, "--kill-on-stall"), WARM_PYTHON, JOBS / "plain.py")
    assert first(report_of("diagnose", tmp_path)) == ("stuck-rank", "suspect", [1])
    assert "waits in init_process_group" in " ".join(done.stderr.split())


def test_a_launcher_whose_hosts_do_not_meet_is_told_to_probe(tmp_path):
    launcher = (*TORCHRUN, "--nnodes=2", "--master_addr=127.0.0.1", f"--master_port={free_port()}")
    done = run(*watcher(tmp_path, "--kill-on-stall"), *launcher, JOBS / "plain.py")
    assert done.returncode == 124 and "paceline probe" in done.stderr, done.stderr


def test_a_process_that_never_trains_is_left_alone(tmp_path):
    script = f"import time, torch; time.sleep({TIMEOUT + 2})"
    done = run(*watcher(tmp_path, "--kill-on-stall"), PYTHON, "-c", script)
    assert done.returncode == 0 and "stalled" not in done.stderr
