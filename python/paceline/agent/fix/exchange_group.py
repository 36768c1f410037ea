"""What the ranks of one process group have agreed to do."""

from __future__ import annotations

from typing import Any

import torch

from .. import settings
from .agreement import Agreement, Disagreement
from .exchange import BACKENDS, Exchange
from .hosts import RATE_VALUES, Hosts, backend_for, measure_cpu_rate
from .messages import Messages
from .reducer import timeout_of
from .threads import share_cpus

_LONGEST_VOTE_SECONDS = 60  # All ranks are in Paceline's code by then, perhaps compiling the codec.


def vote_seconds_for(device: Any) -> float:
    return min(_LONGEST_VOTE_SECONDS, timeout_of(device).total_seconds() / 2)


class ExchangeGroup:
    def __init__(self, agreement: Agreement, device: Any, messages: Messages) -> None:
        """All ranks call this together, once they have found their offers alike."""
        self.refusal = ""
        self.exchange: Exchange | None = None
        self.cpu_rate = 0.0  # Measured only for a job on CPUs that may stay exact.
        self.vote_seconds = vote_seconds_for(device)
        self._messages = messages
        self._rate_values: Any = None
        self._remark = ""
        try:
            agreement.vote("the exchange", self.vote_seconds, lambda: self._prepare(agreement, device))
            agreement.vote("the connections", self.vote_seconds, self._connect)
        except Disagreement as reason:
            self.close()
            self.refusal, self.exchange = str(reason), None
        else:
            self._announce()
        self._rate_values = None

    def _prepare(self, agreement: Agreement, device: Any) -> tuple[str, str]:
        """All that needs no other rank."""
        hosts, compress = Hosts([offer["machine"] for offer in agreement.offers]), agreement.compress
        first_cpus = [agreement.offers[rank]["first_cpu"] for rank in hosts.own]
        self._sharers = first_cpus.count(agreement.offers[hosts.rank]["first_cpu"])
        if device.type == "cpu" and (compress in ("", "auto") or hosts.count == 1):
            self._rate_values = torch.zeros(RATE_VALUES, dtype=torch.float32, device="cpu")
        if hosts.count == 1:
            self._remark = "Gradients stay exact, since all ranks are on one host." if compress else ""
        elif backend_for(device) not in BACKENDS:
            self._remark = f"Gradients stay exact, since the backend is {backend_for(device)}."
        elif compress or (hosts.count < hosts.ranks and settings.allows("sum_inside_hosts")):
            self.exchange = Exchange(compress, agreement.prefix, hosts, device, self._messages)
        return device.type, backend_for(device)

    def _connect(self) -> None:
        """Paceline's first collectives."""
        if self._rate_values is not None:
            self.cpu_rate = measure_cpu_rate(self._rate_values)
        if self.exchange is not None:
            self.exchange.connect()

    def _announce(self) -> None:
        if self.exchange is not None:
            self._messages.tell_policy(self.exchange.policy)
        elif self._remark:
            self._messages.say(self._remark)

    def share_cpus(self) -> None:
        share_cpus(self._sharers, self._messages)

    def close(self) -> None:
        if self.exchange is not None:
            self.exchange.close()
