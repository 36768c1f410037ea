"""The part of `paceline probe` that needs torch. It prints records for the probe, which ends it at a deadline.

`describe` gives the versions, and times a matrix product on each device.
`nccl` or `gloo` is one rank of an all-reduce.
"""

from __future__ import annotations

import importlib.util
import os
import re
import sys
import time
from typing import Any, Callable

_GPU_SIDE, _GPU_SECONDS = 4096, 1.0  # Long enough for the clocks to rise, and for NVML to see the load.
_CPU_SIDE, _CPU_SECONDS = 512, 0.3
_FIRST_VALUES, _MOST_VALUES = 1 << 16, 1 << 26
_LONG_ENOUGH_SECONDS = 0.2
# The libraries print to standard output too.
_OUT = os.dup(1)
os.dup2(2, 1)


def _say(kind: str, **fields: object) -> None:
    escaped = (re.sub(r"[%\x00-\x1f]", lambda c: f"%{ord(c[0]):02x}", f"{k}={v}"[:400]) for k, v in fields.items())
    os.write(_OUT, ("\t".join((kind, *escaped)) + "\n").encode(errors="replace"))


def _reason(error: BaseException) -> str:
    return " ".join(f"{type(error).__name__}: {error}".split())


def _best_gigaflops(matrix: Any, seconds: float, clock: Callable[[], float]) -> float:
    """Of the fastest product, since other work can only slow one."""
    times: list[float] = []
    end = time.monotonic() + seconds
    while len(times) < 3 or time.monotonic() < end:
        start = clock()
        matrix @ matrix
        times.append(clock() - start)
    return 2 * len(matrix) ** 3 / max(min(times), 1e-6) / 1e9


def _describe(torch: Any) -> None:
    _say("version", name="torch", value=torch.__version__)
    devices = torch.cuda.device_count() if torch.cuda.is_available() else 0
    if torch.version.cuda:
        _say("version", name="CUDA", value=torch.version.cuda)
    if torch.distributed.is_available() and torch.distributed.is_nccl_available():
        _say("version", name="NCCL", value=".".join(map(str, torch.cuda.nccl.version())))
    _say("torch", devices=devices)

    def finished_time() -> float:
        torch.cuda.synchronize()
        return time.perf_counter()

    for device in range(devices):
        torch.cuda.set_device(device)
        matrix = torch.randn(_GPU_SIDE, _GPU_SIDE, device="cuda")
        _say("loading", device=device)
        speed = _best_gigaflops(matrix, _GPU_SECONDS, finished_time)
        _say("product", device=device, model=torch.cuda.get_device_name(device), gflops=speed)
    if not devices:
        torch.set_num_threads(1)
        speed = _best_gigaflops(torch.randn(_CPU_SIDE, _CPU_SIDE), _CPU_SECONDS, time.perf_counter)
        _say("product", model="one core", gflops=speed)


def _all_reduce(torch: Any, backend: str) -> None:
    dist = torch.distributed
    _say("stage", name="init_process_group")
    device = "cpu"
    if backend == "nccl":
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
        device = "cuda"
    dist.init_process_group(backend)
    _say("stage", name="all_reduce")
    ranks = dist.get_world_size()
    dist.all_reduce(torch.ones(1, device=device))
    # The size grows until the time is mostly transfer. All ranks go by the slowest one's time.
    values = _FIRST_VALUES
    while True:
        tensor = torch.ones(values, device=device)
        tensor[0].item()
        start = time.perf_counter()
        dist.all_reduce(tensor)
        tensor[0].item()
        slowest = torch.tensor([time.perf_counter() - start], device=device)
        if not bool((tensor == ranks).all()):
            raise ArithmeticError("the sums are wrong")
        dist.all_reduce(slowest, op=dist.ReduceOp.MAX)
        if slowest.item() > _LONG_ENOUGH_SECONDS or values >= _MOST_VALUES:
            break
        values *= 4
    _say("done", mbit=32 * values * 2 * (ranks - 1) / ranks / slowest.item() / 1e6)
    time.sleep(0.2)  # A peer may still be receiving.


def main(task: str) -> None:
    if importlib.util.find_spec("torch") is None:
        return
    try:
        import torch

        _describe(torch) if task == "describe" else _all_reduce(torch, task)
    except Exception as error:
        _say("untried", why="torch failed with " + _reason(error))
        _say("error", text=_reason(error))


if __name__ == "__main__":
    main(sys.argv[1])
    os._exit(0)  # A group that has failed may hang in its clean-up.
