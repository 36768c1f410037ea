"""Gives the training loader its tuned settings.

A trial shows only that the loaders which it reached can take them. So they go to the kinds of loader that start with
gradients on before the first backward, and never to an IterableDataset's workers, which decide its order.
"""

from __future__ import annotations

from typing import Any

import torch

from .. import settings, torch_compat
from ..errors import is_the_jobs, summary_of, warn
from ..loaders import digest_of
from ..objects import IdentityMap, attributes_of, is_a
from ..patching import Call

_USUAL_PREFETCH = 2


def _with_workers(loader: dict[str, Any]) -> dict[str, object]:
    workers, persists = settings.count("loader_workers"), settings.switch("persistent_workers")
    workers = loader["num_workers"] if workers is None else workers
    persists = loader["persistent_workers"] if persists is None else persists
    if not workers:
        return {"num_workers": 0, "persistent_workers": False, "timeout": 0}
    prefetch = settings.count("loader_prefetch") or loader["prefetch_factor"] or _USUAL_PREFETCH
    return {"num_workers": workers, "persistent_workers": persists, "prefetch_factor": prefetch}


class TunedLoaders:
    def __init__(self) -> None:
        self._has_trained = False
        self._kinds: set[tuple[type, type, object]] = set()
        # For a loader whose workers persist only by our doing: the digest of the data set that they hold.
        self._digests: IdentityMap[str] = IdentityMap()
        self._tuned: IdentityMap[bool] = IdentityMap()

    def backward(self, _call: Call) -> None:
        self._has_trained = True

    def start(self, call: Call) -> None:
        owner = call.arguments[0]
        if self._tuned.get(owner) is None and self._is_for_training(attributes_of(owner)):
            self._tuned.put(owner, True)
            self._apply(owner)
        if self._digests.get(owner) is not None:
            self._start_as_new_workers_would(owner)

    def _is_for_training(self, loader: dict[str, Any]) -> bool:
        if not torch.is_grad_enabled() or torch.utils.data.get_worker_info() is not None:
            return False
        kind = (type(loader["dataset"]), type(loader["sampler"]), loader["batch_size"])
        if not self._has_trained:
            self._kinds.add(kind)
        return kind in self._kinds

    def _apply(self, owner: object) -> None:
        loader = attributes_of(owner)
        if (pins := settings.switch("pin_memory")) is not None:
            loader["pin_memory"] = pins
        changes = _with_workers(loader)
        if is_a(loader["dataset"], torch.utils.data.IterableDataset):
            if changes["num_workers"] != loader["num_workers"]:
                warn("The loader keeps its workers, since those of an IterableDataset decide its order.")
            return
        if changes["persistent_workers"] and not loader["persistent_workers"]:
            self._digests.put(owner, "")
        loader.update(changes)

    def _start_as_new_workers_would(self, owner: object) -> None:
        """New workers would see a changed data set, leave an unfinished pass alone, and take a random number."""
        loader = attributes_of(owner)
        kept, digest = loader[torch_compat.KEPT_ITERATOR], digest_of(loader["dataset"])
        if kept is not None and digest == self._digests.get(owner) and torch_compat.has_yielded_all(kept):
            torch_compat.draw_base_seed(loader["generator"])
        else:
            loader[torch_compat.KEPT_ITERATOR] = None
            self._digests.put(owner, digest)

    def fail(self, error: Exception) -> None:
        if is_the_jobs(error):
            raise error
        warn(f"A loader stays as it is, since Paceline failed with {summary_of(error)}.")
