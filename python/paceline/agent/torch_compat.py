"""Every private name of torch, and of the frameworks on it, that the agent uses. Any release may change one.

A function here raises if its name is gone, and its caller then goes without that measurement or that change.
"""

from __future__ import annotations

import contextlib
import dataclasses
import sys
from types import CodeType
from typing import Any, Callable, Iterator

import torch
import torch.distributed as dist

from .objects import attributes_of

# What hooks.py patches, as `module:path`.
_DDP = "torch.nn.parallel.distributed:DistributedDataParallel"
LOADER_NEXT = "torch.utils.data.dataloader:_BaseDataLoaderIter.__next__"
DATASET_FETCH = "torch.utils.data._utils.fetch:_MapDatasetFetcher.fetch"
DDP_INIT = f"{_DDP}.__init__"
DDP_BROADCAST = f"{_DDP}._distributed_broadcast_coalesced"
FLAT_ALL_GATHER = "torch.distributed:_all_gather_base"
FUNCTIONAL_COLLECTIVES = "torch.distributed._functional_collectives"
REGISTER_COMM_HOOK = "torch.distributed:_register_comm_hook"
REGISTER_BUILTIN_COMM_HOOK = "torch.distributed:_register_builtin_comm_hook"
COMPILING_CONTEXT = "torch._dynamo.eval_frame:OptimizeContext.__init__"
START_OF_TRACING = "torch._dynamo.symbolic_convert:InstructionTranslator.__init__"
PREPARE_PROFILER = "torch.autograd:_prepare_profiler"
ENABLE_PROFILER = "torch.autograd:_enable_profiler"
ENABLE_LEGACY_PROFILER = "torch.autograd:_enable_profiler_legacy"
ZERO_2 = "deepspeed.runtime.zero.stage_1_and_2:DeepSpeedZeroOptimizer"
ZERO_3 = "deepspeed.runtime.zero.stage3:DeepSpeedZeroOptimizer_Stage3"

NATIVE_MODULES = "torch._C"
PARAMETERS = "_parameters"
MODULE_CALL = "_call_impl"
SYNC_BATCH_NORM_MODULE = "torch.nn.modules._functions"

# ---- The compilers ----

_eval_frame: Any = getattr(getattr(torch._C, "_dynamo", None), "eval_frame", None)
# `bool()` is False, and pickles without Paceline.
is_compiling: Callable[[], bool] = getattr(
    getattr(torch, "compiler", None), "is_compiling", getattr(torch._utils, "is_compiling", bool)
)
# Sets the function that torch.compile runs on each new frame of this thread, and returns the one before.
swap_frame_callback: Callable[[Any], Any] = getattr(_eval_frame, "set_eval_frame", lambda _callback: None)
without_torch_functions: Any = torch._C.DisableTorchFunction


def never_compile(code: CodeType) -> None:
    """A frame of this code runs as it is. torch.compile still traces a call of it, and compiles what it calls."""
    if hasattr(_eval_frame, "set_code_exec_strategy"):
        action = _eval_frame._FrameAction
        _eval_frame.set_code_exec_strategy(code, _eval_frame._FrameExecStrategy(action.SKIP, action.DEFAULT))
    elif _eval_frame is not None:
        _eval_frame.skip_code(code)


def outside_compiler(function: Callable[..., Any]) -> Any:
    """Keeps torch.compile from it and from all that it calls. Before torch 2.1 it breaks the graph there instead."""
    return torch._disable_dynamo(function) if hasattr(torch, "_disable_dynamo") else function


def has_compiled() -> bool:
    return bool(attributes_of(sys.modules.get("torch._dynamo.convert_frame")).get("FRAME_COUNTER"))


def compiles_autograd() -> bool:
    state = attributes_of(sys.modules.get("torch._dynamo.compiled_autograd"))
    return bool(state.get("compiled_autograd_enabled") or state.get("compiled_autograd_enabled_force_eager"))


def script_alike(original: object, wrapper: object) -> None:
    """TorchScript knows its builtins by identity."""
    if operator := torch.jit._builtins._find_builtin(original):
        torch.jit._builtins._register_builtin(wrapper, operator)


def without_dispatch_modes() -> Any:
    modes = sys.modules.get("torch.utils._python_dispatch")
    return getattr(modes, "_disable_current_modes", contextlib.nullcontext)()


def without_autocast() -> Any:
    return torch._C._DisableAutocast()


def record_operators(records: bool) -> None:
    """For the profilers of this thread."""
    torch.autograd._enable_record_function(records)


def reopen_trace(profiler: Any) -> None:
    profiler.profiler._prepare_trace()


# ---- Tensors and modules. These bypass whatever a subclass overrides. ----

shape_of: Callable[[Any], Any] = torch.Tensor.shape.__get__
dtype_of: Callable[[Any], Any] = torch.Tensor.dtype.__get__
device_of: Callable[[Any], Any] = torch.Tensor.device.__get__
requires_grad: Callable[[Any], bool] = torch.Tensor.requires_grad.__get__
is_leaf: Callable[[Any], bool] = torch.Tensor.is_leaf.__get__


def bytes_of(tensor: Any) -> int:
    return int(torch.Tensor.numel(tensor) * torch.Tensor.element_size(tensor))


def gradient_hooks_accessors() -> tuple[Any, Any]:
    return torch.Tensor._backward_hooks.__get__, torch.Tensor._backward_hooks.__set__


def global_forward_hooks() -> Any:
    return torch.nn.modules.module._global_forward_pre_hooks


def untraced(module: Any) -> Any:
    """The result of torch.jit.trace keeps its state in another module."""
    return attributes_of(module).get("_actual_script_module", module)


def parameters_in(module: Any) -> Any:
    """Its own, by name."""
    return attributes_of(untraced(module))[PARAMETERS]


def children_of(module: Any) -> Any:
    return attributes_of(untraced(module))["_modules"]


def named_layers(root: Any) -> Iterator[tuple[str, Any]]:
    """In the order of `named_modules`."""
    seen, waiting = set(), [("", root)]
    while waiting:
        path, layer = waiting.pop()
        if layer is not None and id(layer) not in seen:
            seen.add(id(layer))
            yield path, layer
            children = children_of(layer).items()
            waiting += reversed([(f"{path}.{name}" if path else name, child) for name, child in children])


def samples_asked_of(random_sampler: Any) -> object:
    return attributes_of(random_sampler)["_num_samples"]


def version_of(library: object) -> object:
    """transformers keeps it among its lazy names."""
    attributes = attributes_of(library)
    return attributes.get("__version__") or attributes.get("_objects", {}).get("__version__")


# ---- Loaders ----

KEPT_ITERATOR = "_iterator"  # Of a loader whose workers persist.


def has_yielded_all(iterator: Any) -> bool:
    try:
        return bool(attributes_of(iterator)["_num_yielded"] >= len(iterator))
    except TypeError:  # Its sampler has no length.
        return False


def draw_base_seed(generator: Any) -> None:
    """As each new iterator does."""
    torch.empty((), dtype=torch.int64).random_(generator=generator)


# ---- Process groups ----


def default_store() -> Any:
    return dist.distributed_c10d._get_default_store()


def name_of_group(group: Any) -> str:
    return str(dist.distributed_c10d._pg_names[group])


def ranks_of_group(group: Any) -> list[int]:
    return sorted(dist.distributed_c10d._pg_group_ranks[group])


def is_whole_world(group: Any) -> bool:
    """Whether it has all ranks, in their order."""
    places = dist.distributed_c10d._pg_group_ranks.get(group, {})
    return len(places) == dist.get_world_size() and all(rank == place for rank, place in places.items())


def work_of_future(future: Any) -> Any:
    return torch._C._distributed_c10d._create_work_from_future(future)


def collectives_begun(group: Any) -> int:
    return int(dist.ProcessGroup._get_sequence_number_for_group(group))


def timeout_of_group(group: Any, device: Any) -> Any:
    return (group._get_backend(device) if hasattr(group, "_get_backend") else group).options._timeout


# ---- DDP ----


def divides_by_initial_size(ddp: Any) -> bool:
    return bool(attributes_of(ddp)["_divide_by_initial_world_size"])


def reduces_outside_buckets(ddp: Any) -> bool:
    return any(map(attributes_of(ddp).get, ("_use_python_reducer", "_delay_all_reduce_params")))


def has_run_forward(ddp: Any) -> bool:
    return any(map(attributes_of(ddp).get, ("_lazy_init_ran", "num_iterations")))


def buckets_of(ddp: Any) -> Any:
    return attributes_of(ddp)["reducer"]._get_zeros_like_grad_buckets()


def register_comm_hook(ddp: Any, hook: Callable[[Any, Any], Any]) -> None:
    """By the native function, which hooks.py leaves alone."""
    torch._C._distributed_c10d._register_comm_hook(attributes_of(ddp)["reducer"], None, hook)


def comm_hook_name(ddp: Any) -> str:
    return str(attributes_of(ddp)["logger"]._get_ddp_logging_data().strs_map.get("comm_hook", ""))


def set_comm_hook_name(ddp: Any, name: str) -> None:
    ddp.logger._set_comm_hook_name(name)


def set_static_graph(ddp: Any) -> None:
    ddp.reducer._set_static_graph()
    ddp.logger._set_static_graph()


def build_reducer(ddp: Any, module: Any, bucket_bytes: int) -> None:
    """As unpickling does."""
    attributes = attributes_of(ddp)
    attributes.update({"_modules": {"module": module}, "bucket_bytes_cap": bucket_bytes})
    if "_bucket_config" in attributes:
        ddp._bucket_config = dataclasses.replace(ddp._bucket_config, bucket_bytes_cap=bucket_bytes)
    ddp.__setstate__({})


# ---- Frameworks that split a model ----

# The classes whose instances hold the sizes, with the modules in which each release keeps them.
PIPELINE_STAGE = "_PipelineStageBase"
LAYOUT_CLASSES = {
    "FullyShardedDataParallel": ("torch.distributed.fsdp.fully_sharded_data_parallel",),
    "FSDPParamGroup": (
        "torch.distributed.fsdp._fully_shard._fsdp_param_group",
        "torch.distributed._composable.fsdp._fsdp_param_group",
    ),
    "DeviceMesh": ("torch.distributed.device_mesh",),
    PIPELINE_STAGE: ("torch.distributed.pipelining.stage",),
    "DeepSpeedEngine": ("deepspeed.runtime.engine",),
    "DistributedOptimizer": ("megatron.core.optimizer.distrib_optimizer", "megatron.optimizer.distrib_optimizer"),
}
MEGATRON_GROUPS = {
    "_DATA_PARALLEL_GROUP": "replicate",
    "_TENSOR_MODEL_PARALLEL_GROUP": "tensor",
    "_PIPELINE_MODEL_PARALLEL_GROUP": "pipeline",
    "_CONTEXT_PARALLEL_GROUP": "context",
    "_SEQUENCE_PARALLEL_GROUP": "context",
    "_EXPERT_MODEL_PARALLEL_GROUP": "expert",
}


# Their words in a recording, with the modules that call collectives for each.
CALLERS_OF_COLLECTIVES = {
    "fsdp": ("torch.distributed.fsdp", "torch.distributed._composable.fsdp"),
    "deepspeed": ("deepspeed.",),
    "tensor": (
        "torch.distributed.tensor",
        "torch.distributed._tensor",
        "megatron.core.tensor_parallel",
        "megatron.mpu",
    ),
}


def version_named(package: str) -> str:
    return str(version_of(sys.modules[package]))


def versions_of_sharding() -> list[str]:
    return [f"{package} {version_named(package)}" for package in ("torch", "deepspeed") if package in sys.modules]


def group_of_functional(given: Any) -> Any:
    """A functional collective also takes a mesh, a mesh and one of its dimensions, or a group's name."""
    if type(given) is tuple:
        return given[0].get_group(given[1])
    if type(given) is str:
        return dist.distributed_c10d._resolve_process_group(given)
    return given.get_group() if type(given).__name__ == "DeviceMesh" else given


def is_dtensor(parameter: Any) -> bool:
    return type(parameter).__name__ == "DTensor"


def local_part_of(parameter: Any) -> Any:
    return parameter._local_tensor if is_dtensor(parameter) else parameter


def is_flattened(parameter: Any) -> bool:
    return type(parameter).__name__ == "FlatParameter" or "_fsdp_flattened" in attributes_of(parameter)


def spec_of(parameter: Any) -> Any:
    """A DTensor's mesh and placements. DDP makes such a parameter a plain tensor, and keeps them in an attribute."""
    return parameter._spec if is_dtensor(parameter) else attributes_of(parameter).get("_st_info")


def group_across_shards(fsdp1: Any) -> Any:
    return attributes_of(fsdp1).get("_inter_node_pg")


def zero_stage_of(deepspeed_engine: Any) -> int:
    return int(attributes_of(deepspeed_engine)["_config"].zero_optimization_stage)
