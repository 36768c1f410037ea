"""Rewrites tests/trackers with the real writers. It needs wandb, which runs offline, and tensorboardX."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from tensorboardX import SummaryWriter
from tensorboardX.summary import hparams

OUT = Path(__file__).resolve().parents[1] / "trackers"
START = 1_772_359_200
ARGUMENTS = {"per_device_train_batch_size": 8, "gradient_accumulation_steps": 2, "hub_token": "Zq9MadeUpSecret"}
CLOSING = {"train_runtime": 51.0, "train_samples_per_second": 125.49, "train_steps_per_second": 1.961}

OPENING = f"""
import sys, wandb
settings = wandb.Settings(x_disable_meta=True, x_disable_stats=True, x_disable_machine_info=True, host="node-a")
config = {{**{ARGUMENTS}, "env": {{"num_workers": 77, "HOME": "Zq9MadeUpSecret"}}, "notes": "x" * 40_000}}
run = wandb.init(mode="offline", config=config, settings=settings)
def log(seconds, row, **options):
    run.log({{**row, "_timestamp": {START} + seconds}}, **options)
"""
TRAINING = """
for step in range(10, 101, 10):
    print({"loss": 1 / step})
    log(step / 2, {"train/loss": 1 / step, "train/global_step": step})
"""
WANDB_JOBS = {
    "finished": TRAINING + f"run.summary.update({CLOSING})",
    "failed": TRAINING + "raise ValueError('the labels are empty')",
    "interrupted": TRAINING + "raise KeyboardInterrupt",
    "own-steps": "for step in range(0, 500, 50): log(step / 4, {'loss': 1}, step=step)",
    "samples": "for step in range(0, 6400, 640): log(step / 4, {'loss': 1}, step=step)",
    "calls": "for call in range(10): log(30 * call, {'loss': 1})",
    "epochs": "for epoch in range(10): log(30 * epoch, {'loss': 1, 'epoch': epoch})",
}


def write_wandb(name: str, job: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        variables = {"PATH": os.environ["PATH"], "HOME": folder, "WANDB_ERROR_REPORTING": "false"}
        source = OPENING + job if name == "finished" else OPENING.replace("40_000", "4") + job
        subprocess.run([sys.executable, "-"], input=source, text=True, cwd=folder, env=variables, check=False)
        (file,) = Path(folder).glob("wandb/offline-*/*.wandb")
        shutil.copy(file, OUT / f"{name}.wandb")


def trainer(writer: SummaryWriter) -> None:
    writer.add_text("args", json.dumps(ARGUMENTS, indent=2))
    writer.add_text("sample", "Zq9MadeUpSecret")
    for step in range(10, 101, 10):
        for tag in ("train/loss", "train/epoch"):
            writer.add_scalar(tag, 1, step, START + step / 2)
    for tag, value in CLOSING.items():
        writer.add_scalar(f"train/{tag}", value, 100, START + 51)


def megatron(writer: SummaryWriter) -> None:
    for name, value in {"world_size": 16, "global_batch_size": 256, "train_iters": 20}.items():
        writer.add_text(name, str(value))
    for step in range(1, 21):
        writer.add_scalar("lm loss vs samples", 1, 256 * step, START + 12 * step)
        writer.add_scalar("lm loss", 1, step, START + 12 * step)


def lightning(writer: SummaryWriter) -> None:
    for summary in hparams({"samples_per_gpu": 32, "num_nodes": 2, "num_gpus": 4}, {"hp_metric": -1}):
        writer.file_writer.add_summary(summary)
    for step in range(49, 500, 50):
        writer.add_scalar("train_loss", 1, step, START + step / 5)


def each_half_minute(*tags: str):
    return lambda writer: [writer.add_scalar(tag, 1, n, START + 30 * n) for n in range(10) for tag in tags]


EVENT_JOBS = {
    "trainer": trainer,
    "megatron": megatron,
    "lightning": lightning,
    "epochs": each_half_minute("Loss/train", "Loss/val"),
    "unclear": each_half_minute("loss"),
}


def write_events(name: str, job) -> None:
    with tempfile.TemporaryDirectory() as folder:
        with SummaryWriter(folder) as writer:
            job(writer)
        (file,) = Path(folder).iterdir()
        shutil.copy(file, OUT / f"{name}.tfevents")


if __name__ == "__main__":
    OUT.mkdir(exist_ok=True)
    for name, job in WANDB_JOBS.items():
        write_wandb(name, job)
    for name, job in EVENT_JOBS.items():
        write_events(name, job)
