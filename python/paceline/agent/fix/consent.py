"""Chooses when the ranks vote on a DDP module, so that no rank waits where the job would not.

Ranks post their offers before a collective of the job's own, and read them after it. That is the one in DDP's
constructor, or else the module's first exchange of gradients. Only `attach` waits, and briefly.
"""

from __future__ import annotations

import collections
import contextlib
from typing import Any, Iterator

from ..errors import is_the_jobs, reason_of
from ..settings import option_name
from .agreement import Agreement, Disagreement
from .ddp_adapter import DdpAdapter
from .devices import wait_for
from .exchange_group import ExchangeGroup
from .messages import Messages
from .reducer import timeout_of

_PATIENCE_SECONDS = 5.0  # For a rank that may never come. The job would wait for a late one anyway.
_PATIENCE_AFTER_COLLECTIVE_SECONDS = 10.0  # For a rank that has just been there.


def compare_offers(
    agreement: Agreement, device: Any, messages: Messages, are_all_posted: bool, waits: bool = True
) -> None:
    seconds = _PATIENCE_AFTER_COLLECTIVE_SECONDS if are_all_posted else _PATIENCE_SECONDS if waits else 0
    try:
        # A host without Paceline is already waiting in its next collective, which must not time out.
        agreement.compare_offers(min(seconds, timeout_of(device).total_seconds() / 4), are_all_posted)
    finally:
        messages.speaks = agreement.speaks_for_host


class Consent:
    """For one default process group."""

    def __init__(self, messages: Messages) -> None:
        self._messages = messages
        self._occasions: collections.Counter[str] = collections.Counter()
        self._groups: dict[str, ExchangeGroup] = {}  # By option.
        self._is_refused = False
        self._attach_waits = True

    def offer_before_build(self, compress: str) -> Agreement | None:
        """The module may turn out to have another group, so this counts no occasion yet."""
        if not self._is_refused:
            with self._leaving_on_error("DDP"):
                return self._offer("build", compress)
        return None

    def vote_after_build(
        self, agreement: Agreement | None, adapter: DdpAdapter, was_barrier: bool
    ) -> ExchangeGroup | None:
        self._occasions["build"] += 1
        self._is_refused = True  # Unless the offers are alike. A host's option does not change.
        if agreement is not None:
            with self._leaving_on_error(adapter.name):
                self._compare(agreement, adapter, was_barrier)
                self._is_refused = False
                group = self._group(agreement, adapter)
                adapter.adapt(group, agreement)
                return group
        return None

    def vote_in_attach(self, adapter: DdpAdapter, compress: str) -> None:
        agreement = None
        try:
            try:
                agreement = self._offer("attach", compress)
            finally:
                self._occasions["attach"] += 1
            self._compare(agreement, adapter, are_all_posted=False, waits=self._attach_waits)
        except Disagreement:
            self._attach_waits = False  # A rank that never calls it would cost the wait for every module.
            return self.vote_after_first_step(adapter, compress, "the ranks did not meet in attach()", agreement)
        with self._leaving_on_error(adapter.name):
            adapter.adapt(self._group(agreement, adapter), agreement)
        return None

    def vote_after_first_step(
        self, adapter: DdpAdapter, compress: str, reason: str, earlier: Agreement | None = None
    ) -> None:
        """Only the order of their exchanges shows which modules belong together, if no collective has built them."""

        def steps() -> Iterator[None]:
            with self._leaving_on_error(adapter.name):
                try:
                    agreement = self._offer("step", compress)
                finally:
                    self._occasions["step"] += 1
                yield
                wait_for(adapter.device)
                if earlier is not None:
                    earlier.withdraw()
                self._compare(agreement, adapter, are_all_posted=True)
                self._attach_waits = True
                adapter.adapt_in_backward(self._group(agreement, adapter), agreement, reason)

        self._messages.note("asked", option_name(compress))
        with self._leaving_on_error(adapter.name):
            adapter.before_each_exchange(steps())

    def close(self) -> None:
        for group in self._groups.values():
            group.close()

    def _offer(self, occasion: str, compress: str) -> Agreement:
        return Agreement(f"{occasion}-{self._occasions[occasion]}", compress)

    def _compare(self, agreement: Agreement, adapter: DdpAdapter, are_all_posted: bool, waits: bool = True) -> None:
        self._messages.note("asked", option_name(agreement.compress))
        compare_offers(agreement, adapter.device, self._messages, are_all_posted, waits)

    def _group(self, agreement: Agreement, adapter: DdpAdapter) -> ExchangeGroup:
        if agreement.compress not in self._groups:
            self._groups[agreement.compress] = ExchangeGroup(agreement, adapter.device, self._messages)
        group = self._groups[agreement.compress]
        if group.refusal:
            raise Disagreement(group.refusal)
        return group

    @contextlib.contextmanager
    def _leaving_on_error(self, name: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if is_the_jobs(error):
                raise
            reason = str(error) if isinstance(error, Disagreement) else f"Paceline failed: {reason_of(error)}"
            is_first = all(group.refusal for group in self._groups.values())
            self._messages.say(f"{'Nothing is changed' if is_first else f'{name} stays as it was'}, since {reason}.")
