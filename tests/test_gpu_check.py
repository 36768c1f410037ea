"""scripts/gpu-check: its half that needs no GPU, and all of it where there is one."""

import json
import os
import subprocess
import sys

import pytest
import torch
from support import ROOT, WARM_PYTHON

pytestmark = pytest.mark.needs_torch


def gpu_check(folder, *arguments, **variables):
    environment = {**os.environ, "PYTHON": sys.executable, **variables}
    command = [ROOT / "scripts" / "gpu-check", *arguments]
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, check=False)
    results = json.loads((folder / "gpu-check.json").read_text())["checks"]
    return done.returncode, [entry for entry in results if entry["result"] != "passed"], len(results)


def test_the_checks_that_need_no_gpu(tmp_path):
    assert gpu_check(tmp_path, "--cpu", JOB_PYTHON=str(WARM_PYTHON)) == (0, [], 6)


def test_it_goes_on_past_a_failure(tmp_path):
    status, failed, count = gpu_check(
        tmp_path, "--cpu", "phases", "slow-rank-*", JOB_PYTHON=str(WARM_PYTHON), PACELINE="/bin/false"
    )
    assert (status, count) == (1, 2)
    assert ["AssertionError" in entry["output"] for entry in failed] == [True, True]


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_all_checks_on_a_gpu(tmp_path):
    assert gpu_check(tmp_path)[:2] == (0, [])
