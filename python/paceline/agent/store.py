"""Reaches the job's own key-value store, through which ranks tell each other things without a collective."""

from __future__ import annotations

from typing import Any

import torch

_ABSENT = "?"


def default_store() -> Any:
    return torch.distributed.distributed_c10d._get_default_store()


def peek(store: Any, key: str) -> str:
    """Returns "" for a missing key. `get` would block on it; `compare_set` returns at once and sets nothing."""
    value = str(store.compare_set(key, _ABSENT, _ABSENT).decode())
    return "" if value == _ABSENT else value
