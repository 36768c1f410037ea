"""Keeps the ranks of a host from running more threads than it has CPUs."""

from __future__ import annotations

import os

import torch

from . import library
from .messages import Messages


def share_cpus(sharers: int, messages: Messages) -> None:
    """Only ever lowers the count, and not if a variable sets it."""
    cpus, threads = library.usable_cpus(), torch.get_num_threads()
    fair = max(1, int(cpus / sharers))
    if threads <= fair or os.environ.get("OMP_NUM_THREADS") or os.environ.get("MKL_NUM_THREADS"):
        return
    torch.set_num_threads(fair)
    messages.say(f"Each rank's threads go from {threads} to {fair}, since {sharers} share {cpus:g} CPUs.")
