"""Reaches the job's own key-value store, through which ranks tell each other things without a collective."""

from __future__ import annotations

from typing import Any

from .objects import full_name_of

_ABSENT = "?"


def is_torchs_store(given: object) -> bool:
    """For the argument of init_process_group. Any other store is the script's code, which the agent does not run."""
    return given is None or full_name_of(type(given)).startswith("torch.")


def peek(store: Any, key: str) -> str:
    """Returns "" for a missing key. `get` would block on it; `compare_set` returns at once and sets nothing."""
    value = str(store.compare_set(key, _ABSENT, _ABSENT).decode())
    return "" if value == _ABSENT else value
