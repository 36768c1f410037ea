"""Every function of torch that the agent patches, and who observes it. docs/harm.md gives this table to users."""

from __future__ import annotations

import sys
from typing import Any, NamedTuple

import torch

from . import patching, torch_compat
from .measures import BACKWARD, COMMUNICATION, DATA, HANGS, OPTIMIZER, PROFILE
from .objects import IdentityMap
from .patching import Patch


class Hook(NamedTuple):
    target: str
    # Each is `watcher.method`, the outermost first. A row whose watchers are all absent patches nothing.
    around: tuple[str, ...]
    # What is not measured if this torch lacks the target. Nothing, for a function that only scripts call.
    gives: str = ""
    inside_compiler: bool = False


# Those that FSDP and ZeRO move their shards with.
_SHARDING = (
    "all_gather",
    "all_gather_into_tensor",
    "all_gather_single",
    "all_reduce",
    "reduce_scatter_single",
    "reduce_scatter_tensor",
)
_COLLECTIVES = (
    "all_gather_object",
    "all_to_all",
    "all_to_all_single",
    "barrier",
    "broadcast",
    "broadcast_object_list",
    "gather",
    "gather_object",
    "reduce",
    "reduce_scatter",
    "scatter",
)
_FUNCTIONAL = (
    "all_gather_single",
    "all_gather_tensor",
    "all_reduce",
    "all_to_all_single",
    "reduce_scatter_single",
    "reduce_scatter_tensor",
)
_OWN_GRADIENT = (
    "get_fp32_grad_partitions",
    "get_local_fp32_grad_for_param",
    "set_fp32_grad_for_param",
    "set_local_grad_for_param",
    "update_fp32_grad_for_param_vectorized",
)
_COLLECTIVE = ("collectives.call", "calls.collective")
# Each optimizer class has its own, which is wrapped when the first instance is made.
OPTIMIZER_STEP = Hook("torch.optim:Optimizer.step", ("loop.step",), OPTIMIZER)

HOOKS = (
    Hook("torch.utils.data:DataLoader.__iter__", ("tuned_loaders.start", "loop.fetch", "loaders.start"), DATA),
    Hook(torch_compat.LOADER_NEXT, ("loop.fetch", "loaders.advance", "calls.fetch"), DATA),
    Hook(
        "torch.autograd:backward",
        ("tuned_loaders.backward", "trial.backward", "loop.backward", "calls.backward", "hooks.rewrap_steps"),
        BACKWARD,
    ),
    Hook(torch_compat.DATASET_FETCH, ("trial.fetch",)),
    Hook("torch.autograd:grad", ("loop.grad",)),
    Hook("torch.optim:Optimizer.__init__", ("loop.adopt", "hooks.wrap_step"), OPTIMIZER),
    Hook("torch.optim:Optimizer.__setstate__", ("loop.adopt", "hooks.wrap_step")),
    OPTIMIZER_STEP,
    Hook("torch:save", ("checkpoints.save", "saving.save")),
    # Scripts bind `save_file` before we see its module, but it looks this one up at each call.
    Hook("safetensors.torch:serialize_file", ("checkpoints.save", "saving.save")),
    Hook("safetensors:serialize_file", ("checkpoints.save",)),
    Hook("torch:compile", ("forward.on_compile",)),
    Hook("torch.export:export", ("forward.on_tracing",)),
    Hook(torch_compat.COMPILING_CONTEXT, ("forward.on_tracing",), inside_compiler=True),
    Hook(torch_compat.START_OF_TRACING, ("forward.on_tracing",), inside_compiler=True),
    Hook("torch.distributed:init_process_group", ("fix.start", "group.start", "calls.start"), HANGS),
    Hook("torch.distributed:new_group", ("calls.new_group",)),
    Hook(torch_compat.DDP_INIT, ("fix.build", "group.adopt", "calls.build_ddp"), COMMUNICATION),
    Hook(torch_compat.DDP_BROADCAST, ("collectives.call", "calls.broadcast_buffers"), COMMUNICATION),
    Hook(torch_compat.FLAT_ALL_GATHER, _COLLECTIVE),
    *(Hook(f"torch.distributed:{name}", ("shards.collective", *_COLLECTIVE)) for name in _SHARDING),
    *(Hook(f"torch.distributed:{name}", _COLLECTIVE) for name in _COLLECTIVES),
    Hook("torch.distributed:send", ("collectives.point_to_point", "calls.collective")),
    Hook("torch.distributed:recv", ("collectives.point_to_point", "calls.collective")),
    # P2POp knows these two by identity, so they are patched before a script can bind them.
    Hook("torch.distributed:isend", ("collectives.point_to_point",)),
    Hook("torch.distributed:irecv", ("collectives.point_to_point",)),
    Hook("torch.distributed:batch_isend_irecv", ("collectives.batch", "calls.collective")),
    Hook("torch.distributed:Work.wait", ("split.wait",)),
    Hook(f"{torch_compat.FUNCTIONAL_COLLECTIVES}:wait_tensor", ("functional.wait",)),
    *(Hook(f"{torch_compat.FUNCTIONAL_COLLECTIVES}:{name}", ("functional.functional",)) for name in _FUNCTIONAL),
    Hook("torch.distributed:monitored_barrier", ("calls.collective",)),
    Hook(torch_compat.PREPARE_PROFILER, ("profile.give_way",), PROFILE),
    Hook(torch_compat.ENABLE_PROFILER, ("profile.give_way",), PROFILE),
    Hook(torch_compat.ENABLE_LEGACY_PROFILER, ("profile.give_way",)),
    Hook("torch:set_num_threads", ("tuned_cpus.set_threads", "fix.set_threads")),
    Hook(torch_compat.REGISTER_COMM_HOOK, ("adapters.register_hook",)),
    Hook(torch_compat.REGISTER_BUILTIN_COMM_HOOK, ("adapters.register_builtin_hook",)),
    Hook("torch.distributed.algorithms.join:Join.notify_join_context", ("adapters.count_ranks_present",)),
    Hook(f"{torch_compat.ZERO_2}.independent_gradient_partition_epilogue", ("zero.end_backward_2",)),
    Hook(f"{torch_compat.ZERO_3}.independent_gradient_partition_epilogue", ("zero.end_backward_3",)),
    Hook(f"{torch_compat.ZERO_3}._pre_step", ("zero.step_3",)),
    Hook(f"{torch_compat.ZERO_3}.get_fp32_grad_for_param", ("zero.read_together",)),
    *(Hook(f"{torch_compat.ZERO_3}.{name}", ("zero.read_alone",)) for name in _OWN_GRADIENT),
)


class Hooks:
    """Applies the table. A watcher has the methods that rows name, and `fail(error)` for their errors."""

    def __init__(self) -> None:
        self._watchers: dict[str, Any] = {}
        self._patches = {hook: Patch(hook.target.replace(":", ".").rpartition(".")[2]) for hook in HOOKS}
        self._wrapped = {OPTIMIZER_STEP}
        self._awaited: list[Hook] = []
        self._awaited_modules: set[str] = set()
        self._step = self._patches[OPTIMIZER_STEP]
        self._optimizer_classes: IdentityMap[bool] = IdentityMap()
        self.missing: dict[str, str] = {}  # The reason for each measure.

    def add(self, **watchers: Any) -> None:
        self._watchers.update(watchers)
        for hook, patch in self._patches.items():
            named = [(self._watchers.get(name), method) for name, method in (each.split(".") for each in hook.around)]
            patch.observers = [(getattr(each, method), each.fail) for each, method in named if each is not None]
        self._wrap([hook for hook, patch in self._patches.items() if patch.observers and hook not in self._wrapped])

    def wrap_loaded(self) -> None:
        """For the modules that torch or the script imports later. The agent imports none itself."""
        if not sys.modules.keys().isdisjoint(self._awaited_modules):
            self._wrap(self._awaited)

    def _wrap(self, hooks: list[Hook]) -> None:
        found = {hook: patching.find(hook.target) for hook in hooks}
        patching.wrap_all([(*at, self._patches[hook], hook.inside_compiler) for hook, at in found.items() if at])
        self._wrapped.update(hook for hook, at in found.items() if at)
        self._awaited = [hook for hook in hooks if _module_of(hook) not in sys.modules]
        self._awaited_modules = set(map(_module_of, self._awaited))
        for hook, at in found.items():
            if at is None and hook.gives:
                self.missing[hook.gives] = f"torch {torch.__version__} has no {hook.target.replace(':', '.')}"

    def wrap_step(self, call: patching.Call) -> patching.Around:
        yield
        if self._optimizer_classes.get(kind := type(call.arguments[0])) is None:
            self._optimizer_classes.put(kind, True)
        patching.wrap_method(kind, "step", self._step)

    def rewrap_steps(self, _call: patching.Call) -> None:
        """Loading a class from cloudpickle also overwrites the methods of the live one."""
        for kind in self._optimizer_classes.alive() if self._step.was_pickled else ():
            patching.wrap_method(kind, "step", self._step)

    def fail(self, error: Exception) -> None:
        self._watchers["loop"].fail(error)


def _module_of(hook: Hook) -> str:
    return hook.target.partition(":")[0]
