"""Starts a benchmark's job on one host of the lab, as a user would for that way of exchanging."""

from __future__ import annotations

import os
import sys
from pathlib import Path


def launcher_of(way: str, number: int, folder: Path) -> list[str]:
    """A value of `--compress` goes under `paceline run`. Each job has a port of its own."""
    torchrun = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        f"--master_port={int(os.environ['PET_MASTER_PORT']) + 20 * number}",
    ]
    if way != "auto" and not way.isdigit():
        return torchrun
    return ["build/bin/paceline", "run", "--out", str(folder / str(number)), "--compress", way, "--", *torchrun]
