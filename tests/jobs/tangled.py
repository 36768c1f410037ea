"""Trains for a few steps, and then the ranks wait for each other in the given way."""

import argparse
import ctypes
import datetime
import os
import subprocess
import sys
import threading
import time
from pathlib import Path

import tiny
import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel

LONG_SECONDS = 100
PAUSE_SECONDS = 8


class Branching(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = torch.nn.Linear(8, 8), torch.nn.Linear(8, 8)

    def forward(self, inputs, skips=False):
        return self.first(inputs) if skips else self.second(self.first(inputs))


def step(skips=False):
    model(torch.ones(2, 8), skips).sum().backward()


def sleep_if(condition):
    if condition:
        time.sleep(LONG_SECONDS)


def irecv():
    sleep_if(rank == 0)
    if rank == 1:
        dist.irecv(tensor, 0).wait()


def irecv_with_a_timeout():
    sleep_if(rank == 0)
    if rank == 1:
        dist.irecv(tensor, 0).wait(timeout=datetime.timedelta(seconds=LONG_SECONDS))


def spin_after_a_wait():
    dist.all_reduce(tensor, async_op=True).wait()
    while rank == 0:
        pass


def sleep_for_an_option_called_wait():
    options = argparse.Namespace(wait=LONG_SECONDS)
    if rank == 0:
        time.sleep(options.wait)


def in_thread():
    sleep_if(rank == 0)
    thread = threading.Thread(target=dist.all_reduce, args=(tensor,))
    thread.start()
    thread.join()


def logging_waiter():
    def log():
        while True:
            Path(os.devnull).write_bytes(bytes(1 << 20))
            time.sleep(0.2)

    sleep_if(rank == 0)
    threading.Thread(target=log, daemon=True).start()


def spin_in_forward():
    def spin(*_):
        while rank == 0:
            pass

    model.module.second.register_forward_hook(spin)
    step()


def loader():
    for _ in torch.utils.data.DataLoader(range(2), num_workers=1, collate_fn=lambda _: sleep_if(rank == 0)):
        step()


def debugger():
    if rank == 0:
        os.dup2(os.pipe()[0], 0)
        sys.breakpointhook()
    step()


def both_receive():
    dist.recv(tensor, 1 - rank)


def lone_send():
    if rank == 0:
        dist.send(tensor, 1)


def other_root():
    dist.broadcast(tensor, src=1 - rank)


def lone_group():
    if rank == 0:
        dist.new_group([0, 1])


def unused():
    step(skips=rank == 1)


def poll_with_gil():
    if rank == 0:
        assert ctypes.PyDLL(None).poll(None, 0, 1000 * PAUSE_SECONDS) == 0, "it was interrupted"


def validate_in_memory():
    end = time.monotonic() + PAUSE_SECONDS
    with torch.no_grad():
        while rank == 0 and time.monotonic() < end:
            model.module(torch.ones(4096, 8))


def download():
    script = f"for i in $(seq {4 * PAUSE_SECONDS}); do head -c 1M /dev/zero >/dev/null; sleep 0.25; done"
    if rank == 0:
        subprocess.run(["sh", "-c", script], check=True)


dist.init_process_group("gloo")
rank, tensor = dist.get_rank(), torch.ones(4)
model = DistributedDataParallel(Branching())
for _ in range(3):
    step()
globals()[sys.argv[1]]()
dist.barrier()
print("trained", flush=True)
tiny.let_gloo_finish()
