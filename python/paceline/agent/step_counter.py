"""Counts steps for `--steps` and `--profile`, alike on all ranks, however many optimizers take turns."""

from __future__ import annotations


class StepCounter:
    """An update begins a step if its optimizer has already updated in this one, or was made since this one began."""

    def __init__(self) -> None:
        self.count = 0
        self._optimizers = self._older_optimizers = 0
        self._updated: set[int] = set()

    def add_optimizer(self) -> int:
        """Returns its number."""
        self._optimizers += 1
        return self._optimizers - 1

    def add_update(self, optimizer: int) -> None:
        if self.count == 0 or optimizer in self._updated or optimizer >= self._older_optimizers:
            self.count += 1
            self._older_optimizers = self._optimizers
            self._updated.clear()
        self._updated.add(optimizer)
