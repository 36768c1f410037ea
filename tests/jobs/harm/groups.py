"""Scripts of two ranks."""

import copy
import datetime
import io
import os
import time
import warnings

import torch
import torch.distributed as dist
from compilers import compiled
from parts import network, scenario, sgd, trained
from spies import SEEN, spying
from torch import nn
from torch.nn.parallel import DistributedDataParallel


def join():
    rank = int(os.environ["RANK"])
    dist.init_process_group("gloo", f"file://{os.environ['STORE_FILE']}", rank=rank, world_size=2)
    return rank


def train_together(model, rank, **options):
    torch.manual_seed(rank)
    trained(model, **options)
    dist.barrier()
    return model


@scenario(since=(2, 7), ranks=2)
def a_late_rank_with_no_first_broadcast():
    time.sleep(rank := join())
    return train_together(DistributedDataParallel(network(), init_sync=False), rank)


@scenario(ranks=2)
def every_use_of_a_ddp_module():
    rank = join()
    model = train_together(spying(DistributedDataParallel)(spying(nn.Linear)(4, 1)), rank)
    print(sorted(SEEN.items()))
    return model


@scenario(ranks=2)
def ddp_is_saved_and_copied():
    rank = join()
    model = train_together(DistributedDataParallel(nn.Sequential(nn.BatchNorm1d(4), network())), rank, steps=3)
    torch.save(model, saved := io.BytesIO())
    print(b"paceline" in saved.getvalue(), sorted(vars(model)))
    return train_together(copy.deepcopy(model), rank)


@scenario(ranks=2)
def modules_on_groups_of_their_own():
    rank = join()
    groups = [dist.new_group([each]) for each in range(2)]
    return train_together(DistributedDataParallel(network(), process_group=groups[rank]), rank)


@scenario(ranks=2)
def a_comm_hook_of_the_script():
    from torch.distributed.algorithms.ddp_comm_hooks.default_hooks import fp16_compress_hook

    rank = join()
    model = DistributedDataParallel(network())
    model.register_comm_hook(None, fp16_compress_hook)
    try:
        model.register_comm_hook(None, fp16_compress_hook)
    except RuntimeError as error:
        print(str(error).partition("\n")[0])
    return train_together(model, rank)


@scenario(ranks=2)
def uneven_inputs():
    rank = join()
    with (model := DistributedDataParallel(network())).join():
        trained(model, steps=3 + rank)
    dist.barrier()
    return model


@scenario(since=(2, 0), ranks=2)
def collectives_seen_by_the_script():
    class Watched(torch.Tensor):
        @classmethod
        def __torch_function__(cls, function, types, arguments=(), options=None):
            print(function.__name__, function is dist.all_reduce)
            return super().__torch_function__(function, types, arguments, options or {})

    rank = join()
    model = trained(steps=2)
    dist.all_reduce(torch.ones(2).as_subclass(Watched))
    dist.all_gather_object(names := [None, None], rank)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        dist._all_gather_base(torch.zeros(2), torch.ones(1))
    print(names, [(os.path.basename(each.filename), each.lineno) for each in caught])  # noqa: PTH119
    return train_together(model, rank)


@scenario(since=(2, 3), ranks=2)
def ddp_and_a_collective_are_compiled():
    def total(value):
        dist.all_reduce(value := value + 1)
        return value * 2

    rank = join()
    print(compiled(total, fullgraph=True)(torch.ones(2)))
    model = DistributedDataParallel(network())
    return train_together(compiled(model), rank, optimizer=sgd(model))


@scenario()
def a_store_of_the_scripts_own():
    class Notebook(dist.Store):
        def __init__(self):
            super().__init__()
            self.values = {}

        def set(self, key, value):
            SEEN["set"] += 1
            self.values[key] = value

        def get(self, key):
            return self.values[key]

        def add(self, key, amount):
            SEEN["add"] += 1
            self.values[key] = self.values.get(key, 0) + amount
            return self.values[key]

        def wait(self, *_):
            pass

        def compare_set(self, key, _expected, desired):
            SEEN["compare_set"] += 1
            return self.values.get(key, desired)

    dist.init_process_group("gloo", store=(store := Notebook()), rank=0, world_size=1)
    model = trained(DistributedDataParallel(network()))
    print(sorted(SEEN.items()), len(store.values))
    return model


@scenario(since=(2, 6), ranks=2)
def a_sharded_job_waits_in_its_own_ways():
    from torch.distributed import isend
    from torch.distributed._functional_collectives import all_reduce
    from torch.distributed.device_mesh import init_device_mesh
    from torch.distributed.fsdp import fully_shard

    class Counted(dist.Work):
        def wait(self, *arguments):
            try:
                return super().wait(*arguments)
            except RuntimeError as error:
                print("no such work" if "timed out" in str(error) else repr(error))

    rank = join()
    train_together(fully_shard(network(), mesh=init_device_mesh("cpu", (2,))), rank, steps=3)
    value = torch.tensor([rank + 1.0])
    for work in dist.batch_isend_irecv([dist.P2POp(dist.irecv if rank else isend, value, 1 - rank)]):
        print(work.wait(), value, all_reduce(value, "sum", dist.group.WORLD) + 0)
    Counted().wait(datetime.timedelta(milliseconds=1))
    dist.barrier()
    return network()
