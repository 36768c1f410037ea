"""One rank of a job of bench/quality. A seed sets the initial weights and the batches, whatever the way.

Usage: MODEL WAY SEEDS LENGTH, where the length is steps, or seconds if it ends in `s`. Prints a line of JSON for each
seed: the held-out figure by the seconds of training.
"""

from __future__ import annotations

import json
import sys
import time

import torch
import torch.distributed as dist
from quality_tasks import PatchTask, ShardedTextTask, TextTask
from rivals import distribute

WARM_UP_SHARE = 0.05
SCORES_OF_TIMED_RUN = 8
STEPS_BETWEEN_CLOCKS = 8


def held_out_score(task: TextTask | PatchTask, network: torch.nn.Module) -> float:
    network.eval()
    with torch.no_grad():
        batches = map(task.batch, task.held_out.split(100))
        total = sum(task.score(network(inputs), targets) * len(inputs) for inputs, targets in batches)
    network.train()
    return total / len(task.held_out)


def train(task: TextTask | PatchTask, way: str, seed: int, length: str) -> list[tuple[float, float]]:
    torch.manual_seed(seed)
    network, optimizer = task.build()
    is_sharded = isinstance(task, ShardedTextTask)
    ddp = network if is_sharded else distribute(network, way)
    if way == "nudged":  # This shows how far two exact runs drift apart by themselves.
        for parameter in network.parameters():
            parameter.data.mul_(1 + 1e-6)
    is_timed, rate = length.endswith("s"), optimizer.param_groups[0]["lr"]
    scores: list[tuple[float, float]] = []
    steps, seconds, done = 0, 0.0, 0.0
    while done < 1:
        start = time.perf_counter()
        for _ in range(STEPS_BETWEEN_CLOCKS if is_timed else 1):
            picks = torch.randint(len(task.training), (dist.get_world_size(), task.batch_size))[dist.get_rank()]
            inputs, targets = task.batch(task.training[picks])
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(ddp(inputs).flatten(0, -2), targets.flatten()).backward()
            torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0)
            optimizer.param_groups[0]["lr"] = rate * min(done / WARM_UP_SHARE + 0.02, 1 - done)
            optimizer.step()
            steps += 1
        clock = torch.tensor(seconds + time.perf_counter() - start)
        if is_timed:
            dist.broadcast(clock, 0)
        seconds = float(clock)
        done = seconds / float(length[:-1]) if is_timed else steps / int(length)
        if done * (SCORES_OF_TIMED_RUN if is_timed else 1) >= len(scores) + 1:
            scores.append((seconds, held_out_score(task, network) if dist.get_rank() == 0 or is_sharded else 0))
            dist.barrier()
    return scores


def main(model: str, way: str, seeds: str, length: str) -> None:
    dist.init_process_group("gloo")
    task = PatchTask(24, 1) if model == "cnn" else (ShardedTextTask if model == "fsdp" else TextTask)(128, 4)
    for seed in range(int(seeds)):
        print(json.dumps(train(task, way, seed, length)), flush=True)
    dist.destroy_process_group()


if __name__ == "__main__":
    main(*sys.argv[1:])
