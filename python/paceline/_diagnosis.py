"""`paceline diagnose`, from Python."""

from __future__ import annotations

import json
import os
import subprocess
from typing import Iterable, cast

from ._installation import find_program
from .report import Report


class InputError(ValueError):
    """Nothing in the input was usable, or a value does not parse. The message names the file and the cause."""


def diagnose(
    paths: str | os.PathLike[str] | Iterable[str | os.PathLike[str]], *, redact: bool = False, **known: str | float
) -> Report:
    """Returns the report on these files and folders.

    `known` holds what the input does not say, under the names of the command's flags: `params="22M"`, `link="1gbit"`.
    """
    names = [os.fspath(path) for path in ([paths] if isinstance(paths, (str, os.PathLike)) else paths)]
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in known.items()] + ["--redact"] * redact
    # Such a name would be taken for a flag, or for standard input.
    names = [f"./{name}" if name.startswith("-") else name for name in names]
    done = subprocess.run([str(find_program()), "diagnose", "--json", *flags, *names], capture_output=True, check=False)
    message = done.stderr.decode(errors="replace").strip()
    if done.returncode == 2:
        raise InputError(message)
    if not done.stdout:
        raise RuntimeError(f"paceline ended with status {done.returncode}. {message}")
    return cast(Report, json.loads(done.stdout))
