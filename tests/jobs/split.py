"""Trains a stack of small MLPs, sharded or split in the way that the argument names.

Rank 0 prints what its host's interface sent in each of the later steps.
"""

import argparse
import contextlib
import os
import signal
import sys
import time
from pathlib import Path

import tiny
import torch
import torch.distributed as dist
from torch import nn

SETTLING_STEPS = 3


class Block(nn.Module):
    def __init__(self, given):
        super().__init__()
        self.wide, self.narrow = nn.Linear(given.width, 4 * given.width), nn.Linear(4 * given.width, given.width)
        self.seconds = given.pause * (4 if dist.get_rank() == given.slow_rank else 1)
        self.adapter = None
        if given.lora:
            self.requires_grad_(False)
            self.adapter = nn.Sequential(nn.Linear(given.width, 8), nn.Linear(8, given.width))

    def forward(self, x):
        time.sleep(self.seconds * len(x) / 8)
        return self.narrow(self.wide(x).relu()) + (0 if self.adapter is None else self.adapter(x))


def mesh_of(*shape):
    from torch.distributed.device_mesh import init_device_mesh

    return init_device_mesh("cpu", shape, mesh_dim_names=("outer", "inner")[: len(shape)])


def trainer(model, given, without_sync=contextlib.nullcontext):
    optimizer = torch.optim.SGD([each for each in model.parameters() if each.requires_grad], lr=0.01)

    def step(batch):
        for left in reversed(range(given.accumulate)):
            with without_sync() if left and not given.sync_each_batch else contextlib.nullcontext():
                model(batch).square().mean().backward()
        optimizer.step()
        optimizer.zero_grad()

    return step


def ddp(model, given):
    model = nn.parallel.DistributedDataParallel(model)
    return trainer(model, given, model.no_sync)


def fsdp1(model, given):
    from torch.distributed.fsdp import FullyShardedDataParallel, wrap

    policy = wrap.ModuleWrapPolicy({Block})
    model = FullyShardedDataParallel(model, auto_wrap_policy=policy, device_id="cpu", use_orig_params=True)
    return trainer(model, given, model.no_sync)


def fsdp2(model, given, mesh=None):
    from torch.distributed.fsdp import fully_shard

    mesh = mesh or mesh_of(dist.get_world_size())
    for module in (*model, model):
        fully_shard(module, mesh=mesh)

    @contextlib.contextmanager
    def without_sync():
        model.set_requires_gradient_sync(False)
        yield
        model.set_requires_gradient_sync(True)

    return trainer(model, given, without_sync)


def hsdp(model, given):
    inside = int(os.environ["LOCAL_WORLD_SIZE"])
    return fsdp2(model, given, mesh_of(dist.get_world_size() // inside, inside))


def zero(model, given):
    os.environ["DS_ACCELERATOR"] = "cpu"
    with contextlib.redirect_stdout(sys.stderr):
        import deepspeed
    deepspeed.ops.__compatible_ops__["deepspeed_shm_comm"] = False  # It would be compiled, and only inference uses it.
    block = 8 * given.width**2
    sizes = {"reduce_bucket_size": block, "stage3_prefetch_bucket_size": block, "stage3_max_live_parameters": block}
    sizes.update(stage3_max_reuse_distance=0, stage3_param_persistence_threshold=4 * given.width)
    config = {"train_micro_batch_size_per_gpu": given.batch, "gradient_accumulation_steps": given.accumulate}
    config["zero_optimization"] = {"stage": int(given.way[-1]), **sizes}
    optimizer = torch.optim.AdamW([each for each in model.parameters() if each.requires_grad])
    engine, *_ = deepspeed.initialize(model=model, optimizer=optimizer, config=config)

    def step(batch):
        for _ in range(given.accumulate):
            engine.backward(engine(batch).square().mean())
            engine.step()

    return step


def split_layers(model, mesh):
    from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module

    for block in model:
        parallelize_module(block, mesh, {"wide": ColwiseParallel(), "narrow": RowwiseParallel()})
    return model


def tensor_outside(model, given):
    """The mistake of a mesh whose tensor axis is the first."""
    mesh = mesh_of(2, dist.get_world_size() // 2)
    return fsdp2(split_layers(model, mesh["outer"]), given, mesh["inner"])


def pipeline(model, given):
    from torch.distributed.pipelining import PipelineStage, ScheduleGPipe

    rank = dist.get_rank()
    stage = PipelineStage(model, rank, dist.get_world_size(), torch.device("cpu"))
    schedule = ScheduleGPipe(stage, given.accumulate, nn.MSELoss())
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)

    def step(batch):
        schedule.step(batch) if rank == 0 else schedule.step(target=batch)
        optimizer.step()
        optimizer.zero_grad()

    return step


WAYS = {
    **{way.__name__: way for way in (ddp, fsdp1, fsdp2, hsdp, pipeline, tensor_outside)},
    **dict.fromkeys(("zero1", "zero2", "zero3"), zero),
    "tensor": lambda model, given: trainer(split_layers(model, mesh_of(dist.get_world_size())), given),
}


def sent_bytes():
    dist.barrier()
    lines = Path("/proc/net/dev").read_text().splitlines()
    sent = sum(int(line.partition(":")[2].split()[8]) for line in lines if "eth0:" in line)
    dist.barrier()
    return sent


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("way", choices=WAYS)
    parser.add_argument("--steps", type=int, default=8)
    parser.add_argument("--width", type=int, default=128)
    parser.add_argument("--blocks", type=int, nargs="+", default=[4], help="or one number for each stage")
    parser.add_argument("--batch", type=int, default=8)
    parser.add_argument("--accumulate", type=int, default=1, help="micro-batches in a step")
    parser.add_argument("--sync-each-batch", action="store_true")
    parser.add_argument("--lora", action="store_true")
    parser.add_argument("--pause", type=float, default=0, help="seconds that a block sleeps for 8 samples")
    parser.add_argument("--slow-rank", type=int, help="it sleeps four times as long")
    parser.add_argument("--die-at", type=int, metavar="STEP", help="the last rank is killed before it")
    given = parser.parse_args()
    dist.init_process_group("gloo")
    torch.manual_seed(0)
    blocks = given.blocks[dist.get_rank() % len(given.blocks)]
    step = WAYS[given.way](nn.Sequential(*(Block(given) for _ in range(blocks))), given)
    for number in range(given.steps):
        if number == SETTLING_STEPS:
            start = sent_bytes()
        if number == given.die_at and dist.get_rank() == dist.get_world_size() - 1:
            os.kill(os.getpid(), signal.SIGKILL)
        step(torch.ones(given.batch, given.width))
    sent = (sent_bytes() - start) / (given.steps - SETTLING_STEPS)
    if dist.get_rank() == 0:
        print(f"sent {sent:.0f}")
    tiny.let_gloo_finish()


if __name__ == "__main__":
    main()
