"""What is noted once about a job: its versions, device, loader and DDP options."""

from __future__ import annotations

import hashlib
import os
import platform
import sys
from pathlib import Path
from typing import Any

import torch

_LIBRARIES = ("accelerate", "deepspeed", "lightning", "mmengine", "pytorch_lightning", "transformers", "triton")


def describe_process(parameters: list[Any]) -> dict[str, object]:
    notes: dict[str, object] = {
        # The script's name alone, since its arguments may hold secrets.
        "script": Path(sys.argv[0]).name if sys.argv else "",
        "version.torch": torch.__version__,
        "version.Python": platform.python_version(),
        "threads": torch.get_num_threads(),
        "option.detect_anomaly": torch.is_anomaly_enabled(),
        "option.deterministic": torch.are_deterministic_algorithms_enabled(),
    }
    for name in _LIBRARIES:
        if version := getattr(sys.modules.get(name), "__version__", None):
            notes["version." + name.replace("_", "-")] = version
    if parameters:
        notes["parameters"] = sum(parameter.numel() for parameter in parameters)
        notes["device"] = parameters[0].device
        notes["option.parameter_type"] = str(parameters[0].dtype).split(".")[-1]
    return notes


def describe_gpu(device: Any) -> dict[str, object]:
    notes: dict[str, object] = {
        "gpu": torch.cuda.get_device_name(device),
        "version.CUDA": torch.version.cuda,
        "version.cuDNN": torch.backends.cudnn.version(),
        "option.cudnn_benchmark": torch.backends.cudnn.benchmark,
    }
    if torch.distributed.is_available() and torch.distributed.is_nccl_available():
        notes["version.NCCL"] = ".".join(map(str, torch.cuda.nccl.version()))
    return notes


def nvml_name_of(device: Any) -> str:
    """The device's UUID, or else its index among all of the host's."""
    if uuid := getattr(torch.cuda.get_device_properties(device), "uuid", None):
        return f"GPU-{uuid}"
    visible = os.environ.get("CUDA_VISIBLE_DEVICES", "").split(",")
    return visible[device.index].strip() if visible[0] and device.index < len(visible) else str(device.index)


def describe_ddp(modules: list[Any]) -> dict[str, object]:
    notes: dict[str, object] = {"ddp_modules": len(modules)}
    if modules:
        layers = (layer for module in modules for layer in module.modules())
        notes["option.sync_batchnorm"] = any(isinstance(layer, torch.nn.SyncBatchNorm) for layer in layers)
        notes["option.bucket_cap_mb"] = f"{modules[0].bucket_bytes_cap / 2**20:g}"
        for option in ("find_unused_parameters", "static_graph", "gradient_as_bucket_view", "broadcast_buffers"):
            notes["option." + option] = any(getattr(module, option, False) for module in modules)
    return notes


def _sketch(value: Any, depth: int) -> object:
    """A little of a data set's attributes, taken without running any of its code."""
    if isinstance(value, (str, int, range, os.PathLike)):
        return str(value)[:200]
    if isinstance(value, (bytes, bytearray)):
        return len(value), bytes(value[:64]), bytes(value[-64:])
    if type(value) is torch.Tensor and value.device.type == "cpu" and value.layout == torch.strided and value.numel():
        return value.shape, [value[(index,) * value.dim()].item() for index in (0, -1)]
    if type(value).__name__ in ("ndarray", "memmap") and value.size:
        return value.shape, str(value.flat[0])[:200], str(value.flat[-1])[:200]
    if depth == 0:
        return None
    if type(value) in (list, tuple):
        return len(value), [_sketch(item, depth - 1) for item in (*value[:3], *value[-3:])]
    attributes = getattr(value, "__dict__", {})
    return [(name, _sketch(attributes[name], depth - 1)) for name in sorted(attributes)[:50]]


def describe_loader(loader: Any) -> dict[str, object]:
    batch_sampler = loader.batch_sampler
    inner = getattr(batch_sampler, "batch_sampler", batch_sampler)  # accelerate wraps it.
    sampler = getattr(inner, "sampler", loader.sampler)
    notes: dict[str, object] = {
        "workers": loader.num_workers,
        "option.sampler": type(sampler if inner is batch_sampler else batch_sampler).__name__,
        "option.pin_memory": loader.pin_memory,
        "option.persistent_workers": loader.persistent_workers,
    }
    if batch_size := getattr(inner, "batch_size", None):
        notes["batch_size"] = batch_size
    if isinstance(loader.dataset, torch.utils.data.IterableDataset):
        return notes
    try:
        notes.update(examples=len(loader.dataset), batches_per_epoch=len(loader))
    except (TypeError, NotImplementedError):
        return notes
    # Tells ranks that hold the same data from ranks that split it by hand.
    notes["dataset_digest"] = hashlib.sha256(repr(_sketch(loader.dataset, 3)).encode()).hexdigest()[:12]
    return notes
