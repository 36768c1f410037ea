"""`paceline top` on real jobs, and on recordings that the test itself keeps alive."""

import contextlib
import fcntl
import json
import os
import pty
import re
import select
import struct
import subprocess
import termios
import time

import pytest
from recording_builder import line, noisy_steps, step_line, write_recording
from support import BINARY, JOBS, LAB, WARM_TORCHRUN, blamed, paceline, report_of, validator


@contextlib.contextmanager
def running(path):
    """Holds the lock that a recorder holds, and yields a function that appends to its file."""
    with path.open("ab", buffering=0) as file:
        fcntl.fcntl(file, fcntl.F_OFD_SETLK, struct.pack("hhqqi", fcntl.F_WRLCK, os.SEEK_SET, 2**62, 1, 0))
        yield lambda text: file.write(text.encode())


@contextlib.contextmanager
def started(*command, **options):
    with subprocess.Popen([*map(str, command)], **options) as process:
        try:
            yield process
        finally:
            process.terminate()


def read_until(descriptor, pattern, seconds=120):
    text, deadline = "", time.monotonic() + seconds
    while not re.search(pattern, text):
        assert select.select([descriptor], [], [], max(0, deadline - time.monotonic()))[0], text
        chunk = os.read(descriptor, 65536)
        assert chunk, text
        text += chunk.decode()
    return text


def live_recording(folder, **notes):
    status = line("status", seconds=12, steps=100, host=2.5e9)
    return write_recording(folder, [*noisy_steps(0, 0.1, noise=0), status], status=None, **notes)


def test_a_pipe_gets_a_line_for_each_change_until_the_job_ends(tmp_path):
    with running(live_recording(tmp_path / "job", step_limit=700)) as append:
        assert report_of("top", tmp_path, "--once")["runs"][0]["outcome"] == "running"
        with started(BINARY, "top", tmp_path, stdout=subprocess.PIPE) as top:
            first = read_until(top.stdout.fileno(), "\n")
            assert first.startswith("running: Step 100 ended") and "The job ends in about 60" in first
            later = "".join(step_line(index, 0.5) for index in range(100, 130))
            append(later[:-9])
            read_until(top.stdout.fileno(), "Step 129 .*takes 0.500 s, against .*slowing-down")
            append(later[-9:] + line("end", status=0, command_status=0))
            assert "finished: Step 130 was the last" in top.communicate(timeout=60)[0].decode()
            assert top.returncode == 0


def test_the_screen_fits_80_columns_and_gives_the_terminal_back(tmp_path):
    master, terminal = pty.openpty()
    fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("HHHH", 24, 80, 0, 0))
    before = termios.tcgetattr(terminal)
    streams = {"stdin": terminal, "stdout": terminal, "env": {**os.environ, "TERM": "xterm"}}
    with running(live_recording(tmp_path / "job\x1b]0;title\x07")) as append:
        with started(BINARY, "top", tmp_path, **streams) as top:
            screen = read_until(master, "q quits")
            assert "Nothing is wrong" in screen and "2.5" in screen and "\x1b]0;" not in screen
            append(step_line(7776, 0.1, count=7677))
            read_until(master, "7777")
            os.write(master, b"q")
            assert top.wait(60) == 0
        assert termios.tcgetattr(terminal) == before
        assert max(map(len, paceline("top", tmp_path, "--once").stdout.decode().splitlines())) <= 80


def test_with_no_path_it_finds_the_newest_running_job(tmp_path):
    write_recording(tmp_path / "~3", noisy_steps(0, 0.1))
    # Names sort by their time, and these come after those of the jobs of other tests.
    with running(live_recording(tmp_path / "~1")), running(live_recording(tmp_path / "~2")):
        assert [run["name"] for run in report_of("top")["runs"]] == [str(tmp_path / "~2")]
        assert [run["name"] for run in report_of("top", tmp_path)["runs"]] == [str(tmp_path / "~2")]


@pytest.mark.parametrize(("progress", "blames"), [(50, True), (58, False)], ids=["stands", "evaluates"])
def test_a_rank_that_goes_through_batches_does_not_hang(progress, blames, tmp_path):
    def lines(phase, *progresses):
        samples = [line("sample", phase=phase, at="/w/t.py:7 in f", progress=each, late=1) for each in progresses]
        return [*noisy_steps(0, 0.1, exchanges=1), *samples, line("status", seconds=47, idle=35)]

    write_recording(tmp_path, lines("rest", 50, progress), 1, 2, status=None)
    with running(write_recording(tmp_path, lines("backward", 51, 51), 0, 2, status=None)):
        report = report_of("diagnose", tmp_path)
    assert report["verdict"] != "healthy" and "no step for" in report["summary"]
    assert [(each["id"], each["ranks"]) for each in blamed(report)] == [("stuck-rank", [1])] * blames


def test_bad_input_is_named(tmp_path):
    assert b"holds no recording" in paceline("top", tmp_path, "--once").stderr
    assert b"is not a folder" in paceline("top", tmp_path / "none").stderr
    (tmp_path / "new.paceline").write_text(line("paceline-recording", version=99))
    done = paceline("top", tmp_path)
    assert done.returncode == 2 and b"new.paceline" in done.stderr and b"newer Paceline" in done.stderr


@pytest.mark.needs_torch
def test_the_first_host_names_a_rank_that_hangs_on_another(tmp_path):
    (tmp_path / "0").mkdir()
    job = (BINARY, "run", "--out", tmp_path / "{host}", "--", *WARM_TORCHRUN, JOBS / "troubled.py", "hang", 40)
    with (
        started(LAB, "--timeout", 200, "--", *job, cwd=tmp_path) as lab,
        started(BINARY, "top", tmp_path / "0", stdout=subprocess.PIPE) as top,
    ):
        read_until(top.stdout.fileno(), r"Step 20 .*wait for rank 1\. \[stuck-rank")
        top.kill()
        view = paceline("top", tmp_path / "0", "--once").stdout.decode()
        assert re.search(r"1 +host1 ", view) and "in after_step" in view and "host1 sends" in view
        validator().validate(json.loads(paceline("top", tmp_path / "0", "--once", "--json").stdout))
        (tmp_path / "go-on").touch()
        assert lab.wait(200) == 0
    report = report_of("diagnose", tmp_path / "0")
    assert (blamed(report)[0]["id"], blamed(report)[0]["ranks"]) == ("intermittent-stalls", [1])
