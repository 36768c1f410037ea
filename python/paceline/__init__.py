"""Paceline tells you why a distributed PyTorch job is slow or stuck, and makes it fast.

The `paceline` command is the product, and needs no change to a script. This package is for those who prefer one.
"""

from __future__ import annotations

from typing import TypeVar

from ._diagnosis import InputError, diagnose
from ._installation import load_agent
from .report import Report

__all__ = ["InputError", "Report", "__version__", "attach", "diagnose"]
__version__ = "0.1.0"

_Module = TypeVar("_Module")


def attach(ddp_model: _Module, compress: str | int | None = "auto") -> _Module:
    """Does for one DistributedDataParallel module what `paceline run --compress` does for a job, and returns it.

    Call it on every rank, between two steps. `compress` is "auto", 16, 8, 4, 2 or 1, which are lossy; or None for
    `--fix`.
    """
    from torch.nn import Module
    from torch.nn.parallel import DistributedDataParallel

    if compress is not None and str(compress) not in ("auto", "16", "8", "4", "2", "1"):
        raise ValueError(f'compress cannot be {compress!r}. Give "auto", 16, 8, 4, 2, 1 or None.')
    ddp: object = ddp_model
    if isinstance(ddp, Module) and not isinstance(ddp, DistributedDataParallel):
        inside = list(Module.children(ddp))  # torch.compile wraps it.
        ddp = inside[0] if len(inside) == 1 else ddp
    if not isinstance(ddp, DistributedDataParallel):
        raise TypeError(f"attach() takes a DistributedDataParallel module, not a {type(ddp_model).__name__}.")
    load_agent().attach(ddp, "" if compress is None else str(compress))
    return ddp_model
