"""What is noted once about a job: its versions, device and DDP options."""

from __future__ import annotations

import os
import platform
import sys
from pathlib import Path
from typing import Any

import torch

from . import torch_compat
from .objects import attributes_of, is_a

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
        if type(version := torch_compat.version_of(sys.modules.get(name))) is str:
            notes["version." + name.replace("_", "-")] = version
    if parameters:
        notes["parameters"] = sum(map(torch.Tensor.numel, parameters))
        notes["own_parameters"] = sum(torch.Tensor.numel(torch_compat.local_part_of(each)) for each in parameters)
        notes["device"] = torch_compat.device_of(parameters[0])
        notes["option.parameter_type"] = str(torch_compat.dtype_of(parameters[0])).split(".")[-1]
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
    """The device's UUID, or else CUDA's number for it, which need not be NVML's."""
    # For a MIG instance, torch's UUID need not be that of a card.
    is_whole = "MIG" not in os.environ.get("CUDA_VISIBLE_DEVICES", "") + torch.cuda.get_device_name(device)
    if is_whole and (uuid := getattr(torch.cuda.get_device_properties(device), "uuid", None)):
        return f"GPU-{uuid}"
    return f"cuda:{device.index}"


def describe_ddp(modules: list[Any]) -> dict[str, object]:
    notes: dict[str, object] = {"ddp_modules": len(modules)}
    if modules:
        layers = (layer for module in modules for _, layer in torch_compat.named_layers(module))
        notes["option.sync_batchnorm"] = any(is_a(layer, torch.nn.SyncBatchNorm) for layer in layers)
        options = [attributes_of(module) for module in modules]
        if type(cap := options[0].get("bucket_bytes_cap")) is int:
            notes["option.bucket_cap_mb"] = f"{cap / 2**20:g}"
        for option in ("find_unused_parameters", "static_graph", "gradient_as_bucket_view", "broadcast_buffers"):
            notes["option." + option] = any(each.get(option) for each in options)
    return notes
