"""The agent's table of hooks, and what it does when a measurement cannot be had."""

import json
import os
import resource

import pytest
from support import BINARY, JOBS, PYTHON, ROOT, WARM_PYTHON, WARM_TWO_RANKS, blamed_ids, record, succeed

pytestmark = pytest.mark.needs_torch

LOOPS = JOBS / "loops.py"
FUNCTIONAL = "torch.distributed._functional_collectives"
FIRST_RELEASES = {
    "torch.distributed:all_gather_into_tensor": (1, 13),
    "torch.distributed:reduce_scatter_tensor": (1, 13),
    "torch:compile": (2, 0),
    "torch._dynamo.symbolic_convert:InstructionTranslator.__init__": (2, 0),
    "torch._dynamo.eval_frame:OptimizeContext.__init__": (2, 0),
    "torch.export:export": (2, 1),
    "torch.distributed:all_gather_single": (2, 13),
    "torch.distributed:reduce_scatter_single": (2, 13),
    "torch.distributed:Work.wait": (1, 13),
    **{f"{FUNCTIONAL}:{name}": (2, 1) for name in ("wait_tensor", "all_reduce", "all_to_all_single")},
    **{f"{FUNCTIONAL}:{name}_tensor": (2, 1) for name in ("all_gather", "reduce_scatter")},
    **{f"{FUNCTIONAL}:{name}_single": (2, 13) for name in ("all_gather", "reduce_scatter")},
}


@pytest.mark.any_stack
def test_every_row_is_patched_and_documented(tmp_path):
    done, report = record(tmp_path, PYTHON, JOBS / "hook_rows.py", flags=("--fix", "--profile"))
    rows = json.loads(done.stdout)
    release = tuple(map(int, rows["torch"].split(".")[:2]))
    assert set(rows["missing"]) == {target for target, first in FIRST_RELEASES.items() if release < first}
    assert rows["unpatched"] == []
    assert [step for step in report["next_steps"] if "not measured" in step] == [
        "What about the profile? It is not measured, since the job ended before step 14."
    ]
    manual = (ROOT / "docs" / "harm.md").read_text()
    assert [row for row in rows["all"] if f"{row.replace(':', '.').rpartition('.')[2]}`" not in manual] == []


def test_a_name_that_torch_lacks_is_not_measured(tmp_path):
    # The user's own sitecustomize runs before the agent starts.
    (tmp_path / "sitecustomize.py").write_text(
        "import sys\nloaders = sys.modules['torch.utils.data.dataloader']\ndel loaders._BaseDataLoaderIter\n"
    )
    environment = {**os.environ, "PYTHONPATH": str(tmp_path)}
    _, report = record(tmp_path, WARM_PYTHON, LOOPS, "plain", env=environment)
    (run,) = report["runs"]
    assert (run["data_seconds"], report["verdict"]) == (None, "undecided")
    assert run["backward_seconds"] >= 0.03
    (step,) = report["next_steps"]
    assert step.startswith("What about the data time? It is not measured, since torch ")


def test_compiled_autograd_costs_the_communication_time(tmp_path):
    _, report = record(tmp_path, *WARM_TWO_RANKS, LOOPS, "compiled_autograd")
    (run,) = report["runs"]
    assert run["communication_seconds"] is None and run["step_seconds"] >= 0.01
    assert "not-distributed" not in blamed_ids(report) and report["verdict"] != "healthy"
    assert any("not measured, since compiled autograd" in step for step in report["next_steps"])


@pytest.mark.any_stack
def test_lengths_are_found_without_running_the_scripts_code(tmp_path):
    found = json.loads(succeed(BINARY, "run", "--", WARM_PYTHON, JOBS / "lengths.py", cwd=tmp_path).stdout)
    assert found["known"] == found["true"]
    assert (set(found["unknown"]), found["calls"]) == ({None}, 0)


def test_an_epochs_length_is_learnt_from_its_end(tmp_path):
    _, report = record(tmp_path, WARM_PYTHON, LOOPS, "uncountable")
    assert report["runs"][0]["steps_per_epoch"] == 6


def test_steps_holds_after_an_error_of_the_agent(tmp_path):
    done = succeed(BINARY, "run", "--steps", "5", "--", WARM_PYTHON, LOOPS, "broken_agent", cwd=tmp_path)
    assert (done.stdout, done.stderr.count("Training goes on")) == ("", 1)


@pytest.mark.parametrize("loop", ["in_backward", "new_optimizers", "reloaded_class", "on_a_thread", "in_a_child"])
def test_steps_holds_in_unusual_loops(loop, tmp_path):
    done = succeed(BINARY, "run", "--steps", "7", "--", WARM_PYTHON, JOBS / "updates.py", loop, cwd=tmp_path)
    assert done.stdout.split() == [*map(str, range(1, 7))]


def test_a_full_disk_gives_one_warning_and_steps_holds(tmp_path):
    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))

    environment = {**os.environ, "PYTHONDONTWRITEBYTECODE": "1"}
    command = (BINARY, "run", "--steps", "12", "--", PYTHON, LOOPS, "endless")
    done = succeed(*command, cwd=tmp_path, preexec_fn=limit_files, env=environment)
    assert (done.stdout.count("step"), done.stderr.count("Training goes on")) == (11, 1)
