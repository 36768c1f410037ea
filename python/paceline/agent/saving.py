"""Marks the writing of a checkpoint's files."""

from __future__ import annotations

import io

from . import marks
from .patching import Around, Call
from .session import Session


class Saving:
    def __init__(self, session: Session) -> None:
        self._session = session

    def save(self, call: Call) -> Around:
        session = self._session
        target = call.arguments[1] if len(call.arguments) > 1 else call.options.get("f")
        # A tensor that is pickled is saved to memory, and a data set may fill a cache.
        if type(target) is io.BytesIO or session.in_data or not session.is_watched():
            return
        session.flush_if_long()
        session.mark(marks.SAVE_BEGIN)
        yield
        session.mark(marks.SAVE_END)

    def fail(self, error: Exception) -> None:
        self._session.fail(error)
