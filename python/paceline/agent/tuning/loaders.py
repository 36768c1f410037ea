"""Gives the training loader its tuned settings.

A trial shows only that the loaders which it reached can take them. So they go to the kinds of loader that start with
gradients on before the first backward, and never to an IterableDataset's workers, which decide its order.
"""

from __future__ import annotations

import itertools
import types
import weakref
from typing import Any, Callable, Iterator

import torch

from .. import settings, torch_compat
from ..errors import summary_of, warn
from ..loaders import batching_of, digest_of
from ..objects import IdentityMap, attributes_of, full_name_of, is_a
from ..patching import Call

_USUAL_PREFETCH = 2
_DEPTH = 4  # Enough for a transform in the list of a Compose of a Subset's data set.
_MOST_MEMBERS = 32
_PLAIN_TYPES = (str, bytes, int, float, bool, type(None))
_GENERATORS = (
    "numpy.random._generator.Generator",
    "numpy.random.mtrand.RandomState",
    "random.Random",
    "torch._C.Generator",
)


def _parts_of(value: Any, depth: int = _DEPTH) -> Iterator[object]:
    """Itself, and some of what it holds."""
    yield value
    if depth == 0 or type(value) in _PLAIN_TYPES or is_a(value, type) or is_a(value, types.ModuleType):
        return
    members = (
        value if type(value) in (list, tuple) else (value if type(value) is dict else attributes_of(value)).values()
    )
    for member in list(itertools.islice(members, _MOST_MEMBERS)):
        yield from _parts_of(member, depth - 1)


def _state_of(loader: dict[str, Any]) -> int:
    """Changes when the script changes what the workers have a copy of."""
    parts = itertools.chain(_parts_of(loader["dataset"]), _parts_of(loader["collate_fn"]))
    return hash((digest_of(loader["dataset"]), *(each if type(each) in _PLAIN_TYPES else id(each) for each in parts)))


def _find_obstacle(loader: dict[str, Any]) -> str:
    if is_a(loader["dataset"], torch.utils.data.IterableDataset):
        return "those of an IterableDataset decide its order"
    if not loader["num_workers"] and any(
        full_name_of(type(each)) in _GENERATORS for each in _parts_of(loader["dataset"])
    ):
        return "each new one would repeat the numbers of the data set's own random generator"
    return ""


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
        # For a loader whose workers persist only by our doing: the state of the data set that they hold.
        self._states: IdentityMap[int] = IdentityMap()
        self._persisting: Callable[[], object] = lambda: None
        self._tuned: IdentityMap[bool] = IdentityMap()

    def backward(self, _call: Call) -> None:
        self._has_trained = True

    def start(self, call: Call) -> None:
        owner = call.arguments[0]
        if self._tuned.get(owner) is None and self._is_for_training(attributes_of(owner)):
            self._tuned.put(owner, True)
            self._apply(owner)
        if self._states.get(owner) is not None:
            self._start_as_new_workers_would(owner)

    def _is_for_training(self, loader: dict[str, Any]) -> bool:
        if not torch.is_grad_enabled() or torch.utils.data.get_worker_info() is not None:
            return False
        sampler, batching = batching_of(loader)
        kind = (type(loader["dataset"]), type(sampler), attributes_of(batching).get("batch_size"))
        if not self._has_trained:
            self._kinds.add(kind)
        return kind in self._kinds

    def _apply(self, owner: object) -> None:
        loader = attributes_of(owner)
        if (pins := settings.switch("pin_memory")) is not None:
            loader["pin_memory"] = pins
        changes = _with_workers(loader)
        if obstacle := _find_obstacle(loader):
            if changes["num_workers"] != loader["num_workers"]:
                warn(f"The loader keeps its workers, since {obstacle}.")
            return
        if changes["persistent_workers"] and not loader["persistent_workers"]:
            self._states.put(owner, 0)
        loader.update(changes)

    def _start_as_new_workers_would(self, owner: object) -> None:
        """New workers would see a changed data set, leave an unfinished pass alone, and take a random number."""
        loader = attributes_of(owner)
        # A framework may keep every loader that it has made, so only the latest keeps its workers.
        if (earlier := self._persisting()) is not None and earlier is not owner:
            attributes_of(earlier)[torch_compat.KEPT_ITERATOR] = None
        self._persisting = weakref.ref(owner)
        kept, state = loader[torch_compat.KEPT_ITERATOR], _state_of(loader)
        if kept is not None and state == self._states.get(owner) and torch_compat.has_yielded_all(kept):
            torch_compat.draw_base_seed(loader["generator"])
        else:
            loader[torch_compat.KEPT_ITERATOR] = None
            self._states.put(owner, state)

    def fail(self, error: Exception) -> None:
        warn(f"A loader stays as it is, since Paceline failed with {summary_of(error)}.")
