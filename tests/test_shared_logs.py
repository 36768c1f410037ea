"""Endings in a log that several jobs or commands write to, and a script's own last words."""

import pytest
from support import blamed_ids, report_of

OPENING = "Loaded module: cuda/12.4\nstarting the experiment on gpu-a\n"
STEPS = "".join(f"step={step} loss=3.1 time=1.0s\n" for step in range(10, 60, 10))
ALL_STEPS = "".join(f"step {step}/50 loss=3.1 time=1.0s\n" for step in range(10, 60, 10))
RANK_EXITS = "ERROR:torch.distributed.elastic.multiprocessing.api:failed (exitcode: 1) local_rank: 0 (pid: 7)\n"
TIME_LIMIT = "slurmstepd: error: *** JOB 7001 ON gpu-a CANCELLED AT 2025-03-10T09:30:02 DUE TO TIME LIMIT ***\n"
CHATTER = "reading another shard\n"


def diagnose(text):
    return report_of("diagnose", "-", input=text.encode())


def raises(error, script="train.py", line=90):
    return f'Traceback (most recent call last):\n  File "{script}", line {line}, in <module>\n    main()\n{error}\n'


def lsf_report(status):
    return (
        f"Sender: LSF System <lsf@gpu-a>\nYour job looked like:\n\npython train.py --lr 1\n\n{status}\n"
        "The output (if any) is above this job summary.\n"
    )


def epochs(done, last_step=40):
    return "".join(
        f"Epoch [{epoch}/5] Step [{step}/40] loss=3.1 time=1.0s\n"
        for epoch in range(1, done + 1)
        for step in range(10, (last_step if epoch == done else 40) + 1, 10)
    )


def detectron2(eta):
    steps = "".join(
        f"d2.utils.events INFO:  eta: {eta}  iter: {step}  total_loss: 1.8  time: 0.28  data_time: 0.01\n"
        for step in (19, 39, 59)
    )
    return steps + "d2.engine.hooks INFO: Total training time: 0:00:21 (0:00:00 on hooks)\n"


OLD = raises("KeyError: 'old'")
NEW = raises("ValueError: new")
PEAK = "slurmstepd: error: Exceeded step memory limit at some point.\n"
NO_MEMORY = "CUDA out of memory. Tried to allocate 2.00 GiB"
CAUGHT = f"Could not score this batch: {NO_MEMORY}\n"
HANDLED = NEW.replace("<module>", "run")
ENDINGS = {
    "a peak of memory": (ALL_STEPS + PEAK, "finished", None),
    "a peak of memory and a kill": (STEPS + "run.sh: line 4: 71 Killed  python train.py\n" + PEAK, "killed", None),
    "a request fails": (HANDLED.replace("train.py", "/v/site-packages/flask/app.py"), "unknown", None),
    "a server does not start": (NEW.replace("train.py", "/v/site-packages/flask/app.py"), "failed", "ValueError"),
    "a late rank only opens": ("world_size=2\n" + OPENING + OLD + OPENING, "failed", "KeyError"),
    "opens again": (OPENING + OLD + OPENING + NEW, "failed", "ValueError"),
    "an error comes back": (OPENING + NEW + OPENING + OLD + OPENING + NEW, "failed", "ValueError"),
    "edited script": (OLD + raises("ValueError: new", line=94), "failed", "ValueError"),
    "after Ctrl-C": (raises("KeyboardInterrupt") + CHATTER * 25 + NEW, "failed", "ValueError"),
    "after a time limit": (OPENING + TIME_LIMIT + OPENING + NEW, "failed", "ValueError"),
    "then a time limit": (OPENING + OLD + OPENING + TIME_LIMIT, "killed", None),
    "resubmitted": (OPENING + TIME_LIMIT + OPENING + CHATTER * 120, "unknown", None),
    "wandb's thread": (STEPS + raises("wandb.sdk.lib.ClosedError").replace("<module>", "run"), "unknown", None),
    "resumed": (OPENING + TIME_LIMIT + OPENING + STEPS, "unknown", None),
    "output after Ctrl-C": (raises("KeyboardInterrupt") + CHATTER * 120, "unknown", None),
    "output after bad flags": ("train.py: error: unrecognized arguments: -x\n" + CHATTER * 120, "unknown", None),
    "two ranks": (OLD + NEW, "failed", "KeyError"),
    "late rank": (OPENING + OLD + OPENING + NEW + RANK_EXITS, "failed", "KeyError"),
    "late peer": (OPENING + OLD + OPENING + raises("RuntimeError: Connection reset by peer"), "failed", "KeyError"),
    "next command": (OPENING + OLD + OPENING + raises("OSError: no model", "score.py"), "failed", "KeyError"),
    "the script's own rank": (STEPS + "Process Process-1:\n" + NEW.replace("<module>", "run"), "failed", "ValueError"),
    "traced tool": (
        f"+ python check.py\n{raises('KeyError: 1', 'check.py')}+ python train.py\n{ALL_STEPS}",
        "finished",
        None,
    ),
    "LSF": (STEPS + lsf_report("Successfully completed."), "finished", None),
    "training time": (STEPS + "Training time: 6.9 min\n", "finished", None),
    "time of each epoch": (epochs(1) + "Training time: 6.9 min\n", "unknown", None),
    "the next model trains": (
        ("Starting training\n" + CHATTER * 20 + "Training complete\n") * 2 + "Starting training\n",
        "unknown",
        None,
    ),
    "each model is trained": (("Starting training\n" + CHATTER * 20 + "Training complete\n") * 2, "finished", None),
    "pretraining": (STEPS + "INFO - Pretraining completed successfully!\n", "finished", None),
    "detectron2 is done": (detectron2("0:00:00"), "finished", None),
    "detectron2 is interrupted": (detectron2("4:10:00"), "unknown", None),
    "said twice": (STEPS + "train done\n" * 2, "unknown", None),
    "saved at the end": (epochs(5) + "Model saved\n", "finished", None),
    "saved in the last epoch": (epochs(5, 30) + "Model saved\n", "unknown", None),
    "saved by one of several ranks": ("world_size=2\n" + epochs(5) + "Model saved\n", "unknown", None),
    "stops at the last step": (epochs(5), "unknown", None),
}


@pytest.mark.parametrize("name", ENDINGS)
def test_the_last_ending(name):
    text, outcome, error = ENDINGS[name]
    (run,) = diagnose(text)["runs"]
    assert (run["outcome"], (run["failure"] or {}).get("error")) == (outcome, error)


def test_a_log_that_only_opens_again_tells_the_earlier_failure_as_a_suspect():
    report = diagnose(OPENING + OLD + OPENING)
    summary = report["summary"]
    assert summary.startswith("An earlier job") and "KeyError" in summary and "opens again at line 8" in summary
    assert (report["runs"][0]["outcome"], report["verdict"]) == ("unknown", "undecided")
    assert [finding["confidence"] for finding in report["findings"]] == ["suspect"]


@pytest.mark.parametrize(
    ("text", "outcome", "confidences"),
    [
        (CAUGHT, "unknown", ["suspect"]),
        (CAUGHT + CHATTER * 120, "unknown", []),
        (CAUGHT + CHATTER * 120 + RANK_EXITS, "failed", ["cause"]),
        (CAUGHT + HANDLED.replace("ValueError: new", f"RuntimeError: {NO_MEMORY}"), "failed", ["cause"]),
    ],
    ids=["caught", "outlived", "a rank exits", "logged and raised"],
)
def test_gpu_memory_is_a_cause_only_where_it_ended_the_job(text, outcome, confidences):
    report = diagnose(STEPS + text)
    assert report["runs"][0]["outcome"] == outcome
    assert [finding["confidence"] for finding in report["findings"] if finding["id"] == "cuda-fault"] == confidences


def test_a_run_that_another_follows_keeps_its_outcome():
    job = OPENING + "Setting OMP_NUM_THREADS environment variable for each process to be 1\n" + STEPS + TIME_LIMIT
    assert [run["outcome"] for run in diagnose(job * 2)["runs"]] == ["killed", "killed"]


def test_of_several_failed_runs_the_last_is_told():
    report = diagnose(OLD + lsf_report("Exited with exit code 1.") + NEW + lsf_report("Exited with exit code 1."))
    assert [run["failure"]["error"] for run in report["runs"]] == ["KeyError", "ValueError"]
    assert report["summary"].startswith("The job failed") and "ValueError" in report["summary"]


def test_a_failure_before_a_finished_run_is_an_earlier_jobs():
    text = OLD + lsf_report("Exited with exit code 1.") + STEPS + lsf_report("Successfully completed.")
    summary = diagnose(text)["summary"]
    assert summary.startswith("An earlier job failed") and summary.endswith("finished.")


def test_a_job_that_lsf_cancelled_gets_advice_for_lsf():
    report = diagnose(STEPS + lsf_report("TERM_OWNER: job killed by owner.\nExited with exit code 130."))
    assert blamed_ids(report) == ["killed"] and "bhist" in str(report) and "sacct" not in str(report)
