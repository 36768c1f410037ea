"""What a progress bar counts: steps, epochs, an evaluation or the whole run."""

import pytest
from test_figures import bar, redraw, summary, write

TRAINER_LINE = "{'loss': 1.2, 'learning_rate': 1e-05, 'epoch': 0.5}\n"


def only_run(folder, text):
    (run,) = write(folder, text)["runs"]
    return run


def test_closing_lines_are_each_an_epoch(tmp_path):
    text = "".join(redraw(317, 317, 317 * pace, pace) + "accuracy 0.9\n" for pace in (0.19, 0.21, 0.49, 0.51, 0.6))
    assert only_run(tmp_path, text)["step_seconds"] == pytest.approx(0.4, rel=0.02)


@pytest.mark.parametrize(("heading", "epochs"), [("--- Start validation ---\n", 1), ("", 3)])
def test_validation_with_the_same_total_is_left_out(tmp_path, heading, epochs):
    epoch = bar(67, 0.8) + heading + bar(67, 0.35) + redraw(67, 67, 67 * 0.35, 0.35) + "accuracy 0.9\n"
    assert only_run(tmp_path, epoch * epochs)["step_seconds"] == pytest.approx(0.8, rel=0.03)


def test_one_fast_epoch_is_still_training(tmp_path):
    text = bar(67, 0.8) * 3 + bar(67, 0.4)
    assert only_run(tmp_path, text)["step_seconds"] == pytest.approx(0.7, rel=0.03)


def test_a_round_bar_that_runs_once_may_count_epochs(tmp_path):
    report = write(tmp_path, bar(100, 40, "Loss 0.3: ", until=30))
    assert report["runs"][0]["step_seconds"] is None
    assert "bar of 100" in str(report["next_steps"][0])
    assert "--step" in str(report["next_steps"][0])


@pytest.mark.parametrize(
    "text",
    [
        bar(100, 40, "Steps: ", until=30),
        bar(100, 40, "Epoch 0: ", until=30),
        bar(103, 40, until=30),
        bar(25, 40) * 2,
        bar(100, 40, until=30) + TRAINER_LINE + redraw(31, 100, 31 * 40, 40),
    ],
    ids=["names steps", "names its epoch", "is not round", "opens again", "is the Trainer's"],
)
def test_evidence_that_a_bar_counts_steps(tmp_path, text):
    assert only_run(tmp_path, text)["step_seconds"] == pytest.approx(40, rel=0.02)


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        (bar(63, 2), None),
        ("***** Running training *****\n  Num Epochs = 3\n  Total optimization steps = 63\n" + bar(63, 2), 42),
        (bar(63, 2, "Epoch 0: "), 126),
        (bar(63, 2) * 2, 126),
    ],
    ids=["runs once", "epochs are announced", "names its epoch", "opens again"],
)
def test_a_bar_is_an_epoch_only_by_evidence(tmp_path, text, seconds):
    run = only_run(tmp_path, text)
    assert run["step_seconds"] == pytest.approx(2, rel=0.02)
    assert run["epoch_seconds"] == (seconds and pytest.approx(seconds, rel=0.02))


def test_a_label_that_changes_in_its_own_redraw_numbers_the_bar(tmp_path):
    text = "".join(redraw(n, 23, 90 * n, 90, f"Epoch {n + ahead}: ") for n in range(1, 20) for ahead in (0, 1))
    run = only_run(tmp_path, text)
    assert (run["step_seconds"], run["epoch_seconds"]) == (None, pytest.approx(90))


def test_the_trainers_evaluation_after_its_summary_is_no_run(tmp_path):
    evaluation = bar(13, 0.1)
    text = "".join(redraw(n, 93, n / 2, 0.5) + (TRAINER_LINE + evaluation) * (n % 31 == 30) for n in range(94))
    assert only_run(tmp_path, text + summary(0.5) + evaluation)["step_seconds"] == pytest.approx(0.5, rel=0.03)


def test_epochs_that_begin_anew_under_another_total_are_another_run(tmp_path):
    text = "".join(bar(32, 1.5, f"Epoch {epoch}: ") for epoch in range(4)) + bar(64, 5, "Epoch 0: ")
    assert [run["step_seconds"] for run in write(tmp_path, text)["runs"]] == pytest.approx([1.5, 5], rel=0.03)
