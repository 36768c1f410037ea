"""The CUDA codec's speed beside a copy on the device, on a buffer far larger than the caches.

Each figure is the bytes that a kernel must read and write in a second, as a share of those of the copy.
scripts/gpu-check runs this.
"""

from __future__ import annotations

import importlib
import statistics
import time
from functools import partial
from typing import Any, Callable

import torch
from paceline._installation import load_agent

# One layer of a transformer of width 2,048, whose odd last bias leaves most tensors unaligned, as in a real bucket.
LAYER = (2048, 2048, 3 * 2048 * 2048, 3 * 2048, 2048 * 2048, 2048, 4 * 2048 * 2048, 4 * 2048, 4 * 2048 * 2048, 2047)
SIZES = LAYER * 4
ROUNDS = 15


def median_seconds(works: dict[str, Callable[[], object]]) -> dict[str, float]:
    """In interleaved rounds, after one to warm up."""
    events: dict[str, list[tuple[Any, Any]]] = {name: [] for name in works}
    for _ in range(1 + ROUNDS):
        for name, work in works.items():
            start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
            start.record()
            work()
            end.record()
            events[name].append((start, end))
    torch.cuda.synchronize()
    return {name: statistics.median(a.elapsed_time(b) for a, b in pairs[1:]) / 1000 for name, pairs in events.items()}


def measure(device_name: str) -> dict[str, float]:
    codecs = importlib.import_module(load_agent().__name__ + ".fix.codecs")
    device = torch.device(device_name)
    values = torch.randn(sum(SIZES), device=device)
    start = time.perf_counter()
    codec = codecs.CudaCodec(device, codecs.find_nvrtcs())
    figures = {"compile_seconds": round(time.perf_counter() - start, 1)}
    for dtype in codecs.VALUE_TYPES:
        given, decoded = values.to(dtype), torch.empty_like(values, dtype=dtype)
        size = given.numel() * given.element_size()
        for bits in (bits for bits in codecs.WIDTHS if bits < 8 * given.element_size()):
            (shard,) = codecs.cut_into_shards(SIZES, bits, 1, device)
            wires = torch.zeros(2, shard.wire_bytes, dtype=torch.uint8, device=device)
            codec.encode(shard, given, 2, wires[1])
            seconds = median_seconds(
                {
                    "copy": partial(decoded.copy_, given),
                    "encode": partial(codec.encode, shard, given, 1, wires[0]),
                    "decode two": partial(codec.decode_sum, shard, wires, 0.5, decoded),
                }
            )
            copy_rate = 2 * size / seconds["copy"]
            figures.setdefault("copy_gigabytes_per_second", round(copy_rate / 1e9))
            for name, moved in (("encode", size + shard.wire_bytes), ("decode two", size + 2 * shard.wire_bytes)):
                figures[f"{dtype} {bits} bits {name}"] = round(moved / seconds[name] / copy_rate, 3)
    return figures
