"""Trains with DDP until one rank goes wrong in the given way. It prints `fault at <time>` as it does."""

import ctypes
import os
import signal
import sys
import time
from pathlib import Path

import tiny
import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel

FAULT, CULPRIT = sys.argv[1], int(sys.argv[2])
IS_CULPRIT = int(os.environ["RANK"]) == CULPRIT
LONG_SECONDS = 100
PAUSE_SECONDS = 14  # Longer than any stall timeout in the tests.


def go_wrong(fault):
    if fault != FAULT or not IS_CULPRIT:
        return
    os.write(2, f"fault at {time.time()}\n".encode())
    if fault in ("sleep", "before-init", "in-second-forward", "in-backward", "chain"):
        time.sleep(LONG_SECONDS)
    elif fault == "gil":
        ctypes.PyDLL(None).pthread_spin_lock(ctypes.byref(held_lock()))
    elif fault == "stop":
        os.kill(os.getpid(), signal.SIGSTOP)
    elif fault == "die":
        os.kill(os.getpid(), signal.SIGKILL)
    elif fault == "raise":
        raise ValueError("a bad batch")
    elif fault == "other-collective":
        dist.broadcast(torch.ones(8), 0)
    elif fault == "pause":
        time.sleep(PAUSE_SECONDS)
    elif fault == "validate":
        for _ in torch.utils.data.DataLoader(range(4 * PAUSE_SECONDS)):
            time.sleep(0.25)
    elif fault == "checkpoint":
        for _ in range(4 * PAUSE_SECONDS):
            Path(os.devnull).write_bytes(bytes(1 << 20))
            time.sleep(0.25)


def held_lock():
    lock = ctypes.c_int()
    ctypes.CDLL(None).pthread_spin_init(ctypes.byref(lock), 0)
    ctypes.CDLL(None).pthread_spin_lock(ctypes.byref(lock))
    return lock


def main():
    go_wrong("before-init")
    dist.init_process_group("gloo")
    model = DistributedDataParallel(tiny.make_model())
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    pairs = [dist.new_group([rank, rank + 1]) for rank in range(dist.get_world_size() - 1)]
    for step in range(6):
        if step == 1:
            go_wrong("in-second-forward")  # The others wait in a collective that Python does not see.
        loss = model(torch.ones(2, tiny.FEATURES)).sum()
        if step == 3:
            loss.register_hook(lambda _: go_wrong("in-backward"))
        loss.backward()
        optimizer.step()
        if step == 3 and FAULT != "chain":
            go_wrong(FAULT)
        dist.all_reduce(torch.ones(8))
    go_wrong("chain")
    for pair in reversed(pairs):  # A rank does nothing in the groups of others.
        if dist.get_rank(pair) >= 0:
            dist.all_reduce(torch.ones(8), group=pair)
    print("trained", flush=True)
    tiny.let_gloo_finish()


main()
