"""Prints the rows of the hook table that this torch lacks, and those that are there but not patched."""

import contextlib
import importlib
import json
import sys
import types

import torch
from _paceline_agent import _hooks, hooks, patching

with contextlib.suppress(ImportError):
    importlib.import_module("safetensors.torch")
model = torch.nn.Linear(1, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
model(torch.ones(1)).backward()
optimizer.step()

before = patching.find("torch.distributed:Work.wait")
assert before is None or getattr(*before) not in patching._wrappers, "only a split job should pay for this"
with contextlib.suppress(ImportError):
    importlib.import_module("torch.distributed._functional_collectives")
while _hooks._watchers["loop"].on_split:
    _hooks._watchers["loop"].on_split.pop()()

# A trial of `paceline tune` watches more.
watcher = types.SimpleNamespace(fetch=print, backward=print, save=print, fail=print)
_hooks.add(trial=watcher, checkpoints=watcher)

places = {hook.target: patching.find(hook.target) for hook in hooks.HOOKS}
places = {target: place for target, place in places.items() if not target.startswith("deepspeed")}  # See stale.py.
places[hooks.OPTIMIZER_STEP.target] = (torch.optim.SGD, "step")
if "safetensors.torch" not in sys.modules:  # The oldest stack has only torch.
    del places["safetensors.torch:serialize_file"], places["safetensors:serialize_file"]
missing = [target for target, place in places.items() if place is None]
unpatched = [target for target, place in places.items() if place and getattr(*place) not in patching._wrappers]
everything = [hook.target for hook in hooks.HOOKS]
print(json.dumps({"torch": torch.__version__, "missing": missing, "unpatched": unpatched, "all": everything}))
