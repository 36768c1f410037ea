"""HF Trainer, accelerate and Lightning under --fix and --compress, straight through and resumed from a checkpoint."""

import os

import pytest
import torch
from exchange_support import ERROR_RANGES
from support import BINARY, JOBS, WARM_PYTHON, free_port, succeed

pytestmark = pytest.mark.needs_torch
each_framework = pytest.mark.parametrize("framework", ["trainer", "accelerate", "lightning"])
each_way = pytest.mark.parametrize("resumes", [False, True], ids=["straight", "resumed"])


def run(folder, options):
    """Returns what the job said, and each rank's results."""
    recorder = (BINARY, "run", "--out", folder / "out", *options.split(), "--") if options else ()
    environment = {**os.environ, "OMP_NUM_THREADS": "1", "HF_HUB_OFFLINE": "1"}
    done = succeed(*recorder, WARM_PYTHON, JOBS / "resuming_job.py", folder, free_port(), env=environment)
    return done.stderr, [torch.load(folder / f"rank-{rank}.pt") for rank in (0, 1)]


@pytest.fixture(scope="module")
def jobs(tmp_path_factory):
    return {options: run(tmp_path_factory.mktemp("job"), options) for options in ("", "--fix", "--compress 8")}


def update_of(jobs, options, framework, resumes):
    """How far training moved the parameters, after checking that the replicas are identical."""
    first, second = (results[framework, resumes] for results in jobs[options][1])
    assert first["steps"] == second["steps"] == (4 if resumes else 8)
    assert torch.equal(first["update"], second["update"])
    return first["update"]


@pytest.mark.parametrize("options", ["--fix", "--compress 8"])
def test_every_module_gets_smaller_buckets(jobs, options):
    stderr = jobs[options][0]
    assert all(f"paceline: DDP{name} has 1 MB buckets" in stderr for name in ["", *(f" module {n}" for n in "23456")])


@each_framework
@each_way
def test_fix_trains_the_same_parameters_to_the_bit(jobs, framework, resumes):
    assert torch.equal(update_of(jobs, "--fix", framework, resumes), update_of(jobs, "", framework, False))


@each_framework
@each_way
def test_compression_adds_only_its_rounding(jobs, framework, resumes):
    alone = update_of(jobs, "", framework, False)
    error = (update_of(jobs, "--compress 8", framework, resumes) - alone).norm() / alone.norm()
    assert ERROR_RANGES[8][0] < error < ERROR_RANGES[8][1]
