"""Which ranks share a host, and what connects them."""

from __future__ import annotations

import time
from typing import Any

import torch
import torch.distributed as dist

RATE_VALUES = 1 << 20
_RATE_ATTEMPTS = 6
_CLEARLY_SLOW_SECONDS = 0.05


def backend_for(device: Any) -> str:
    """A group may have one for each kind of device: `cpu:gloo,cuda:nccl`, or `undefined` for that default."""
    text = str(dist.get_backend()).replace("undefined", "cpu:gloo,cuda:nccl,xpu:xccl")
    return dict(part.split(":") for part in text.split(",")).get(device.type, "") if ":" in text else text


def measure_cpu_rate(values: Any) -> float:
    """The bytes a second of the best of a few all-reduces, which is the same figure on every rank."""
    rate = 0.0
    for attempt in range(_RATE_ATTEMPTS):
        start = time.perf_counter()
        dist.group.WORLD.allreduce([values]).wait()
        seconds = torch.zeros(dist.get_world_size(), dtype=torch.float64, device="cpu")
        seconds[dist.get_rank()] = time.perf_counter() - start
        dist.group.WORLD.allreduce([seconds]).wait()
        rate = max(rate, 4 * len(values) / float(seconds.min()))
        if attempt > 0 and seconds.min() > _CLEARLY_SLOW_SECONDS:
            break
    return rate


class Hosts:
    def __init__(self, machines: list[str]) -> None:
        """Takes the machine of each rank."""
        self.rank, self.ranks = int(dist.get_rank()), len(machines)
        self.members = [[rank for rank, own in enumerate(machines) if own == each] for each in dict.fromkeys(machines)]
        self.count = len(self.members)
        self.own = next(members for members in self.members if self.rank in members)
