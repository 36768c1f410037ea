"""Keeps the ranks of a host from running more threads than it has CPUs, and the exchange's from interrupting them."""

from __future__ import annotations

import contextlib
import os
from typing import Any, Iterator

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


@contextlib.contextmanager
def new_threads_wait_their_turn(device: Any) -> Iterator[None]:
    """Where CPUs compute, a thread that starts in here does not preempt backward each time that it wakes.

    It still gets its fair share, and an idle CPU at once. Threads inherit the policy of the one that starts them.
    """
    changes = device.type == "cpu" and os.sched_getscheduler(0) == os.SCHED_OTHER
    if changes:
        _set_policy(os.SCHED_BATCH)
    try:
        yield
    finally:
        if changes:
            _set_policy(os.SCHED_OTHER)


def _set_policy(policy: int) -> None:
    with contextlib.suppress(OSError):  # Some sandboxes refuse the call.
        os.sched_setscheduler(0, policy, os.sched_param(0))
