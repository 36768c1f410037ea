"""wandb's and TensorBoard's files. tests/capture/tracker_samples.py made the binary ones with the real writers."""

import json
import shutil

import pytest
from support import ROOT, blamed, paceline, report_of

SAMPLES = ROOT / "tests" / "trackers"
SECRET = "Zq9MadeUpSecret"

EXPECTED = {
    "finished.wandb": {"step_seconds": 0.5, "outcome": "finished", "world_size": 4},
    "failed.wandb": {"step_seconds": 0.5, "outcome": "failed", "world_size": None},
    "interrupted.wandb": {"step_seconds": 0.5, "outcome": "killed"},
    "own-steps.wandb": {"step_seconds": 0.25, "outcome": "finished"},
    "samples.wandb": {"step_seconds": None},
    "calls.wandb": {"step_seconds": None, "epoch_seconds": None},
    "epochs.wandb": {"step_seconds": None, "epoch_seconds": 30},
    "trainer.tfevents": {"step_seconds": 0.5, "outcome": "finished", "world_size": 4},
    "megatron.tfevents": {"step_seconds": 12, "outcome": "finished", "world_size": 16},
    "lightning.tfevents": {"step_seconds": 0.2, "outcome": "unknown", "world_size": 8},
    "epochs.tfevents": {"step_seconds": None, "epoch_seconds": 30},
}


@pytest.mark.parametrize("name", EXPECTED)
def test_a_trackers_file_is_one_run(name):
    (run,) = report_of("diagnose", SAMPLES / name)["runs"]
    assert {key: run[key] for key in EXPECTED[name]} == pytest.approx(EXPECTED[name])


def test_a_count_that_may_be_of_epochs_times_nothing():
    done = paceline("diagnose", SAMPLES / "unclear.tfevents")
    assert done.returncode == 2 and b"TensorBoard's events, with no training figure" in done.stderr


def test_the_console_is_quoted_without_a_line():
    evidence = blamed(report_of("diagnose", SAMPLES / "failed.wandb"))[0]["evidence"]
    assert any("the labels are empty" in source["text"] for source in evidence)
    assert all(source["line"] is None for source in evidence)


def test_neither_secrets_nor_the_environment_are_quoted():
    for other in ("finished.wandb", "trainer.tfevents"):
        said = json.dumps(report_of("compare", SAMPLES / "megatron.tfevents", SAMPLES / other))
        assert SECRET not in said and '"77"' not in said


@pytest.mark.parametrize("name", ["finished.wandb", "trainer.tfevents"])
@pytest.mark.parametrize("harm", ["cut off", "damaged"])
def test_what_precedes_a_cut_or_damage_is_kept(name, harm, tmp_path):
    whole = (SAMPLES / name).read_bytes()
    place = whole.rindex(b"train/loss")
    (tmp_path / name).write_bytes(whole[:place] + (b"T" + whole[place + 1 :] if harm == "damaged" else b""))
    report = report_of("diagnose", tmp_path)
    assert (report["runs"][0]["step_seconds"], report["runs"][0]["outcome"]) == (0.5, "unknown")
    assert harm in report["inputs"][0]["warning"]


def write_run(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(content if isinstance(content, str) else json.dumps(content))


SUMMARY = {"eval/loss": float("nan"), "_runtime": 210, "_step": 4, "train/global_step": 400, "train_runtime": 200}
SUMMARY |= {"train_samples_per_second": 63.7, "train_steps_per_second": 2.0}
METADATA = {"python": "CPython 3.11.2", "gpu": "NVIDIA A10", "gpu_count": 8}
CONFIGS = {
    "new": {"files/config.yaml": "_wandb:\n    value:\n        bs: 3\nper_device_train_batch_size:\n    value: 16\n"},
    "old": {"files/config.yaml": "wandb_version: 1\n\nper_device_train_batch_size:\n  desc: null\n  value: 16\n"},
    "arguments": {"files/wandb-metadata.json": {**METADATA, "args": ["--fp16", "--per_device_train_batch_size", "16"]}},
}


@pytest.mark.parametrize("config", CONFIGS)
def test_a_folder_without_its_console(config, tmp_path):
    files = {"files/wandb-summary.json": SUMMARY, "files/wandb-metadata.json": METADATA, **CONFIGS[config]}
    write_run(tmp_path, files)
    (run,) = report_of("diagnose", tmp_path)["runs"]
    assert (run["step_seconds"], run["world_size"], run["outcome"]) == (0.5, 2, "finished")


def test_a_resumed_runs_summary_times_nothing(tmp_path):
    config = "resume_from_checkpoint:\n    value: out/checkpoint-300\n"
    write_run(tmp_path, {"wandb-summary.json": SUMMARY, "config.yaml": config})
    assert report_of("diagnose", tmp_path)["runs"][0]["step_seconds"] is None


def test_the_trainers_bar_counts_all_epochs(tmp_path):
    bar = "".join(f"\r {n // 10}%|# | {n}/1000 [00:{n // 2:02}<08:00,  2.00it/s]" for n in range(0, 101, 10))
    write_run(tmp_path, {"output.log": bar + "\n", "config.yaml": "num_train_epochs:\n    value: 5\n"})
    assert report_of("diagnose", tmp_path)["runs"][0]["epoch_seconds"] == pytest.approx(100)


def test_a_run_on_other_data_implies_no_world_size(tmp_path):
    for minute, steps in enumerate((200, 400)):
        summary = {**SUMMARY, "train/global_step": steps, "train_runtime": steps / 2}
        files = {"files/wandb-summary.json": summary, **CONFIGS["new"]}
        write_run(tmp_path / f"run-20260301_100{minute}00-a", files)
    bar = "".join(f"\r 1%|# | {n}/400 [00:{n:02}<08:00,  1.00it/s]" for n in range(0, 51, 10))
    write_run(tmp_path / "run-20260301_100500-a", {"files/output.log": bar + "\n"})
    sizes = [run["world_size"] for run in report_of("diagnose", tmp_path)["runs"]]
    assert sizes == [2, 2, None]


def test_each_folder_is_one_run(tmp_path):
    error = 'Traceback (most recent call last):\n  File "t.py", line 9, in <module>\nKeyError: 1\n'
    first, second, third = (tmp_path / "wandb" / f"run-20260301_10{n}000-a{n}" for n in range(3))
    write_run(first, {"files/output.log": error, "files/wandb-metadata.json": METADATA})
    write_run(second, {"files/wandb-summary.json": {"_runtime": 300, "trainer/global_step": 1000}})
    write_run(third, {"files/output.log": "step=1 time=0.5s\n", "files/requirements.txt": "torch==2.4.0\n"})
    write_run(third, {"files/wandb-summary.json": SUMMARY, "logs/debug.log": error})
    shutil.copy(SAMPLES / "finished.wandb", third / "run-a2.wandb")
    (tmp_path / "wandb" / "latest-run").symlink_to(third.name)
    runs = report_of("diagnose", tmp_path)["runs"]
    assert [(run["outcome"], run["step_seconds"], len(run["files"])) for run in runs] == [
        ("failed", None, 2),
        ("unknown", 0.3, 1),
        ("finished", 0.5, 4),
    ]


def test_a_run_that_failed_at_once_is_not_the_end_of_another(tmp_path):
    error = 'Traceback (most recent call last):\n  File "t.py", line 9, in <module>\nKeyError: 1\n'
    write_run(tmp_path / "wandb" / "run-20260301_100000-a", {"files/output.log": error})
    shutil.copy(SAMPLES / "lightning.tfevents", tmp_path)
    assert [run["outcome"] for run in report_of("diagnose", tmp_path)["runs"]] == ["unknown", "failed"]


def test_a_run_in_two_trackers_and_a_log_counts_once(tmp_path):
    for folder, name in (("runs", "trainer.tfevents"), ("wandb", "finished.wandb")):
        (tmp_path / folder).mkdir()
        shutil.copy(SAMPLES / name, tmp_path / folder)
    assert len(report_of("diagnose", tmp_path)["runs"]) == 1
    # The trackers' last step is at 10:00:50 in UTC.
    for minute, runs in (("15:30", 1), ("15:31", 2)):
        log = "".join(f"2026-03-01 {minute}:{10 + n * 2 // 5} step {n} loss 1.5\n" for n in range(10, 101, 10))
        write_run(tmp_path, {"logs/train.log": log})
        assert len(report_of("diagnose", tmp_path)["runs"]) == runs


def test_an_oversized_summary_is_refused(tmp_path):
    write_run(tmp_path, {"wandb-summary.json": {"a": "x" * 9_000_000}})
    assert b"which is the limit" in paceline("diagnose", tmp_path).stderr


def test_downloaded_copies_keep_their_format(tmp_path):
    (tmp_path / "config (1).YAML").write_text("# Ours\n---\nworld_size:\n  value: 4\n")
    (tmp_path / "wandb-summary.json.txt").write_text('{"_runtime": 1000, "loss": NaN, "train/global_step": 500}')
    (run,) = report_of("diagnose", tmp_path)["runs"]
    assert (run["world_size"], run["step_seconds"]) == (4, 2)


@pytest.mark.parametrize(
    ("options", "hosts"),
    [({"num_nodes": 207}, None), ({"num_nodes": 2}, 2), ({"num_nodes": 32, "world_size": 256}, 32)],
)
def test_the_nodes_of_a_graph_are_no_hosts(options, hosts, tmp_path):
    (tmp_path / "config.yaml").write_text("".join(f"{name}:\n  value: {value}\n" for name, value in options.items()))
    (tmp_path / "wandb-summary.json").write_text('{"_runtime": 1000, "train/global_step": 500}')
    assert report_of("diagnose", tmp_path)["runs"][0]["hosts"] == hosts
