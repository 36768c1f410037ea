"""The tuned settings, which src/model/tunables.h lists and `paceline` has checked."""

from __future__ import annotations

import os

TEXT = os.environ.get("PACELINE_SETTINGS", "")
_VALUES = dict(word.partition("=")[::2] for word in TEXT.split())
_VOTED = ("bucket_mb", "cache_shards", "defer_gradients", "sum_inside_hosts")
_ARE_ALONE = os.environ.get("PACELINE_FIX") == "tuned"  # Without --fix or --compress, which make every saving.


def count(name: str) -> int | None:
    return int(_VALUES[name]) if name in _VALUES else None


def switch(name: str) -> bool | None:
    return _VALUES[name] == "true" if name in _VALUES else None


def allows(saving: str) -> bool:
    """Whether to make this saving of `--fix`."""
    return not _ARE_ALONE if (chosen := switch(saving)) is None else chosen


def option_name(compress: str | None) -> str:
    """All ranks must have the same."""
    if compress is None:
        return "neither --fix nor --compress"
    option = f"--compress {compress}" if compress else "--tuned" if _ARE_ALONE else "--fix"
    voted = " ".join(f"{name}={_VALUES[name]}" for name in _VOTED if name in _VALUES)
    return f"{option} with {voted}" if voted else option
