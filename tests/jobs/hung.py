"""Three gloo ranks hang in a few ways, and dump their Flight Recorders into FOLDER/SCENARIO/{pickle,json}."""

import datetime
import os
import sys
import time
from pathlib import Path

import torch
import torch.distributed as dist
from torch._C import _distributed_c10d as c10d

RANK = int(os.environ["RANK"])
FOLDER, SCENARIO = sys.argv[1:]


def average_loss(group=None):
    return dist.all_reduce(torch.ones(8), group=group, async_op=True)


def dump():
    time.sleep(1)
    for kind, data in (("pickle", c10d._dump_fr_trace()), ("json", c10d._dump_fr_trace_json())):
        Path(FOLDER, kind).mkdir(exist_ok=True)
        Path(FOLDER, kind, f"trace_rank_{RANK}").write_bytes(data)


def main():
    store = dist.FileStore(f"{FOLDER}/store", 3)
    dist.init_process_group("gloo", store=store, rank=RANK, world_size=3)
    first_pair, last_pair = dist.new_group([0, 1]), dist.new_group([1, 2])
    impatient = dist.new_group(timeout=datetime.timedelta(seconds=3))
    for group in (None, impatient, *[first_pair] * (RANK < 2), *[last_pair] * (RANK > 0)):
        average_loss(group).wait()

    if SCENARIO == "absent" and RANK != 1:
        average_loss()
    elif SCENARIO == "chain" and RANK < 2:  # Rank 0 waits for rank 1, which waits for rank 2.
        average_loss(first_pair if RANK == 0 else last_pair)
    elif SCENARIO == "mismatch":
        dist.broadcast(torch.ones(8), 0, async_op=True) if RANK == 2 else average_loss()
    elif SCENARIO == "timed-out" and RANK != 2:
        try:
            average_loss(impatient).wait()
        except RuntimeError:
            time.sleep(0.1)
    dump()
    store.set(f"dumped {RANK}", "")
    store.wait([f"dumped {rank}" for rank in range(3)])
    os._exit(0)


main()
