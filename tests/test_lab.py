import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
import uuid
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest
from support import JOBS, LAB, PYTHON, ROOT, WARM_TORCHRUN

NOBODY = 65534
IPERF = """
if [ {host} = 1 ]; then exec iperf3 --server --one-off >/dev/null; fi
for try in $(seq 100); do
  iperf3 --client host1 --time 2 --json >iperf.json && ! grep -q '"error"' iperf.json && exit
  sleep 0.1
done
exit 1
"""


def lab(*arguments, script=LAB, **options):
    command = [script, "--timeout", "90", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=False, timeout=120, **options)


def lines_of(*arguments, **options):
    done = lab(*arguments, **options)
    assert done.returncode == 0, done.stderr
    return sorted(done.stdout.splitlines())


@contextmanager
def started_lab(commands, script=LAB, **options):
    """Yields a lab of two hosts once each has printed a line."""
    command = [script, "--timeout", "60", "--", "bash", "-c", commands]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **options) as process:
        try:
            assert process.stdout.readline() and process.stdout.readline()
            yield process
        finally:
            process.kill()


def marked_environment():
    """Returns a mark, and variables that carry it into every process of a lab."""
    mark = uuid.uuid4().hex
    return mark, {**os.environ, "LAB_TEST_MARK": mark}


def processes_with(mark):
    found = []
    for variables in Path("/proc").glob("[0-9]*/environ"):
        with suppress(OSError):
            if mark.encode() in variables.read_bytes():
                found.append(variables.parent.name)
    return found


def assert_all_end(mark):
    deadline = time.monotonic() + 5
    while processes_with(mark) and time.monotonic() < deadline:
        time.sleep(0.05)
    assert processes_with(mark) == []


@pytest.fixture(params=["caller", "unprivileged"])
def user(request):
    """Options that start the lab as the caller, or without root. Root's checkout may be closed to others."""
    if request.param == "caller" or os.geteuid() != 0:
        yield {}
        return
    with tempfile.TemporaryDirectory() as folder:
        shutil.copytree(LAB.parent, Path(folder, "scripts"))
        for path in [Path(folder), *Path(folder).rglob("*")]:
            os.chown(path, NOBODY, NOBODY)
        yield {"script": Path(folder, "scripts", "lab"), "cwd": folder, "user": NOBODY, "group": NOBODY}


def test_hosts_have_their_own_names_addresses_and_interfaces(user):
    show = "echo $(hostname) $(hostname -i) $(ip -br address show eth0 | grep -o '10[.].*') $(ls /sys/class/net)"
    assert lines_of("--hosts", 3, "--", "sh", "-c", show, **user) == [
        "host0 10.77.0.1 10.77.0.1/24 eth0 lo",
        "host1: host1 10.77.0.2 10.77.0.2/24 eth0 lo",
        "host2: host2 10.77.0.3 10.77.0.3/24 eth0 lo",
    ]


def test_commands_get_their_index_and_torchruns_variables(tmp_path):
    show = 'echo "$1" $LAB_HOST/$LAB_HOSTS $PET_NODE_RANK/$PET_NNODES $PET_MASTER_ADDR:$PET_MASTER_PORT $(pwd -P)'
    assert lines_of("--", "sh", "-c", show, "sh", "a  {host}&{host}", cwd=tmp_path) == [
        f"a  0&0 0/2 0/2 host0:29500 {tmp_path}",
        f"host1: a  1&1 1/2 1/2 host0:29500 {tmp_path}",
    ]


def test_streams_stay_apart_and_only_other_hosts_are_prefixed():
    done = lab("--", "sh", "-c", "echo out; echo err >&2")
    assert sorted(done.stdout.splitlines()) == ["host1: out", "out"]
    assert sorted(done.stderr.splitlines()) == ["err", "host1: err"]
    assert lab("--hosts", 1, "--", "printf", "no newline").stdout == "no newline"


def test_each_host_has_its_share_of_the_usable_cpus():
    def cpus(usable, *options):
        # One write, because host0's output is not held back until the end of a line.
        show = r"import os; os.write(1, f'{sorted(os.sched_getaffinity(0))}\n'.encode())"
        lines = lines_of(*options, "--", sys.executable, "-c", show, preexec_fn=lambda: os.sched_setaffinity(0, usable))
        return [json.loads(line.rpartition(": ")[2]) for line in lines]

    usable = sorted(os.sched_getaffinity(0))[:2]
    first, last = usable[0], usable[-1]
    assert cpus(usable, "--hosts", 1) == [usable]
    assert cpus(usable, "--hosts", 3) == [[first], [last], [first]]
    assert cpus([last]) == [[last], [last]]
    assert cpus(usable, "--no-pin") == [usable, usable]


@pytest.mark.alone
@pytest.mark.parametrize(("link", "least_mbit", "most_mbit"), [("50mbit", 25, 55), ("none", 200, float("inf"))])
def test_the_link_runs_at_the_rate_asked_for(tmp_path, link, least_mbit, most_mbit):
    lines_of("--link", link, "--", "sh", "-c", IPERF, cwd=tmp_path)
    received = json.loads((tmp_path / "iperf.json").read_text())["end"]["sum_received"]
    assert least_mbit < received["bits_per_second"] / 1e6 < most_mbit


@pytest.mark.parametrize(
    ("script", "status"),
    [
        ("true", 0),
        ("exit $(({host} * 7))", 7),
        ("[ {host} = 1 ] && exit 3; sleep 1; exit 4", 3),
        ("kill -9 $$", 137),
    ],
)
def test_the_status_is_that_of_the_first_command_to_fail(script, status):
    done = lab("--", "sh", "-c", script)
    assert (done.returncode, done.stderr) == (status, "")


def test_a_missing_command_is_named():
    done = lab("--", "no-such-command")
    assert done.returncode == 127
    assert "no-such-command" in done.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "no command"),
        (["true"], "put -- before the command"),
        (["--hosts"], "--hosts needs a value"),
        (["--hosts", "0", "--", "true"], "--hosts takes"),
        (["--hosts=255", "--", "true"], "--hosts takes"),
        (["--link", "fast", "--", "true"], "--link takes"),
        (["--link", "0mbit", "--", "true"], "--link takes"),
        (["--timeout", "0", "--", "true"], "--timeout takes"),
        (["--nodes", "2", "--", "true"], "unknown option --nodes"),
    ],
)
def test_bad_usage_is_explained(arguments, message):
    done = lab(*arguments)
    assert done.returncode == 2
    assert message in done.stderr


def test_a_timeout_ends_even_commands_that_ignore_it():
    mark, environment = marked_environment()
    done = lab("--timeout", 1, "--", "sh", "-c", "trap '' TERM; sleep 200", env=environment)
    assert done.returncode == 124
    assert "timeout of 1 s" in done.stderr
    assert_all_end(mark)


def test_what_a_command_leaves_running_is_ended(user):
    mark, environment = marked_environment()
    assert lab("--", "sh", "-c", "setsid sleep 200 &", env=environment, **user).returncode == 0
    assert_all_end(mark)


@pytest.mark.parametrize("name", ["INT", "TERM"])
def test_signals_reach_the_commands_which_get_time_to_finish(name):
    script = f"trap 'sleep 0.5; echo saved; exit 5' {name}; echo ready; while :; do sleep 0.1; done"
    # A test run started in the background ignores SIGINT, and the lab would inherit that.
    with started_lab(script, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)) as process:
        process.send_signal(signal.Signals[f"SIG{name}"])
        assert process.wait(timeout=20) == 5
        assert sorted(process.stdout.read().splitlines()) == ["host1: saved", "saved"]


def test_the_machine_is_untouched_and_kill_9_leaves_nothing(user):
    def machine():
        files = ["/proc/self/mounts", "/proc/sys/kernel/hostname", "/etc/hosts"]
        return [Path(file).read_text() for file in files], sorted(Path("/sys/class/net").iterdir())

    before = machine()
    mark, environment = marked_environment()
    with started_lab("trap '' INT TERM; setsid sleep 200 & echo ready; wait", env=environment, **user) as process:
        assert len(processes_with(mark)) > 4
        assert machine() == before
        process.kill()
        assert_all_end(mark)
    assert machine() == before


@pytest.mark.needs_torch
@pytest.mark.parametrize("example", ["train_transformer.py", "train_cnn.py"])
def test_plain_torchrun_trains_an_example_across_hosts(tmp_path, example):
    options = ["--steps", 10, "--width", 16, "--depth", 1, "--save", "host{host}.pt"]
    lines = lines_of("--", *WARM_TORCHRUN, ROOT / "examples" / example, *options, cwd=tmp_path)
    assert any(line.startswith("step 10/10  loss ") for line in lines)
    assert [path.name for path in tmp_path.iterdir()] == ["host0.pt"]


@pytest.mark.needs_torch
@pytest.mark.parametrize("example", ["train_transformer.py", pytest.param("train_cnn.py", marks=pytest.mark.extended)])
def test_an_example_leaves_no_thread_that_could_abort_its_exit(tmp_path, example):
    torchrun = [*WARM_TORCHRUN, "--no_python", PYTHON, JOBS / "threads_at_exit.py"]
    options = ["--steps", 2, "--width", 16, "--depth", 1]
    lines = lines_of("--", *torchrun, ROOT / "examples" / example, *options, cwd=tmp_path)
    assert sum(line.endswith("gloo threads left: 0") for line in lines) == 2, lines
