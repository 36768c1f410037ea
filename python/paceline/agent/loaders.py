"""Notes the training loader's settings, and how many batches its epochs have."""

from __future__ import annotations

import contextlib
import hashlib
import itertools
import os
import pathlib
from typing import Any

import torch

from . import measures
from .errors import summary_of
from .lengths import ARRAY_TYPES, length_of
from .objects import IdentityMap, attributes_of, full_name_of, is_a
from .patching import Around, Call
from .session import Session


def _ends_of(start: int, size: int, shape: Any, byte_strides: Any) -> object:
    """An array's first and last value, read by the kernel.

    Indexing would show in the script's profiler and dispatch modes, and crash on a file's mapping that it has closed.
    """
    last = start + sum((length - 1) * stride for length, stride in zip(shape, byte_strides))
    with contextlib.suppress(OSError), pathlib.Path("/proc/self/mem").open("rb", buffering=0) as memory:
        return tuple(shape), [os.pread(memory.fileno(), min(size, 200), address) for address in (start, last)]
    return tuple(shape)


def _sketch(value: Any, depth: int) -> object:
    """A little of a data set's attributes."""
    kind = type(value)
    if kind in (str, int, float, bool, range, pathlib.PosixPath):
        return str(value)[:200]
    if kind in (bytes, bytearray):
        return len(value), bytes(value[:64]), bytes(value[-64:])
    if kind is torch.Tensor and value.device.type == "cpu" and value.layout == torch.strided and value.numel():
        if getattr(value, "is_nested", False):
            return None
        size = value.element_size()
        return _ends_of(value.data_ptr(), size, value.shape, [size * stride for stride in value.stride()])
    if full_name_of(kind) in ARRAY_TYPES and value.size:
        if value.dtype.hasobject:
            return value.shape, [_sketch(value.item(index), 0) for index in (0, -1)]
        return _ends_of(value.__array_interface__["data"][0], value.itemsize, value.shape, value.strides)
    if depth == 0:
        return None
    if kind in (list, tuple):
        return len(value), [_sketch(item, depth - 1) for item in (*value[:3], *value[-3:])]
    if kind is dict:
        return len(value), _sketch([*itertools.chain(*itertools.islice(value.items(), 3))], depth)
    attributes = attributes_of(value)
    names = sorted(name for name in attributes if type(name) is str)
    return [(name, _sketch(attributes[name], depth - 1)) for name in names[:50]]


def digest_of(dataset: object) -> str:
    return hashlib.sha256(repr(_sketch(dataset, 3)).encode()).hexdigest()[:12]


def batching_of(loader: dict[str, Any]) -> tuple[object, object]:
    """Its sampler and its batch sampler, from inside accelerate's wrapper."""
    batches = loader.get("batch_sampler")
    inner = attributes_of(batches).get("batch_sampler", batches)
    return attributes_of(inner).get("sampler", loader.get("sampler")), inner


def _describe(loader: dict[str, Any]) -> dict[str, object]:
    batches, (sampler, inner) = loader.get("batch_sampler"), batching_of(loader)
    notes: dict[str, object] = {
        "workers": loader.get("num_workers"),
        "batch_size": attributes_of(inner).get("batch_size"),
        "option.sampler": type(sampler if inner is batches else batches).__name__,
        "option.pin_memory": loader.get("pin_memory"),
        "option.persistent_workers": loader.get("persistent_workers"),
    }
    dataset = loader.get("dataset")
    if not is_a(dataset, torch.utils.data.IterableDataset):
        notes["examples"] = length_of(dataset)
        notes["batches_per_epoch"] = length_of(sampler if batches is None else batches)
        # Tells ranks that hold the same data from ranks that split it by hand.
        notes["dataset_digest"] = digest_of(dataset)
    return {key: value for key, value in notes.items() if type(value) in (int, bool, str)}


class _Epoch:
    def __init__(self, dataset: int, notes: dict[str, object]) -> None:
        self.dataset, self.notes = dataset, notes  # The first is an id.
        self.batches = 0
        self.has_trained = False


class Loaders:
    """Describes every loader as it starts: only the first backward shows which one trains, and it may be gone then."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._epochs: IdentityMap[_Epoch] = IdentityMap()  # By iterator.
        self._latest: _Epoch | None = None
        self._first_trained: _Epoch | None = None
        self._is_described = False
        self._longest = 0

    def notes(self) -> dict[str, object]:
        """For the first backward."""
        self._is_described, self._first_trained = True, self._latest
        return self.first_notes()

    def first_notes(self) -> dict[str, object]:
        return self._first_trained.notes if self._first_trained else {}

    def on_backward(self) -> None:
        if self._latest is not None:
            self._latest.has_trained = True

    def start(self, call: Call) -> Around:
        yield
        if call.raised is None and self._is_own_fetch():
            loader = attributes_of(call.arguments[0])
            self._epochs.put(
                call.result, _Epoch(id(loader.get("dataset")), {} if self._is_described else _describe(loader))
            )

    def advance(self, call: Call) -> Around:
        yield
        epoch = self._epochs.get(call.arguments[0])
        if epoch is not None and call.raised is None:
            self._latest = epoch
            epoch.batches += 1
        elif epoch is not None and call.raised is StopIteration and epoch.has_trained:
            self._end(epoch)

    def _is_own_fetch(self) -> bool:
        return self._session.is_watched() and measures.LOADER not in self._session.unmeasured

    def _end(self, epoch: _Epoch) -> None:
        first = self._first_trained
        if first is None or "batches_per_epoch" in first.notes or "dataset_digest" not in first.notes:
            return
        # A resumed epoch is short.
        if epoch.dataset == first.dataset and epoch.batches > self._longest:
            self._longest = epoch.batches
            self._session.note({"batches_per_epoch": epoch.batches})

    def fail(self, error: Exception) -> None:
        self._session.go_without(measures.LOADER, f"reading its settings failed with {summary_of(error)}")
