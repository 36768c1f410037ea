"""Averages DDP's buckets over all ranks, by the method that the policy has set."""

from __future__ import annotations

from typing import Any, Callable

from . import library
from .codecs import VALUE_TYPES, NativeCodec, choose_codec
from .devices import device_for
from .executors import StreamExecutor, ThreadExecutor
from .hosts import Hosts, backend_for
from .messages import Messages
from .policy import STOCK, Policy
from .stages import Stages
from .threads import new_threads_wait_their_turn
from .transfer import ScratchPool, Transfer
from .transports import JobsGroup, OwnGroups, Transport
from .windows import MeasurementWindows

BACKENDS = ("gloo", "nccl", "xccl")
_SEEDS_FOR_A_BUCKET = 4099  # Each encoding takes one. Odd, so that 32 bits repeat late.


def all_reduce(group: Any, buffer: Any, ranks: float, on_done: Callable[[], None] | None = None) -> Any:
    """What DDP does with no hook."""

    def finish(future: Any) -> Any:
        future.wait()
        if on_done is not None:
            on_done()
        return buffer

    return group.allreduce([buffer.mul_(1 / ranks)]).get_future().then(finish)


def _sizes_of(bucket: Any, buffer: Any) -> tuple[int, ...]:
    # Asked for each time: DDP rebuilds its buckets, perhaps at the same address and size but in another order.
    sizes = tuple(gradient.numel() for gradient in bucket.gradients())
    return sizes if sum(sizes) == buffer.numel() else (buffer.numel(),)


class Exchange:
    def __init__(self, compress: str, prefix: str, hosts: Hosts, device: Any, messages: Messages) -> None:
        """Needs no other rank. `prefix` is for its keys in the store."""
        self.device = device
        self._compress, self._prefix, self._hosts, self._messages = compress, prefix, hosts, messages
        self._device = device_for(device)
        is_gloo = backend_for(device) == "gloo"
        self._transport: Transport = OwnGroups(hosts, device, prefix) if is_gloo else JobsGroup(hosts, device)
        codec = choose_codec(device, messages.say) if compress and self._transport.owns_stripe else NativeCodec()
        self._pool = ScratchPool(hosts.count, self._transport, self._device, is_gloo and self._device.has_streams)
        stages = Stages(hosts, self._transport, codec, self._pool).in_order()
        self._executor = (
            ThreadExecutor(stages, self._device)
            if is_gloo
            else StreamExecutor(stages, self._device, self._transport.longest_piece)
        )
        self._seed = hosts.rank * 0x9E3779B9  # Ranks must round independently.

    def connect(self) -> None:
        """All ranks call this together."""
        with new_threads_wait_their_turn(self.device):
            self._transport.connect()
        hosts = self._hosts
        first = Policy.start(self._compress, hosts.count, hosts.ranks, self.device.type == "cpu")
        self._windows = MeasurementWindows(first, hosts, self._device, self._prefix, self._messages, self._pool.sweep)

    @property
    def policy(self) -> Policy:
        return self._windows.policy

    def average(self, module: int, bucket: Any, is_first: bool, group: Any, ranks: float) -> Any:
        """`ranks` is the number to divide by."""
        buffer, windows = bucket.buffer(), self._windows
        # A CUDA graph would replay one step's rounding for ever.
        if self._device.is_capturing():
            return all_reduce(group, buffer, ranks)
        if is_first:
            windows.on_first_bucket(module)
        method = windows.method
        sizes = _sizes_of(bucket, buffer) if method != STOCK or windows.is_timing else ()
        on_done = windows.time_bucket(module, buffer, sizes, bool(self._compress)) if windows.is_timing else None
        if method == STOCK:
            return all_reduce(group, buffer, ranks, on_done)

        if ranks != self._hosts.ranks:
            buffer.mul_(self._hosts.ranks / ranks)
        can_shrink = buffer.dtype in VALUE_TYPES and max(sizes) >= library.SMALL_TENSOR_VALUES
        is_lossy = can_shrink and method < 8 * buffer.element_size()
        transfer = Transfer(buffer, sizes, method if is_lossy else 0, self._device.future())
        transfer.on_done = on_done
        transfer.seed = self._seed = self._seed + _SEEDS_FOR_A_BUCKET
        if windows.measures_error:
            transfer.errors = windows.errors
        return self._executor.start(transfer)

    def close(self) -> None:
        self._executor.close()
