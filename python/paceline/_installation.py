"""Finds the `paceline` command, and the agent and its library, which are installed beside it."""

from __future__ import annotations

import importlib.util
import shutil
import sys
from pathlib import Path
from types import ModuleType

_AGENT = "_paceline_agent"  # As boot/sitecustomize.py names it.


def _prefix() -> Path:
    package = Path(__file__).resolve().parent
    # A checkout; the prefix above lib/pythonX.Y/site-packages; `pip install --target`; wherever the command is.
    prefixes = [package.parents[1] / "build", *list(package.parents)[3:4], package.parent, Path(sys.prefix)]
    if command := shutil.which("paceline"):
        prefixes.append(Path(command).resolve().parents[1])
    for prefix in prefixes:
        if (prefix / "lib" / "paceline" / "libpaceline_runtime.so").exists():
            return prefix
    raise ImportError("Paceline's library is not built. Run ./paceline in its checkout, or install it with pip.")


def find_program() -> Path:
    return _prefix() / "bin" / "paceline"


def load_agent() -> ModuleType:
    """Under `paceline run`, the one that is loaded already."""
    if _AGENT not in sys.modules:
        spec = importlib.util.spec_from_file_location(_AGENT, _prefix() / "lib" / "paceline" / "agent" / "__init__.py")
        assert spec is not None and spec.loader is not None
        sys.modules[_AGENT] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules[_AGENT])
    return sys.modules[_AGENT]
