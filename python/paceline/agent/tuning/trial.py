"""Notes what `paceline tune` compares between trials: the losses, and whether the data set draws random numbers."""

from __future__ import annotations

import collections
import contextlib
import importlib
import os
import random
import sys
import time
from pathlib import Path
from typing import Any

import torch

from ..group import launched_place
from ..patching import Around, Call
from ..session import Session

_MOST_LOSSES = 200
_WATCHED_FETCHES = 8


def _generators() -> list[Any]:
    numpy = sys.modules.get("numpy.random")
    return [random] if numpy is None else [random, numpy]


def _random_states() -> list[object]:
    states = [torch.get_rng_state().tolist(), random.getstate()]
    return [*states, *((each.get_state()[1].tobytes(), each.get_state()[2]) for each in _generators()[1:])]


class Trial:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._redraws = os.environ["PACELINE_TRIAL"] == "redraw"
        self._losses = self._fetches = 0
        self._unread: collections.deque[tuple[Any, Any]] = collections.deque()  # Each with its copy's event.
        session.after_step.append(self._note_losses)
        self._next_touch = 0.0
        # Then even a script that sets no seed starts each trial from the same weights and data.
        seed = int((launched_place() or ("0",))[0])
        torch.manual_seed(seed)
        with contextlib.suppress(ImportError):
            importlib.import_module("numpy.random")
        for generator in _generators():
            generator.seed(seed)

    def backward(self, call: Call) -> None:
        loss: Any = call.arguments[0] if call.arguments else None
        if self._session.in_backward or self._losses == _MOST_LOSSES:
            return
        if self._losses == 0:
            (Path(self._session.folder) / ".training").touch()
        self._losses += 1
        if type(loss) is torch.Tensor and loss.numel() == 1:
            copy = loss.detach().to("cpu", non_blocking=loss.is_cuda, copy=True)
            self._unread.append((copy, torch.cuda.current_stream(loss.device).record_event() if loss.is_cuda else None))

    def _note_losses(self) -> None:
        """Never waits for the device, which would change the step that is being timed."""
        while self._unread and (self._unread[0][1] is None or self._unread[0][1].query()):
            self._session.note({"trial.loss": repr(float(self._unread.popleft()[0]))})

    def fetch(self, _call: Call) -> Around:
        """It runs in the loader's workers too."""
        if self._redraws:
            torch.rand(1, device="cpu")
            for generator in _generators():
                generator.random()
        if time.monotonic() >= self._next_touch:  # It tells an evaluation from a hang.
            self._next_touch = time.monotonic() + 1
            (Path(self._session.folder) / ".fetched").touch()
        self._fetches += 1
        if self._fetches <= _WATCHED_FETCHES:
            before = _random_states()
            yield
            if _random_states() != before:
                (Path(self._session.folder) / ".draws").touch()

    def fail(self, error: Exception) -> None:
        self._session.fail(error)
