"""Trains a tiny model for a few steps, split over the ranks in the way that the argument names.

Each replica goes through its own share of the data. The ranks of one replica rightly take the same batches.
"""

import gc
import sys

import tiny
import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader, DistributedSampler

STEPS = 8
WIDTH = tiny.FEATURES


def make_block():
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(WIDTH, WIDTH), nn.ReLU(), nn.Linear(WIDTH, WIDTH))


def make_mesh(**sizes):
    from torch.distributed.device_mesh import init_device_mesh

    return init_device_mesh("cpu", tuple(sizes.values()), mesh_dim_names=tuple(sizes))


def train(model, replica=None, replicas=None, step=None, optimizer=None):
    dataset = tiny.make_dataset(STEPS)
    sampler = None if replicas == 1 else DistributedSampler(dataset, replicas, replica)
    optimizer = optimizer or torch.optim.SGD(model.parameters(), lr=tiny.LEARNING_RATE)
    if "--freeze" in sys.argv:
        gc.freeze()
    for inputs, _ in DataLoader(dataset, tiny.BATCH_SIZE, sampler=sampler):
        step(inputs) if step else model(inputs).square().mean().backward()
        optimizer.step()
        optimizer.zero_grad()


def split_tensors(model, mesh):
    from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module

    return parallelize_module(model, mesh, {"0": ColwiseParallel(), "2": RowwiseParallel()})


def shard(model, mesh):
    from torch.distributed.fsdp import fully_shard

    return fully_shard(model, mesh=mesh)


def ddp():
    train(DistributedDataParallel(make_block()))


def ddp_on_subgroups():
    groups = [dist.new_group([first, first + 1]) for first in (0, 2)]
    train(DistributedDataParallel(make_block(), process_group=groups[dist.get_rank() // 2]), dist.get_rank() % 2, 2)


def by_hand():
    model = make_block()

    def step(inputs):
        model(inputs).square().mean().backward()
        for parameter in model.parameters():
            dist.all_reduce(parameter.grad)

    train(model, step=step)


def zero_redundancy():
    from torch.distributed.optim import ZeroRedundancyOptimizer

    model = DistributedDataParallel(make_block())
    train(model, optimizer=ZeroRedundancyOptimizer(model.parameters(), torch.optim.SGD, lr=tiny.LEARNING_RATE))


def fsdp1(strategy="FULL_SHARD", **options):
    from torch.distributed.fsdp import FullyShardedDataParallel, ShardingStrategy

    options.update(sharding_strategy=ShardingStrategy[strategy], device_id=torch.device("cpu"))
    train(FullyShardedDataParallel(make_block(), **options))


def tensor():
    from torch.distributed.device_mesh import init_device_mesh

    train(split_tensors(make_block(), init_device_mesh("cpu", (2,))), replicas=1)


def fsdp2_and_tensor():
    mesh = make_mesh(outer=2, inner=2)  # Names that give nothing away.
    train(shard(split_tensors(make_block(), mesh["inner"]), mesh["outer"]), mesh["outer"].get_local_rank(), 2)


def ddp_and_tensor():
    from torch.distributed.tensor.parallel.ddp import _pre_dp_module_transform

    mesh = make_mesh(dp=2, tp=2)
    model = split_tensors(make_block(), mesh["tp"])
    _pre_dp_module_transform(model)
    train(DistributedDataParallel(model, process_group=mesh["dp"].get_group()), mesh["dp"].get_local_rank(), 2)


def fsdp2_and_context():
    mesh = make_mesh(dp_shard=2, cp=2)
    train(shard(make_block(), mesh._flatten("dp_shard_cp")), mesh["dp_shard"].get_local_rank(), 2)


def pipeline(data_mesh=None, group=None):
    from torch.distributed.pipelining import PipelineStage, Schedule1F1B

    model = make_block() if data_mesh is None else shard(make_block(), data_mesh)
    index = dist.get_rank(group)
    schedule = Schedule1F1B(PipelineStage(model, index, 2, torch.device("cpu"), group=group), 2, nn.MSELoss())
    place = (0, 1) if data_mesh is None else (data_mesh.get_local_rank(), 2)
    train(model, *place, step=lambda inputs: schedule.step(inputs) if index == 0 else schedule.step(target=inputs))


def fsdp2_and_pipeline():
    mesh = make_mesh(stages=2, dp=2)
    pipeline(mesh["dp"], mesh["stages"].get_group())


WAYS = {
    "ddp": ddp,
    "ddp-on-subgroups": ddp_on_subgroups,
    "by-hand": by_hand,
    "zero-redundancy": zero_redundancy,
    "fsdp1": fsdp1,
    "fsdp1-no-shard": lambda: fsdp1("NO_SHARD", use_orig_params=True),
    "fsdp1-hybrid": lambda: fsdp1("HYBRID_SHARD", use_orig_params=True, device_mesh=make_mesh(across=2, inside=2)),
    "fsdp2": lambda: train(shard(make_block(), make_mesh(ranks=2))),
    "hsdp": lambda: train(shard(make_block(), make_mesh(across=2, inside=2))),
    "tensor": tensor,
    "fsdp2-and-tensor": fsdp2_and_tensor,
    "ddp-and-tensor": ddp_and_tensor,
    "fsdp2-and-context": fsdp2_and_context,
    "pipeline": pipeline,
    "fsdp2-and-pipeline": fsdp2_and_pipeline,
}

if __name__ == "__main__":
    dist.init_process_group("gloo")
    WAYS[sys.argv[1]]()
    dist.barrier()
    tiny.let_gloo_finish()
