"""All that reaches into the private parts of DDP and of its process group."""

from __future__ import annotations

import contextlib
import dataclasses
from datetime import timedelta
from typing import Any, Callable

import torch
import torch.distributed as dist

from ..store import default_store

DEFAULT_BUCKET_BYTES = 25 << 20
_LONGEST_CONNECT = timedelta(seconds=20)


def timeout_of(device: Any) -> timedelta:
    group = dist.group.WORLD
    try:
        timeout = (group._get_backend(device) if hasattr(group, "_get_backend") else group).options._timeout
    except (AttributeError, RuntimeError):
        timeout = default_store().timeout
    return timedelta(seconds=timeout.total_seconds())


def private_gloo_group(name: str, ranks: list[int], device: Any) -> Any:
    """A group that torch does not list, so that the job's later groups get the names that they would have had."""
    timeout = timeout_of(device)
    # A rank that cannot connect keeps the others waiting, and only new releases can raise the timeout afterwards.
    can_raise = hasattr(dist.ProcessGroupGloo, "set_timeout")
    patience = min(_LONGEST_CONNECT, timeout / 4) if can_raise else timeout
    store = dist.PrefixStore(name, default_store())
    group = dist.ProcessGroupGloo(store, ranks.index(dist.get_rank()), len(ranks), patience)
    if can_raise:
        group.set_timeout(timeout)
    with contextlib.suppress(AttributeError):  # For the Flight Recorder.
        group.options.group_name, group.options.global_ranks_in_group = name, ranks
    return group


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
