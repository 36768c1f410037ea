"""One rank of a job of bench/exchange: an example's model under DDP, which trains a turn for each line on stdin."""

from __future__ import annotations

import sys
import time
from typing import Any

import torch
import torch.distributed as dist
import train_cnn
import train_transformer
from rivals import distribute
from torch.utils.data import DataLoader, DistributedSampler

TURN_SECONDS = 0.8


def main(model: str, way: str) -> None:
    dist.init_process_group("gloo")
    torch.manual_seed(0)
    data: Any = train_cnn.SourcePatches() if model == "cnn" else train_transformer.LibraryText()
    batches = train_cnn.endless(DataLoader(data, 16 if model == "cnn" else 4, sampler=DistributedSampler(data)))
    network = train_cnn.ResNet(80, 2) if model == "cnn" else train_transformer.Transformer(256, 8)
    ddp = distribute(network, way)
    if model == "cnn":
        optimizer = torch.optim.SGD(network.parameters(), lr=0.01, momentum=0.9, weight_decay=5e-4)
    else:
        optimizer = torch.optim.AdamW(network.parameters(), lr=5e-4)

    def time_steps(steps: int) -> float:
        dist.barrier()
        start = time.perf_counter()
        for _, (inputs, targets) in zip(range(steps), batches):
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(ddp(inputs).flatten(0, -2), targets.flatten()).backward()
            optimizer.step()
        dist.barrier()
        return (time.perf_counter() - start) / steps

    for line in sys.stdin:
        steps = torch.tensor(max(1, round(TURN_SECONDS / time_steps(int(line)))))
        dist.broadcast(steps, 0)
        print(time_steps(int(steps)), flush=True)
    dist.destroy_process_group()


if __name__ == "__main__":
    main(*sys.argv[1:])
