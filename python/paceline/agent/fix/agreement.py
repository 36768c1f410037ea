"""Finds out, through the job's store and under deadlines, whether all ranks will do the same.

Each rank posts an offer. One that has read them all, and finds them alike, votes under a key made from their digest.
The first rank to see all votes, or to give up, writes the verdict, and every voter obeys that. So all ranks reach the
same decision however late one is. Each offer is unique, so keys left by an earlier attempt of the job are never read.
"""

from __future__ import annotations

import hashlib
import json
import os
import time
from pathlib import Path
from typing import Any, Callable

import torch

from ..store import default_store, peek

_PROTOCOL = 1  # Covers the wire format and the policy's state.
_YES = "yes"
_POLL_SECONDS = 0.02


class Disagreement(Exception):
    """Its text says why the job is left unchanged."""


def option_name(compress: str | None) -> str:
    return "neither --fix nor --compress" if compress is None else f"--compress {compress}" if compress else "--fix"


def _machine() -> str:
    """Two machines may share a name, and a launcher may run two hosts on one machine."""
    try:
        boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
        network = Path("/proc/self/ns/net").stat().st_ino
    except OSError:
        boot, network = "", 0
    return f"{os.uname().nodename} {boot} {network} {os.environ.get('GROUP_RANK', '')}"


def _ranks(ranks: list[int]) -> str:
    listed = ", ".join(map(str, ranks[:8])) + (", ..." if len(ranks) > 8 else "")
    return f"rank {listed}" if len(ranks) == 1 else f"ranks {listed}"


def _wait_until(is_done: Callable[[], bool], seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while not is_done():
        if time.monotonic() > deadline:
            return False
        time.sleep(_POLL_SECONDS)
    return True


class Agreement:
    def __init__(self, occasion: str, compress: str | None) -> None:
        """Posts this rank's offer, and waits for nothing. `compress` is None on a host that only records."""
        self._store = default_store()
        self._size = int(torch.distributed.get_world_size())
        self._offer_prefix = f"paceline/offer/{occasion}/"
        self._own = {
            "protocol": _PROTOCOL,
            "option": option_name(compress),
            "machine": _machine(),
            "first_cpu": min(os.sched_getaffinity(0)),
            "unique": os.urandom(8).hex(),
        }
        try:
            self._store.set(f"{self._offer_prefix}{torch.distributed.get_rank()}", json.dumps(self._own))
        except RuntimeError:  # MPI's groups have only a dummy.
            self._store = None
        self.offers: list[dict[str, Any]] = []
        self.prefix = ""  # For keys that belong to this agreement alone.

    def read_offers(self, seconds: float) -> None:
        if self._store is None:
            raise Disagreement("the job has no store through which its ranks could agree")
        texts: dict[int, str] = {}

        def has_all() -> bool:
            for rank in range(self._size):
                if rank not in texts and (text := peek(self._store, f"{self._offer_prefix}{rank}")):
                    texts[rank] = text
            return len(texts) == self._size

        if not _wait_until(has_all, seconds):
            silent = [rank for rank in range(self._size) if rank not in texts]
            raise Disagreement(
                f"{_ranks(silent)} did not answer in {seconds:g} s. Start every host with {self._own['option']}"
            )
        in_order = [texts[rank] for rank in range(self._size)]
        self.offers = [json.loads(text) for text in in_order]
        self.prefix = f"paceline/{hashlib.sha256(''.join(in_order).encode()).hexdigest()[:16]}/"
        if others := self._differing_in("protocol"):
            raise Disagreement(f"another release of Paceline runs on {_ranks(others)}")
        if others := self._differing_in("option"):
            theirs = self.offers[others[0]]["option"]
            raise Disagreement(f"this host has {self._own['option']}, but rank {others[0]} has {theirs}")

    def _differing_in(self, field: str) -> list[int]:
        return [rank for rank, offer in enumerate(self.offers) if offer.get(field) != self._own[field]]

    def vote(self, topic: str, seconds: float, prepare: Callable[[], None]) -> None:
        """Returns on every rank, if `prepare` has returned on all; else raises Disagreement on every rank."""
        votes, verdict = f"{self.prefix}{topic}/votes", f"{self.prefix}{topic}/verdict"
        try:
            prepare()
        except Exception as error:
            first_line = (str(error) or repr(error)).splitlines()[0]
            proposal = f"rank {torch.distributed.get_rank()} could not prepare {topic}: {first_line}"
        else:
            self._store.add(votes, 1)
            _wait_until(lambda: self._store.add(votes, 0) == self._size or bool(peek(self._store, verdict)), seconds)
            is_unanimous = self._store.add(votes, 0) == self._size
            proposal = _YES if is_unanimous else f"not every rank prepared {topic} in {seconds:g} s"
        outcome = self._store.compare_set(verdict, "", proposal).decode()
        if outcome != _YES:
            raise Disagreement(outcome)
