"""The ways of exchanging gradients that need an edit of the script."""

from __future__ import annotations

from typing import Any

import torch
from torch.distributed.algorithms.ddp_comm_hooks import default_hooks, powerSGD_hook
from torch.nn.parallel import DistributedDataParallel

# The fp16 hook is fastest with small buckets. PowerSGD aborts or hangs with more than one.
_BUCKET_MEGABYTES = {"fp16 hook": 4, "PowerSGD": 1000}


def _keep_own(_state: object, bucket: Any) -> Any:
    future = torch.futures.Future()
    future.set_result(bucket.buffer())
    return future


def distribute(network: Any, way: str) -> Any:
    """The ceiling does not communicate. Any other way is stock DDP."""
    ddp = DistributedDataParallel(network, bucket_cap_mb=_BUCKET_MEGABYTES.get(way))
    if way == "fp16 hook":
        ddp.register_comm_hook(None, default_hooks.fp16_compress_hook)
    elif way == "PowerSGD":
        state = powerSGD_hook.PowerSGDState(None, matrix_approximation_rank=4, start_powerSGD_iter=2)
        ddp.register_comm_hook(state, powerSGD_hook.powerSGD_hook)
    elif way == "ceiling":
        torch.distributed._register_comm_hook(ddp.reducer, None, _keep_own)
    return ddp
