"""Stops a trial before it writes a checkpoint, or overwrites or removes one from before the tuning.

Frameworks open, rename and remove files long before they call torch.save, or instead of it. So an audit hook sees those
calls too, and judges a file by its name, or by its bytes if it exists.
"""

from __future__ import annotations

import contextlib
import importlib
import io
import itertools
import os
import re
import sys
import threading
from pathlib import Path
from typing import Any, Callable

import torch

from ..patching import Call
from ..session import Session

_CHECKPOINT = re.compile(
    r"\.(pt|pth|bin|safetensors|distcp|pkl|pickle|tar|npz|h5|msgpack|onnx)(\.|$)|checkpoint|ckpt", re.IGNORECASE
)
_TEXT = re.compile(r"\.(py|log|txt|jsonl?|ya?ml|csv|lock)$")
_NUMBERED_FOLDER = re.compile(r"(global_)?(step|epoch|iter)[-_]?\d+")
_SCRATCH = re.compile(
    r"^/(dev/(?!shm/)|proc/|sys/)|/(__pycache__|\.triton|torchinductor_[^/]*)/"
    r"|/\.cache/(huggingface|torch|torch_extensions|matplotlib|fontconfig)/"
)
_MOST_FILES = 10_000  # That are looked at in a folder which is to be removed.


def _path_of(target: object) -> Path | None:
    """None for a descriptor."""
    return Path(os.fsdecode(target)).absolute() if isinstance(target, (str, bytes, os.PathLike)) else None


def _has_name_of_checkpoint(path: Path) -> bool:
    return bool(_CHECKPOINT.search(path.name)) and not _TEXT.search(path.name)


class CheckpointGuard:
    def __init__(self, session: Session) -> None:
        self._session, self._folder = session, Path(session.folder)
        self._started = (self._folder.parent / ".started").stat().st_mtime
        self._inside = threading.local()
        self._judges: dict[str, Callable[..., None]] = {
            "open": self._open,
            "os.mkdir": self._make_folder,
            "os.remove": self._remove,
            "os.truncate": self._remove,
            "os.rename": self._rename,
            "shutil.rmtree": self._remove_tree,
        }
        sys.addaudithook(self._audit)
        # Its writer raises no audit event, and can be wrapped only once it is loaded.
        with contextlib.suppress(ImportError):
            importlib.import_module("safetensors")

    def save(self, call: Call) -> None:
        target = call.arguments[1] if len(call.arguments) > 1 else call.options.get("f", call.options.get("filename"))
        state = call.arguments[0] if call.arguments else None
        # Lightning and mmengine save to memory first, and may then upload that.
        if type(target) is io.BytesIO and not (type(state) is dict and "state_dict" in state):
            return
        path = _path_of(target) or _path_of(getattr(target, "name", None)) or Path("a checkpoint")
        if not self._is_scratch(path) and (self._is_old(path) or self._is_past_start()):
            self._stop(path)

    def _audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        judge = self._judges.get(event)
        if judge is None or getattr(self._inside, "is_set", False) or (path := _path_of(arguments[0])) is None:
            return
        self._inside.is_set = True
        try:
            with contextlib.suppress(OSError, ValueError):  # The call itself will say what is wrong.
                judge(path, *arguments[1:])
        finally:
            self._inside.is_set = False

    def _open(self, path: Path, _mode: object, flags: int) -> None:
        if not flags & os.O_CREAT and not flags & os.O_TRUNC:
            return
        if not path.exists():
            self._create(path)
        elif flags & os.O_TRUNC:
            self._remove(path)
            self._create(path)

    def _create(self, path: Path) -> None:
        if path.name.startswith("events.out.tfevents.") and not path.exists():
            with (self._folder / ".event-files").open("ab") as listed:
                listed.write(os.fsencode(path) + b"\0")
        elif _has_name_of_checkpoint(path) and not self._is_scratch(path) and self._is_past_start():
            self._stop(path)

    def _make_folder(self, path: Path, *_: object) -> None:
        """An empty folder would pass for the latest checkpoint."""
        if path.exists():
            return
        if _NUMBERED_FOLDER.fullmatch(path.name) and self._is_past_start():
            self._stop(path)
        self._create(path)

    def _remove(self, path: Path, *_: object) -> None:
        if self._is_scratch(path) or not self._is_old(path):
            return
        # Once training has begun, a config is rewritten only as part of a checkpoint. `latest` is DeepSpeed's.
        is_part = path.name == "latest" or (path.name.endswith("config.json") and self._is_past_start())
        with path.open("rb") as file:
            if is_part or _has_name_of_checkpoint(path) or b"\0" in file.read(4096):
                self._stop(path)

    def _rename(self, source: Path, destination: object, *_: object) -> None:
        if source.is_dir():
            self._remove_tree(source)
        self._remove(source)
        if (path := _path_of(destination)) is not None:
            self._remove(path)
            self._create(path)

    def _remove_tree(self, path: Path, *_: object) -> None:
        for each in itertools.islice(path.rglob("*"), _MOST_FILES):
            self._remove(each)

    def _is_scratch(self, path: Path) -> bool:
        return bool(_SCRATCH.search(str(path))) or self._folder in path.parents

    def _is_old(self, path: Path) -> bool:
        return path.is_file() and path.stat().st_mtime <= self._started

    def _is_past_start(self) -> bool:
        """What a script saves before it trains, or while it loads a batch, is a cache."""
        in_data = self._session.in_data and threading.get_ident() == self._session.thread
        loads = in_data or torch.utils.data.get_worker_info() is not None
        return not loads and (self._folder / ".training").exists()

    def _stop(self, path: Path) -> None:
        """Waits to be killed, since an exception or an exit would run the script's clean-up."""
        self._inside.is_set = True
        with contextlib.suppress(Exception):
            self._session.close()
        with contextlib.suppress(OSError):
            (self._folder / ".checkpoint").write_bytes(os.fsencode(path))
        while True:
            with contextlib.suppress(BaseException):
                threading.Event().wait()

    def fail(self, error: Exception) -> None:
        self._stop(Path(f"a file that Paceline could not examine ({type(error).__name__})"))
