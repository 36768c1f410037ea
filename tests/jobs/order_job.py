"""Lists each rank's collectives over all groups, from torch's Flight Recorder, with collectives in backward.

Usage: order_job.py FOLDER WAY:HOSTS...  HOSTS has a digit for each rank, and WAY is `chained`, as for NCCL, or `gloo`.
"""

import json
import os
import pickle
import sys
from pathlib import Path

import exchange_job as job
import tiny
import torch
import torch.distributed as dist
from _paceline_agent.fix import exchange, transports
from torch import nn

STEPS = 3
crossing = []  # What each all-to-all sent to other hosts.


def recorded():
    return pickle.loads(torch._C._distributed_c10d._dump_fr_trace(includeStackTraces=False))["entries"]


def count_crossing_bytes():
    original = dist.ProcessGroup.alltoall_base

    def counted(group, incoming, outgoing, received, sent):
        values = sum(count for count, host in zip(sent, hosts) if host != os.environ["GROUP_RANK"])
        crossing.append(values * outgoing.element_size())
        return original(group, incoming, outgoing, received, sent)

    dist.ProcessGroup.alltoall_base = counted


def train(dtype):
    model = job.network(dtype=dtype)
    twins = job.Twins(nn.Sequential(model[:2], job.Centred(), model[2:4], job.Centred(), model[4:]))
    before = recorded()[-1]["record_id"] if recorded() else -1
    ddp = job.distribute(twins.model)
    job.train(twins, ddp, range(STEPS - 1), dtype)
    crossing.clear()
    result = job.train(twins, ddp, [STEPS], dtype)
    entries = [entry for entry in recorded() if entry["record_id"] > before]
    return {
        **result,
        "sequence": [(entry["process_group"][0], entry["profiling_name"], entry["input_dtypes"]) for entry in entries],
        "threads": len({entry["thread_id"] for entry in entries}),
        "crossing_bytes": sum(crossing),
        "values": sum(parameter.numel() for parameter in model.parameters()),
    }


count_crossing_bytes()
transports._WORKSPACE_VALUES = 300_000  # So that buckets are cut into pieces.
for case in sys.argv[2:]:
    way, hosts = case.split(":")
    exchange.backend_for = lambda _device, way=way: "nccl" if way == "chained" else "gloo"
    os.environ["GROUP_RANK"] = hosts[job.PLACE["rank"]]
    dist.init_process_group("gloo", f"file://{sys.argv[1]}/{way}-{hosts}", **job.PLACE)
    for name, dtype in (("encoded", torch.float32), ("exact", torch.float64)):
        line = {"scenario": f"{case} {name}", "rank": dist.get_rank(), "host": hosts[dist.get_rank()], **train(dtype)}
        with Path(sys.argv[1], f"rank-{dist.get_rank()}.json").open("a") as file:
            file.write(json.dumps(line) + "\n")
    dist.barrier()
    dist.destroy_process_group()
tiny.let_gloo_finish()
