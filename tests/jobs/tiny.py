"""The model and data of every job in this folder: one epoch is 20 steps of 8 samples on each of two ranks."""

import hashlib
import sys
import time

import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset

RANKS = 2
STEPS = 20
VALIDATION_STEPS = 4
BATCH_SIZE = 8
FEATURES = 64
CLASSES = 4
LEARNING_RATE = 0.05


def make_model():
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(FEATURES, 512), nn.ReLU(), nn.Linear(512, 512), nn.ReLU(), nn.Linear(512, CLASSES))


def make_dataset(steps=STEPS):
    inputs = torch.randn(steps * BATCH_SIZE * RANKS, FEATURES, generator=torch.Generator().manual_seed(steps))
    return TensorDataset(inputs, inputs[:, :CLASSES].argmax(1))


def let_gloo_finish():
    """On a busy machine, its thread may let go of the last tensor while Python is ending, which aborts the process."""
    time.sleep(0.2)


def report(model):
    """Prints `rank 0 of 2: parameters <digest>`. Ranks that really exchanged gradients print the same digest."""
    digest = hashlib.sha256(b"".join(p.detach().numpy().tobytes() for p in model.parameters())).hexdigest()[:16]
    # One write, so that the ranks' lines cannot interleave.
    sys.stdout.write(f"rank {dist.get_rank()} of {dist.get_world_size()}: parameters {digest}\n")
    sys.stdout.flush()
    let_gloo_finish()


def train():
    """Runs one epoch of plain DDP in the default process group."""
    dataset = make_dataset()
    loader = DataLoader(dataset, batch_size=BATCH_SIZE, sampler=DistributedSampler(dataset))
    model = DistributedDataParallel(make_model())
    optimizer = torch.optim.SGD(model.parameters(), lr=LEARNING_RATE)
    for inputs, targets in loader:
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(inputs), targets).backward()
        optimizer.step()
    report(model)
