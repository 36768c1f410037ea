"""Reads how the job is split over its ranks from the objects of the frameworks that split it.

It only reads attributes of modules that the job has already imported. A size that it cannot find is left out, and the
report then gives no layout, since the sizes no longer account for all ranks.
"""

from __future__ import annotations

import gc
import sys
import traceback
from collections import defaultdict
from typing import Any, Dict, Iterator, List

import torch

from .errors import own_errors_ignored
from .objects import attributes_of
from .session import Session
from .torch_compat import (
    LAYOUT_CLASSES,
    MEGATRON_GROUPS,
    PIPELINE_STAGE,
    group_across_shards,
    is_dtensor,
    is_flattened,
    spec_of,
    zero_stage_of,
)

Sizes = Dict[str, int]
Objects = Dict[str, List[Any]]

# With one of these loaded, a job may be split although its parameters are plain tensors.
_SPLITTING_MODULES = (
    "deepspeed.runtime.engine",
    "megatron",
    "torch.distributed.pipelining",
    "torch.distributed.tensor.experimental",
)
_MEGATRON_MODULES = ("megatron.core.parallel_state", "megatron.mpu.initialize")
# The names that torchtitan, accelerate and torch's own examples give to a mesh's dimensions.
_NAMED_AXES = {"pp": "pipeline", "cp": "context", "ep": "expert"}
_DATA_NAMES = ("dp", "fsdp", "efsdp", "edp", "data", "replicate", "shard")


def has_plain_gradients(parameters: list[Any]) -> bool:
    return not any(is_dtensor(parameter) or is_flattened(parameter) for parameter in parameters)


def _callers_of_backward() -> Iterator[Any]:
    """An engine or a pipeline's stage, which is found here even if `gc.freeze` has hidden it."""
    for frame, _ in traceback.walk_stack(None):
        if frame.f_globals.get("__name__", "").startswith(("deepspeed.", "torch.distributed.pipelining.")):
            yield frame.f_locals.get("self")


def _find_objects() -> Objects:
    """The instances of `LAYOUT_CLASSES`, from one pass over the heap: nothing leads from a parameter to its wrapper."""
    names: dict[type, str] = {}
    for name, modules in LAYOUT_CLASSES.items():
        pending = [attributes_of(sys.modules[module]).get(name) for module in modules if module in sys.modules]
        while pending:
            if isinstance(kind := pending.pop(), type):
                names[kind] = name
                pending += type.__subclasses__(kind)
    found: Objects = defaultdict(list)
    for referrer in (*gc.get_referrers(*names), *_callers_of_backward()):
        if type(referrer) in names:
            found[names[type(referrer)]].append(referrer)
    return found


def _widest(candidates: list[Sizes]) -> Sizes:
    """Experts and small side models use fewer ranks than the model itself."""
    return max(candidates, key=lambda sizes: (sizes["replicate"] * sizes["shard"], sizes["shard"]))


def _of_fsdp1(wrapper: Any) -> Sizes:
    state = attributes_of(wrapper)
    if getattr(state.get("sharding_strategy"), "name", "") == "NO_SHARD":
        return {"replicate": state["world_size"], "shard": 1}
    across = group_across_shards(wrapper)
    return {"replicate": 1 if across is None else across.size(), "shard": state["world_size"]}


def _of_fsdp2(group: Any) -> Sizes:
    mesh = attributes_of(group.mesh_info)
    return {"replicate": mesh.get("replicate_mesh_size", 1), "shard": mesh.get("shard_mesh_size", 1)}


def _of_deepspeed(engine: Any) -> Sizes:
    state = attributes_of(engine)
    pipeline, context = state.get("num_stages", 1), state.get("sequence_parallel_size", 1)
    data = state.get("seq_dp_world_size", state["dp_world_size"] * context) // context
    expert_groups = state.get("expert_parallel_group") or {}
    return {
        "replicate": data,
        # DeepSpeed hands the ranks that are left to the job's own tensor parallelism, or to AutoTP.
        "tensor": torch.distributed.get_world_size() // (data * pipeline * context),
        "pipeline": pipeline,
        "context": context,
        "expert": max((group.size() for group in expert_groups.values()), default=1),
        "zero_stage": zero_stage_of(engine),
    }


def _of_megatron() -> Sizes:
    for module in map(sys.modules.get, _MEGATRON_MODULES):
        state = attributes_of(module)
        sizes = {axis: state[name].size() for name, axis in MEGATRON_GROUPS.items() if state.get(name) is not None}
        if "replicate" in sizes:
            return sizes
    return {}


def _of_dtensors(parameters: list[Any], fsdp_groups: list[Any]) -> Sizes:
    """Every dimension of a parameter's mesh is tensor parallelism, unless FSDP owns it or its name says otherwise."""
    owned = [attributes_of(group.mesh_info) for group in fsdp_groups]
    data_groups = [mesh.get(key) for mesh in owned for key in ("shard_process_group", "replicate_process_group")]
    sizes: Sizes = {}
    for spec in {id(spec): spec for spec in map(spec_of, parameters) if spec is not None}.values():
        for dimension, placement in enumerate(spec.placements):
            name = (spec.mesh.mesh_dim_names or [""] * spec.mesh.ndim)[dimension]
            if name in _NAMED_AXES or any(spec.mesh.get_group(dimension) is group for group in data_groups):
                continue
            if name.startswith(_DATA_NAMES):
                sizes["replicate" if placement.is_replicate() else "shard"] = spec.mesh.size(dimension)
            elif not placement.is_replicate():
                sizes["tensor"] = max(sizes.get("tensor", 1), spec.mesh.size(dimension))
    return sizes


def _of_named_meshes(meshes: list[Any]) -> Sizes:
    return {
        _NAMED_AXES[name]: mesh.size(dimension)
        for mesh in meshes
        for dimension, name in enumerate(mesh.mesh_dim_names or ())
        if name in _NAMED_AXES and mesh.size(dimension) > 1
    }


def _take_context_out_of_data(sizes: Sizes, world: int) -> None:
    """FSDP and DDP reduce over the context's ranks too, so their groups count those ranks again."""
    claimed = 1
    for axis in ("replicate", "shard", "tensor", "pipeline", "context"):
        claimed *= sizes.get(axis, 1)
    context = sizes.get("context", 1)
    for axis in ("shard", "replicate"):
        if claimed == world * context and sizes.get(axis, 1) % context == 0 and context > 1:
            sizes[axis] //= context
            return


def _read_sizes(session: Session, parameters: list[Any], found: Objects) -> Sizes:
    if not (torch.distributed.is_available() and torch.distributed.is_initialized()):
        return {"replicate": 1}
    if not found["DeviceMesh"] and any(map(is_dtensor, parameters)):
        return {}  # `gc.freeze` has hidden their meshes, and so perhaps FSDP too.
    world = torch.distributed.get_world_size()
    sizes: Sizes = {"replicate": 1} if world == 1 else {}
    if modules := session.ddp_modules.alive():
        sizes["replicate"] = max(attributes_of(module)["process_group"].size() for module in modules)
    sizes.update(_of_named_meshes(found["DeviceMesh"]))
    sizes.update(_of_dtensors(parameters, found["FSDPParamGroup"]))
    if found[PIPELINE_STAGE]:
        sizes["pipeline"] = max(attributes_of(stage)["group_size"] for stage in found[PIPELINE_STAGE])
    if engines := [_of_deepspeed(engine) for engine in found["DeepSpeedEngine"]]:
        sizes.update(max(engines, key=lambda engine: engine["zero_stage"]))
    sizes.update(_of_megatron())
    if fsdp := [*map(_of_fsdp1, found["FullyShardedDataParallel"]), *map(_of_fsdp2, found["FSDPParamGroup"])]:
        sizes.update(_widest(fsdp))
    elif found["DistributedOptimizer"] or any(
        type(optimizer).__name__ == "ZeroRedundancyOptimizer" for optimizer in session.optimizers.alive()
    ):
        sizes.setdefault("zero_stage", 1)
    _take_context_out_of_data(sizes, world)
    return sizes


def splits_model(notes: dict[str, object]) -> bool:
    sizes = dict(part.split(":") for part in str(notes.get("layout", "")).split(",") if part)
    return "sharding" in notes or any(sizes.get(axis, "1") != "1" for axis in ("tensor", "pipeline"))


def describe_layout(session: Session, parameters: list[Any]) -> dict[str, object]:
    """The notes `layout`, and `sharding` if a framework exchanges the gradients in its own way."""
    notes: dict[str, object] = {}
    is_plain = has_plain_gradients(parameters)
    found: Objects = defaultdict(list)
    # An unknown release of a framework costs the layout, and not the whole recording.
    with own_errors_ignored():
        if not is_plain or any(map(spec_of, parameters)) or any(name in sys.modules for name in _SPLITTING_MODULES):
            found = _find_objects()
        sizes = _read_sizes(session, parameters, found)
        if sizes or is_plain:
            notes["layout"] = ",".join(f"{axis}:{size}" for axis, size in sizes.items())
    if found["DeepSpeedEngine"]:
        notes["sharding"] = "DeepSpeed"
    elif found["FullyShardedDataParallel"] or found["FSDPParamGroup"] or not (is_plain or "layout" in notes):
        notes["sharding"] = "FSDP"
    return notes
