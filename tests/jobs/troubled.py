"""A loop with the trouble that its first argument names, for as many steps as the second. Sleeps stand in for work."""

import os
import random
import sys
import time
from pathlib import Path

import torch
import torch.distributed as dist
from torch import nn
from torch.utils.data import DataLoader

TROUBLE, STEPS = sys.argv[1], int(sys.argv[2])
RANK = int(os.environ.get("RANK", "0"))
WORK = 0.05
LONG_BATCHES = random.Random(RANK).choices([False, True], weights=[2, 1], k=STEPS + 1)


class Network(nn.Module):
    def __init__(self):
        super().__init__()
        self.table, self.attention, self.head = nn.Embedding(50, 8), nn.MultiheadAttention(8, 1), nn.Linear(8, 50)

    def forward(self, ids, seconds):
        time.sleep(seconds)
        vectors = self.table(ids)
        return self.head(self.attention(vectors, vectors, vectors)[0]).mean()


def seconds_of(step):
    return {
        "slower": 2 * WORK,
        "drift": WORK * (1 + 5 * step / STEPS),
        "cliff": 5 * WORK if step > STEPS / 2 else WORK,
        "slow-start": 7 * WORK if step <= STEPS * 0.4 else WORK,
        "uneven": 7 * WORK if LONG_BATCHES[step] else WORK,
    }.get(TROUBLE, WORK)


def loader_of(batches, **options):
    return DataLoader(torch.ones(4 * batches, 6, dtype=torch.int64), 4, **options)


def batches():
    if TROUBLE != "slow-workers":
        yield from loader_of(STEPS)
        return
    loader = loader_of(STEPS // 4, num_workers=1, worker_init_fn=lambda _: time.sleep(1))
    for _ in range(4):
        yield from loader


def write_to_slow_disk():
    if TROUBLE == "safetensors":
        save_file({"head": network.head.weight.detach()}, "model.safetensors")
    else:
        torch.save(network.state_dict(), "model.pt")
    time.sleep(1)


def report_metrics():
    time.sleep(2)


def save_checkpoint():
    time.sleep(1)


def mix_up():
    time.sleep(3 * WORK)


def after_step(step):
    if TROUBLE in ("checkpoint", "safetensors") and step % 10 == 0 and RANK == 0:
        write_to_slow_disk()
    if TROUBLE == "own-saver" and step % 10 == 0:
        save_checkpoint()
    if TROUBLE == "distributed-checkpoint" and step % 10 == 0:
        checkpoint.save(network.state_dict(), checkpoint_id=f"step-{step}")
        time.sleep(1)
    if TROUBLE in ("evaluation", "evaluation-by-hand") and step % 10 == 0:
        with torch.no_grad():
            for ids in loader_of(10) if TROUBLE == "evaluation" else [torch.ones(4, 6, dtype=torch.int64)] * 10:
                network(ids, 0.1)
    if TROUBLE == "hiccups" and step in (13, 31) and RANK == 1:
        report_metrics()
    while TROUBLE == "hang" and step == 20 and RANK == 1 and not Path("go-on").exists():
        time.sleep(0.1)
    if TROUBLE == "augmentation":
        mix_up()
    if TROUBLE == "leak" or (TROUBLE == "cache" and step <= STEPS / 2):
        kept.append(b"x" * 10_000_000)
    if TROUBLE == "crash" and step == STEPS:
        raise RuntimeError("a bug")


def train_and_evaluate():
    for step, ids in enumerate(batches(), 1):
        loss = model(ids, seconds_of(step))
        (loss * float("nan") if TROUBLE == "nan" and step > 10 else loss).backward()
        optimizer.step()
        optimizer.zero_grad()
        after_step(step)


if TROUBLE == "safetensors":
    from safetensors.torch import save_file
if TROUBLE == "distributed-checkpoint":
    from torch.distributed import checkpoint
torch.set_num_threads(1)
model = network = Network()
if "RANK" in os.environ:
    dist.init_process_group("gloo")
    model = nn.parallel.DistributedDataParallel(network)
optimizer, kept = torch.optim.SGD(model.parameters(), lr=0.01), []
train_and_evaluate()
if "RANK" in os.environ:
    dist.destroy_process_group()
