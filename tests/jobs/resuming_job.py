"""Trains under HF Trainer, accelerate and Lightning: straight through, and again from a checkpoint halfway.

Usage: resuming_job.py FOLDER PORT. It forks its two ranks, each a host of its own, so that they share the imports.
"""

import os
import sys
from pathlib import Path

import accelerate
import lightning
import tiny
import torch
import torch.distributed as dist
from lightning.pytorch.plugins.environments import TorchElasticEnvironment
from torch.nn.functional import cross_entropy
from torch.utils.data import DataLoader
from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainerCallback, TrainingArguments

FOLDER = Path(sys.argv[1])
STEPS = 8
HALF = STEPS // 2


def language_model():
    torch.manual_seed(0)
    config = GPT2Config(vocab_size=256, n_positions=16, n_embd=128, n_layer=2, n_head=2, bos_token_id=0, eos_token_id=0)
    return GPT2LMHeadModel(config)


def trainer(model, resumes):
    steps = []

    class Counter(TrainerCallback):
        def on_step_end(self, args, state, control, **_):
            steps.append(state.global_step)

    arguments = TrainingArguments(
        FOLDER / f"trainer-{resumes}",
        use_cpu=True,
        ddp_backend="gloo",
        max_steps=STEPS,
        save_steps=HALF,
        per_device_train_batch_size=2,
        gradient_accumulation_steps=2,
        optim="sgd",
        learning_rate=tiny.LEARNING_RATE,
        disable_tqdm=True,
        dataloader_pin_memory=False,
    )
    texts = [{"input_ids": tokens, "labels": tokens} for tokens in torch.randint(256, (8 * STEPS, 16))]
    checkpoint = str(FOLDER / "trainer-False" / f"checkpoint-{HALF}") if resumes else None
    Trainer(model, arguments, train_dataset=texts, callbacks=[Counter()]).train(checkpoint)
    return len(steps)


def accelerator(model, resumes):
    engine = accelerate.Accelerator(cpu=True)
    optimizer = torch.optim.SGD(model.parameters(), lr=tiny.LEARNING_RATE, momentum=0.9)
    loader = DataLoader(tiny.make_dataset(STEPS), batch_size=tiny.BATCH_SIZE)
    ddp, optimizer, loader = engine.prepare(model, optimizer, loader)
    if resumes:
        engine.load_state(FOLDER / "accelerate")
        loader = engine.skip_first_batches(loader, HALF)
    for step, (inputs, targets) in enumerate(loader, 1):
        optimizer.zero_grad()
        engine.backward(cross_entropy(ddp(inputs), targets))
        optimizer.step()
        if step == HALF and not resumes:
            engine.save_state(FOLDER / "accelerate")
    return step


class Classifier(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.network, self.steps = tiny.make_model(), 0

    def training_step(self, batch, index):
        self.steps += 1
        return cross_entropy(self.network(batch[0]), batch[1])

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=tiny.LEARNING_RATE, momentum=0.9)


def fit(model, resumes):
    saver = lightning.pytorch.callbacks.ModelCheckpoint(FOLDER / "lightning", "{epoch}", save_top_k=-1)
    lightning.Trainer(
        accelerator="cpu",
        devices=1,
        num_nodes=tiny.RANKS,
        strategy="ddp",
        plugins=TorchElasticEnvironment(),
        callbacks=saver,
        max_epochs=2,
        logger=False,
        enable_model_summary=False,
        enable_progress_bar=False,
    ).fit(
        model,
        DataLoader(tiny.make_dataset(HALF), batch_size=tiny.BATCH_SIZE),
        ckpt_path=FOLDER / "lightning" / "epoch=0.ckpt" if resumes else None,
    )
    return model.steps


FRAMEWORKS = {
    "trainer": (language_model, trainer),
    "accelerate": (tiny.make_model, accelerator),
    "lightning": (Classifier, fit),
}


def values_of(model):
    return torch.nn.utils.parameters_to_vector(model.parameters()).detach()


def run_rank(rank):
    place = {"RANK": rank, "GROUP_RANK": rank, "LOCAL_RANK": 0, "WORLD_SIZE": tiny.RANKS, "LOCAL_WORLD_SIZE": 1}
    os.environ.update({name: str(value) for name, value in place.items()})
    os.environ.update(MASTER_ADDR="127.0.0.1", MASTER_PORT=sys.argv[2])
    results = {}
    for name, (build, train) in FRAMEWORKS.items():
        for resumes in (False, True):
            start = values_of(model := build())
            results[name, resumes] = {"steps": train(model, resumes), "update": values_of(model) - start}
            dist.barrier()
    torch.save(results, FOLDER / f"rank-{rank}.pt")
    tiny.let_gloo_finish()


if __name__ == "__main__":
    torch.multiprocessing.start_processes(run_rank, nprocs=tiny.RANKS, start_method="fork")
