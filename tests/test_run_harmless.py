"""`paceline run` never harms the job."""

import os
import pty
import signal
import subprocess
import time

import pytest
from support import BINARY, JOBS, PYTHON, ROOT, WARM_PYTHON, paceline, record, recorded_steps, report_of, succeed

LOOPS = JOBS / "loops.py"


def start(folder, *command, **options):
    return subprocess.Popen(
        [BINARY, "run", "--out", folder, "--", *command], stdout=subprocess.PIPE, stderr=subprocess.PIPE, **options
    )


def test_arguments_streams_and_status_pass_through(tmp_path):
    script = 'printf "%s|" "$@"; cat; exit 7'
    done = paceline("run", "--", "sh", "-c", script, "sh", "[a,b]", "--steps", "", "--", input=b"\xff in", cwd=tmp_path)
    assert (done.returncode, done.stdout) == (7, b"[a,b]|--steps||--|\xff in")


def test_a_missing_command_exits_as_in_a_shell(tmp_path):
    done = paceline("run", "--", "no-such-program", cwd=tmp_path)
    assert done.returncode == 127
    assert b"cannot run no-such-program" in done.stderr


def test_ctrl_c_reaches_the_job_once(tmp_path):
    script = (
        "import signal, time; seen = []; signal.signal(signal.SIGINT, lambda *_: seen.append(1));"
        "print('ready', flush=True); time.sleep(2); exit(len(seen))"
    )
    keyboard, terminal = pty.openpty()
    command = ("setsid", "--ctty", BINARY, "run", "--out", tmp_path, "--", PYTHON, "-c", script)
    with subprocess.Popen(command, stdin=terminal, stdout=terminal, stderr=terminal) as running:
        os.close(terminal)
        assert b"ready" in os.read(keyboard, 100)
        os.write(keyboard, b"\x03")
        assert running.wait(30) == 1
    os.close(keyboard)


@pytest.mark.any_stack
def test_the_users_sitecustomize_runs_and_nothing_is_loaded_without_torch(tmp_path):
    (tmp_path / "sitecustomize.py").write_text("OWNER = 'user'\n")
    script = "import sys, sitecustomize; print(sitecustomize.OWNER, sorted(sys.modules), sys.path)"
    environment = {**os.environ, "PYTHONPATH": str(tmp_path)}
    recorded = succeed(BINARY, "run", "--", PYTHON, "-c", script, env=environment, cwd=tmp_path)
    assert recorded.stdout.startswith("user")
    assert recorded.stdout == succeed(PYTHON, "-c", script, env=environment, cwd=tmp_path).stdout


@pytest.mark.needs_torch
def test_a_running_job_can_be_read_and_a_killed_one_keeps_its_steps(tmp_path):
    with start(tmp_path, WARM_PYTHON, LOOPS, "endless") as running:
        pid = [int(running.stdout.readline().split()[1]) for _ in range(10)][-1]
        time.sleep(1.5)
        assert report_of("diagnose", tmp_path)["runs"][0]["step_seconds"] >= 0.1
        os.kill(pid, signal.SIGKILL)
        assert running.wait(30) == -signal.SIGKILL
        assert b"Where a step goes" in running.stderr.read()
    assert len(recorded_steps(tmp_path)[0]) >= 10


@pytest.mark.needs_torch
def test_an_error_in_the_agent_gives_one_warning(tmp_path):
    done = succeed(BINARY, "run", "--", WARM_PYTHON, LOOPS, "broken_agent", cwd=tmp_path)
    assert (done.stdout, done.stderr.count("Training goes on")) == ("trained\n", 1)


def test_a_folder_that_cannot_be_made_gives_one_warning(tmp_path):
    (tmp_path / "file").touch()
    done = succeed(BINARY, "run", "--out", tmp_path / "file" / "out", "--", "echo", "trained")
    assert (done.stdout, done.stderr.count("Training goes on")) == ("trained\n", 1)


@pytest.mark.needs_torch
def test_recording_again_keeps_the_first_and_secrets_stay_out(tmp_path):
    record(
        tmp_path,
        WARM_PYTHON,
        LOOPS,
        "plain",
        "--token=hunter2",
        env={**os.environ, "NCCL_TOKEN": "hunter2", "NCCL_ALGO": "Ring"},
    )
    (first,) = tmp_path.rglob("*.paceline")
    stored = first.read_text()
    assert "NCCL_ALGO=Ring" in stored
    assert "hunter2" not in stored
    _, report = record(tmp_path, WARM_PYTHON, LOOPS, "plain")
    assert (first.read_text(), len(report["runs"])) == (stored, 2)


@pytest.mark.parametrize(("program", "recipe"), [("docker", "PACELINE_FOLDER"), ("ssh", "ssh HOST paceline run --")])
def test_a_command_that_leaves_the_machine_gets_a_recipe(program, recipe, tmp_path):
    (tmp_path / program).symlink_to("/bin/true")
    done = succeed(BINARY, "run", "--", tmp_path / program, "somewhere", "python", "train.py", cwd=tmp_path)
    assert "no rank reported" in done.stderr
    assert recipe in done.stderr


@pytest.mark.parametrize(("script", "ending"), [("kill -BUS $$", "died of SIGBUS"), ("exit 3", "failed with status 3")])
def test_a_command_that_fails_before_any_rank_is_told_so(script, ending, tmp_path):
    done = paceline("run", "--", "sh", "-c", f"ulimit -c 0; {script}", cwd=tmp_path)
    assert f"no rank reported before the command {ending}." in done.stderr.decode()


def test_taking_a_stack_survives_a_collection_of_garbage():
    # The Python of Debian 12 is one that deadlocks.
    done = succeed("/usr/bin/python3", JOBS / "sampled_garbage.py", ROOT / "python/paceline/agent/frames.py")
    assert "sampled_garbage.py" in done.stdout and "collects: True" in done.stdout, done.stderr
