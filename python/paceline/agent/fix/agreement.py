"""Finds out, through the job's store and under deadlines, whether all ranks will do the same.

Each rank posts an offer. One that has read them all, and finds them alike, votes under a key made from their digest.
The first rank to see all votes, or to give up, writes the verdict, and every voter obeys that. So all ranks reach the
same decision however late one is.

The store outlives a restart. Each offer is unique, so a vote that counts an old offer never becomes unanimous, and
nothing that is stored under the digest can be old.
"""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import time
from pathlib import Path
from typing import Any, Callable, Iterator

import torch

from ..errors import is_the_jobs, reason_of
from ..settings import option_name
from ..store import peek
from ..torch_compat import default_store

_PROTOCOL = 2  # Covers the votes, the wire format and the policy's state.
_YES = "yes"
_DECLINED_KEY = "paceline/offer/run/{}"  # Protocol 1 posts its offers here too.
_SHORTEST_POLL_SECONDS = 0.001
_LONGEST_POLL_SECONDS = 0.05
_VERDICT_SECONDS = 2  # For a store that fails.


class Disagreement(Exception):
    """Its text says why the job is left unchanged."""


def decline() -> None:
    """Posts that this host has no --fix, so that a host which has it can report the mismatch."""
    with contextlib.suppress(RuntimeError):  # MPI's groups have only a dummy store.
        offer = json.dumps({"protocol": _PROTOCOL, "option": option_name(None)})
        default_store().set(_DECLINED_KEY.format(torch.distributed.get_rank()), offer)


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


def _polls(seconds: float) -> Iterator[None]:
    """Yields at once, and then at growing intervals until the time is up."""
    deadline, pause = time.monotonic() + seconds, _SHORTEST_POLL_SECONDS
    yield
    while time.monotonic() < deadline:
        time.sleep(pause)
        pause = min(1.5 * pause, _LONGEST_POLL_SECONDS)
        yield


class _Vote:
    def __init__(self, store: Any, prefix: str, size: int) -> None:
        self._store, self._size = store, size
        self._count, self._verdict = f"{prefix}count", f"{prefix}verdict"

    def cast(self) -> None:
        self._store.add(self._count, 1)

    def is_closed(self) -> bool:
        return bool(peek(self._store, self._verdict))

    def is_unanimous(self) -> bool:
        return bool(self._store.add(self._count, 0) == self._size)

    def wait(self, seconds: float) -> bool:
        """Returns False if the time ran out."""
        return any(self.is_unanimous() or self.is_closed() for _ in _polls(seconds))

    def close(self, proposal: str) -> None:
        """The first proposal is the verdict. Raises Disagreement unless that is yes."""
        for _ in _polls(_VERDICT_SECONDS):
            try:
                verdict = self._store.compare_set(self._verdict, "", proposal).decode()
                break
            except RuntimeError as error:
                verdict = f"the job's store failed: {reason_of(error)}"
        if verdict != _YES:
            raise Disagreement(verdict)


class Agreement:
    """The votes of all ranks about one DDP module."""

    def __init__(self, occasion: str, compress: str) -> None:
        """Posts this rank's offer, and waits for no other rank."""
        self.compress = compress
        self._rank, self._size = int(torch.distributed.get_rank()), int(torch.distributed.get_world_size())
        self._offer_prefix = f"paceline/offers/{self._size}/{occasion}/"
        self._own = {
            "protocol": _PROTOCOL,
            "option": option_name(compress),
            "machine": _machine(),
            "first_cpu": min(os.sched_getaffinity(0)),
            "unique": os.urandom(8).hex(),
        }
        self.offers: list[dict[str, Any]] = []
        self.prefix = ""  # For keys that belong to this agreement alone.
        self._posts = 0
        self._seen: list[dict[str, Any]] = []
        try:
            self._store = default_store()
            self._post(self._own)
        except RuntimeError as error:
            raise Disagreement(f"the ranks cannot agree through the job's store: {reason_of(error)}") from error

    def _post(self, offer: dict[str, Any]) -> None:
        self._store.set(f"{self._offer_prefix}{self._rank}", json.dumps(offer))
        # Unlike `set`, this waits for the store's answer, so a collective after it proves that the offer is there.
        self._store.add(f"{self._offer_prefix}posts", 1)

    def withdraw(self) -> None:
        """Once all ranks are past the offers, so that the job's next attempt does not find this one."""
        with contextlib.suppress(RuntimeError):
            self._store.set(f"{self._offer_prefix}{self._rank}", "")

    def compare_offers(self, seconds: float, are_all_posted: bool) -> None:
        """Returns on every rank, if all have made the same offer and are here now; else raises Disagreement on each.

        `are_all_posted` says that a collective of the job has ended since, so that a missing offer will never come.
        """
        vote: _Vote | None = None
        proposal = ""
        try:
            for _ in _polls(seconds):
                offers = self._read_offers()
                if vote is not None and vote.is_closed():
                    break
                if (proposal := self._objection(offers, are_all_posted)) or (are_all_posted and not all(offers)):
                    break
                if not all(offers):
                    continue
                if offers != self.offers:  # A rank has replaced an old offer.
                    self.offers = offers
                    self.prefix = f"paceline/{hashlib.sha256(json.dumps(offers).encode()).hexdigest()[:16]}/"
                    (vote := self._vote("the offers")).cast()
                if vote is not None and vote.is_unanimous():
                    proposal = _YES
                    break
            else:
                silent = [rank for rank, offer in enumerate(offers) if not offer]
                proposal = f"{_ranks(silent) if silent else 'a rank'} did not answer in {seconds:g} s"
        except Exception as error:
            if is_the_jobs(error):
                raise
            proposal = f"rank {self._rank} could not read the offers: {reason_of(error)}"
        try:
            if vote is None:
                raise Disagreement(proposal)
            vote.close(proposal)
        except Disagreement as reason:
            with contextlib.suppress(RuntimeError):  # So that a late rank does not wait in its turn.
                self._post({**self._own, "refusal": str(reason)})
            raise
        self.withdraw()

    @property
    def speaks_for_host(self) -> bool:
        """Whether this is the first rank of its host, among those that are known to take part."""
        return all(offer.get("machine") != self._own["machine"] for offer in (self.offers or self._seen)[: self._rank])

    def _read_offers(self) -> list[dict[str, Any]]:
        """Empty for a rank that has made none."""
        posts = self._store.add(f"{self._offer_prefix}posts", 0)
        if posts != self._posts or not self._seen:
            self._posts = posts
            texts = (peek(self._store, f"{self._offer_prefix}{rank}") for rank in range(self._size))
            self._seen = [json.loads(text or "{}") for text in texts]
        return self._seen

    def _objection(self, offers: list[dict[str, Any]], are_all_posted: bool) -> str:
        silent = [rank for rank, offer in enumerate(offers) if not offer] if are_all_posted else []
        known = {rank: offer for rank, offer in enumerate(offers) if offer}
        if silent and (text := peek(self._store, _DECLINED_KEY.format(silent[0]))):
            known[silent[0]] = json.loads(text)
        if others := [rank for rank, offer in known.items() if offer["protocol"] != _PROTOCOL]:
            return f"another release of Paceline runs on {_ranks(others)}"
        for rank, offer in known.items():
            if offer["option"] != self._own["option"]:
                return f"this host has {self._own['option']}, but rank {rank} has {offer['option']}"
        if silent:
            return f"{_ranks(silent)} did not answer. Start every host with {self._own['option']}"
        return str(next((offer["refusal"] for offer in offers if "refusal" in offer), ""))

    def _vote(self, topic: str) -> _Vote:
        return _Vote(self._store, f"{self.prefix}{topic}/", self._size)

    def vote(self, topic: str, seconds: float, prepare: Callable[[], object]) -> None:
        """Returns on every rank, if `prepare` has returned the same on all; else raises Disagreement on every rank."""
        vote = self._vote(topic)
        try:
            plan = repr(prepare())
            if self._store.compare_set(f"{self.prefix}{topic}/plan", "", plan).decode() != plan:
                raise Disagreement(f"the ranks differ in {topic}")
            vote.cast()
            proposal = _YES if vote.wait(seconds) else f"not every rank prepared {topic} in {seconds:g} s"
        except Disagreement as reason:
            proposal = str(reason)
        except Exception as error:
            if is_the_jobs(error):
                raise
            proposal = f"rank {self._rank} could not prepare {topic}: {reason_of(error)}"
        vote.close(proposal)

    def veto(self, reason: str) -> bool:
        """Takes this rank's consent back. Returns False if another has begun its first step, which then stands."""
        with contextlib.suppress(Disagreement):
            self._vote("step 2").close(f"rank {self._rank} {reason}")
        try:
            self._vote("step 1").close(f"rank {self._rank} {reason}")
        except Disagreement:
            return True
        return False

    def confirm(self, step: int, seconds: float) -> None:
        """Raises Disagreement if a rank has vetoed that step. A rank that comes later can veto only the second."""
        vote = self._vote(f"step {step}")
        with contextlib.suppress(RuntimeError):
            vote.cast()
            vote.wait(seconds)
        vote.close(_YES)
