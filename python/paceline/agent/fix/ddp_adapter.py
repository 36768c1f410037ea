"""Connects one DDP module to the exchange: resizes its buckets and registers its comm hook."""

from __future__ import annotations

from typing import Any, Callable

import torch

from . import library, reducer
from .exchange import all_reduce
from .exchange_group import ExchangeGroup
from .messages import Messages

_MEGABYTE = 1 << 20


class DdpAdapter:
    """Holds no reference to its module: the reducer owns the hook, so that cycle would never be collected."""

    def __init__(self, number: int, group: ExchangeGroup, messages: Messages, has_own_buckets: bool) -> None:
        self._number = number
        self._exchange, self._cpu_rate = group.exchange, group.cpu_rate
        self._messages = messages
        self.has_own_buckets = has_own_buckets
        self.is_hooked = False
        self.own_hook: Callable[[Any], Any] | None = None
        # Under `join(divide_by_initial_world_size=False)`: the all-reduce that counts the ranks that still train.
        self.ranks_present: Any = None
        self._bytes = self._bytes_left = 0
        self._name = "DDP" if number == 0 else f"DDP module {number + 1}"

    def begin(self, ddp: Any) -> None:
        try:
            if obstacle := reducer.find_obstacle(ddp):
                return self._leave(obstacle)
            parameters = reducer.reduced_parameters(ddp)
        except (AttributeError, TypeError):
            return self._leave("Paceline does not know the internals of this release of DDP")
        if self._exchange is not None and any(parameter.device != self._exchange.device for parameter in parameters):
            return self._leave("it is spread over several devices")
        total = self._bytes = sum(parameter.numel() * parameter.element_size() for parameter in parameters)
        bucket_bytes = int(library.bucket_bytes(total))
        if not library.overlap_pays_on_cpus(total, self._cpu_rate):
            bucket_bytes = reducer.DEFAULT_BUCKET_BYTES
            self._messages.say(
                f"{self._name} keeps its buckets: on CPUs with this fast a link, smaller ones are slower."
            )
        resizes = not self.has_own_buckets and bucket_bytes < min(total, reducer.DEFAULT_BUCKET_BYTES)
        if not resizes and self._exchange is None:
            return None
        self.is_hooked = reducer.try_to_hook(ddp, self._hook)
        if not self.is_hooked:
            return self._leave("it has a comm hook of its own")
        if resizes:
            self._resize(ddp, parameters, bucket_bytes)
        elif self.has_own_buckets and bucket_bytes < min(total, ddp.bucket_bytes_cap / 2):
            self._messages.say(
                f"{self._name} keeps the {ddp.bucket_bytes_cap / _MEGABYTE:g} MB buckets that the script set. "
                f"With {bucket_bytes // _MEGABYTE} MB, more of the exchange would overlap backward."
            )
        return None

    def _resize(self, ddp: Any, parameters: list[Any], bucket_bytes: int) -> None:
        try:
            reducer.rebuild(ddp, parameters, bucket_bytes)
        except Exception as error:
            return self._messages.say(f"{self._name} keeps its buckets, which could not be rebuilt: {error}.")
        self.is_hooked = self._exchange is not None and reducer.try_to_hook(ddp, self._hook)
        return self._messages.say(
            f"{self._name} has {bucket_bytes // _MEGABYTE} MB buckets instead of 25, so that the exchange overlaps "
            "backward."
        )

    def delegate_to(self, hook: Callable[[Any], Any]) -> None:
        """For a hook that the script registers after ours. DDP cannot replace a hook, so ours calls the script's."""
        self.own_hook = hook
        self._leave("it has a comm hook of its own")

    def _leave(self, reason: str) -> None:
        self._messages.say(f"{self._name} exchanges its gradients without Paceline, since {reason}.")

    def _hook(self, _state: object, bucket: Any) -> Any:
        if self.own_hook is not None:
            return self.own_hook(bucket)
        if self.ranks_present is not None:
            self.ranks_present.wait()
            # A rank that has joined sends zeros, so an old count does no harm there.
            bucket.buffer().mul_(torch.distributed.get_world_size() / self.ranks_present.result()[0].item())
        if self._exchange is None:
            return all_reduce(bucket.buffer())
        return self._exchange.average(self._number, bucket, self._is_first(bucket))

    def _is_first(self, bucket: Any) -> bool:
        """In the first step of a static graph, every bucket has index 0."""
        is_first = self._bytes_left <= 0 and bucket.index() == 0
        buffer = bucket.buffer()
        self._bytes_left = (self._bytes if is_first else self._bytes_left) - buffer.numel() * buffer.element_size()
        return bool(is_first)
