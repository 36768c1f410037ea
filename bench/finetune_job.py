"""One rank of a job of bench/quality: fine-tunes distilgpt2 on Python's source under the Hugging Face Trainer.

Its arguments and output are those of quality_job.py, with the length in steps.
"""

from __future__ import annotations

import json
import sys
import sysconfig
import tempfile
from pathlib import Path
from typing import Any

from transformers import AutoModelForCausalLM, AutoTokenizer, Trainer, TrainingArguments

MODEL = Path("build/distilgpt2")  # scripts/lib.sh downloads it.
CONTEXT = 64
HELD_OUT = 64


def samples() -> list[dict[str, Any]]:
    files = sorted(Path(sysconfig.get_path("stdlib")).glob("[a-c]*.py"))
    ids = AutoTokenizer.from_pretrained(MODEL)("".join(file.read_text() for file in files)).input_ids
    windows = (ids[start : start + CONTEXT] for start in range(0, len(ids) - CONTEXT, CONTEXT))
    return [{"input_ids": window, "labels": window} for window in windows]


def main(seeds: int, steps: int) -> None:
    data = samples()
    stride = len(data) // HELD_OUT
    for seed in range(seeds):
        with tempfile.TemporaryDirectory() as folder:
            arguments = TrainingArguments(
                folder,
                use_cpu=True,
                ddp_backend="gloo",
                ddp_find_unused_parameters=False,
                max_steps=steps,
                per_device_train_batch_size=2,
                learning_rate=1e-4,
                seed=seed,
                save_strategy="no",
                report_to=[],
            )
            training = [sample for number, sample in enumerate(data) if number % stride]
            trainer = Trainer(AutoModelForCausalLM.from_pretrained(MODEL), arguments, train_dataset=training)
            seconds = trainer.train().metrics["train_runtime"]
            print(json.dumps([(seconds, trainer.evaluate(data[::stride])["eval_loss"])]), flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[3:]))
