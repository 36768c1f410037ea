"""The Hugging Face Trainer on a tiny GPT-2, with four micro-batches in an update and an evaluation every third."""

import json

import torch
from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainingArguments

model = GPT2LMHeadModel(GPT2Config(vocab_size=64, n_positions=16, n_embd=16, n_layer=1, n_head=1))
samples = [{"input_ids": torch.ones(16, dtype=torch.int64), "labels": torch.ones(16, dtype=torch.int64)}] * 200
arguments = TrainingArguments(
    "output",
    use_cpu=True,
    report_to="none",
    max_steps=12,
    per_device_train_batch_size=2,
    gradient_accumulation_steps=4,
    eval_strategy="steps",
    eval_steps=3,
    save_steps=3,
    disable_tqdm=True,
)
Trainer(model, arguments, train_dataset=samples, eval_dataset=samples[:40]).train()
print(json.dumps({"weights": model.num_parameters() - model.transformer.wpe.weight.numel()}))
