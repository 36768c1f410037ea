"""All that reaches into the private parts of DDP and of its process group."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
from datetime import timedelta
from typing import Any, Callable, Iterator

import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel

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
    return bool(ddp.bucket_bytes_cap == DEFAULT_BUCKET_BYTES and vars(ddp).get("bucket_bytes_cap_default", True))


def _is_before_1_13() -> bool:
    return tuple(map(int, str(torch.__version__).split(".")[:2])) < (1, 13)


def sizes_buckets_alone(ddp: Any) -> bool:
    """Whether each rank's own cap decides. Otherwise the first step has one bucket, and later steps have rank 0's."""
    return bool(ddp.find_unused_parameters) or _is_before_1_13()


def was_built_at_a_barrier(ddp: Any) -> bool:
    """With `init_sync`. Old releases only broadcast, which need not wait for every rank."""
    return "reducer" in vars(ddp) and not _is_before_1_13()


def divides_by_ranks_present(ddp: Any) -> bool:
    return not ddp._divide_by_initial_world_size


def owns(ddp: Any, reducer: Any) -> bool:
    return ddp is not None and vars(ddp).get("reducer") is reducer


def device_of(ddp: Any) -> Any:
    return vars(ddp)["device"]


def _layers(ddp: Any) -> Iterator[tuple[str, type, dict[str, Any]]]:
    """The path, type and attributes of each, in the order of `named_modules`, which the script may have overridden."""
    seen, waiting = set(), [("", ddp._modules["module"])]
    while waiting:
        path, layer = waiting.pop()
        if layer is None or id(layer) in seen:
            continue
        seen.add(id(layer))
        attributes = object.__getattribute__(layer, "__dict__")
        if "_actual_script_module" in attributes:  # From torch.jit.trace.
            attributes = vars(attributes["_actual_script_module"])
        yield path, type(layer), attributes
        children = [(f"{path}.{name}" if path else name, child) for name, child in attributes["_modules"].items()]
        waiting += reversed(children)


def find_obstacle(ddp: Any) -> str | None:
    """Why Paceline must leave the module alone, if it must."""
    attributes = vars(ddp)
    if attributes.get("_use_python_reducer") or attributes.get("_delay_all_reduce_params"):
        return "it exchanges gradients outside DDP's buckets"
    if attributes.get("skip_all_reduce_unused_params"):
        return "it skips the buckets of unused parameters"
    if attributes["is_multi_device_module"]:
        return "it is spread over several devices"
    embeddings = (torch.nn.Embedding, torch.nn.EmbeddingBag)
    if any(issubclass(kind, embeddings) and layer.get("sparse") for _, kind, layer in _layers(ddp)):
        return "it has sparse gradients"
    return None


def gradient_bytes(ddp: Any) -> int:
    buffers = (bucket.buffer() for bucket in ddp.reducer._get_zeros_like_grad_buckets())
    return sum(buffer.numel() * buffer.element_size() for buffer in buffers)


def _hook_name(ddp: Any) -> str:
    return str(ddp.logger._get_ddp_logging_data().strs_map.get("comm_hook", ""))


def has_named_hook(ddp: Any) -> bool:
    """One from `register_comm_hook`. Paceline's has no name."""
    return bool(_hook_name(ddp))


def try_to_hook(ddp: Any, hook: Callable[[Any, Any], Any]) -> bool:
    """Returns False if the module already has a comm hook."""
    try:
        torch._C._distributed_c10d._register_comm_hook(ddp.reducer, None, hook)
    except RuntimeError:
        return False
    return True


def is_unused(ddp: Any) -> bool:
    """Whether its reducer has seen no backward, and awaits none."""
    attributes = vars(ddp)
    has_run = attributes.get("_lazy_init_ran") or attributes.get("num_iterations")
    awaits_backward = has_run and ddp.require_forward_param_sync
    return not (awaits_backward or torch.tensor(ddp.reducer.get_backward_stats(), device="cpu").any())


class SpareReducer:
    """A new reducer for a module, with no hook. Making it needs no other rank, and changes nothing.

    A bare DDP object builds it, as unpickling does, around plain modules that hold the same parameters. So none of the
    script's code runs, and the module's own attributes stay the same for pickle and for torch.compile.
    """

    def __init__(self, ddp: Any, bucket_bytes: int) -> None:
        if ddp.process_group is not dist.group.WORLD:
            raise RuntimeError("the module is on another group")
        if ddp.static_graph and not is_unused(ddp):
            raise RuntimeError("its static graph has been recorded")
        self.bucket_bytes = bucket_bytes
        builder = DistributedDataParallel.__new__(DistributedDataParallel)
        # With `static_graph`, old releases would not tell the new reducer.
        vars(builder).update(vars(ddp), bucket_bytes_cap=bucket_bytes, static_graph=False)
        if "_bucket_config" in vars(ddp):
            builder._bucket_config = dataclasses.replace(ddp._bucket_config, bucket_bytes_cap=bucket_bytes)
        with torch._C.DisableTorchFunction():
            vars(builder)["_modules"] = {"module": _plain_copy(ddp)}
            builder.__setstate__({})
        self._reducer, self._logger = builder.reducer, builder.logger
        if ddp.static_graph:
            self._reducer._set_static_graph()
            self._logger._set_static_graph()
        if name := _hook_name(ddp):  # DDP notes it before it registers the hook.
            self._logger._set_comm_hook_name(name)

    def install(self, ddp: Any) -> None:
        vars(ddp).update(reducer=self._reducer, logger=self._logger)


def _plain_copy(ddp: Any) -> Any:
    """Holds the parameters that the module's reducer has, under the same names."""
    reduced = {id(each) for bucket in ddp.reducer._get_zeros_like_grad_buckets() for each in bucket.parameters()}
    root = type(type(ddp._modules["module"]).__name__, (torch.nn.Module,), {})()
    found = set()
    for path, _, attributes in _layers(ddp):
        holder = root._modules.setdefault(path, torch.nn.Module()) if path else root
        for name, parameter in attributes["_parameters"].items():
            if id(parameter) in reduced and parameter.requires_grad:
                holder._parameters[name] = parameter
                found.add(id(parameter))
    if found != reduced:
        raise RuntimeError("some of its parameters were frozen or replaced")
    return root


def builtin_hook(kind: Any, group: Any) -> Callable[[Any], Any]:
    from torch.distributed.algorithms.ddp_comm_hooks import default_hooks

    is_half = kind == dist.BuiltinCommHookType.FP16_COMPRESS
    return functools.partial(default_hooks.fp16_compress_hook if is_half else default_hooks.allreduce_hook, group)
