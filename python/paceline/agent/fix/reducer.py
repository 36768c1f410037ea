"""All that reaches into DDP's private parts."""

from __future__ import annotations

import dataclasses
from typing import Any, Callable

import torch
import torch.distributed as dist

DEFAULT_BUCKET_BYTES = 25 << 20


def has_default_buckets(ddp: Any) -> bool:
    return bool(ddp.bucket_bytes_cap == DEFAULT_BUCKET_BYTES and getattr(ddp, "bucket_bytes_cap_default", True))


def find_obstacle(ddp: Any) -> str | None:
    """Why Paceline must leave the module alone, if it must. All ranks of a valid DDP job get the same answer."""
    if getattr(ddp, "_use_python_reducer", False) or getattr(ddp, "_delay_all_reduce_params", None):
        return "it exchanges gradients outside DDP's buckets"
    if getattr(ddp, "skip_all_reduce_unused_params", False):
        return "it skips the buckets of unused parameters"
    layers = (torch.nn.Embedding, torch.nn.EmbeddingBag)
    if any(isinstance(layer, layers) and layer.sparse for layer in ddp.module.modules()):
        return "it has sparse gradients"
    return None


def reduced_parameters(ddp: Any) -> list[Any]:
    """The parameters that were trainable when DDP was built. The script may have frozen some since."""
    return [parameter for bucket in ddp.reducer._get_zeros_like_grad_buckets() for parameter in bucket.parameters()]


def try_to_hook(ddp: Any, hook: Callable[[Any, Any], Any]) -> bool:
    """Returns False if the module already has a comm hook."""
    try:
        dist._register_comm_hook(ddp.reducer, None, hook)
    except RuntimeError:
        return False
    return True


def rebuild(ddp: Any, parameters: list[Any], bucket_bytes: int) -> None:
    """Gives the module a new reducer with no hook, as unpickling does, without communication. An error undoes it."""
    reduced = set(map(id, parameters))
    flags = [(parameter, parameter.requires_grad) for parameter in ddp.module.parameters()]
    if not reduced <= {id(parameter) for parameter, _ in flags}:
        raise RuntimeError("its parameters were replaced")
    before = dict(vars(ddp))
    try:
        for parameter, _ in flags:
            parameter.requires_grad_(id(parameter) in reduced)
        ddp.bucket_bytes_cap = bucket_bytes
        if hasattr(ddp, "_bucket_config"):
            ddp._bucket_config = dataclasses.replace(ddp._bucket_config, bucket_bytes_cap=bucket_bytes)
        ddp.static_graph = False  # Old releases would not tell the new reducer otherwise.
        torch.nn.parallel.DistributedDataParallel.__setstate__(ddp, {})
        if before["static_graph"]:
            ddp._set_static_graph()
    except Exception:
        vars(ddp).update(before)
        raise
    finally:
        for parameter, flag in flags:
            parameter.requires_grad_(flag)


def builtin_hook(kind: Any) -> Callable[[Any, Any], Any]:
    from torch.distributed.algorithms.ddp_comm_hooks import default_hooks

    is_half = kind == dist.BuiltinCommHookType.FP16_COMPRESS
    hook: Callable[[Any, Any], Any] = default_hooks.fp16_compress_hook if is_half else default_hooks.allreduce_hook
    return hook
