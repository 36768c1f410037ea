"""The scripts' set-up, on a machine that already has some of what it installs."""

import os
import shutil
import sys
from pathlib import Path

import pytest
from support import ROOT, succeed


@pytest.mark.needs_torch
@pytest.mark.extended
def test_the_tools_are_in_the_venv_though_python_has_them_elsewhere(tmp_path):
    shutil.copy(ROOT / "requirements-dev.txt", tmp_path)
    # The Python of these tests has torch, and every one of the requirements beside it.
    variables = {**os.environ, "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    set_up = 'source "$0"; need_python'
    succeed("bash", "-euc", set_up, ROOT / "scripts" / "lib.sh", cwd=tmp_path, env=variables, timeout=900)
    pinned = dict(line.split("==") for line in (ROOT / "requirements-dev.txt").read_text().split())
    for program in ("mypy", "py-spy", "ruff"):
        assert pinned[program] in succeed(tmp_path / ".venv" / "bin" / program, "--version").stdout
