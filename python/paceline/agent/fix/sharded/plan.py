"""The plan of src/simulator/shard_plan.h, which makes the decisions, and the host memory that it allows."""

from __future__ import annotations

import ctypes
import math
import os
from ctypes import c_double, c_int
from typing import Any

import torch

from .. import library
from ..policy import number_of_compression
from .peers import Peers

BUDGET_VARIABLE = "PACELINE_CACHE_GB"


class _SetUp(ctypes.Structure):
    _fields_ = [(name, c_int) for name in ("compression", "ranks_per_host", "computes_on_cpus")] + [
        (name, c_double) for name in ("link_bytes_per_second", "free_host_bytes", "allowed_host_bytes")
    ]


class Plan(ctypes.Structure):
    _fields_ = [(name, c_int) for name in ("gradient_bits", "weight_bits")] + [
        (name, c_double) for name in ("largest_change_share", "budget_bytes")
    ]


def allowed_bytes() -> float:
    """Infinite unless the user has set a budget."""
    text = os.environ.get(BUDGET_VARIABLE) or "inf"
    try:
        if float(text) >= 0:
            return float(text) * 1e9
    except ValueError:
        pass
    raise ValueError(f"{BUDGET_VARIABLE} is {text!r}, and not a number of gigabytes")


def make_plan(compress: str, peers: Peers, link_rate: float, allowed: float) -> Plan:
    """All ranks call this together, and get the same."""
    free, allowed = (-figure for figure in peers.largest(-library.free_host_bytes(), -allowed))
    on_cpus, plan = peers.device.type == "cpu", Plan()
    figures = (link_rate, free, allowed if math.isfinite(allowed) else -1)
    set_up = _SetUp(number_of_compression(compress), len(peers.hosts.own), on_cpus, *figures)
    library.plan_shards(ctypes.byref(set_up), ctypes.byref(plan))
    return plan


class Budget:
    """Each rank keeps the accounts of all its counterparts, so that they admit the same pieces without a word."""

    def __init__(self, peers: Peers, size_bytes: float) -> None:
        self._left = dict.fromkeys(peers.counterparts, size_bytes)
        self._is_pinned = peers.device.type != "cpu"
        self.has_refused = False

    def take(self, size_bytes: int, ranks: list[int]) -> bool:
        """A rank that is listed twice keeps two buffers."""
        if self._is_pinned:
            size_bytes = 1 << (size_bytes - 1).bit_length()  # As torch's allocator rounds it.
        if any(self._left[rank] < size_bytes * ranks.count(rank) for rank in ranks):
            self.has_refused = True
            return False
        for rank in ranks:
            self._left[rank] -= size_bytes
        return True

    def allocate(self, length: int, dtype: Any) -> Any:
        return torch.empty(length, dtype=dtype, device="cpu", pin_memory=self._is_pinned)
