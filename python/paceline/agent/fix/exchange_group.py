"""What the ranks of one process group have agreed to do."""

from __future__ import annotations

from typing import Any

from .agreement import Agreement, Disagreement, option_name
from .exchange import BACKENDS, Exchange
from .hosts import Hosts, backend_for, measure_cpu_rate
from .messages import Messages
from .reducer import timeout_of
from .threads import share_cpus


class ExchangeGroup:
    def __init__(self, agreement: Agreement, compress: str, device: Any, patience: float, messages: Messages) -> None:
        """All ranks call this together. It waits `patience` seconds for the offers of the others."""
        self.agrees = False
        self.exchange: Exchange | None = None
        self.cpu_rate = 0.0  # Measured only for a job on CPUs that may stay exact.
        self._sharers = 1
        self._messages = messages
        messages.note("asked", option_name(compress))
        try:
            # A host without Paceline is already waiting in its first collective, which must not time out.
            agreement.read_offers(min(patience, timeout_of(device).total_seconds() / 4))
            self._prepare(agreement, compress, device)
        except Disagreement as reason:
            messages.say(f"Nothing is changed, since {reason}.")
        else:
            self.agrees = True

    def _prepare(self, agreement: Agreement, compress: str, device: Any) -> None:
        hosts, messages = Hosts([offer["machine"] for offer in agreement.offers]), self._messages
        messages.speaks = hosts.leads
        first_cpus = [agreement.offers[rank]["first_cpu"] for rank in hosts.own]
        self._sharers = first_cpus.count(agreement.offers[hosts.rank]["first_cpu"])
        if device.type == "cpu" and (compress in ("", "auto") or hosts.count == 1):
            self.cpu_rate = measure_cpu_rate()
        if hosts.count == 1:
            if compress:
                messages.say("Gradients stay exact, since all ranks are on one host.")
        elif backend_for(device) not in BACKENDS:
            messages.say(f"Gradients stay exact, since the backend is {backend_for(device)}.")
        elif compress or hosts.count < hosts.ranks:
            self.exchange = Exchange(compress, agreement, hosts, device, self.cpu_rate, messages)

    def share_cpus(self) -> None:
        share_cpus(self._sharers, self._messages)

    def close(self) -> None:
        if self.exchange is not None:
            self.exchange.close()
