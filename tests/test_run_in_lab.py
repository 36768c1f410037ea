"""Real faults in real DDP, on two hosts of the lab."""

import shutil

import pytest
from support import (
    BINARY,
    JOBS,
    LAB,
    WARM_PYTHON,
    WARM_TORCHRUN,
    blamed,
    blamed_ids,
    report_of,
    succeed,
)

pytestmark = pytest.mark.needs_torch

FAST_LINK = "4gbit"


def run_in_lab(folder, fault, link=FAST_LINK):
    """Returns the first host's folder, after checking that its printed report has both ranks."""
    recorder = (BINARY, "run", "--out", folder / "{host}", "--steps", 12, "--")
    done = succeed(LAB, "--link", link, "--timeout", 200, "--", *recorder, *WARM_TORCHRUN, JOBS / "faulty.py", fault)
    assert ("\n  1     host1" in done.stderr) == (fault != "never-joined"), done.stderr
    return folder / "0"


@pytest.fixture(scope="module")
def healthy(tmp_path_factory):
    return run_in_lab(tmp_path_factory.mktemp("healthy"), "none")


@pytest.mark.alone
@pytest.mark.any_stack
def test_a_healthy_run_gets_no_cause(healthy):
    report = report_of("diagnose", healthy)
    assert (report["verdict"], blamed_ids(report)) == ("healthy", [])
    assert [(run["world_size"], run["hosts"]) for run in report["runs"]] == [(2, 2)]


@pytest.mark.alone
@pytest.mark.parametrize(
    ("fault", "link", "cause", "ranks"),
    [
        pytest.param("none", "100mbit", "slow-network", [], marks=pytest.mark.any_stack),
        ("slow-rank", FAST_LINK, "slow-rank", [1]),
        ("slow-loader-on-one", FAST_LINK, "input-bound", [1]),
        ("no-sampler", FAST_LINK, "no-distributed-sampler", []),
        ("never-joined", FAST_LINK, "not-distributed", []),
        ("accumulate", "500mbit", "accumulation-sync", []),
        ("threads", FAST_LINK, "cpu-oversubscribed", []),
    ],
)
def test_the_fault_is_named_first(fault, link, cause, ranks, tmp_path):
    first = blamed(report_of("diagnose", run_in_lab(tmp_path, fault, link)))[0]
    assert (first["id"], first["confidence"], first["ranks"]) == (cause, "cause", ranks)


@pytest.mark.alone
@pytest.mark.parametrize("near_miss", ["accumulate-well", "split-by-hand"])
def test_a_near_miss_gets_no_cause(near_miss, tmp_path):
    assert blamed_ids(report_of("diagnose", run_in_lab(tmp_path, near_miss))) == []


@pytest.mark.alone
def test_a_slow_loader_on_all_ranks_and_what_compare_says_of_it(healthy, tmp_path):
    recorder = (BINARY, "run", "--out", tmp_path / "{host}", "--steps", 12, "--")
    succeed(
        LAB,
        "--link",
        FAST_LINK,
        "--",
        "env",
        "MKL_NUM_THREADS=1",
        *recorder,
        *WARM_TORCHRUN,
        JOBS / "faulty.py",
        "slow-loader",
    )
    first = blamed(report_of("diagnose", tmp_path / "0"))[0]
    assert (first["id"], first["ranks"]) == ("input-bound", [])
    (comparison,) = report_of("compare", healthy, tmp_path / "0")["comparisons"]
    assert comparison["grown_phase"] == "data"
    assert [difference["key"] for difference in comparison["differences"]] == ["MKL_NUM_THREADS"]


@pytest.mark.alone
def test_copied_folders_merge(healthy, tmp_path):
    for host in "01":
        (tmp_path / host).mkdir()
        shutil.copy(next((healthy.parent / host).rglob(f"host{host}-*")), tmp_path / host)
    assert any("Only 1 of 2" in step for step in report_of("diagnose", tmp_path / "0")["next_steps"])
    (merged,) = report_of("diagnose", tmp_path / "0", tmp_path / "1")["runs"]
    assert merged["ranks"] == report_of("diagnose", healthy)["runs"][0]["ranks"]


def test_a_host_without_the_agent_holds_nothing_up(tmp_path):
    only_second = f'[ {{host}} = 1 ] && set -- {BINARY} run --out {tmp_path} -- "$@"; exec "$@"'
    task = ("env", "SLURM_PROCID={host}", "SLURM_NTASKS=2", "MASTER_ADDR=host0", "MASTER_PORT=29500")
    done = succeed(LAB, "--timeout", 100, "--", *task, "sh", "-c", only_second, "sh", WARM_PYTHON, JOBS / "task_job.py")
    assert "Only 1 of 2" in done.stderr


def test_a_slow_rank_does_not_hide_a_slower_link(tmp_path):
    assert blamed_ids(report_of("diagnose", run_in_lab(tmp_path, "slow-rank", "30mbit"))) == [
        "slow-network",
        "slow-rank",
    ]
