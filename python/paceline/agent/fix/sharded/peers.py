"""Moves tensors between two ranks of a host, or between counterparts: the ranks with the same place on each host."""

from __future__ import annotations

import inspect
import time
from typing import Any, Dict, Protocol, Tuple

import torch
import torch.distributed as dist

from ... import torch_compat
from ..hosts import Hosts
from ..reducer import private_gloo_group
from ..threads import new_threads_wait_their_turn

ByRank = Dict[int, Any]
Round = Tuple[ByRank, ByRank]  # The tensors to send, and those to fill.


class Swap(Protocol):
    def __call__(self, *rounds: Round) -> None:
        """All ranks call it together, even with nothing to move. The rounds may run at once."""


_TRIAL_BYTES = (1 << 18, 1 << 20, 1 << 22, 1 << 24)
_TRIAL_ATTEMPTS = 3
_LONG_ENOUGH_SECONDS = 0.04


def _as_bytes(tensors: ByRank) -> ByRank:
    return {rank: tensor.view(torch.uint8) for rank, tensor in tensors.items() if tensor.numel()}


class Peers:
    def __init__(self, hosts: Hosts, device: Any, is_gloo: bool) -> None:
        self.hosts, self.rank, self.device = hosts, hosts.rank, device
        self.place = hosts.own.index(hosts.rank)
        self.counterparts = [members[self.place] for members in hosts.members]  # With this rank.
        self.remote = [rank for rank in self.counterparts if rank != self.rank]
        self.neighbours = {rank: place for place, rank in enumerate(hosts.own) if rank != self.rank}
        self.sent_bytes = 0  # To other hosts.
        self._is_gloo = is_gloo
        self._wait = inspect.unwrap(dist.Work.wait)  # The recorder times the whole collective.

    def connect(self, prefix: str, group: Any) -> None:
        """Votes take gloo even beside NCCL, where they would queue behind backward's reductions."""
        self._timeout = torch_compat.timeout_of_group(group, self.device)
        with new_threads_wait_their_turn(self.device):
            self._gloo = private_gloo_group(f"{prefix}shards", list(range(self.hosts.ranks)), self.device)

    def swap(self, group: Any, *given: Round) -> None:
        rounds = [(_as_bytes(outgoing), _as_bytes(incoming)) for outgoing, incoming in given]
        self.sent_bytes += sum(sent[rank].numel() for sent, _ in rounds for rank in self.remote if rank in sent)
        if not self._is_gloo:
            # A second communicator on the device could deadlock with the job's. This wait only orders streams.
            nothing, ranks = torch.empty(0, dtype=torch.uint8, device=self.device), range(self.hosts.ranks)
            for outgoing, incoming in rounds:
                lists = ([each.get(rank, nothing) for rank in ranks] for each in (incoming, outgoing))
                self._wait(group.alltoall(*lists))
        elif self.device.type == "cpu":
            self._swap_on_gloo(*rounds)
        else:
            for outgoing, incoming in rounds:
                staged = {rank: torch.empty_like(tensor, device="cpu") for rank, tensor in incoming.items()}
                self._swap_on_gloo(({rank: tensor.cpu() for rank, tensor in outgoing.items()}, staged))
                for rank, tensor in incoming.items():
                    tensor.copy_(staged[rank])

    def _swap_on_gloo(self, *rounds: Round) -> None:
        works = []
        for side, start in ((1, self._gloo.recv), (0, self._gloo.send)):
            for tag, tensors in enumerate(each[side] for each in rounds):
                works += [start([tensor], rank, tag) for rank, tensor in tensors.items()]
        for work in works:
            self._wait(work, self._timeout)

    def tell_counterparts(self, own: list[int], lengths: dict[int, int]) -> dict[int, list[int]]:
        """Returns each counterpart's bytes, of which it has the given number."""
        incoming = {rank: torch.empty(lengths[rank], dtype=torch.uint8, device="cpu") for rank in self.remote}
        self._swap_on_gloo((dict.fromkeys(self.remote, torch.tensor(own, dtype=torch.uint8, device="cpu")), incoming))
        return {rank: own if rank == self.rank else incoming[rank].tolist() for rank in self.counterparts}

    def largest(self, *figures: float) -> list[float]:
        """Of each, over all ranks."""
        values = torch.tensor(figures, dtype=torch.float64, device="cpu")
        options = dist.AllreduceOptions()
        options.reduceOp, options.timeout = dist.ReduceOp.MAX, self._timeout
        self._wait(self._gloo.allreduce([values], options))
        return list(values.tolist())

    def measure_link(self, group: Any) -> float:
        """The bytes a second that leave a host, which is the same figure on every rank."""
        for size in _TRIAL_BYTES:
            own, *others = torch.zeros(self.hosts.count, size, dtype=torch.uint8, device=self.device)
            times = []
            for _ in range(_TRIAL_ATTEMPTS):
                start = time.perf_counter()
                self.swap(group, (dict.fromkeys(self.remote, own), dict(zip(self.remote, others))))
                others[0][:1].cpu()  # Waits for the device.
                times += self.largest(time.perf_counter() - start)
            if min(times) > _LONG_ENOUGH_SECONDS:
                break
        self.sent_bytes = 0
        return size * len(self.remote) * len(self.hosts.own) / min(times)
