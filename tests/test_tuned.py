"""`paceline run --tuned`: what a file may hold, and what each setting does to a real job."""

import json
import os

import pytest
from support import (
    BINARY,
    JOBS,
    LAB,
    RECORDINGS,
    WARM_PYTHON,
    WARM_TORCHRUN,
    WARM_TWO_RANKS,
    paceline,
    report_of,
    succeed,
)

JOB = (JOBS / "tunable.py", "--load", 0, "--compute", 0)


def write(folder, settings, **more):
    (folder / "tuned.json").write_text(json.dumps({"version": 1, "settings": settings, **more}))
    return folder / "tuned.json"


def run(folder, settings, *command, **more):
    return succeed(BINARY, "run", "--tuned", write(folder, settings, **more), "--", *command, cwd=folder)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('{"version": 1, "settings": {"LD_PRELOAD": "x.so"}}', "no setting 'LD_PRELOAD'"),
        ('{"version": 1, "settings": {"threads": "1 LD_PRELOAD=x"}}', "threads cannot be"),
        ('{"version": 1, "settings": {"threads": 0}}', "from 1 to 1024"),
        ('{"version": 1, "settings": {"threads": 1.5}}', "whole number"),
        ('{"version": 1, "settings": {"threads": [1]}}', "threads cannot be"),
        ('{"version": 1, "settings": {"pin_memory": 1}}', "true or false"),
        ('{"version": 1, "settings": {"nccl_algorithm": "Tree,Ring"}}', "one of"),
        ('{"version": 1, "settings": {"gloo_interface": "$(id)"}}', "an interface"),
        ('{"version": 1, "settings": {"gloo_interface": "eth77"}}', "no such interface"),
        ('{"version": 2, "settings": {}}', "only version 1"),
        ('{"version": 1, "settings": []}', "must be an object"),
        ('{"schema": 1}', "lacks"),
        ("[]", "lacks"),
        ('{"version": 1, "settings": {', "not JSON"),
        ("", "not JSON"),
        pytest.param("[" * 30000 + "]" * 30000, "lacks", id="nested"),
        pytest.param(" " * 70000, "over 64 kB", id="long"),
    ],
)
def test_a_bad_file_is_refused_by_name_and_starts_nothing(text, words, tmp_path):
    (tmp_path / "tuned.json").write_text(text)
    done = paceline("run", "--tuned", "tuned.json", "--", "touch", "started", cwd=tmp_path, text=True)
    assert done.returncode == 2 and "tuned.json" in done.stderr and words in done.stderr
    assert not (tmp_path / "started").exists()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_released_file_sets_the_libraries_variables_however_it_was_saved(encoding, tmp_path):
    text = (RECORDINGS.parent / "tuned-1.json").read_text()
    (tmp_path / "tuned.json").write_bytes(text.replace("\n", "\r\n").encode(encoding))
    done = paceline("run", "--tuned", "tuned.json", "--", "env", cwd=tmp_path, text=True)
    wanted = ("OMP_NUM_THREADS=3", "NCCL_ALGO=Tree", "NCCL_SOCKET_NTHREADS=4", "GLOO_SOCKET_IFNAME=lo")
    assert set(done.stdout.splitlines()) >= {*wanted, "PACELINE_COMPRESS=4"}
    assert "Compression is lossy" in done.stderr and "the command is not the one" in done.stderr


@pytest.mark.parametrize("launcher", ["docker", "/usr/bin/srun", "ssh"])
def test_tune_refuses_a_launcher_that_the_agent_cannot_follow(launcher, tmp_path):
    done = paceline("tune", "--", launcher, "train", cwd=tmp_path, text=True)
    assert done.returncode == 2 and "Put `paceline tune` last" in done.stderr and not list(tmp_path.iterdir())


@pytest.mark.needs_torch
@pytest.mark.any_stack
@pytest.mark.parametrize("habits", [(), ("--curriculum", "--peek")])
def test_workers_that_persist_leave_the_order_and_the_random_numbers(habits, tmp_path):
    command = (WARM_PYTHON, *JOB, "--epoch", 4, "--steps", 30, *habits)
    tuned = run(tmp_path, {"loader_workers": 2, "persistent_workers": True, "loader_prefetch": 3}, *command)
    assert tuned.stdout.split()[:2] == [succeed(*command, cwd=tmp_path).stdout.split()[0], "2"]


@pytest.mark.needs_torch
@pytest.mark.parametrize("habit", ["--iterable", "--own-generator"])
def test_a_data_set_that_workers_would_change_keeps_its_workers(habit, tmp_path):
    done = run(tmp_path, {"loader_workers": 2}, WARM_PYTHON, *JOB, habit, "--steps", 3)
    assert done.stdout.split()[1] == "0" and "keeps its workers" in done.stderr


@pytest.mark.needs_torch
def test_ranks_get_their_threads_cpus_and_buckets_and_hear_of_another_job(tmp_path):
    settings = {"threads": 3, "cpu_affinity": True, "bucket_mb": 2}
    done = run(tmp_path, settings, *WARM_TWO_RANKS, *JOB, "--steps", 5, job={"group_size": "4", "batch_size": "4"})
    assert done.stdout.split()[2:] == ["3", str(max(1, len(os.sched_getaffinity(0)) // 2))]
    assert "2 MB buckets instead of 25, as tuned" in done.stderr
    assert done.stderr.count("no longer fit") == 1 and "number of ranks was 4 and is 2" in done.stderr


@pytest.mark.needs_torch
def test_hosts_with_different_buckets_run_stock(tmp_path):
    for host in "01":
        (tmp_path / host).mkdir()
        write(tmp_path / host, {"bucket_mb": 1 + int(host)})
    command = (BINARY, "run", "--tuned", "{host}/tuned.json", "--", *WARM_TORCHRUN, *JOB, "--steps", 5)
    assert "Nothing is changed, since this host has --tuned" in succeed(LAB, "--", *command, cwd=tmp_path).stderr


@pytest.mark.needs_torch
@pytest.mark.extended
def test_each_sharded_saving_can_be_had_alone(tmp_path):
    def link_bytes(**settings):
        job = (*WARM_TORCHRUN, JOBS / "split.py", "fsdp2", "--accumulate", 2, "--steps", 6)
        out = tmp_path / "-".join(settings)
        command = (BINARY, "run", "--out", out / "{host}", "--tuned", write(tmp_path, settings), "--", *job)
        succeed(LAB, "--link", "200mbit", "--", *command)
        return report_of("diagnose", out / "0")["runs"][0]["link_bytes"]

    assert link_bytes(cache_shards=True) < link_bytes(sum_inside_hosts=True) / 2
