"""`paceline run` under each way of starting a job."""

import re
import sys
from pathlib import Path

import pytest
from support import BINARY, JOBS, PYTHON, ROOT, TWO_RANKS, free_port, record, recorded_steps, report_of, succeed

pytestmark = pytest.mark.needs_torch

LAUNCH = (PYTHON, "-m", "torch.distributed.launch", "--use_env", "--nproc_per_node=2")
ACCELERATE = (Path(sys.executable).with_name("accelerate"), "launch", "--multi_gpu", "--num_processes=2")


def digests(done):
    return sorted(re.findall(r"rank \d of 2: parameters \w+", done.stdout))


def assert_two_ranks_of_twenty_steps(report, folder):
    (run,) = report["runs"]
    assert (run["world_size"], [rank["rank"] for rank in run["ranks"]]) == (2, [0, 1])
    assert all(
        rank[phase] > 0 for rank in run["ranks"] for phase in ("data_seconds", "forward_seconds", "backward_seconds")
    )
    for steps in recorded_steps(folder):
        assert [(step["batches"], step["exchanges"], step["updates"]) for step in steps] == [("1", "1", "1")] * 20


@pytest.mark.any_stack
def test_spawn_gives_the_same_parameters_as_without(tmp_path):
    done, report = record(tmp_path, PYTHON, JOBS / "spawn_job.py")
    assert_two_ranks_of_twenty_steps(report, tmp_path)
    assert len(digests(done)) == 2
    assert digests(done) == digests(succeed(PYTHON, JOBS / "spawn_job.py", cwd=tmp_path))


@pytest.mark.any_stack
@pytest.mark.extended
def test_torch_distributed_launch(tmp_path):
    _, report = record(tmp_path, *LAUNCH, f"--master_port={free_port()}", JOBS / "loops.py", "two_models")
    assert [rank["rank"] for rank in report["runs"][0]["ranks"]] == [0, 1]
    # Two DDP modules and two optimizers make one step.
    for steps in recorded_steps(tmp_path):
        assert {(step["exchanges"], step["updates"], step["calls"], step["bytes"]) for step in steps[2:]} == {
            ("2", "2", "1", "400")
        }
    assert "accumulation-sync" not in [finding["id"] for finding in report["findings"]]


def test_accelerate(tmp_path):
    _, report = record(tmp_path, *ACCELERATE, f"--main_process_port={free_port()}", JOBS / "accelerate_job.py")
    assert_two_ranks_of_twenty_steps(report, tmp_path)
    assert report["runs"][0]["steps_per_epoch"] == 20
    assert "no-distributed-sampler" not in [finding["id"] for finding in report["findings"]]


def test_lightning_with_validation(tmp_path):
    _, report = record(tmp_path, PYTHON, JOBS / "lightning_job.py")
    assert_two_ranks_of_twenty_steps(report, tmp_path)
    assert [step["index"] for step in recorded_steps(tmp_path)[0] if "pause_ms" in step] == ["0", "10"]


@pytest.mark.extended
def test_mmengine_under_torchrun(tmp_path):
    _, report = record(tmp_path, *TWO_RANKS, JOBS / "mmengine_job.py")
    assert_two_ranks_of_twenty_steps(report, tmp_path)


def test_one_run_for_each_task_of_mpirun(tmp_path):
    mpirun = (
        "mpirun",
        "--allow-run-as-root",
        "--oversubscribe",
        "-np",
        2,
        "-x",
        "MASTER_ADDR=127.0.0.1",
        "-x",
        f"MASTER_PORT={free_port()}",
    )
    done = succeed(*mpirun, BINARY, "run", "--out", tmp_path, "--", PYTHON, JOBS / "task_job.py")
    assert done.stderr.count("Where a step goes") == 1
    # On a shared disk, rank 1's file is there twice.
    assert len(recorded_steps(tmp_path)) == 3
    assert_two_ranks_of_twenty_steps(report_of("diagnose", tmp_path), tmp_path)


@pytest.mark.any_stack
def test_one_run_for_each_task_of_srun(tmp_path):
    task = ("env", "SLURM_PROCID={host}", "SLURM_NTASKS=2", "MASTER_ADDR=host0", "MASTER_PORT=29500")
    succeed(
        ROOT / "scripts" / "lab",
        "--",
        *task,
        BINARY,
        "run",
        "--out",
        tmp_path / "{host}",
        "--",
        PYTHON,
        JOBS / "task_job.py",
    )
    report = report_of("diagnose", tmp_path / "0")
    assert_two_ranks_of_twenty_steps(report, tmp_path / "0")
    assert report["runs"][0]["hosts"] == 2


@pytest.mark.extended
def test_the_recipe_for_containers_needs_only_two_variables(tmp_path):
    environment = {"PYTHONPATH": str(BINARY.parents[1] / "lib" / "paceline" / "boot"), "PACELINE_FOLDER": str(tmp_path)}
    succeed(PYTHON, JOBS / "spawn_job.py", env=environment, cwd=tmp_path)
    assert_two_ranks_of_twenty_steps(report_of("diagnose", tmp_path), tmp_path)
