"""Whoever signals `paceline run`, or waits for it, cannot tell it from the job."""

import contextlib
import ctypes
import os
import pty
import resource
import select
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from support import BINARY, JOBS, PYTHON, WARM_PYTHON, report_of, succeed

CATCHABLE = sorted(signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP})
LISTENER = (sys.executable, "-IS", JOBS / "signalled.py")
LAST = signal.SIGRTMAX  # Signals are passed on in order, so none is under way once this one has come.
SLEEPER = ("sh", "-c", "echo $$; exec sleep 60")
WAITER = ("sh", "-c", "echo $$; read line; exit 7")


def under(folder, *flags):
    return (BINARY, "run", "--out", folder, *flags, "--")


@contextlib.contextmanager
def started(*command, **options):
    """Yields the process, which leads a group of its own, and the pid that its job prints."""
    streams = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([*map(str, command)], bufsize=0, process_group=0, **streams | options) as process:
        try:
            yield process, int(next_line(process))
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)


def next_line(process):
    assert select.select([process.stdout], [], [], 60)[0]
    return process.stdout.readline()


def until(condition):
    deadline = time.monotonic() + 30
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return result


def stat_of(pid):
    """The name, the state and the parent."""
    try:
        name, _, rest = Path(f"/proc/{pid}/stat").read_text().partition("(")[2].rpartition(") ")
    except OSError:
        return "", "Z", 0
    return name, rest[0], int(rest.split()[1])


def children_of(process):
    stats = {int(path.name): stat_of(path.name) for path in Path("/proc").glob("[0-9]*")}
    return {pid: name for pid, (name, state, parent) in stats.items() if parent == process.pid and state != "Z"}


def child_named(process, start):
    return until(lambda: next((pid for pid, name in children_of(process).items() if name.startswith(start)), None))


def heard(process):
    """The signals that the listener has got since the last call, with their values."""
    process.send_signal(LAST)
    lines = iter(lambda: tuple(map(int, next_line(process).split())), (LAST, 0))
    return sorted(lines)


def finish(process):
    process.stdin.close()
    return process.wait(30)


def test_every_signal_reaches_the_job_once(tmp_path):
    with started(*under(tmp_path), *LISTENER) as (process, _):
        # The kernel drops a pending SIGCONT for a stop signal.
        for batch in ([sent for sent in CATCHABLE if sent not in (signal.SIGCONT, LAST)], [signal.SIGCONT]):
            for sent in batch:
                process.send_signal(sent)
            assert heard(process) == [(sent, 0) for sent in batch]
        for value in (1, 2, 2):
            ctypes.CDLL(None).sigqueue(process.pid, signal.SIGRTMIN, ctypes.c_void_p(value))
        assert heard(process) == [(signal.SIGRTMIN, value) for value in (1, 2, 2)]
        assert finish(process) == 7


@pytest.mark.parametrize("place", ["our-group", "own-group"])
def test_a_signal_to_many_processes_reaches_the_job_once(place, tmp_path):
    with started(*under(tmp_path), *LISTENER, place) as (process, job):
        assert heard(process) == []
        witness = child_named(process, "cat")
        audiences = {
            "the group": [-process.pid],
            "every process": [witness, process.pid, job, child_named(process, "paceline")],
            "as by pkill paceline": [process.pid, child_named(process, "paceline")],
            "us alone": [process.pid],
        }
        for sent in (signal.SIGTERM, signal.SIGRTMIN):
            for audience, pids in audiences.items():
                for pid in pids:
                    os.kill(pid, sent)
                assert heard(process) == [(sent, 0)], audience
        os.kill(witness, signal.SIGKILL)
        process.send_signal(signal.SIGINT)
        assert heard(process) == [(signal.SIGINT, 0)]
        assert finish(process) == 7


@pytest.mark.parametrize("sent", [signal.SIGTERM, signal.SIGXCPU, signal.SIGSEGV, signal.SIGPIPE, signal.SIGRTMIN + 3])
def test_we_end_by_the_jobs_signal_and_leave_no_core(sent, tmp_path):
    def allow_cores():
        resource.setrlimit(resource.RLIMIT_CORE, (resource.getrlimit(resource.RLIMIT_CORE)[1],) * 2)

    job = ("sh", "-c", "ulimit -c 0; echo $$; exec sleep 60")
    with started(*under(tmp_path), *job, cwd=tmp_path, preexec_fn=allow_cores) as (process, _):
        process.send_signal(sent)
        end = os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)
        assert (end.si_code, end.si_status) == (os.CLD_KILLED, sent)
        assert b"no rank reported" in process.stderr.read()


def test_a_signal_during_the_start_leaves_no_job_behind(tmp_path):
    for delay in range(0, 30, 2):
        with subprocess.Popen([*under(tmp_path), *SLEEPER], stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
            time.sleep(delay / 1000)
            process.send_signal(signal.SIGALRM)
            process.communicate(timeout=30)
            assert process.returncode == -signal.SIGALRM


def test_a_signal_during_the_report_leaves_the_status_alone(tmp_path):
    with started(*under(tmp_path), *WAITER) as (process, job):
        os.kill(child_named(process, "paceline"), signal.SIGSTOP)  # The report now takes for ever.
        process.stdin.close()
        until(lambda: stat_of(job)[1] == "Z" and "cat" not in children_of(process).values())
        for sent in CATCHABLE:
            process.send_signal(sent)
        assert process.wait(30) == 7


def test_the_job_inherits_what_we_did(tmp_path):
    def set_up():
        for ignored in (signal.SIGHUP, signal.SIGCHLD, signal.SIGPIPE, signal.SIGTSTP):
            signal.signal(ignored, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR2, signal.SIGRTMIN])
        resource.setrlimit(resource.RLIMIT_NOFILE, (100, 2000))
        os.umask(0o027)
        os.dup2(1, 9)
        os.close(0)
        os.close(2)

    for job, status in [
        (("grep", "-hE", "^(Sig(Blk|Ign|Cgt)|Umask|Max)", "/proc/self/status", "/proc/self/limits"), 0),
        (("ls", "/proc/self/fd", "/no such folder"), 2),
    ]:
        alone, watched = (
            subprocess.run([*before, *job], stdout=subprocess.PIPE, preexec_fn=set_up, close_fds=False, check=False)
            for before in ((), under(tmp_path))
        )
        assert (watched.returncode, watched.stdout) == (status, alone.stdout)


def test_an_ignored_signal_reaches_a_job_that_wants_it(tmp_path):
    with started("nohup", *under(tmp_path), *LISTENER) as (process, _):
        process.send_signal(signal.SIGHUP)
        assert heard(process) == [(signal.SIGHUP, 0)]
        assert finish(process) == 7


def test_a_stream_that_the_job_closes_is_closed(tmp_path):
    with started(*under(tmp_path), "sh", "-c", "echo $$; exec >&-; read line; exit 7") as (process, _):
        assert next_line(process) == b""
        assert finish(process) == 7


@pytest.mark.parametrize(("job", "status"), [(("sh", "-c", "exit 7"), 7), (("no-such-program",), 127)])
@pytest.mark.parametrize("folder", ["out", "/dev/null/out"])
def test_a_closed_pipe_on_stderr_changes_no_status(job, status, folder, tmp_path):
    reader, writer = os.pipe()
    os.close(reader)
    assert subprocess.run([*under(tmp_path / folder), *job], stderr=writer, check=False).returncode == status
    os.close(writer)


def next_stop(process):
    return until(lambda: os.waitid(os.P_PID, process.pid, os.WSTOPPED | os.WNOHANG)).si_status


def test_we_stop_and_go_on_with_the_job(tmp_path):
    with started(*under(tmp_path), *WAITER) as (process, job):
        for sent, stopped, continued in [
            (signal.SIGTSTP, process.pid, process.pid),
            (signal.SIGTTOU, -process.pid, -process.pid),
            (signal.SIGTTIN, process.pid, job),
            (signal.SIGSTOP, job, job),
        ]:
            os.kill(stopped, sent)
            assert (next_stop(process), stat_of(job)[1]) == (sent, "T")
            os.kill(continued, signal.SIGCONT)
            until(lambda: "T" not in (stat_of(job)[1], stat_of(process.pid)[1]))
        assert finish(process) == 7


def test_ctrl_z_and_fg_in_a_shell(tmp_path):
    keyboard, terminal = pty.openpty()
    screen = bytearray()

    def type_and_see(keys, words):
        os.write(keyboard, keys)
        screen.clear()
        while words not in screen:
            assert select.select([keyboard], [], [], 30)[0], screen
            screen.extend(os.read(keyboard, 4096))

    shell = ("setsid", "--ctty", "bash", "--norc", "+o", "history", "-i")
    with subprocess.Popen(shell, stdin=terminal, stdout=terminal, stderr=terminal):
        try:
            job = "sh -c 'echo ready$((1+1)); read status; exit $status'"
            type_and_see(f"{BINARY} run --out {tmp_path} -- {job}; echo first $?\n".encode(), b"ready2")
            type_and_see(b"\x1a", b"first 148")
            type_and_see(b"bg; wait %1; echo second $?\n", b"second 149")  # It reads from the terminal.
            type_and_see(b"fg; echo third $?\n7\n", b"third 7")
        finally:
            os.close(keyboard)
            os.close(terminal)


def test_the_observers_death_ends_no_job(tmp_path):
    with started(*under(tmp_path), *LISTENER) as (process, _):
        os.kill(child_named(process, "paceline"), signal.SIGKILL)
        assert b"Training goes on" in process.stderr.readline()
        process.send_signal(signal.SIGUSR1)
        assert heard(process) == [(signal.SIGUSR1, 0)]
        assert finish(process) == 7


def test_kill_9_ends_the_command_as_it_would_alone(tmp_path):
    with started(*under(tmp_path), *SLEEPER) as (process, _):
        child_named(process, "cat")
        children = children_of(process)
        process.kill()
        until(lambda: all(stat_of(pid)[1] == "Z" for pid in children))


def in_own_mounts(script, *command):
    return ("unshare", "--map-root-user", "--mount", "sh", "-ec", script, "sh", *command)


STUCK = "import os, time, torch; torch.ones(1, requires_grad=True).backward(); print(os.getpid(), flush=True); input()"


@pytest.mark.needs_torch
def test_a_heartbeat_has_no_name_that_could_outlive_kill_9(tmp_path):
    (tmp_path / "tmp").mkdir()
    (tmp_path / "stuck.py").write_text(STUCK)
    command = in_own_mounts(
        'mount -t tmpfs shm /dev/shm; exec "$@"', *under(tmp_path), WARM_PYTHON, tmp_path / "stuck.py"
    )
    with started(*command, env={**os.environ, "TMPDIR": str(tmp_path / "tmp")}) as (process, _):
        maps = Path(f"/proc/{child_named(process, 'paceline')}/maps")
        until(lambda: "paceline-heartbeat" in maps.read_text())
        files = [*Path(f"/proc/{process.pid}/root/dev/shm").iterdir(), *(tmp_path / "tmp").iterdir()]
        assert [file for file in files if not file.name.startswith("__KMP_")] == []  # That is torch's OpenMP library.


@pytest.mark.needs_torch
def test_a_rank_with_its_own_network_and_pids_is_watched_unless_suspended(tmp_path):
    (tmp_path / "stuck.py").write_text(STUCK.replace("input()", "[time.sleep(0.1) for _ in range(900)]"))
    container = ("unshare", "--map-root-user", "--net", "--pid", "--kill-child", "--mount-proc")
    watch = under(tmp_path / "out", "--stall-timeout", 3)
    with started(*watch, *container, PYTHON, tmp_path / "stuck.py") as (process, pid):
        assert pid == 1
        os.killpg(process.pid, signal.SIGTSTP)
        next_stop(process)
        time.sleep(4)
        assert not list(tmp_path.rglob("*.watch"))
        os.killpg(process.pid, signal.SIGCONT)
        until(lambda: any("stuck.py:1" in path.read_text() for path in tmp_path.rglob("*.watch")))
    report = report_of("diagnose", tmp_path / "out")
    assert not any(".paceline-" in str(entry) for entry in report["inputs"])


@pytest.mark.needs_torch
@pytest.mark.any_stack
def test_a_script_cannot_notice_the_heartbeat(tmp_path):
    job = (PYTHON, JOBS / "notices_heartbeat.py")
    environment = {**os.environ, "OMP_NUM_THREADS": "1"}
    alone, watched = (
        subprocess.run([*before, *job], capture_output=True, text=True, env=environment, check=False, timeout=120)
        for before in ((), under(tmp_path))
    )
    assert (watched.returncode, watched.stdout) == (-(signal.SIGRTMAX - 2), alone.stdout), watched.stderr
    assert "warnings 0" in alone.stdout


@pytest.mark.needs_torch
def test_steps_ends_the_whole_command_on_a_full_disk(tmp_path):
    # The disk has room for the run's folder, and then for no file.
    script = f'mount -t tmpfs -o size=4k,nr_inodes=2 full {tmp_path}; exec "$@"'
    job = ("sh", "-c", '"$@"; exec sleep 100', "sh", WARM_PYTHON, JOBS / "loops.py", "endless")
    succeed(*in_own_mounts(script, *under(tmp_path, "--steps", 1, "--stall-timeout", 0), *job), timeout=90)
