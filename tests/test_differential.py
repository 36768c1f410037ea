"""Each script of tests/jobs/harm ends, prints, draws and trains under Paceline as it does alone."""

import difflib
import json
import os
import re
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import BINARY, JOBS, PYTHON, succeed

pytestmark = [pytest.mark.needs_torch, pytest.mark.any_stack]

MODES = ("", "--profile", "--fix")
FAILING = {"ends_with_an_error_of_its_own", "ends_by_a_signal"}
# What --fix says that it changes, and what torch's profiler logs.
ALLOWED_LINES = {
    "--fix": r"paceline: (?!stopped|not recording)",
    None: r"(STAGE|USDT):|.* (collection|profiler_kineto)\.cpp:|ERROR: External init",
}


def launch(folder, mode):
    folder.mkdir()
    watcher = () if mode is None else (BINARY, "run", "--out", folder, *mode.split(), "--")
    environment = {**os.environ, "OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": "lo", "PYTHONHASHSEED": "0"}
    names = os.environ.get("SCENARIOS", "").split()
    done = succeed(*watcher, PYTHON, JOBS / "harm" / "main.py", folder, *names, env=environment, timeout=600)
    return json.loads(done.stdout)


def visible(result, mode):
    allowed = re.compile("|".join(ALLOWED_LINES[key] for key in {mode, None} if key in ALLOWED_LINES))
    lines = "\nthe next rank\n".join(result["outputs"]).splitlines()
    return [f"statuses {result['statuses']}", *(line for line in lines if not allowed.match(line))]


@pytest.fixture(scope="module")
def launches(tmp_path_factory):
    root = tmp_path_factory.mktemp("differential")
    folders = {mode: root / str(number) for number, mode in enumerate((None, *MODES))}
    with ThreadPoolExecutor() as pool:
        results = {mode: pool.submit(launch, folder, mode) for mode, folder in folders.items()}
    return {mode: (folder, results[mode].result()) for mode, folder in folders.items()}


def test_the_scenarios_work_alone(launches):
    _, alone = launches[None]
    failed = {name: result["outputs"] for name, result in alone.items() if any(result["statuses"])}
    assert failed.keys() == FAILING & alone.keys(), failed


@pytest.mark.parametrize("mode", MODES)
def test_nothing_differs(launches, mode):
    (_, alone), (_, watched) = launches[None], launches[mode]
    assert watched.keys() == alone.keys()
    differences = [
        f"{name}: {line[:2000]}"
        for name in alone
        for line in difflib.unified_diff(visible(alone[name], None), visible(watched[name], mode), n=0, lineterm="")
    ]
    assert not differences, "\n".join(differences)


@pytest.mark.parametrize("mode", MODES)
def test_each_scenario_was_recorded(launches, mode):
    folder, watched = launches[mode]
    texts = [path.read_text() for path in folder.rglob("*.paceline")]
    recorded = {int(re.search(r"\tpid=(\d+)", text)[1]) for text in texts if "\nstep\t" in text}
    assert {name for name, result in watched.items() if not recorded >= {*result["pids"]}} <= {"ends_by_a_signal"}
    assert (len(list(folder.rglob("*.trace.json"))) > 10) == (mode == "--profile")
