"""Averages DDP's buckets over all ranks, by the method that the policy has set."""

from __future__ import annotations

from typing import Any, Callable

import torch
import torch.distributed as dist

from . import library
from .agreement import Agreement
from .codecs import VALUE_TYPES, Codec, NativeCodec, choose_codec
from .devices import device_for
from .executors import StreamExecutor, ThreadExecutor
from .hosts import Hosts, backend_for
from .messages import Messages
from .policy import STOCK, Policy
from .routes import JobsGroup, OwnGroups, Routes
from .stages import Stages
from .transfer import ScratchPool, Transfer
from .windows import MeasurementWindows

BACKENDS = ("gloo", "nccl", "xccl")
_LONGEST_VOTE_SECONDS = 60
_SEEDS_FOR_A_BUCKET = 4099  # Each encoding takes one. Odd, so that 32 bits repeat late.


def all_reduce(buffer: Any, on_done: Callable[[], None] | None = None) -> Any:
    """What DDP does with no hook, to the bit."""

    def finish(future: Any) -> Any:
        future.wait()
        if on_done is not None:
            on_done()
        return buffer

    world = dist.group.WORLD
    return world.allreduce([buffer.mul_(1 / world.size())]).get_future().then(finish)


def _sizes_of(bucket: Any, buffer: Any) -> tuple[int, ...]:
    # Asked for each time: DDP rebuilds its buckets, perhaps at the same address and size but in another order.
    sizes = tuple(map(torch.Tensor.numel, bucket.parameters()))
    return sizes if sum(sizes) == buffer.numel() else (buffer.numel(),)


class Exchange:
    def __init__(
        self, compress: str, agreement: Agreement, hosts: Hosts, device: Any, cpu_rate: float, messages: Messages
    ) -> None:
        """All ranks build it together, or all get a Disagreement."""
        self.device = device
        self._hosts = hosts
        self._codec: Codec = NativeCodec()

        def prepare_codec() -> None:
            self._device = device_for(device)
            self._routes: Routes = OwnGroups(hosts, device, agreement.prefix) if is_gloo else JobsGroup(hosts, device)
            if compress and self._routes.carries:
                self._codec = choose_codec(device, messages.say)

        is_gloo = backend_for(device) == "gloo"
        agreement.vote("the codec", _LONGEST_VOTE_SECONDS, prepare_codec)
        agreement.vote("its groups", _LONGEST_VOTE_SECONDS, self._routes.connect)
        pool = ScratchPool(hosts.count, self._routes, self._device, is_staged=is_gloo and self._device.has_streams)
        stages = Stages(hosts, self._routes, self._codec, pool)
        self._executor = (
            ThreadExecutor(stages.in_order(), self._device)
            if is_gloo
            else StreamExecutor(stages.in_order(), self._device, self._routes.longest_piece)
        )

        def on_policy(policy: Policy) -> None:
            pool.sweep()
            messages.tell_policy(policy)

        first = Policy.start(compress, hosts.count, hosts.ranks, cpu_rate)
        self._windows = MeasurementWindows(first, hosts, self._device, agreement.prefix, on_policy)
        self._seed = hosts.rank * 0x9E3779B9  # Ranks must round independently.

    def average(self, module: int, bucket: Any, is_first: bool) -> Any:
        buffer, windows = bucket.buffer(), self._windows
        # A CUDA graph would replay one step's rounding for ever.
        if self._device.is_capturing():
            return all_reduce(buffer)
        if is_first:
            windows.on_first_bucket(module)
        method, on_done = windows.policy.method, None
        sizes = _sizes_of(bucket, buffer) if method != STOCK or windows.is_timing else ()
        can_shrink = buffer.dtype in VALUE_TYPES
        if windows.is_timing:
            small = sum(size for size in sizes if size < library.SMALL_TENSOR_VALUES or not can_shrink)
            on_done = windows.time_bucket(module, buffer.numel() * buffer.element_size(), buffer.numel(), small)
        if method == STOCK:
            return all_reduce(buffer, on_done)

        is_lossy = can_shrink and method < 8 * buffer.element_size() and max(sizes) >= library.SMALL_TENSOR_VALUES
        transfer = Transfer(buffer, sizes, method if is_lossy else 0, self._device.future())
        transfer.on_done = on_done
        transfer.seed = self._seed = self._seed + _SEEDS_FOR_A_BUCKET
        if windows.measures_error:
            transfer.errors, transfer.spreads = windows.errors, windows.spreads
        return self._executor.start(transfer)

    def close(self) -> None:
        self._executor.close()
