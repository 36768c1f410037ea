"""More scenarios for exchange_job.py: ranks that are late or differ, and scripts that would notice a change.

A late rank waits until rank 0 has got past the point in question, so it is later than any patience.
"""

import copy
import functools
import io
import os
import pickle
import pickletools
import random
import threading
import time

import exchange_job as job
import numpy
import paceline
import torch
import torch.distributed as dist
from exchange_job import SCENARIOS, STEPS, Twins, batch, bucket_mb, digest, loss_of, network, scenario, train
from torch import nn
from torch.distributed.algorithms.ddp_comm_hooks import default_hooks
from torch.nn.parallel import DistributedDataParallel

RANK = job.PLACE["rank"]
IS_LAST = job.PLACE["world_size"] - 1 == RANK


def store():
    return dist.distributed_c10d._get_default_store()


class Lateness:
    count = 0

    def __init__(self):
        Lateness.count += 1
        self._key = f"passed {Lateness.count}"

    def hold_last_rank(self):
        if IS_LAST:
            store().wait([self._key])

    def release(self):
        if RANK == 0:
            store().set(self._key, "")

    def step(self, twins, ddp):
        """The last rank begins its backward once rank 0 has handed over all of its buckets."""
        inputs = batch(0).requires_grad_() * 1
        inputs.register_hook(lambda _: self.release())
        loss = (ddp(inputs) - 1).square().mean()
        self.hold_last_rank()
        loss.backward()
        loss_of(twins.twin, 0).backward()
        twins.step()


def train_on(twins, ddp, **more):
    """`first_error` is that of the steps so far, or else of the first."""
    if not twins.error and not twins.small_error:
        train(twins, ddp, [0])
    first_error, twins.error = twins.error, 0.0
    return {**train(twins, ddp, range(1, STEPS)), "first_error": first_error, "bucket_mb": bucket_mb(ddp), **more}


@scenario
def late_without_init_sync():
    twins, lateness = Twins(network()), Lateness()
    lateness.hold_last_rank()
    ddp = DistributedDataParallel(twins.model, init_sync=False)
    lateness.release()
    Lateness().step(twins, ddp)
    return train_on(twins, ddp)


@scenario
def late_for_the_vote():
    twins = Twins(network())
    ddp = DistributedDataParallel(twins.model, init_sync=False)
    train(twins, ddp, [0])
    Lateness().step(twins, ddp)
    return train_on(twins, ddp)


@scenario
def built_in_another_order():
    """With no collective to build them, one rank may also have a module that the others lack."""
    parts = [network(), network(101)]
    twins = Twins(nn.Sequential(*parts))
    build = functools.partial(DistributedDataParallel, init_sync=False)
    if RANK == 0:
        build(network())
        modules = [build(parts[1]), build(parts[0])][::-1]
    else:
        modules = list(map(build, parts))
    return train(twins, nn.Sequential(*modules))


def counting_hook(calls, bucket):
    calls.append(bucket.is_last())
    return default_hooks.allreduce_hook(None, bucket)


def hook_on(has_hook, **options):
    twins, calls = Twins(network()), []
    ddp = DistributedDataParallel(twins.model, **options)
    if has_hook:
        ddp.register_comm_hook(calls, counting_hook)
    return train_on(twins, ddp, calls=calls)


SCENARIOS.update(
    hook_on_one_rank=lambda: hook_on(RANK == 0),
    hook_on_one_rank_with_fixed_buckets=lambda: hook_on(RANK == 0, find_unused_parameters=True),
    hook_on_all_with_fixed_buckets=lambda: hook_on(True, find_unused_parameters=True),
    hook_on_one_rank_without_init_sync=lambda: hook_on(RANK == 0, init_sync=False),
)


@scenario
def hook_on_a_late_rank():
    twins, calls, lateness = Twins(network()), [], Lateness()
    ddp = DistributedDataParallel(twins.model)
    lateness.hold_last_rank()
    if IS_LAST:
        ddp.register_comm_hook(calls, counting_hook)
    lateness.step(twins, ddp)
    return train_on(twins, ddp, calls=calls)


@scenario
def one_rank_cannot_prepare():
    """As if its device had no memory left for the smaller buckets."""
    from _paceline_agent.fix import reducer

    def fail(*_):
        raise MemoryError

    twins, original = Twins(network()), reducer.SpareReducer
    reducer.SpareReducer = fail if IS_LAST else original
    ddp = DistributedDataParallel(twins.model, find_unused_parameters=True)
    reducer.SpareReducer = original
    return train_on(twins, ddp)


def attached(compress, is_late=False):
    twins, lateness = Twins(network()), Lateness()
    ddp = DistributedDataParallel(twins.model)
    if is_late:
        lateness.hold_last_rank()
    if compress:
        paceline.attach(ddp, compress)
    lateness.release()
    return train_on(twins, ddp)


SCENARIOS.update(
    attach_late=lambda: attached(8, is_late=True),
    attach_in_time=lambda: attached(8),
    attach_with_other_bits=lambda: attached(4 if IS_LAST else 8),
    attach_on_one_rank=lambda: attached(8 if RANK == 1 else None),
)


@scenario
def attach_to_a_subclass():
    class PassingOn(DistributedDataParallel):
        def __getattr__(self, name):
            try:
                return super().__getattr__(name)
            except AttributeError:
                return getattr(self.module, name)

    twins = Twins(network())
    return train_on(twins, paceline.attach(PassingOn(torch.compile(twins.model, disable=True)), 8))


def mean_input_over(ddp, ranks):
    """The gradient of a linear layer's sum is its input, so it shows which ranks were averaged."""
    ddp.zero_grad()
    ddp(torch.full((1, 600), 10.0**RANK)).sum().backward()
    expected = sum(10.0**rank for rank in ranks) / len(ranks)
    return float((ddp.module.weight.grad / expected - 1).abs().max())


@scenario
def groups_of_their_own():
    """The first ranks train a module among themselves, and later move a module of all ranks to their group."""
    first_ranks = list(range(dist.get_world_size() - 1))
    group, errors = dist.new_group(first_ranks), [0.0]
    if not IS_LAST:
        own = DistributedDataParallel(nn.Linear(600, 600), process_group=group)
        errors += [mean_input_over(own, first_ranks), mean_input_over(paceline.attach(own, 4), first_ranks)]
    moved = DistributedDataParallel(nn.Linear(600, 600))
    mean_input_over(moved, range(dist.get_world_size()))
    moved._update_process_group(group)
    if not IS_LAST:
        errors += [mean_input_over(moved, first_ranks) for _ in range(3)]
    return {**job.with_options(), "group_error": max(errors)}


def forget_addresses():
    """After a restart, gloo itself could take those of the ranks that have gone."""
    for key in store().list_keys():
        if "paceline" not in key:
            store().delete_key(key)


@scenario
def restarted():
    """Attempt 0 ends while the last rank waits in attach, and 2 after it has given up. Attempts 1 and 3 train."""
    attempt = int(os.environ["TORCHELASTIC_RESTART_COUNT"])
    os.environ["GROUP_RANK"] = str(RANK)  # Two hosts under one torchrun.
    twins = Twins(network())
    ddp = DistributedDataParallel(twins.model)
    if attempt % 2 == 0 and IS_LAST:
        forget_addresses()
        if attempt == 0:
            threading.Timer(1, os._exit, [1]).start()
        paceline.attach(ddp, 8)
        os._exit(1)
    if attempt % 2 == 0:
        time.sleep(120)
    time.sleep(IS_LAST)
    result = train_on(twins, paceline.attach(ddp, 8))
    if attempt == 1:
        job.report("restarted once", result)
        if RANK == 0:
            forget_addresses()
        dist.barrier()
        os._exit(1)
    return result


def strings_in(pickled):
    return sorted({text for _, text, _ in pickletools.genops(pickled) if isinstance(text, str)})


@scenario
def copied():
    """`names` has every string of the pickle, and so every module that loading it would import."""
    twins = Twins(network())
    ddp = DistributedDataParallel(twins.model)
    early = copy.deepcopy(ddp)
    train(twins, ddp, range(3))
    saved = io.BytesIO()
    torch.save(ddp, saved)
    saved.seek(0)
    copies = [early, copy.deepcopy(ddp), torch.load(saved, weights_only=False)]
    digests = [digest(each) for each in copies]
    errors = [train(Twins(each.module), each, range(3))["error"] for each in copies]
    names = strings_in(pickle.dumps(ddp))
    return {"digest": digest(ddp), "copies": digests[1:], "error": max(errors), "names": names}


@scenario
def graphs():
    """Of a compiled DDP module, and of a whole compiled step."""
    counts = []

    def count(graph, _inputs):
        counts[-1] += 1
        return graph

    for compiles_step in (False, True):
        counts.append(0)
        torch.compiler.reset()
        ddp = DistributedDataParallel(network())
        module = ddp if compiles_step else torch.compile(ddp, backend=count)

        def step(inputs, module=module):
            module(inputs).square().mean().backward()

        for number in range(4):
            (torch.compile(step, backend=count) if compiles_step else step)(batch(number))
    return {"counts": counts}


@scenario
def traces_of_paceline():
    """Lists the calls of a nosy model's own code, and the random streams' next values."""
    calls = []

    class NosyParameter(nn.Parameter):
        @classmethod
        def __torch_function__(cls, function, types, arguments=(), options=None):
            calls.append(getattr(function, "__name__", ""))
            return super().__torch_function__(function, types, arguments, options or {})

    class Nosy(nn.Module):
        def __init__(self):
            super().__init__()
            self.inner = network()
            self.inner[2].weight = NosyParameter(self.inner[2].weight.detach())

        def __getattribute__(self, name):
            calls.append(name)
            return super().__getattribute__(name)

        def forward(self, inputs):
            return self.inner(inputs)

    random.seed(0)
    numpy.random.seed(0)
    ddp = job.distribute(Nosy())
    for step in range(STEPS):
        loss_of(ddp, step).backward()
    draws = [random.random(), numpy.random.random(), float(torch.rand(()))]
    return {"calls": list(calls), "draws": draws, "bucket_mb": bucket_mb(ddp)}


if __name__ == "__main__":
    job.main()
