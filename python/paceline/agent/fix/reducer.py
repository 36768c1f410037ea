"""Reads and rebuilds DDP's reducer, and makes groups beside the job's, without running the script's code."""

from __future__ import annotations

import contextlib
import functools
from datetime import timedelta
from typing import Any, Callable

import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel

from .. import torch_compat
from ..objects import attributes_of, is_a
from ..torch_compat import default_store, named_layers, parameters_in

DEFAULT_BUCKET_BYTES = 25 << 20
_LONGEST_CONNECT = timedelta(seconds=20)


def timeout_of(device: Any) -> timedelta:
    try:
        timeout = torch_compat.timeout_of_group(dist.group.WORLD, device)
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


def bucket_bytes_of(ddp: Any) -> int:
    return int(attributes_of(ddp)["bucket_bytes_cap"])


def has_default_buckets(ddp: Any) -> bool:
    return bucket_bytes_of(ddp) == DEFAULT_BUCKET_BYTES and bool(
        attributes_of(ddp).get("bucket_bytes_cap_default", True)
    )


def _is_before_1_13() -> bool:
    return tuple(map(int, str(torch.__version__).split(".")[:2])) < (1, 13)


def sizes_buckets_alone(ddp: Any) -> bool:
    """Whether each rank's own cap decides. Otherwise the first step has one bucket, and later steps have rank 0's."""
    return bool(attributes_of(ddp)["find_unused_parameters"]) or _is_before_1_13()


def was_built_at_a_barrier(ddp: Any) -> bool:
    """With `init_sync`. Old releases only broadcast, which need not wait for every rank."""
    return "reducer" in attributes_of(ddp) and not _is_before_1_13()


def owns(ddp: Any, reducer: Any) -> bool:
    return ddp is not None and attributes_of(ddp).get("reducer") is reducer


def device_of(ddp: Any) -> Any:
    return attributes_of(ddp)["device"]


def find_obstacle(ddp: Any) -> str | None:
    """Why Paceline must leave the module alone, if it must."""
    attributes = attributes_of(ddp)
    if torch_compat.reduces_outside_buckets(ddp):
        return "it exchanges gradients outside DDP's buckets"
    if attributes.get("skip_all_reduce_unused_params"):
        return "it skips the buckets of unused parameters"
    if attributes["is_multi_device_module"]:
        return "it is spread over several devices"
    embeddings = (torch.nn.Embedding, torch.nn.EmbeddingBag)
    if any(
        is_a(layer, kind) and attributes_of(layer).get("sparse")
        for _, layer in named_layers(ddp)
        for kind in embeddings
    ):
        return "it has sparse gradients"
    return None


def gradient_bytes(ddp: Any) -> int:
    buffers = (bucket.buffer() for bucket in torch_compat.buckets_of(ddp))
    return sum(buffer.numel() * buffer.element_size() for buffer in buffers)


def has_named_hook(ddp: Any) -> bool:
    """One from `register_comm_hook`. Paceline's has no name."""
    return bool(torch_compat.comm_hook_name(ddp))


def try_to_hook(ddp: Any, hook: Callable[[Any, Any], Any]) -> bool:
    """Returns False if the module already has a comm hook."""
    try:
        torch_compat.register_comm_hook(ddp, hook)
    except RuntimeError:
        return False
    return True


def is_unused(ddp: Any) -> bool:
    """Whether its reducer has seen no backward, and awaits none."""
    attributes = attributes_of(ddp)
    awaits_backward = torch_compat.has_run_forward(ddp) and attributes["require_forward_param_sync"]
    return not (awaits_backward or torch.tensor(attributes["reducer"].get_backward_stats(), device="cpu").any())


class SpareReducer:
    """A new reducer for a module, with no hook. Making it needs no other rank, and changes nothing.

    A bare DDP object builds it, as unpickling does, around plain modules that hold the same parameters. So none of the
    script's code runs, and the module's own attributes stay the same for pickle and for torch.compile.
    """

    def __init__(self, ddp: Any, bucket_bytes: int) -> None:
        attributes = attributes_of(ddp)
        if attributes["process_group"] is not dist.group.WORLD:
            raise RuntimeError("the module is on another group")
        if attributes["static_graph"] and not is_unused(ddp):
            raise RuntimeError("its static graph has been recorded")
        self.bucket_bytes = bucket_bytes
        builder = DistributedDataParallel.__new__(DistributedDataParallel)
        # With `static_graph`, old releases would not tell the new reducer.
        attributes_of(builder).update(attributes, static_graph=False)
        with torch_compat.without_torch_functions():
            torch_compat.build_reducer(builder, _plain_copy(ddp), bucket_bytes)
        self._reducer, self._logger = builder.reducer, builder.logger
        if attributes["static_graph"]:
            torch_compat.set_static_graph(builder)
        if name := torch_compat.comm_hook_name(ddp):  # DDP notes it before it registers the hook.
            torch_compat.set_comm_hook_name(builder, name)

    def install(self, ddp: Any) -> None:
        attributes_of(ddp).update(reducer=self._reducer, logger=self._logger)


def _plain_copy(ddp: Any) -> Any:
    """Holds the parameters that the module's reducer has, under the same names."""
    reduced = {id(each) for bucket in torch_compat.buckets_of(ddp) for each in bucket.parameters()}
    module = torch_compat.children_of(ddp)["module"]
    root = type(type(module).__name__, (torch.nn.Module,), {})()
    found = set()
    for path, layer in named_layers(module):
        holder = torch_compat.children_of(root).setdefault(path, torch.nn.Module()) if path else root
        for name, parameter in parameters_in(layer).items():
            if id(parameter) in reduced and torch_compat.requires_grad(parameter):
                parameters_in(holder)[name] = parameter
                found.add(id(parameter))
    if found != reduced:
        raise RuntimeError("some of its parameters were frozen or replaced")
    return root


def builtin_hook(kind: Any, group: Any) -> Callable[[Any], Any]:
    from torch.distributed.algorithms.ddp_comm_hooks import default_hooks

    is_half = kind == dist.BuiltinCommHookType.FP16_COMPRESS
    return functools.partial(default_hooks.fp16_compress_hook if is_half else default_hooks.allreduce_hook, group)
