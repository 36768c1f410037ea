"""Which ranks share a host, and the process groups inside and between hosts."""

from __future__ import annotations

import time
import weakref
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist

from ..store import default_store

_RATE_ATTEMPTS = 6
_CLEARLY_SLOW_SECONDS = 0.05


def backend_for(device: Any) -> str:
    """A group may have one for each kind of device: `cpu:gloo,cuda:nccl`, or `undefined` for that default."""
    text = str(dist.get_backend()).replace("undefined", "cpu:gloo,cuda:nccl,xpu:xccl")
    return dict(part.split(":") for part in text.split(",")).get(device.type, "") if ":" in text else text


def timeout_of(device: Any) -> timedelta:
    group = dist.group.WORLD
    try:
        timeout = (group._get_backend(device) if hasattr(group, "_get_backend") else group).options._timeout
    except (AttributeError, RuntimeError):
        timeout = default_store().timeout
    return timedelta(seconds=timeout.total_seconds())


def measure_cpu_rate() -> float:
    """The bytes a second of the best of a few all-reduces, which is the same figure on every rank."""
    values, rate = torch.zeros(1 << 20, dtype=torch.float32, device="cpu"), 0.0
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
        self.index, self.own = next(entry for entry in enumerate(self.members) if self.rank in entry[1])
        self.leads = self.rank == self.own[0]  # Only a host's first rank speaks to other hosts.


class Groups:
    """With gloo, each stage runs in its own thread, so it needs its own group to keep its collectives in order.

    With NCCL all stages are enqueued by one thread, and each further group would cost memory on the GPU.
    """

    # None where this rank has no part.
    gather: Any
    spread: Any
    send: Any
    relay: Any

    def __init__(self, hosts: Hosts, device: Any, is_threaded: bool) -> None:
        timeout = timeout_of(device)

        def pair(ranks: list[int], needs_two: bool) -> tuple[Any, Any]:
            if not is_threaded and len(ranks) == hosts.ranks:
                # Weak, or the job's group could never be freed.
                return weakref.proxy(dist.group.WORLD), weakref.proxy(dist.group.WORLD)
            first = dist.new_group(ranks, timeout=timeout)
            return first, dist.new_group(ranks, timeout=timeout) if is_threaded and needs_two else first

        # Every rank takes part in making every group.
        inside = [pair(members, True) if len(members) > 1 else (None, None) for members in hosts.members]
        between = pair([members[0] for members in hosts.members], hosts.count > 2)
        self.gather, self.spread = inside[hosts.index]
        self.send, self.relay = between if hosts.leads else (None, None)

    def connect(self, device: Any, wire_device: Any) -> None:
        """NCCL connects at a group's first use, which must not be in the middle of backward."""
        for group in (self.gather, self.spread, self.send, self.relay):
            if group is not None:
                group.allreduce([torch.zeros(1, device=device)]).wait()
        if self.send is not None:
            outgoing, incoming = torch.zeros(2, self.send.size(), dtype=torch.uint8, device=wire_device)
            self.send.alltoall_base(incoming, outgoing, [], []).wait()
