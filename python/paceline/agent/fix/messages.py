"""Says what was changed: on stderr, once for each host, and in the recording for the final report."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from ..errors import warn
from ..session import Session

if TYPE_CHECKING:
    from .policy import Policy


class Messages:
    def __init__(self, session: Session | None) -> None:
        self._session = session
        self._said: list[str] = []
        self._announced = ""
        self._noted: dict[str, object] = {}
        self.speaks = os.environ.get("LOCAL_RANK", "0") == "0"

    def note(self, key: str, value: object) -> None:
        if self._session is not None:
            self._session.note({"fix." + key: value})

    def say(self, text: str) -> None:
        if text not in self._said:
            self.note(f"change.{len(self._said):03}", text)
            self._said.append(text)
            self._print(text)

    def _note_change(self, key: str, value: object) -> None:
        if self._noted.get(key, "") != value:
            self._noted[key] = value
            self.note(key, value)

    def tell_trial(self, method: int) -> None:
        self._note_change("trial", method)

    def tell_policy(self, policy: Policy) -> None:
        self._note_change("trial", "")
        self._note_change("method", policy.method)
        self._note_change("reason", policy.reason)
        self._note_change("error_share", f"{policy.error_share:.2g}")
        if policy.announcement != self._announced:
            self._announced = policy.announcement
            self._print(policy.announcement)

    def _print(self, text: str) -> None:
        if self.speaks:
            warn(text)
