"""Picks a device's codec, after checking it against the CPU's."""

from __future__ import annotations

import ctypes
import itertools
import os
import sys
from pathlib import Path
from typing import Any, Callable, Iterator, Protocol

import torch

from . import library
from .shards import Shard, cut_into_shards
from .torch_codec import TorchCodec

VALUE_TYPES = {torch.float32: 0, torch.bfloat16: 1, torch.float16: 2}
WIDTHS = (16, 8, 6, 4, 2, 1)
_CHECKED_SIZES = (library.SMALL_TENSOR_VALUES + 37, 5, library.SMALL_TENSOR_VALUES)


class Codec(Protocol):
    """`values` begin at the shard's first value. Work is enqueued on the current stream."""

    def encode(self, shard: Shard, values: Any, seed: int, wire: Any) -> None: ...

    def decode_sum(self, shard: Shard, wires: Any, factor: float, values: Any) -> None:
        """Sums the rows of `wires`."""


class NativeCodec:
    _cuda: Any = None

    def _stream(self) -> int:
        return 0

    def encode(self, shard: Shard, values: Any, seed: int, wire: Any) -> None:
        value_type = VALUE_TYPES[values.dtype]
        library.encode(self._cuda, self._stream(), shard.native, values.data_ptr(), value_type, seed, wire.data_ptr())

    def decode_sum(self, shard: Shard, wires: Any, factor: float, values: Any) -> None:
        sources = (wires.data_ptr(), wires.stride(0), len(wires), factor)
        value_type = VALUE_TYPES[values.dtype]
        library.decode_sum(self._cuda, self._stream(), shard.native, *sources, values.data_ptr(), value_type)


class CudaCodec(NativeCodec):
    def __init__(self, device: Any, nvrtcs: Iterator[str], driver: str = "libcuda.so.1") -> None:
        self._device = device
        self._cuda = ctypes.c_void_p()
        failure = "this torch has no NVRTC"
        for nvrtc in nvrtcs:
            try:
                library.open_cuda(os.fsencode(driver), os.fsencode(nvrtc), device.index or 0, ctypes.byref(self._cuda))
                return
            except RuntimeError as error:
                failure = failure if str(error).startswith("cannot load") else str(error)
        raise RuntimeError(failure)

    def _stream(self) -> int:
        return int(torch.cuda.current_stream(self._device).cuda_stream)


def find_nvrtcs() -> Iterator[str]:
    """The one that torch has loaded, those of its wheels or its conda environment, and then the system's."""
    mapped = {line.split(None, 5)[-1] for line in Path("/proc/self/maps").read_text().splitlines()}
    package = Path(torch.__file__).parent
    places = ((package, "lib"), (package.parent, "nvidia/*/lib"), (Path(sys.prefix), "lib"))
    installed = (path for root, folder in places for path in sorted(root.glob(f"{folder}/libnvrtc*.so*")))
    for path in itertools.chain(map(Path, mapped), installed):
        if path.name.startswith("libnvrtc") and "builtins" not in path.name:
            yield str(path)
    for version in ((torch.version.cuda or "").split(".")[0], torch.version.cuda, "11.2"):
        yield f"libnvrtc.so.{version}"


def _sample(codec: Codec, device: Any, dtype: Any, bits: int) -> tuple[Any, Any]:
    """The wire and the sums for values of many magnitudes, made without torch's random stream."""
    count = sum(_CHECKED_SIZES)
    index = torch.arange(count, dtype=torch.float32, device="cpu")
    values = index.sin() * torch.exp2(index % 1031 / 32 - 22)
    values[512:768], values[200], values[300] = 0, float("inf"), float("nan")
    values = values.to(dtype).to(device)
    (shard,) = cut_into_shards(_CHECKED_SIZES, bits, 1, device)
    wires = torch.zeros(3, shard.wire_bytes, dtype=torch.uint8, device=device)
    for seed, wire in enumerate(wires):
        codec.encode(shard, values, seed, wire)
    codec.decode_sum(shard, wires, 1 / 3, values)
    return wires.cpu(), values.cpu().float().nan_to_num(nan=-1.0)


def check_codec(codec: Codec, device: Any, dtypes: list[Any]) -> None:
    for dtype, bits in itertools.product(dtypes, WIDTHS):
        expected = _sample(NativeCodec(), torch.device("cpu"), dtype, bits)
        if not all(map(torch.equal, _sample(codec, device, dtype, bits), expected)):
            raise RuntimeError(f"it differs from the CPU's at {bits} bits of {dtype}")


def choose_codec(device: Any, say: Callable[[str], None]) -> Codec:
    """Raises RuntimeError if no codec on the device matches the CPU codec's bytes."""
    if device.type == "cpu":
        return NativeCodec()
    if device.type == "cuda" and torch.version.cuda:
        try:
            kernels = CudaCodec(device, find_nvrtcs())
            check_codec(kernels, device, list(VALUE_TYPES))
            return kernels
        except RuntimeError as error:
            say(f"The CUDA codec failed, so Paceline falls back to slower torch ops: {str(error).splitlines()[0]}.")
    check_codec(TorchCodec(), device, list(VALUE_TYPES))
    return TorchCodec()
