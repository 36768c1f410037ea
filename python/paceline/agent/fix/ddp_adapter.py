"""Connects one DDP module to the exchange: resizes its buckets and registers its comm hook."""

from __future__ import annotations

import weakref
from typing import Any, Callable, Iterator

import torch

from .. import settings
from ..errors import own_errors_ignored
from ..objects import attributes_of
from ..torch_compat import outside_compiler
from . import library, reducer
from .agreement import Agreement, Disagreement
from .devices import wait_for
from .exchange import Exchange, all_reduce
from .exchange_group import ExchangeGroup
from .messages import Messages

_MEGABYTE = 1 << 20
_OWN_HOOK = "has a comm hook of its own"
_VETO_SECONDS = 2  # The first exchange waits for every rank anyway.


class DdpAdapter:
    """Its module is weakly held: the reducer owns the hook, so that cycle would never be collected."""

    def __init__(self, ddp: Any, number: int, messages: Messages, has_own_buckets: bool) -> None:
        self._ddp, self._group = weakref.ref(ddp), attributes_of(ddp)["process_group"]
        self._number, self._messages = number, messages
        self.name = "DDP" if number == 0 else f"DDP module {number + 1}"
        self.device = reducer.device_of(ddp)
        # Under `join(divide_by_initial_world_size=False)`: the all-reduce that counts the ranks that still train.
        self.ranks_present: Any = None
        self._has_own_buckets = has_own_buckets
        self._is_hooked = self._is_resized = self._gave_way = False
        self._exchange: Exchange | None = None
        self._unconfirmed: Agreement | None = None  # Until this rank's first exchange.
        self._own_hook: Callable[[Any], Any] | None = None
        # Both advance before each step's first bucket.
        self._confirmations: Iterator[None] = iter(())
        self._steps: Iterator[None] = iter(())
        self._bytes = self._bytes_left = 0

    @property
    def module(self) -> Any:
        return self._ddp()

    @property
    def process_group(self) -> Any:
        """The script may have moved the module to another."""
        return attributes_of(self.module).get("process_group", self._group)

    def adapt(self, group: ExchangeGroup, agreement: Agreement) -> None:
        """All ranks call this together, between two steps. What can fail comes before a vote, and changes nothing."""
        if not self._vote(group, agreement):
            return
        if (spare := self._other_buckets(group, agreement)) is None and group.exchange is None:
            self._exchange = None
            return
        # Only this finds a hook that was registered with the reducer itself.
        if not self._is_hooked and not self._register_hook():
            agreement.veto(_OWN_HOOK)
            self._leave(f"it {_OWN_HOOK}")
            return
        if spare is not None:
            spare.install(self.module)
            self._is_resized, self._is_hooked = True, group.exchange is not None and self._register_hook()
            size = spare.bucket_bytes // _MEGABYTE
            reason = "as tuned" if settings.count("bucket_mb") else "so that the exchange overlaps backward"
            self._messages.say(f"{self.name} has {size} MB buckets instead of {self._own_megabytes():g}, {reason}.")
            self._note_buckets(spare)
        self._exchange, self._steps = group.exchange, iter(())
        self._unconfirmed, self._confirmations = agreement, self._confirm(agreement)

    def _confirm(self, agreement: Agreement) -> Iterator[None]:
        """A script adds its own comm hook after the vote, and perhaps on some ranks only."""
        self._unconfirmed = None
        try:
            agreement.confirm(1, _VETO_SECONDS)
            yield
            wait_for(self.device)  # Every rank has now made its first exchange, so no veto is still to come.
            agreement.confirm(2, 0)
        except Disagreement as reason:
            self._exchange = None
            self._leave(str(reason))

    def adapt_in_backward(self, group: ExchangeGroup, agreement: Agreement, reason: str) -> None:
        if self._vote(group, agreement):
            self._exchange = group.exchange
            first_step = "" if group.exchange is None else " and made its first step unchanged"
            self._messages.say(f"{self.name} keeps its buckets{first_step}, since {reason}.")

    def before_each_exchange(self, steps: Iterator[None]) -> None:
        """Advances `steps` before each step's first bucket. The hook does what DDP does, so it needs no consent."""
        try:
            self._inspect()
        except Disagreement as obstacle:
            return self._leave(str(obstacle))
        if not self._is_hooked and not self._register_hook():
            return self._leave(f"it {_OWN_HOOK}")
        self._steps = steps
        return None

    def _inspect(self) -> None:
        """Raises Disagreement if the module must be left alone.

        Once hooked, it asks nothing of the reducer or its logger, whose lock is held during a vote in backward.
        """
        if self._gave_way or (not self._is_hooked and reducer.has_named_hook(self.module)):
            raise Disagreement(f"it {_OWN_HOOK}")
        if obstacle := reducer.find_obstacle(self.module):
            raise Disagreement(obstacle)
        if not self._bytes:
            self._bytes = reducer.gradient_bytes(self.module)

    def _vote(self, group: ExchangeGroup, agreement: Agreement) -> bool:
        def prepare() -> object:
            self._inspect()
            if group.exchange is not None and group.exchange.device != self.device:
                raise Disagreement("it is on another device than the first module")
            return self._bytes, self._has_own_buckets, self._is_resized

        try:
            agreement.vote("the module", group.vote_seconds, prepare)
        except Disagreement as reason:
            self._leave(str(reason))
            return False
        return True

    def _own_megabytes(self) -> float:
        return reducer.bucket_bytes_of(self.module) / _MEGABYTE

    def _choose_bucket_bytes(self, group: ExchangeGroup) -> int:
        """0 to keep the module's own."""
        if tuned := settings.count("bucket_mb"):
            return 0 if tuned == self._own_megabytes() else tuned * _MEGABYTE
        bucket_bytes, say = int(library.bucket_bytes(self._bytes)), self._messages.say
        if not settings.allows("smaller_buckets") or bucket_bytes >= min(self._bytes, reducer.DEFAULT_BUCKET_BYTES):
            return 0
        if not library.overlap_pays_on_cpus(self._bytes, group.cpu_rate):
            say(f"{self.name} keeps its buckets: on CPUs with this fast a link, smaller ones are slower.")
            return 0
        if self._has_own_buckets and bucket_bytes < reducer.bucket_bytes_of(self.module) / 2:
            say(
                f"{self.name} keeps the {self._own_megabytes():g} MB buckets that the script set. "
                f"With {bucket_bytes // _MEGABYTE} MB, more of the exchange would overlap backward."
            )
        return 0 if self._has_own_buckets else bucket_bytes

    def _other_buckets(self, group: ExchangeGroup, agreement: Agreement) -> reducer.SpareReducer | None:
        if self._is_resized or not (bucket_bytes := self._choose_bucket_bytes(group)):
            return None
        spares = []
        try:
            agreement.vote(
                "smaller ones",
                group.vote_seconds,
                lambda: spares.append(reducer.SpareReducer(self.module, bucket_bytes)),
            )
        except Disagreement as reason:
            self._messages.say(f"{self.name} keeps its buckets, since {reason}.")
            return None
        return spares[0]

    def give_way(self, hook: Callable[[Any], Any]) -> bool:
        """To a hook of the script's. Returns True if ours now calls it, since DDP cannot replace a hook."""
        if self._gave_way or not (self._is_hooked or self._is_resized):
            return False
        self._gave_way, self._steps = True, iter(())
        if self._unconfirmed is None or self._unconfirmed.veto(_OWN_HOOK):
            self._exchange, self._confirmations = None, iter(())
            self._leave(f"it {_OWN_HOOK}")
            with own_errors_ignored():
                self._restore_reducer()
        self._own_hook = hook if self._is_hooked else None
        return self._is_hooked

    def _restore_reducer(self) -> None:
        """What a hook computes may depend on the buckets, as PowerSGD's does."""
        if not reducer.is_unused(self.module):
            return
        spare = reducer.SpareReducer(self.module, reducer.bucket_bytes_of(self.module))
        if self._is_resized and reducer.sizes_buckets_alone(self.module):
            if self._unconfirmed is None:
                return
            self._unconfirmed.vote("the script's hook", _VETO_SECONDS, lambda: None)
        spare.install(self.module)
        self._is_hooked = False
        if self._is_resized:
            self._messages.say(f"{self.name} has its {self._own_megabytes():g} MB buckets back.")
            self._note_buckets(spare)

    def _note_buckets(self, spare: reducer.SpareReducer) -> None:
        if self._number == 0:
            self._messages.note("bucket_cap_mb", spare.bucket_bytes // _MEGABYTE)

    def _leave(self, reason: str) -> None:
        fate = "exchanges its gradients without Paceline" if self._exchange is None else "stays as it was"
        self._messages.say(f"{self.name} {fate}, since {reason}.")

    def _register_hook(self) -> bool:
        # A compiled training step may call backward, and with it the hook.
        average = outside_compiler(lambda bucket: self._average(bucket))
        self._is_hooked = reducer.try_to_hook(self.module, lambda _state, bucket: average(bucket))
        return self._is_hooked

    def _average(self, bucket: Any) -> Any:
        group = self.process_group
        is_first = self._is_first(bucket)
        if is_first and group is self._group is torch.distributed.group.WORLD:
            next(self._confirmations, None)
            next(self._steps, None)
        if self._own_hook is not None and self._exchange is None:
            return self._own_hook(bucket)
        ranks = group.size()
        if self.ranks_present is not None:
            self.ranks_present.wait()
            # A rank that has joined sends zeros, so an old count does no harm there.
            ranks = self.ranks_present.result()[0].item()
        if self._exchange is None or group is not self._group:
            return all_reduce(group, bucket.buffer(), ranks)
        return self._exchange.average(self._number, bucket, is_first, group, ranks)

    def _is_first(self, bucket: Any) -> bool:
        """In the first step of a static graph, every bucket has index 0."""
        is_first = self._bytes_left <= 0 and bucket.index() == 0
        buffer = bucket.buffer()
        self._bytes_left = (self._bytes if is_first else self._bytes_left) - buffer.numel() * buffer.element_size()
        return bool(is_first)
