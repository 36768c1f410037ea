"""One rank of `bench/sharded trainer`: tunes distilgpt2 with LoRA under the Hugging Face Trainer and ZeRO stage 3.

Rank 0 prints the mean of the later steps, what its host sent in each, and the held-out loss.
"""

from __future__ import annotations

import os
import tempfile
import time
from typing import Any

os.environ["DS_ACCELERATOR"] = "cpu"

import deepspeed
import torch
from finetune_job import MODEL, samples
from peft import LoraConfig, get_peft_model
from split import sent_bytes
from transformers import AutoModelForCausalLM, Trainer, TrainerCallback, TrainingArguments, set_seed

STEPS, SETTLING_STEPS = 4, 2


class Meter(TrainerCallback):
    def __init__(self) -> None:
        self.readings: list[tuple[int, float]] = []

    def on_step_end(self, args: Any, state: Any, control: Any, **_options: Any) -> None:
        if state.global_step in (SETTLING_STEPS, STEPS):
            self.readings.append((sent_bytes(), time.perf_counter()))


def main(folder: str) -> None:
    deepspeed.ops.__compatible_ops__["deepspeed_shm_comm"] = False  # It would be compiled, and only inference uses it.
    automatic = ("reduce_bucket_size", "stage3_prefetch_bucket_size", "stage3_param_persistence_threshold")
    # The last two are scaled down, or so small a model would stay gathered.
    zero = {
        "stage": 3,
        **dict.fromkeys(automatic, "auto"),
        "stage3_max_live_parameters": 1e7,
        "stage3_max_reuse_distance": 1e7,
    }
    batches = dict.fromkeys(("train_micro_batch_size_per_gpu", "gradient_accumulation_steps"), "auto")
    arguments = TrainingArguments(
        folder,
        deepspeed={"zero_optimization": zero, **batches},
        max_steps=STEPS,
        per_device_train_batch_size=1,
        gradient_accumulation_steps=2,
        learning_rate=1e-3,
        save_strategy="no",
        report_to=[],
    )
    set_seed(0)
    model = get_peft_model(AutoModelForCausalLM.from_pretrained(MODEL), LoraConfig(fan_in_fan_out=True))
    data, meter = samples(), Meter()
    trainer = Trainer(model, arguments, train_dataset=data[8:], callbacks=[meter])
    trainer.train()
    held_out = torch.tensor([sample["input_ids"] for sample in data[:8]])
    with torch.no_grad():  # The Trainer's own evaluation cannot gather its results under DeepSpeed on CPUs.
        loss = model.eval()(input_ids=held_out, labels=held_out).loss.item()
    if trainer.is_world_process_zero():
        sent, seconds = ((last - first) / (STEPS - SETTLING_STEPS) for first, last in zip(*meter.readings))
        print(f"sent {sent:.0f}\nstep {seconds}\nloss {loss}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(scratch)
