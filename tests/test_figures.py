"""Step times that check each other: what a printed time means, what is no step, and which runs are one or alike."""

import datetime
import json

import pytest
from support import blamed, blamed_ids, paceline, report_of, validator

START = datetime.datetime(2026, 3, 1, 10)


def write(folder, files, *flags):
    for name, text in ({"train.log": files} if isinstance(files, str) else files).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return report_of("diagnose", ".", *flags, cwd=folder)


def stamp(seconds):
    return f"{START + datetime.timedelta(seconds=seconds):%Y-%m-%d %H:%M:%S}"


def lines(template, steps=range(10, 210, 10)):
    return "".join(template(step) + "\n" for step in steps)


def redraw(done, total, seconds, pace, label="", tail=""):
    clock = "{:02}:{:02}".format(*divmod(int(seconds), 60))
    rate = "?it/s" if not done else f"{pace:.2f}s/it" if pace > 1 else f"{1 / pace:.2f}it/s"
    return f"{label}{100 * done // total:3}%|###   | {done}/{total} [{clock}<00:00, {rate}{tail}]\n"


def bar(total, pace, label="", tail="", until=None):
    return "".join(redraw(done, total, done * pace, pace, label, tail) for done in range((until or total) + 1))


def imagenet(step, pace=0.5, prefix=""):
    mean = (20 + pace * step) / step
    return f"{prefix}Epoch: [0][{step:4}/5005]\tTime {pace:.3f} ({mean:.3f})\tData 0.001 (0.001)\tLoss 6.9 (6.9)\n"


def loop(pace):
    return lines(lambda n: f"step {n} loss 2.1 time {pace}s")


def summary(pace):
    return f"{{'train_runtime': 100.0, 'train_samples_per_second': {8 / pace}, 'train_steps_per_second': {1 / pace}}}\n"


def keras(pace, total=100):
    def line(done):
        return f"{done:3}/{total} [{'=' * 9 if done == total else '>........'}] - "

    return lines(
        lambda epoch: (
            f"Epoch {epoch}/3\n{line(1)}ETA: 49s - loss: 2.1\n"
            f"{line(total)}{total * pace:.0f}s {1000 * pace:.0f}ms/step - loss: 2.1"
        ),
        range(1, 4),
    )


def fairseq(update, pace):
    return f"x | INFO | train_inner | epoch 001: {update} / 900 loss=2.1, ups={1 / pace:.2f}, num_updates={update}\n"


def times_after_validation(step):
    return (3.5, 3.01) if step > 100 and 0 < step % 100 <= 50 else (0.5, 0.01)


# In each of these, a step takes half a second.
HALF_A_SECOND = {
    "clock-across-epochs": "".join(
        lines(lambda n, e=epoch: f"epoch {e} step {n}/200 loss 2.1 time {(200 * e + n) / 2}") for epoch in range(4)
    ),
    "clock-of-a-resumed-run": lines(lambda n: f"step {5000 + n} loss 2.1 time {n / 2 + 3}"),
    "clock-shown-by-timestamps": lines(lambda n: f"{stamp(n / 2)} step {n} loss 2.1 time {900 + n / 2}"),
    "clock-beside-its-mean": lines(lambda n: f"it {n} loss 2.1 time {n / 2 + 2}s step_avg {500 + 2000 / n:.1f}ms"),
    "running-mean": lines(lambda n: f"step {n} loss 2.1 avg_time {(40 + n / 2) / n:.4f}"),
    "since-the-last-line": lines(lambda n: f"{stamp(n / 2)} step {n} loss 2.1 time 5.0s", range(10, 30000, 10)),
    "since-the-last-line-by-eta": lines(lambda n: f"step {n}/900 loss 2.1 time 5.0s eta {(900 - n) // 2}s"),
    "milliseconds": lines(lambda n: f"{stamp(n / 2)} step {n} loss 2.1 time 501.2"),
    "rounded-away": lines(lambda n: f"{stamp(n / 2)} step {n} loss 2.1 time 0s"),
    "without-the-data": lines(lambda n: f"{stamp(n / 2)} step {n} loss 2.1 time 0.300s data 0.200s"),
    "eta-alone": lines(lambda n: f"step {n}/900 loss 2.1 ETA: 0:{(900 - n) // 120:02}:{(900 - n) // 2 % 60:02}"),
    "elapsed-is-a-duration": lines(lambda n: f"{stamp(n / 2)} step {n} loss 2.1 elapsed {5 + n % 3 / 10}s"),
    "suspended-overnight": lines(lambda n: f"{stamp(n / 2 + 40000 * (n > 150))} step {n} loss 2.1"),
    "slow-last-step": lines(lambda n: f"{stamp(n / 2 + 60 * (n == 100))} step {n} loss 2.1", range(1, 101)),
    "checkpoint-lines": lines(lambda n: f"step {n} loss 2.1 time 0.5s\nSaved checkpoint at step {n} in 14.2s"),
    "evaluation-lines": lines(lambda n: f"step {n} loss 2.1 time 0.5s\nstep {n} val_loss 2.4 time 31.0s"),
    "settings": "batch=16, dt=0.01, resume=False\nstep 1 loss 2.1 time 0.5s\n",
    "leap": redraw(0, 900, 0, 1) + "".join(redraw(800 + n, 900, 2 + n / 2, n / 900) for n in range(1, 30)),
    "leap-and-summary": redraw(0, 900, 0, 1)
    + "".join(redraw(800 + n, 900, 2 + n / 2, 0.5) for n in range(1, 101))
    + summary(0.058),
    "racing-through-skipped-steps": "".join(redraw(40 * n, 9000, n / 10, 0.0025, "Steps: ") for n in range(100))
    + "".join(redraw(3960 + n, 9000, 10 + n / 2, 0.5, "Steps: ") for n in range(1, 90)),
    "bar-held-for-evaluation": bar(300, 0.5, until=151)
    + "".join(redraw(n, 300, 90 + n / 2, 0.5) for n in range(151, 300)),
    "bare-bar-before-the-loop": bar(50, 9) + lines(lambda n: f"{stamp(n / 2)} step {n} loss 2.1"),
    "bare-bar-beside-the-announced": "Total optimization steps = 60\n" + bar(60, 0.5) + bar(40, 3),
    "bare-bar-beside-a-labelled": bar(60, 0.5, tail=", loss=2.1") + bar(40, 3),
    "bar-of-epochs": "".join(bar(60, 0.5, "Train: ") + redraw(e, 5, 31 * e, 31, "Training: ") for e in range(1, 4)),
    "lagging-ranks": "".join(
        imagenet(step - 10 * (rank % 3), prefix=stamp(step / 2) + " ")
        for step in range(21, 200, 10)
        for rank in range(64)
    ),
    "buffered-ranks": "".join(
        imagenet(step) for block in (1, 301) for _ in range(64) for step in range(block, block + 300, 10)
    ),
    "ranks-share-a-bar": "".join(
        redraw(done - rank % 4, 100, done / 2, 0.5, "Epoch 0: ") for done in range(4, 80) for rank in range(64)
    ),
    "cost-with-a-unit": lines(lambda n: f"step {n} loss 2.1 cost 0.5s"),
    "iterations-hold-steps": lines(lambda n: f"{stamp(n / 2)} iteration:{n // 50} step:{n % 50}/50 loss 2.1"),
    "two-counters": lines(
        lambda n: (
            f"{stamp(n / 2)} Epoch {n // 100} step {n % 100}/100\n"
            + (f"{stamp(n / 2)} Epoch {n // 100} step {n}/9000 loss 2.1" if n % 70 == 0 else "")
        ),
        range(10, 900, 10),
    ),
    "loop-after-the-trainer": lines(lambda n: f"step:{n}/900 train_time:{500 * n}ms", range(1, 30))
    + lines(lambda n: f"probe batch {n}/9 time=7000ms loss=2.1", range(1, 9)),
    "timer": lines(lambda n: f"iter {n} || Loss: 2.1 || timer: 0.5000 sec."),
    "counter-in-the-plural": lines(lambda n: f"{stamp(n / 2)} Iters: {n}/900 Loss: 2.1"),
    "first-line-shows-one-step": lines(lambda n: f"step {n} loss 2.1 time {50 if n else 0.9:.1f}s", range(0, 900, 100)),
    "evaluation-in-round-steps": lines(
        lambda n: f"iter {n}: loss 2.1, time {500 if n % 250 else 30500}.00ms", range(10, 2000, 10)
    ),
    "bar-passes-its-total": bar(200, 0.5) + "201it [02:40,  9.00s/it]\n201it [02:50,  9.00s/it]\n",
    "bar-under-a-heading": bar(60, 0.5) + "***** Running Prediction *****\n  Batch size = 8\n" + bar(40, 3),
    "bar-after-the-summary": bar(60, 0.5) + summary(0.5) + bar(90, 0.7),
    "torn-evaluation-bar": bar(9, 0.5)
    + "".join(redraw(n, 90, n, 1, "Computing scores: " if n % 20 else "res: ") for n in range(1, 91)),
    "settings-like-a-step": "options {'loss': 'l2', 'seed': 3, 'decay_step': 20, 'T': 1}\n" + bar(60, 0.5, "Train: "),
    "keras": keras(0.5) + bar(70, 3) + "20/20 [=========] - 60s 3s/step - loss: 2.3\n",
    "counts-listed-after-their-names": lines(lambda n: f"{stamp(n / 2)} Epoch and step 7 {n} loss 2.1 time 5.0"),
    "short-last-stride": lines(lambda n: f"step {n} loss 2.1 time 2.5", range(5, 100, 5))
    + "step 97 loss 2.1 time 1.0\n",
    "batches-of-an-epoch": "Epoch 1\n" + lines(lambda n: f"batch {n} took 0.5s", range(20)),
    "mmengine-validates": lines(
        lambda n: (
            "Iter(val) [9/9]  time: 0.1\n" * (n % 100 == 10)
            + "Iter(train) [{}/900]  time: {}  data_time: {}".format(n, *times_after_validation(n))
        ),
        range(10, 900, 10),
    ),
    "mmengine-validates-in-json": lines(
        lambda n: (
            '{"mAP": 0.2, "data_time": 0.1, "time": 0.2, "step": 0}\n' * (n % 100 == 10)
            + '{{"loss": 2.1, "iter": {}, "time": {}, "data_time": {}}}'.format(n, *times_after_validation(n))
        ),
        range(10, 900, 10),
    ),
    "settings-like-a-table": "save_strategy: epoch\nsave_steps: 500\n" + loop(0.5),
    "times-of-unknown-parts": lines(
        lambda n: f"{stamp(n / 2)} iter={n}, loss=2.1, a_time=0.01, b_time=0.3, c_time=0.49"
    ),
    "keras-3": "Epoch 1/1\n9/9 ━━━━━━━━ 4s 500ms/step - loss: 2.1\n",
    "fairseq-validates": "".join(
        fairseq(n, 0.5) if n % 200 else 'begin validation on "valid" subset\n' + fairseq(n, 2)
        for n in range(50, 900, 50)
    ),
    "ranks-tear-their-bars": loop(0.5) + " 13%|##   | 10/t/s]\n" + bar(20, 0.2),
}


@pytest.mark.parametrize("name", HALF_A_SECOND)
def test_the_step_is_found(name, tmp_path):
    (run,) = write(tmp_path, HALF_A_SECOND[name])["runs"]
    assert run["step_seconds"] == pytest.approx(0.5, rel=0.05)
    assert run["step"]["dispute"] is None


NO_STEP = {
    "loading": bar(8, 7, "Loading weights: "),
    "indexing": bar(8, 7, "Building index: "),
    "start-up-text": "Building the fused kernel at runtime now\nTime spent on the kernel: 1.36 seconds\n",
    "titled-bar": bar(8, 7, "Baseline model: "),
    "stages": lines(lambda n: f"{stamp(40 * n)} Step {n}: Cleaning the data", range(1, 6)),
    "records": bar(900, 0.002),
    "bar-ends-before-the-loop": bar(50, 9) + lines(lambda n: f"step {n} loss 2.1"),
    "elapsed-rises-and-falls": lines(lambda n: f"step {n} loss 2.1 elapsed {5 + n % 7 / 10}s"),
    "one-step-or-a-hundred": lines(lambda n: f"step {n} loss 2.1 time 50.0s", range(100, 900, 100)),
    "total-of-the-losses": lines(lambda n: f"[Batch {n}/900] [Losses: box 0.2, class 4.1, total 4.3]"),
    "first-steps-only": lines(lambda n: f"epoch: {n}, batch_id: 0, batch_cost: 0.002 sec", range(5)),
    "one-step-or-five": lines(lambda n: f"step {n} loss 2.1 time 2.5", range(5, 100, 5)),
    "bare-batches": lines(lambda n: f"Batch {n}/20 done in 1.6s", range(20)),
    "denoising": lines(lambda n: f"Denoising step {n}/20 took 1.6s", range(20)),
    "prose": "Step 1: Put the pan on the stove and wait until the oil is hot. Cooking time 20 s\n",
    "cost-is-a-loss": lines(lambda n: f"step {n} cost 0.43"),
    "scores-under-a-header": "Epoch  gpu_mem  box  cls  total\n  all  857  857  0.98  0.99\n",
    "lone-fast-bar": bar(300, 0.01),
    "counts-samples": lines(lambda n: f"{stamp(n)} Epoch 1: [{100 * n}/60000] loss 2.1"),
    "generating": bar(40, 3).replace("\n", "Padding for open-end generation.\n"),
    "one-step-or-forty": lines(lambda n: f"step {n} loss 2.1 time 5.0s", range(40, 400, 40)),
    "evaluation-alone": "Running evaluation\n" + bar(40, 3),
    "open-ended-bar": lines(lambda n: f"{n}it [00:{2 * n:02},  2.00s/it]", range(1, 30)),
    "keras-counts-samples": "Epoch 1/1\n 32/900 [>....] - ETA: 9s\n900/900 [=====] - 18s 20ms/step - loss: 2.1\n",
    "summary-of-a-resumed-run": "Continuing training from global step 800\n" + summary(0.058),
}


@pytest.mark.parametrize("name", NO_STEP)
def test_no_step_is_made_up(name, tmp_path):
    report = write(tmp_path, "world size: 2\n" + NO_STEP[name])
    assert [(run["step_seconds"], run["samples_per_second"]) for run in report["runs"]] == [(None, None)]


@pytest.mark.parametrize(("label", "tail", "pace"), [("Epoch 0: ", ", loss=2.1", 0.5), ("", "", 2)])
def test_steps_before_a_slowdown_were_not_skipped(label, tail, pace, tmp_path):
    log = "".join(redraw(n, 900, pace * (n + 19 * max(n - 190, 0)), pace, label, tail) for n in range(201))
    (run,) = write(tmp_path, log)["runs"]
    assert run["step_seconds"] == pytest.approx(pace * 1.95, rel=0.05)


def dated(start, pace):
    return lines(lambda n: f"{stamp(start + pace * n)} batch {n}/200 loss 2.1")


@pytest.mark.parametrize(
    "log",
    [
        bar(60, 0.5) + summary(0.5) + bar(60, 2) + summary(2),
        bar(60, 0.5) + summary(0.5) + bar(50, 2) + summary(2),
        dated(0, 0.5) + "Training completed\n" + dated(200, 2),
        dated(0, 0.5) + dated(86400, 2),
    ],
    ids=["same-bar", "another-bar", "said-done", "a-day-later"],
)
def test_runs_with_no_header_between_them_are_told_apart(log, tmp_path):
    assert [run["step_seconds"] for run in write(tmp_path, log)["runs"]] == pytest.approx([0.5, 2], rel=0.05)


def test_a_job_started_again_is_no_baseline_for_itself(tmp_path):
    assert write(tmp_path, dated(0, 0.5) + dated(86400, 0.5))["verdict"] == "undecided"


@pytest.mark.parametrize(("label", "line"), [("", "epoch {} loss 2.1\n"), ("Epoch {}, loss 2.1: ", "")])
def test_a_bar_that_keeps_up_with_the_epochs_counts_them(label, line, tmp_path):
    log = "".join(redraw(n, 40, 6 * n, 6, label.format(n)) + line.format(n) for n in range(30))
    (run,) = write(tmp_path, log)["runs"]
    assert (run["step_seconds"], run["epoch_seconds"]) == (None, pytest.approx(6))


@pytest.mark.parametrize(
    "log",
    [
        lines(lambda n: f"[epoch:{n}/9] [loss:2.1] [Time:[{stamp(99 * n)}]]", range(1, 6)),
        "Epoch  gpu_mem  box  cls  total\n" + lines(lambda n: f"{n}/9  7.9G  0.09  0.02  0.11", range(4)),
    ],
    ids=["date", "total-of-the-losses"],
)
def test_no_epoch_is_made_up(log, tmp_path):
    assert [run["epoch_seconds"] for run in write(tmp_path, "world size: 2\n" + log)["runs"]] == [None]


def test_a_share_is_no_time(tmp_path):
    (run,) = write(tmp_path, lines(lambda n: f"step {n} loss 2.1 time 5.0s data 2.5%"))["runs"]
    assert (run["step_seconds"], run["data_seconds"]) == (pytest.approx(5), None)


def test_a_step_that_grows_is_no_clock(tmp_path):
    (run,) = write(tmp_path, lines(lambda n: f"step {n} loss 2.1 time {0.4 + n / 1050:.3f}s"))["runs"]
    assert run["step_seconds"] == pytest.approx(0.5, rel=0.01)


def test_an_epochs_time_may_be_a_clock(tmp_path):
    (run,) = write(tmp_path, lines(lambda n: f"epoch {n} loss 2.1 time {45.0 * n + 5}s", range(1, 9)))["runs"]
    assert run["epoch_seconds"] == pytest.approx(45)


def test_a_rounded_counter_makes_no_line_of_an_epoch(tmp_path):
    (run,) = write(tmp_path, lines(lambda n: f"step:{n}K ep:{n} loss:2.1 time:0.490 data_s:0.010"))["runs"]
    assert (run["step_seconds"], run["epoch_seconds"]) == (pytest.approx(0.49), None)


def test_every_source_is_kept(tmp_path):
    log = lines(lambda n: f"{stamp(n / 2)} step {n}/900 loss 2.1 time 0.48s eta {(900 - n) // 2}s") + summary(0.625)
    (run,) = write(tmp_path, log)["runs"]
    readings = [(reading["gauge"], round(reading["seconds"], 3)) for reading in run["step"]["readings"]]
    assert readings == [("printed", 0.48), ("timestamps", 0.5), ("eta", 0.5), ("summary", 0.625)]


DISPUTED = lines(lambda n: f"{stamp(2 * n)} step {n} loss 2.1 time 0.50s data 0.01s owner=zq81xk")


def test_a_disputed_step_is_not_healthy_and_shows_both_lines(tmp_path):
    report = write(tmp_path, DISPUTED)
    validator().validate(report)
    assert report["verdict"] == "undecided"
    assert [line["line"] for line in report["runs"][0]["step"]["dispute"]] == [1, 20]
    text = " ".join(paceline("diagnose", ".", cwd=tmp_path).stdout.decode().split())
    assert "2.00 s by the timestamps, and 0.500 s by the loop's own figure" in text
    assert "train.log:1 " in text and "train.log:20 " in text
    assert "zq81xk" not in json.dumps(write(tmp_path, DISPUTED, "--redact"))


def test_a_disputed_step_supports_no_cause(tmp_path):
    log = lines(lambda n: f"{stamp(n / 2)} step {n} loss 2.1 time 1.00s data 0.40s")
    (finding,) = blamed(write(tmp_path, log))
    assert (finding["id"], finding["confidence"], finding["lost_share"]) == ("input-bound", "suspect", None)
    assert {quote["line"] for quote in finding["evidence"]} == {1, 20}
    assert blamed(write(tmp_path, log, "--step", "0.5s"))[0]["confidence"] == "cause"


def test_a_disputed_step_supports_no_comparison(tmp_path):
    report = write(tmp_path, {"old.log": loop(0.5), "new.log": DISPUTED})
    assert (blamed_ids(report), report["comparisons"][0]["speedup"]) == ([], None)


def test_a_summary_shorter_than_the_steps_disputes_them(tmp_path):
    (run,) = write(tmp_path, loop(2.0) + summary(0.5))["runs"]
    assert [line["line"] for line in run["step"]["dispute"]] == [20, 21]


def test_updates_and_micro_batches_compare_by_their_samples(tmp_path):
    settings = "world size: 2\nper_device_train_batch_size: 8\ngradient_accumulation_steps: 4\n"
    report = write(
        tmp_path,
        {
            "old.log": settings + bar(100, 0.5, "Epoch 0: ", ", v_num=0"),
            "new.log": settings + "Total optimization steps = 25\n" + bar(25, 2),
        },
    )
    assert {run["step"]["unit"]: run["samples_per_second"] for run in report["runs"]} == {
        "micro-batch": pytest.approx(32),
        "update": pytest.approx(32),
    }
    assert blamed_ids(report) == []


@pytest.mark.parametrize(
    ("step", "baseline", "confidence"), [(1.5, False, ["cause"]), (1.1, False, []), (1.1, True, ["suspect"])]
)
def test_a_transfer_longer_than_its_step_proves_nothing(step, baseline, confidence, tmp_path):
    files = {"2gpu_2nodes.log": loop(step)} | ({"1gpu.log": loop(0.3)} if baseline else {})
    report = write(tmp_path, files, "--params", "42.2M", "--link", "1gbit")  # 1.35 s of link.
    assert [found["confidence"] for found in blamed(report) if found["id"] == "slow-network"] == confidence
    assert any("1.35 s on it" in question for question in report["next_steps"]) == (step < 1.35)


HISTORY = "".join(json.dumps({"loss": 2.1, "step": step}) + "\n" for step in (20, 40, 60))


@pytest.mark.parametrize(
    ("files", "runs"),
    [
        ({"train.log": bar(60, 0.5), "results.txt": summary(0.52)}, 1),
        ({"train.log": bar(60, 0.5), "out/history.jsonl": HISTORY}, 1),
        ({"checkpoint-40/history.jsonl": HISTORY[:50], "checkpoint-60/history.jsonl": HISTORY}, 1),
        ({"train.log": bar(60, 0.5), "results.txt": summary(0.8)}, 2),
        ({"a/train.log": bar(60, 0.5), "b/results.txt": summary(0.52)}, 2),
        ({"seed1.log": loop(0.5), "seed2.log": loop(0.51)}, 2),
    ],
)
def test_a_run_seen_through_several_files_counts_once(files, runs, tmp_path):
    assert len(write(tmp_path, files)["runs"]) == runs


@pytest.mark.parametrize(
    ("one", "eight", "are_alike"),
    [
        (("vit_1gpu.log", loop(0.5)), ("vit_8gpu.log", loop(4)), True),
        (("vit_1gpu.log", loop(0.5)), ("bert_8gpu.log", loop(4)), False),
        (("resnet50_1gpu.log", loop(0.5)), ("resnet152_8gpu.log", loop(4)), False),
        (("1gpu.log", "Total params: 25M\n" + loop(0.5)), ("8gpu.log", "Total params: 340M\n" + loop(4)), False),
        (("1gpu.log", lines(imagenet, range(1, 99, 10))), ("8gpu.log", loop(4)), False),
        (
            ("1gpu.log", lines(lambda n: f"step {n} loss 2.1 top_one 3.1 top_five 9.2 scale 1.0 time 0.5s")),
            ("8gpu.log", lines(lambda n: f"step {n} mlm_loss 2.1 perplexity 8.1 tokens 9.0 norm 1.0 time 4.0s")),
            False,
        ),
    ],
)
def test_runs_are_compared_only_where_they_do_the_same_work(one, eight, are_alike, tmp_path):
    report = write(tmp_path, dict([one, eight]))
    assert blamed_ids(report) == (["poor-scaling"] if are_alike else [])
    assert any("not compared" in decision for decision in report["decisions"]) != are_alike


@pytest.mark.parametrize(
    ("name", "size"), [("batch_4_gpu_8", 8), ("bs32_gpu8", 8), ("ngpu6", 6), ("lr3_4gpu", 4), ("gpu2", None)]
)
def test_the_gpus_in_a_name(name, size, tmp_path):
    assert write(tmp_path, {f"{name}.log": loop(0.5)})["runs"][0]["world_size"] == size


def test_a_figure_that_runs_into_a_host_name_makes_no_host(tmp_path):
    log = "".join(f"box:{7 + rank}:9 [0] NCCL INFO comm 0x1 rank {rank} nranks 2 - Init COMPLETE\n" for rank in (0, 1))
    assert write(tmp_path, log + "loss 0.25box:7:9 [0] NCCL INFO Connected all rings\n")["runs"][0]["hosts"] == 1


@pytest.mark.parametrize("period", [128, 200])
def test_thinning_does_not_lock_onto_a_periodic_slow_step(period, tmp_path):
    line = " iteration {}/ 90000 | consumed samples: 8 | elapsed time per iteration (ms): {:.1f} | lm loss: 2.5 |\n"
    steps = range(1, 40001)
    (tmp_path / "a.log").write_text("".join(line.format(n, 21000 if n % period == 1 else 1000) for n in steps))
    (run,) = report_of("diagnose", tmp_path)["runs"]
    assert run["step_seconds"] == pytest.approx(1 + 20 / period, rel=0.1)


def test_a_meter_with_no_total(tmp_path):
    line = "Epoch: [{}][{}]\tTime 0.700 (0.700)\tData 0.001 (0.001)\tLoss 3.9 (3.9)\n"
    (tmp_path / "a.log").write_text("".join(line.format(epoch, n) for epoch in range(5) for n in (0, 50, 100)))
    (run,) = report_of("diagnose", tmp_path)["runs"]
    assert (run["step_seconds"], run["epoch_seconds"]) == (pytest.approx(0.7), None)


def test_a_wide_gap_between_runs_of_unknown_size_is_no_health(tmp_path):
    files = {name: lines(lambda n, s=s: f"step={n} loss=2.5 time={s}s") for name, s in (("a.log", 30), ("b.log", 1))}
    report = write(tmp_path, files)
    assert (report["comparisons"][0]["speedup"], report["verdict"]) == (pytest.approx(30), "undecided")
