"""One rank of bench/exchange. Each way of exchanging has its own copy of the model, and they take turns."""

from __future__ import annotations

import contextlib
import io
import random
import re
import statistics
import sys
import time
from typing import Any, Callable

import paceline
import torch
import torch.distributed as dist
import train_cnn
import train_transformer
from paired import ratio, stop_communication
from torch.distributed.algorithms.ddp_comm_hooks import default_hooks, powerSGD_hook
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader, DistributedSampler

STEPS_IN_TURN = 3
WARM_UP_STEPS = 3
STEPS_TO_SETTLE = 14


def power_sgd(ddp: Any) -> None:
    state = powerSGD_hook.PowerSGDState(None, matrix_approximation_rank=4, start_powerSGD_iter=2)
    ddp.register_comm_hook(state, powerSGD_hook.powerSGD_hook)


# DDP's bucket size, and what is then done to it.
WAYS: dict[str, tuple[int | None, Callable[[Any], object]]] = {
    "stock": (None, id),
    "stock again": (None, id),
    "fp16 hook": (4, lambda ddp: ddp.register_comm_hook(None, default_hooks.fp16_compress_hook)),
    "PowerSGD": (1000, power_sgd),
    "fix": (None, lambda ddp: paceline.attach(ddp, compress=None)),
    "auto": (None, paceline.attach),
    "ceiling": (None, stop_communication),
}


class Trainer:
    def __init__(self, model: str, way: str, batches: list[Any]) -> None:
        torch.manual_seed(0)
        bucket_megabytes, prepare = WAYS[way]
        network: Any = train_cnn.ResNet(80, 2) if model == "cnn" else train_transformer.Transformer(256, 8)
        self._ddp = DistributedDataParallel(network, bucket_cap_mb=bucket_megabytes)
        prepare(self._ddp)
        if model == "cnn":
            self._optimizer = torch.optim.SGD(network.parameters(), lr=0.01, momentum=0.9, weight_decay=5e-4)
        else:
            self._optimizer = torch.optim.AdamW(network.parameters(), lr=5e-4)
        self._batches = iter(batches)

    def time_steps(self, steps: int) -> float:
        dist.barrier()
        start = time.perf_counter()
        for _ in range(steps):
            inputs, targets = next(self._batches)
            self._optimizer.zero_grad()
            torch.nn.functional.cross_entropy(self._ddp(inputs).flatten(0, -2), targets.flatten()).backward()
            self._optimizer.step()
        dist.barrier()
        return (time.perf_counter() - start) / steps


def main(model: str, link: str, rounds: int, ways: list[str]) -> None:
    dist.init_process_group("gloo")
    data = train_cnn.SourcePatches() if model == "cnn" else train_transformer.LibraryText()
    loader = DataLoader(data, 16 if model == "cnn" else 4, sampler=DistributedSampler(data))
    batches = [batch for _, batch in zip(range(STEPS_TO_SETTLE + rounds * STEPS_IN_TURN), loader)]
    seconds: dict[str, list[float]] = {way: [] for way in ways}
    with contextlib.redirect_stderr(io.StringIO()) as messages:
        trainers = {way: Trainer(model, way, batches) for way in ways}
        for way, trainer in trainers.items():
            trainer.time_steps(STEPS_TO_SETTLE if way == "auto" else WARM_UP_STEPS)
        order = random.Random(0)
        for _ in range(rounds):
            for way in order.sample(ways, len(ways)):
                seconds[way].append(trainers[way].time_steps(STEPS_IN_TURN))
    if dist.get_rank() == 0:
        choices = re.findall(r"between hosts (?:at )?([^,]+),", messages.getvalue())
        print(f"\n{model}, link {link}; auto chose: {', then '.join(dict.fromkeys(choices))}")
        print(f"{'':12} {'ms':>6}  auto's speed over it (95% interval)")
        for way, own in seconds.items():
            print(f"{way:12} {statistics.median(own) * 1000:6.0f}  {ratio(own, seconds['auto'])}")
        print(f"stock against stock: {ratio(seconds['stock'], seconds['stock again'])}", flush=True)
    dist.destroy_process_group()


if __name__ == "__main__":
    main(
        sys.argv[1],
        sys.argv[2],
        int(sys.argv[3]),
        ["stock", "stock again", "auto", *sys.argv[4:]] if sys.argv[4:] else list(WAYS),
    )
