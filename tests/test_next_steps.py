"""A given fact is used or said to need more, and the next step fits the input."""

import json

import pytest
from support import RECORDINGS, blamed_ids, report_of

STEPS = "".join(f"step={step} loss=3.1 time=1.0s\n" for step in range(10, 110, 10))
ONE_HOST = "torchrun --standalone --nproc_per_node=2 train.py\n"


def diagnose(text, *flags):
    return report_of("diagnose", "-", *flags, input=text.encode())


def unused(report):
    return " ".join(step for step in report["next_steps"] if "was not used" in step)


def test_a_given_link_says_that_the_job_spans_hosts(tmp_path):
    for rank in (0, 1):
        (tmp_path / f"node{rank}.log").write_text(f"rank={rank} world_size=2\n{STEPS}")
    report = report_of("diagnose", tmp_path, "--link", "1gbit", "--params", "25M")
    assert blamed_ids(report) == ["slow-network"] and unused(report) == ""


def test_a_link_that_is_fast_enough_is_answered_with_the_arithmetic():
    (finding,) = diagnose(STEPS, "--link", "10gbit", "--params", "25M")["findings"]
    assert (finding["id"], finding["confidence"]) == ("slow-network", "harmless") and "80.0 ms" in finding["summary"]


@pytest.mark.parametrize(
    ("text", "flags", "words"),
    [
        (STEPS, "--link 1gbit", "(--params)"),
        (STEPS, "--params 25M", "(--hosts) and the link's rate (--link)"),
        ("torchrun --nnodes=2 --nproc_per_node=1 train.py\n", "--link 1gbit --params 25M", "(--step)"),
        (ONE_HOST + STEPS, "--link 1gbit", "paceline predict"),
        (
            "Applied FSDP to the model\n" + STEPS,
            "--link 1gbit --hosts 2",
            "(--gpus) and the trainable parameters (--params)",
        ),
        (STEPS, "--batch 32", "(--gpus)"),
        (ONE_HOST + STEPS, "--examples 50k --batch 32", "the steps of an epoch"),
        (ONE_HOST + STEPS, "--cpus 8", "loader workers"),
    ],
)
def test_a_flag_that_is_not_used_says_what_it_needs(text, flags, words):
    assert words in unused(diagnose(text, *flags.split()))


def test_flags_that_are_used_get_no_note():
    report = diagnose(STEPS, "--batch", "32", "--gpus", "4", "--hosts", "2", "--step", "2s")
    assert unused(report) == "" and report["runs"][0]["samples_per_second"] == 64


@pytest.mark.parametrize(
    "error",
    [
        "[/pytorch/third_party/gloo/gloo/transport/tcp/pair.cc:799] connect [172.17.0.1]:4321: No route to host",
        "[enforce fail at gloo/transport/tcp/device.cc:276] ss1.ss_family == ss2.ss_family. 10 vs 2",
        "[/pytorch/third_party/gloo/gloo/transport/tcp/pair.cc:534] Connection closed by peer [192.0.2.2]:4321",
    ],
)
def test_a_job_on_gloo_gets_no_advice_on_nccl(error):
    report = diagnose(f"torchrun --nnodes=2 --nproc_per_node=1 train.py\nRuntimeError: {error}\n")
    assert report["next_steps"] or report["findings"]
    assert "nccl" not in json.dumps([report["next_steps"], report["findings"]]).lower()


def test_a_recording_with_no_step_is_not_asked_for_a_recording(tmp_path):
    (recording,) = (RECORDINGS / "version-1" / "alone").iterdir()
    lines = recording.read_text().splitlines(keepends=True)
    (tmp_path / recording.name).write_text("".join(line for line in lines if not line.startswith("step")))
    steps = " ".join(report_of("diagnose", tmp_path)["next_steps"])
    assert "holds no step" in steps and "--steps" not in steps
