"""Times a window of rounds whenever the policy asks, and then updates the policy on all ranks in the same round.

Ranks post their measurements to the store as one round begins, and read them as the next begins. The exchange in
between proves that every rank has posted, so no rank waits for another in the middle of backward.
"""

from __future__ import annotations

import contextlib
from typing import Any, Callable

import torch

from ..torch_compat import default_store
from . import library, policy
from .codecs import VALUE_TYPES
from .devices import Cpu
from .hosts import Hosts
from .messages import Messages
from .policy import Policy
from .spread import SpreadSample


class _TimedBucket:
    def __init__(self, module: int, buffer: Any, sizes: tuple[int, ...], device: Cpu, samples: bool) -> None:
        can_shrink = buffer.dtype in VALUE_TYPES
        small = sum(size for size in sizes if size < library.SMALL_TENSOR_VALUES or not can_shrink)
        self.facts = (module, buffer.numel() * buffer.element_size(), buffer.numel(), small)
        self._device = device
        self._sample = SpreadSample(buffer, sizes, device) if samples and can_shrink else None
        self.products: Any = None
        self.ready = self.done = device.stamp()  # A backward that fails leaves its buckets with no end.

    def finish(self) -> None:
        if self._sample is not None:
            self.products, self._sample = self._sample.products(), None
        self.done = self._device.stamp()


class MeasurementWindows:
    def __init__(
        self, first: Policy, hosts: Hosts, device: Cpu, prefix: str, messages: Messages, on_policy: Callable[[], None]
    ) -> None:
        self.policy = first
        self.method = first.method  # Of this round.
        self._hosts, self._device, self._prefix = hosts, device, prefix
        self._messages, self._on_policy = messages, on_policy
        self._store = default_store()
        self._number = 0
        self._round = -1  # Since the policy was set.
        self._modules: set[int] = set()  # Those exchanged in this round.
        self._timed: list[list[_TimedBucket]] = []
        self._starts: list[Any] = []
        self.errors: list[Any] = []  # Tensors with the fields of an ErrorSample.

    @property
    def measures_error(self) -> bool:
        return self._round == self.policy.resting_rounds - 1

    @property
    def is_timing(self) -> bool:
        return 0 <= self._round - self.policy.resting_rounds < self.policy.timed_rounds

    def on_first_bucket(self, module: int) -> None:
        """A round ends when a module comes up again. Every rank sees the same order, as DDP itself requires."""
        if module in self._modules or self._round < 0:
            self._modules.clear()
            self._begin_round()
        self._modules.add(module)

    def time_bucket(self, module: int, buffer: Any, sizes: tuple[int, ...], samples: bool) -> Callable[[], None]:
        """Returns a function to call when the bucket's exchange ends. Only a lossy option needs `samples`."""
        self._timed[-1].append(_TimedBucket(module, buffer, sizes, self._device, samples))
        return self._timed[-1][-1].finish

    def _begin_round(self) -> None:
        self._round += 1
        last = self.policy.resting_rounds + self.policy.timed_rounds
        if self.is_timing or self._round == last:
            self._starts.append(self._device.stamp())
        if self._round == last:
            self._store.set(self._key(self._hosts.rank), self._measurement())
        elif self._round == last + 1:
            self._decide()
        if self.is_timing:
            self._timed.append([])
        if self.policy.is_trial:
            self.method = self.policy.method_in(self._round)
            self._messages.tell_trial(self.method)

    def _key(self, name: object, age: int = 0) -> str:
        return f"{self._prefix}window/{self._number - age}/{name}"

    def _measurement(self) -> bytes:
        between = self._device.seconds_between
        rounds = []
        for buckets, start, end in zip(self._timed, self._starts, self._starts[1:]):
            timings = [(*each.facts, between(start, each.ready), between(start, each.done)) for each in buckets]
            # Only their sum matters, so the first bucket carries it.
            products = [self._sum([each.products for each in buckets])] + [(0.0, 0.0)] * (len(buckets) - 1)
            rounds.append(policy.summarize_round([(*a, *b) for a, b in zip(timings, products)], between(start, end)))
        errors = self._sum(self.errors)
        self._timed, self._starts, self.errors = [], [], []
        return policy.measurement(rounds, *errors)

    def _sum(self, pairs: list[Any]) -> tuple[float, float]:
        with self._device.side_stream():
            present = [pair for pair in pairs if pair is not None]
            first, second = torch.stack(present).sum(0).tolist() if present else (0.0, 0.0)
        return first, second

    def _decide(self) -> None:
        measurements = [self._store.get(self._key(rank)) for rank in range(self._hosts.ranks)]
        # Processors may round differently, so all take the first rank's answer.
        proposal = self.policy.updated(measurements).state.hex()
        self.policy = Policy(bytes.fromhex(self._store.compare_set(self._key("policy"), "", proposal).decode()))
        # All ranks have read the previous window's keys. A FileStore of an old torch cannot delete.
        for name in (self._hosts.rank, "policy") if self._hosts.rank == 0 else (self._hosts.rank,):
            with contextlib.suppress(RuntimeError):
                self._store.delete_key(self._key(name, age=1))
        self._number += 1
        self._round, self.method = 0, self.policy.method
        self._on_policy()
        self._messages.tell_policy(self.policy)
