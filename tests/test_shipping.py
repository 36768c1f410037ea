"""Installs what is committed, in each of the three ways, and uses it outside the checkout."""

import json
import os
import re
import shutil
import sys
from pathlib import Path

import pytest
from support import JOBS, LAB, ROOT, WARM_TORCHRUN, succeed, validator

pytestmark = pytest.mark.needs_torch

BUILD_SECONDS = 1800
API = """
import json, sys, paceline
assert paceline.__file__.startswith(sys.prefix)
print(json.dumps(paceline.diagnose(["example"])))
"""


@pytest.fixture(scope="module")
def place(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shipping")
    succeed("git", "clone", "--quiet", ROOT, folder / "clone")
    shutil.copytree(ROOT / "examples" / "slow-network", folder / "example")
    return folder


def pip(place, environment, *arguments):
    """With the cache that scripts/test has filled, so that building the same source takes seconds."""
    if not (place / environment).exists():
        succeed(sys.executable, "-m", "venv", place / environment)
    cache = {"CMAKE_CXX_COMPILER_LAUNCHER": "ccache", "CCACHE_BASEDIR": str(place), "SKBUILD_BUILD_DIR": "build"}
    cache["CCACHE_CONFIGPATH"] = str(ROOT / "cmake" / "ccache.conf")
    # The cache knows a compiler by its name, and pip's build would call CMake's c++ g++.
    variables = {"CXX": "c++", **os.environ, **cache, "TMPDIR": str(place)}
    succeed(place / environment / "bin" / "pip", *arguments, cwd=place, env=variables, timeout=BUILD_SECONDS)


def diagnoses_records_and_compresses(place, prefix):
    program = prefix / "bin" / "paceline"
    assert "slow-network" in succeed(program, "diagnose", "example", cwd=place).stdout
    recorder = (program, "run", "--compress", 8, "--out", prefix / "runs{host}", "--")
    succeed(LAB, "--", *recorder, *WARM_TORCHRUN, JOBS / "plain.py", cwd=place)
    (run,) = json.loads(succeed(program, "diagnose", "--json", prefix / "runs0").stdout)["runs"]
    assert (run["world_size"], run["fix"]["bits"]) == (2, 8) and run["step_seconds"] > 0


def stands_alone(place, prefix):
    for library in re.findall(r"=> (\S+)", succeed("ldd", prefix / "bin" / "paceline").stdout):
        assert Path(library).resolve().is_relative_to(prefix) or re.search(r"/lib[cm]\.so", library), library
    notices = " ".join(path.name for path in (prefix / "lib" / "paceline" / "bundled" / "notices").iterdir())
    assert all(name in notices for name in ("re2", "isal", "fmt", "simdjson", "sodium", "cli11", "nlohmann", "hwy"))
    assert all(name in notices for name in ("archive", "sqlite", "protozero", "lzma", "zstd"))
    assert not list((prefix / "lib" / "paceline" / "bundled").glob("libicu*"))
    runtime = succeed("ldd", prefix / "lib" / "paceline" / "libpaceline_runtime.so").stdout
    assert "sqlite" not in runtime and "lzma" not in runtime
    validator().validate(json.loads(succeed(prefix / "bin" / "python", "-c", API, cwd=place).stdout))


def test_a_wheel(place):
    pip(place, "builder", "wheel", "--no-deps", "--wheel-dir", "wheels", "./clone")
    (wheel,) = (place / "wheels").iterdir()
    assert "-py3-none-" in wheel.name
    pip(place, "from-wheel", "install", "--no-index", wheel)
    diagnoses_records_and_compresses(place, place / "from-wheel")
    stands_alone(place, place / "from-wheel")


@pytest.mark.extended
def test_a_git_url(place):
    pip(place, "from-git", "install", f"git+{(place / 'clone').as_uri()}")
    diagnoses_records_and_compresses(place, place / "from-git")
    stands_alone(place, place / "from-git")


def test_cmake_install(place):
    succeed("cmake", "--install", ROOT / "build", "--prefix", place / "prefix")
    diagnoses_records_and_compresses(place, place / "prefix")
