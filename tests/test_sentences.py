"""Timings typed in sentences, and the flags that correct what was understood."""

import pytest
from support import paceline, report_of

STEP, EPOCH, SAMPLES = "step_seconds", "epoch_seconds", "samples_per_second"
SLOWER = "I get 1.27 s/it on one GPU, 2.05 on two."


@pytest.fixture
def thread(tmp_path):
    def write(text):
        # The link's rate keeps a file with no timing from being refused.
        (tmp_path / "thread.txt").write_text(f"{text}\n\nThe network is 10 Gbit/s.\n")
        return tmp_path / "thread.txt"

    return write


@pytest.mark.parametrize(
    ("text", "measure", "expected"),
    [
        (SLOWER, STEP, [(1, 1.27), (2, 2.05)]),
        ("1 GPU: 4 it/s, 2 GPUs: 2.5 it/s", STEP, [(1, 0.25), (2, 0.4)]),
        ("It went from 300 ms/step on one card to 450 ms/step on 4 cards.", STEP, [(1, 0.3), (4, 0.45)]),
        ("I own 8 GPUs. With one GPU I see 5-6 s/it, while with four it is 9.", STEP, [(1, 5.5), (4, 9)]),
        ("One node with 8 GPUs does 2 s/it, but 2 nodes, 8 GPUs each, do 7 s/it.", STEP, [(8, 2), (16, 7)]),
        ("A single A100 needs 50 s for 100 steps; two A100s need 80 s for 100 steps.", STEP, [(1, 0.5), (2, 0.8)]),
        ("Each epoch takes 40 seconds with 1 GPU. With 2 GPUs, it takes 38 seconds.", EPOCH, [(1, 40), (2, 38)]),
        ("I train on 4 GPUs. An epoch takes 2 hours.", EPOCH, [(4, 7200)]),
        ("About 1h 10m per epoch on one GPU vs. 55 min per epoch on 3 GPUs.", EPOCH, [(1, 4200), (3, 3300)]),
        ("With 2 RTX 3090 I get 1,200 images per second, and 900 with one.", SAMPLES, [(2, 1200), (1, 900)]),
        ("I expected 0.6 s/it on two GPUs, but one GPU gives 1.2 s/it.", STEP, [(1, 1.2)]),
    ],
)
def test_a_sentence_gives_each_size_its_timing(thread, text, measure, expected):
    runs = report_of("diagnose", thread(text))["runs"]

    assert [(run["world_size"], run[measure]) for run in runs] == [(n, pytest.approx(value)) for n, value in expected]


@pytest.mark.parametrize(
    "text",
    [
        "On 1 GPU and 2 GPUs I get 1.2 s/it and 2.0 s/it.",
        "One GPU gives 2 s/it for the small model and 5 s/it for the large one.",
        "Going from 1 to 2 GPUs slows it from 1.2 s/it to 2 s/it.",
        "On 2 GPUs it swings between 2-9 s/it.",
        "On 4 GPUs, 30 epochs take 7 hours.",
        "The paper reports 900 images per second on 8 GPUs.",
        "I see 400 images/s per GPU on 8 GPUs.",
        "Inference on one GPU runs at 20 it/s.",
        "It hangs for 30 minutes on 2 nodes.",
    ],
)
def test_an_unclear_sentence_gives_no_figure(thread, text):
    runs = report_of("diagnose", thread(text))["runs"]

    assert [run[measure] for run in runs for measure in (STEP, EPOCH, SAMPLES) if run[measure]] == []


def test_the_report_says_what_it_understood_and_flags_correct_it(thread):
    said = report_of("diagnose", thread(SLOWER))["decisions"][0]
    corrected = report_of("diagnose", thread(SLOWER), "--gpus", "1,8", "--step", "1.27s,1.4s")

    assert "1.27 s a step on 1 GPU; 2.05 s a step on 2 GPUs" in said
    assert "--gpus 1,2 --step 1.27s,2.05s" in said
    assert [(run["world_size"], run[STEP]) for run in corrected["runs"]] == [(1, 1.27), (8, 1.4)]


def test_a_list_needs_a_value_for_each_run(thread):
    done = paceline("diagnose", thread(SLOWER), "--gpus", "1,2,4")

    assert done.returncode == 2
    assert b"has 3 values, but the input holds 2 runs" in done.stderr


def test_redaction_keeps_the_figures_and_hides_the_names(thread):
    done = paceline("diagnose", thread("Our zebrafinch model does 1.27 s/it on one GPU, 4.05 on two."), "--redact")

    assert b"4.05" in done.stdout
    assert b"zebrafinch" not in done.stdout
