"""The layout that the agent records under each of torch's ways to split a job, and what the report makes of it."""

import re

import pytest
from support import JOBS, RECORDINGS, WARM_TORCHRUN, blamed_ids, record, report_of

AXES = ("replicate", "shard", "tensor", "pipeline", "context", "expert")
BATCH_SIZE = 8
ASSUME_DDP = {"no-distributed-sampler", "not-distributed"}

# The arguments of jobs/layouts.py, its ranks, and the sizes that are not 1.
KNOWN = [
    ("zero-redundancy", 2, {"shard": 2}),
    ("fsdp1", 2, {"shard": 2}),
    ("fsdp1-no-shard", 2, {"replicate": 2}),
    ("fsdp1-hybrid", 4, {"replicate": 2, "shard": 2}),
    ("hsdp", 4, {"replicate": 2, "shard": 2}),
    ("tensor", 2, {"tensor": 2}),
    ("fsdp2-and-tensor", 4, {"shard": 2, "tensor": 2}),
    ("ddp-and-tensor", 4, {"replicate": 2, "tensor": 2}),
    ("fsdp2-and-context", 4, {"shard": 2, "context": 2}),
    ("pipeline --freeze", 2, {"pipeline": 2}),
    ("fsdp2-and-pipeline", 4, {"shard": 2, "pipeline": 2}),
]


def layout_of(**sizes):
    return {axis: sizes.get(axis, 1) for axis in AXES}


def report_on(way, ranks, folder):
    launcher = (*WARM_TORCHRUN, "--standalone", f"--nproc_per_node={ranks}")
    return record(folder, *launcher, JOBS / "layouts.py", *way.split())[1]


def assert_nothing_assumes_ddp(report, folder):
    assert ASSUME_DDP.isdisjoint(blamed_ids(report))
    predicted = report_of("predict", folder, "--hosts", 2, "--link", "1gbit")
    if predicted["forecast"]["withheld"]:
        assert {(row["step_seconds"], row["speedup"]) for row in predicted["predictions"]} == {(None, None)}
    else:
        assert report["runs"][0]["groups"] and predicted["forecast"]["replay_error"] is None


@pytest.mark.needs_torch
@pytest.mark.any_stack
def test_ddp_on_all_ranks_is_plain_data_parallelism(tmp_path):
    assert report_on("ddp", 2, tmp_path)["runs"][0]["layout"] == layout_of(replicate=2)


@pytest.mark.needs_torch
@pytest.mark.parametrize(("way", "ranks", "sizes"), KNOWN, ids=[way for way, _, _ in KNOWN])
def test_the_layout_is_recorded_and_nothing_assumes_ddp(way, ranks, sizes, tmp_path):
    report = report_on(way, ranks, tmp_path)
    (run,) = report["runs"]
    layout = layout_of(**sizes)
    assert run["layout"] == layout
    samples = BATCH_SIZE * layout["replicate"] * layout["shard"]
    assert run["samples_per_second"] * run["step_seconds"] == pytest.approx(samples)
    assert_nothing_assumes_ddp(report, tmp_path / "out")


@pytest.mark.needs_torch
@pytest.mark.parametrize(("way", "ranks"), [("ddp-on-subgroups", 4), ("fsdp2 --freeze", 2)])
def test_a_split_with_unknown_sizes_has_no_layout_and_no_rate(way, ranks, tmp_path):
    report = report_on(way, ranks, tmp_path)
    (run,) = report["runs"]
    assert (run["layout"], run["samples_per_second"]) == (None, None)
    assert_nothing_assumes_ddp(report, tmp_path / "out")


@pytest.mark.needs_torch
@pytest.mark.any_stack
def test_an_exchange_by_hand_is_not_taken_for_ddp(tmp_path):
    assert report_on("by-hand", 2, tmp_path)["runs"][0]["layout"] is None


def test_a_recording_from_before_layouts_shows_ddp_by_its_exchange():
    assert report_of("diagnose", RECORDINGS / "version-1" / "pair")["runs"][0]["layout"] == layout_of(replicate=2)


@pytest.mark.parametrize(("sharding", "words"), [("FSDP", "FSDP or tensor parallelism"), ("DeepSpeed", "DeepSpeed")])
def test_its_sharding_note_gives_no_sizes(sharding, words, tmp_path):
    for path in (RECORDINGS / "version-1" / "pair").iterdir():
        text = re.sub(r"\texchanges=\d+", "", path.read_text())
        (tmp_path / path.name).write_text(text.replace("note\tddp_modules=1", f"note\tsharding={sharding}"))
    report = report_of("diagnose", tmp_path)
    assert (report["runs"][0]["layout"], report["runs"][0]["samples_per_second"]) == (None, None)
    assert_nothing_assumes_ddp(report, tmp_path)
    assert words in report_of("predict", tmp_path, "--link", "1gbit")["forecast"]["withheld"]
