"""A DDP job with one fault, named by its argument. It sleeps instead of computing, so that its timing is its own."""

import contextlib
import os
import sys
import time

import torch
import torch.distributed as dist
from torch import nn
from torch.utils.data import DataLoader, Dataset, DistributedSampler, Subset

FAULT = sys.argv[1]
RANK = int(os.environ["RANK"])
BATCH_SIZE = 4
WIDTH = 1024
MICRO_BATCHES = 4 if FAULT.startswith("accumulate") else 1


class Samples(Dataset):
    def __len__(self):
        return 1024

    def __getitem__(self, index):
        if FAULT == "slow-loader" or (FAULT == "slow-loader-on-one" and RANK == 1):
            time.sleep(0.05)
        return torch.full((WIDTH,), index / 1024)


class Model(nn.Linear):
    def forward(self, inputs):
        if FAULT == "threads":
            for _ in range(3):
                self.weight.detach() @ self.weight.detach()
        else:
            time.sleep((0.45 if FAULT == "slow-rank" and RANK == 1 else 0.15) / MICRO_BATCHES)
        return super().forward(inputs)


def make_loader():
    if FAULT in ("no-sampler", "never-joined"):
        return DataLoader(Samples(), BATCH_SIZE, shuffle=True)
    if FAULT == "same-batches":
        return DataLoader(Samples(), BATCH_SIZE)
    if FAULT == "split-by-hand":
        return DataLoader(Subset(Samples(), range(RANK, 1024, 2)), BATCH_SIZE, shuffle=True)
    return DataLoader(Samples(), BATCH_SIZE, sampler=DistributedSampler(Samples()))


def main():
    if FAULT == "threads":
        torch.set_num_threads(8)
    model = Model(WIDTH, WIDTH)
    if FAULT != "never-joined":
        dist.init_process_group("gloo")
        model = nn.parallel.DistributedDataParallel(model)
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-4)
    for count, inputs in enumerate(make_loader(), 1):
        is_last = count % MICRO_BATCHES == 0
        with model.no_sync() if FAULT == "accumulate-well" and not is_last else contextlib.nullcontext():
            model(inputs).mean().backward()
        if is_last:
            optimizer.step()
            optimizer.zero_grad()


main()
