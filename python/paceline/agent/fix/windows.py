"""Times a window of rounds whenever the policy asks, and then updates the policy on all ranks in the same round.

Ranks post their measurements to the store as one round begins, and read them as the next begins. The exchange in
between proves that every rank has posted, so no rank waits for another in the middle of backward.
"""

from __future__ import annotations

import contextlib
from typing import Any, Callable

from ..torch_compat import default_store
from . import policy
from .devices import Cpu
from .hosts import Hosts
from .policy import Policy


class MeasurementWindows:
    def __init__(self, first: Policy, hosts: Hosts, device: Cpu, prefix: str, tell: Callable[[Policy], None]) -> None:
        self.policy = first
        self._hosts, self._device, self._prefix, self._tell = hosts, device, prefix, tell
        self._store = default_store()
        self._number = 0
        self._round = -1  # Since the policy was set.
        self._modules: set[int] = set()  # Those exchanged in this round.
        self._timed: list[list[list[Any]]] = []
        self.errors: list[Any] = []
        self.spreads: list[Any] = []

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

    def time_bucket(self, module: int, size: int, values: int, small_values: int) -> Callable[[], None]:
        """Returns a function to call when the bucket's exchange ends."""
        timing = [module, size, values, small_values, self._device.stamp()]
        self._timed[-1].append(timing)
        return lambda: timing.append(self._device.stamp())

    def _begin_round(self) -> None:
        self._round += 1
        last = self.policy.resting_rounds + self.policy.timed_rounds
        if self._round == last:
            self._store.set(self._key(self._hosts.rank), self._measurement())
        elif self._round == last + 1:
            self._decide()
        if self.is_timing:
            self._timed.append([])

    def _key(self, name: object, age: int = 0) -> str:
        return f"{self._prefix}review/{self._number - age}/{name}"

    def _measurement(self) -> bytes:
        between = self._device.seconds_between
        starts = [buckets[0][4] for buckets in self._timed] + [self._device.stamp()]
        rounds = []
        for buckets, start, end in zip(self._timed, starts, starts[1:]):
            # A backward that failed leaves buckets with no end.
            timings = [(*bucket[:4], between(start, bucket[4]), between(start, bucket[-1])) for bucket in buckets]
            rounds.append(policy.summarize_round(timings, between(start, end)))
        with self._device.side_stream():
            error, spread = float(sum(self.errors)), float(sum(self.spreads))
        self._timed, self.errors, self.spreads = [], [], []
        return policy.measurement(rounds, error, spread)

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
        self._round = 0
        self._tell(self.policy)
