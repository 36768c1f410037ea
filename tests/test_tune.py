"""`paceline tune` on real jobs. Their time goes to sleeps, so other tests' load moves it little."""

import json
import signal
import subprocess
import time
from pathlib import Path

import pytest
from support import BINARY, JOBS, LAB, PYTHON, ROOT, WARM_PYTHON, WARM_TORCHRUN, paceline, succeed, validator

pytestmark = pytest.mark.needs_torch

JOB = JOBS / "tunable.py"
SLOW = ("--load", 0.3, "--compute", 0.1)
SHORT = (*SLOW, "--steps", 14)
OLD_BYTES = b"\0 a trained model"


def tune(folder, *arguments):
    done = succeed(BINARY, "tune", "--json", "--out", "out", "--", WARM_PYTHON, JOB, *arguments, cwd=folder)
    validator().validate(report := json.loads(done.stdout))
    assert json.loads((folder / "out" / "tuned.json").read_text())["settings"] == report["tuning"]["settings"]
    return report["tuning"]


def results(tuning):
    return [trial["result"] for trial in tuning["trials"]]


def survivors(folder):
    deadline = time.monotonic() + 10
    pids = [line.split()[0] for line in (folder / "pids").read_text().splitlines()]
    while (alive := [pid for pid in pids if Path(f"/proc/{pid}/fd/0").exists()]) and time.monotonic() < deadline:
        time.sleep(0.1)
    return alive


def wait_for_line(process, words):
    assert any(words in line for line in process.stderr)


def test_a_starved_loader_gets_workers_and_trains_the_same_parameters(tmp_path):
    command = (WARM_PYTHON, JOB, *SHORT)
    done = succeed(BINARY, "tune", "--", *command, cwd=tmp_path)
    assert "launches this command several times" in done.stderr.splitlines()[0]
    tuned = json.loads((tmp_path / "paceline-tune" / "tuned.json").read_text())
    assert tuned["settings"]["loader_workers"] >= 2 and tuned["speedup"] > 1.3
    first_row = done.stdout.partition("result")[2].splitlines()[1]
    assert "loader_workers=" in first_row and "run --tuned paceline-tune/tuned.json --" in done.stdout
    assert {line.split()[1] for line in (tmp_path / "pids").read_text().splitlines()} == {"offline"}
    assert not list(tmp_path.glob("events.out.*"))

    applied = succeed(BINARY, "run", "--tuned", "paceline-tune/tuned.json", "--", *command, cwd=tmp_path)
    assert "Applying loader_workers=" in applied.stderr and "no longer fit" not in applied.stderr
    digest, workers = applied.stdout.split()[:2]
    assert (digest, int(workers)) == (
        succeed(*command, cwd=tmp_path).stdout.split()[0],
        tuned["settings"]["loader_workers"],
    )


@pytest.mark.alone
def test_a_sound_job_takes_one_trial_and_no_settings(tmp_path):
    tuning = tune(tmp_path, "--load", 0, "--compute", 0.1, "--steps", 12)
    assert (tuning["settings"], tuning["speedup"], results(tuning)) == ({}, 1, ["baseline"])


def test_an_iterable_dataset_keeps_its_workers_and_gets_an_edit(tmp_path):
    tuning = tune(tmp_path, *SHORT, "--iterable")
    assert not any("loader_workers" in trial["settings"] for trial in tuning["trials"])
    assert "waiting for data" in tuning["edits"][0]["fix"] and tuning["edits"][0]["gain"] > 0.5


def test_workers_that_change_the_losses_are_dropped(tmp_path):
    tuning = tune(tmp_path, *SHORT, "--in-worker", "differ")
    assert tuning["settings"] == {} and "moved-losses" in results(tuning)
    assert not any(trial["kept"] for trial in tuning["trials"]) and "num_workers" not in tuning["edits"][0]["fix"]


@pytest.mark.any_stack
def test_other_random_augmentations_are_allowed_and_named(tmp_path):
    tuning = tune(tmp_path, *SHORT, "--augment")
    assert "loader_workers" in tuning["settings"] and "other augmentations" in " ".join(tuning["notes"])


@pytest.mark.parametrize(
    ("habit", "words"), [("crash", "MemoryError"), pytest.param("hang", "hung", marks=pytest.mark.extended)]
)
def test_a_trial_that_fails_is_lost_and_leaves_no_process(habit, words, tmp_path):
    tuning = tune(tmp_path, *SHORT, "--in-worker", habit)
    lost = tuning["trials"][1]
    assert (lost["result"], lost["step_seconds"], tuning["settings"]) == ("lost", None, {}) and words in lost["remark"]
    assert survivors(tmp_path) == []


@pytest.mark.parametrize(
    "way",
    [
        *(pytest.param(way, marks=pytest.mark.any_stack) for way in ("torch", "open", "rotate")),
        "folder",
        "safetensors",
        "upload",
        "rename",
    ],
)
def test_a_trial_stops_before_a_checkpoint(way, tmp_path):
    (tmp_path / "checkpoint-1").mkdir()
    files = [tmp_path / "weights", tmp_path / "checkpoint-1" / "model.safetensors"]
    for file in files:
        file.write_bytes(OLD_BYTES)
    job = (BINARY, "run", "--", WARM_PYTHON, JOB, "--load", 0, "--save", way, "--save-at", 3)
    done = paceline("tune", "--", "sh", "-c", '"$@"; touch uploaded', "sh", *job, cwd=tmp_path, text=True)
    assert done.returncode == 2 and "after 3 steps the script would write or remove" in done.stderr
    assert [file.read_bytes() for file in files] == [OLD_BYTES] * 2
    assert not any((tmp_path / name).exists() for name in ("checkpoint-2", "uploaded", "paceline-tune/tuned.json"))


@pytest.mark.extended
def test_a_job_that_saves_soon_is_tuned_on_the_steps_before(tmp_path):
    assert "loader_workers" in tune(tmp_path, *SLOW, "--save", "torch", "--save-at", 14)["settings"]
    assert not (tmp_path / "weights").exists()


def test_a_job_that_starts_a_remote_launcher_is_ended(tmp_path):
    (tmp_path / "ssh").symlink_to("/bin/sleep")
    done = paceline("tune", "--", "sh", "-c", "./ssh 50; true", cwd=tmp_path, text=True)
    assert done.returncode == 2 and "the job calls ssh" in done.stderr


def test_a_job_that_loses_the_agent_is_ended(tmp_path):
    done = paceline("tune", "--", "env", "PYTHONPATH=.", PYTHON, JOB, cwd=tmp_path, text=True)
    assert done.returncode == 2 and "PYTHONPATH" in done.stderr.splitlines()[-1]


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_an_interruption_ends_the_trial_and_ctrl_c_keeps_the_best(ending, tmp_path):
    command = [*map(str, (BINARY, "tune", "--json", "--", WARM_PYTHON, JOB, *SHORT))]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        wait_for_line(process, "a step, faster" if ending == signal.SIGINT else "Trial 2:")
        process.send_signal(ending)
        output = process.communicate(timeout=60)[0]
    assert survivors(tmp_path) == []
    if ending == signal.SIGINT:
        tuning = json.loads(output)["tuning"]
        assert process.returncode == 130 and "loader_workers" in tuning["settings"] and not tuning["confirmed"]
        assert json.loads((tmp_path / "paceline-tune" / "tuned.json").read_text())["settings"] == tuning["settings"]


def test_the_budget_bounds_a_job_that_never_steps(tmp_path):
    done = paceline(
        "tune", "--budget", "2s", "--", "sh", "-c", "echo $$ >pids; exec sleep 600", cwd=tmp_path, text=True
    )
    assert done.returncode == 2 and "the budget ran out" in done.stderr and survivors(tmp_path) == []


def tune_in_lab(folder, *flags, fault="none", link="100mbit"):
    """Returns each host's file."""
    job = (*WARM_TORCHRUN, JOB, "--load", 0, "--width", 1024, "--steps", 10)
    command = (ROOT / "tests" / "lab_faults.sh", fault, BINARY, "tune", *flags, "--out", "{host}", "--", *job)
    done = succeed(LAB, "--link", link, "--timeout", 200, "--", *command, cwd=folder)
    return [json.loads((folder / host / "tuned.json").read_text()) for host in "01"], done


@pytest.mark.threads
def test_two_hosts_agree_on_fewer_bits(tmp_path):
    (first, second), done = tune_in_lab(tmp_path, "--lossy")
    assert first == second and first["settings"]["compress"] in (4, 2) and first["speedup"] > 1.5
    assert done.stdout.count("Compression is lossy") == 2


@pytest.mark.extended
def test_two_hosts_move_to_a_faster_network_and_stay_exact(tmp_path):
    (first, second), _ = tune_in_lab(tmp_path, fault="faster-card")
    assert first["settings"] == second["settings"] and first["settings"]["gloo_interface"] == "10.78.0.0/24"
    assert "compress" not in first["settings"]


def test_a_host_without_tune_is_named_as_the_obstacle(tmp_path):
    job = (*WARM_TORCHRUN, JOB, "--load", 0, "--steps", 10)
    script = f'if [ "$LAB_HOST" = 0 ]; then exec {BINARY} tune -- "$@"; else "$@" || true; fi'
    command = (LAB, "--", "sh", "-c", script, "sh", *job)
    done = subprocess.run([*map(str, command)], cwd=tmp_path, capture_output=True, text=True, check=False)
    assert done.returncode == 2 and "only 1 of its 2 ranks were recorded" in done.stderr
