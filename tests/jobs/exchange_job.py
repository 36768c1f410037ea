"""Trains in many ways under DDP, and prints a line of JSON for each way and rank.

Beside each model runs a plain twin, whose gradients are averaged by hand: `error` is how far DDP's are from those.
Usage: exchange_job.py SCENARIO...
"""

import contextlib
import copy
import datetime
import hashlib
import io
import itertools
import json
import os
import sys

import tiny
import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.algorithms.ddp_comm_hooks import default_hooks
from torch.nn.parallel import DistributedDataParallel

DEVICE = torch.device(os.environ.get("JOB_DEVICE", "cpu"))
STEPS = int(os.environ.get("JOB_STEPS", "8"))  # Past the first measurement window.
FIRST_COMPARED = int(os.environ.get("JOB_CHECK_FROM", "0"))  # Comparing takes the link too.
WIDTH = 67  # No multiple of a block.
SMALL_TENSOR = 4096
PLACE = {"rank": int(os.environ["RANK"]), "world_size": int(os.environ["WORLD_SIZE"])}
SCENARIOS = {}


def scenario(function):
    SCENARIOS[function.__name__] = function
    return function


def network(hidden=601, dtype=torch.float32):
    """1.8 MB by default, so that it fills more than one bucket."""
    torch.manual_seed(0)
    layers = (nn.Linear(WIDTH, hidden), nn.Tanh(), nn.Linear(hidden, hidden), nn.Tanh(), nn.Linear(hidden, WIDTH))
    return nn.Sequential(*layers).to(DEVICE, dtype)


def batch(step, dtype=torch.float32):
    generator = torch.Generator().manual_seed(1000 * step + dist.get_rank())
    return torch.randn(8, WIDTH, generator=generator).to(DEVICE, dtype)


def distribute(model, **options):
    ddp = DistributedDataParallel(model, **options)
    if "JOB_ATTACH" in os.environ:
        import paceline

        paceline.attach(ddp, compress=os.environ["JOB_ATTACH"] or None)
    return ddp


def bucket_mb(ddp):
    return ddp._get_ddp_logging_data()["bucket_cap_bytes"] / 2**20


def digest(model):
    values = torch.cat([parameter.detach().flatten().double() for parameter in model.parameters()])
    return hashlib.sha256(values.cpu().numpy().tobytes()).hexdigest()[:16]


class Twins:
    def __init__(self, model):
        self.model, self.twin = model, copy.deepcopy(model)
        self.optimizer = torch.optim.SGD(model.parameters(), lr=0.05)
        self.error = self.small_error = 0.0
        self.steps = itertools.count()

    def compare(self):
        for own, plain in zip(self.model.parameters(), self.twin.parameters()):
            mean = (torch.zeros_like(plain) if plain.grad is None else plain.grad).double() / dist.get_world_size()
            dist.all_reduce(mean)
            got = torch.zeros_like(mean) if own.grad is None else own.grad.double()
            error = float((got - mean).norm() / (mean.norm() + 1e-30))
            assert error == error
            if own.numel() < SMALL_TENSOR:
                self.small_error = max(self.small_error, error)
            else:
                self.error = max(self.error, error)

    def step(self):
        if next(self.steps) >= FIRST_COMPARED:
            self.compare()
        nn.utils.clip_grad_norm_(self.model.parameters(), 5.0)
        self.optimizer.step()
        self.optimizer.zero_grad()
        self.twin.zero_grad()
        self.twin.load_state_dict(self.model.state_dict())

    def result(self, **more):
        return {"digest": digest(self.model), "error": self.error, "small_error": self.small_error, **more}


def loss_of(model, step, dtype=torch.float32):
    return (model(batch(step, dtype)) - 1).float().square().mean()


def train(twins, ddp, steps=range(STEPS), dtype=torch.float32):
    for step in steps:
        loss_of(ddp, step, dtype).backward()
        loss_of(twins.twin, step, dtype).backward()
        twins.step()
    return twins.result()


def with_options(dtype=torch.float32, **options):
    twins = Twins(network(dtype=dtype))
    ddp = distribute(twins.model, **options)
    return {**train(twins, ddp, dtype=dtype), "bucket_mb": bucket_mb(ddp)}


SCENARIOS.update(
    plain=with_options,
    bucket_view=lambda: with_options(gradient_as_bucket_view=True),
    own_buckets=lambda: with_options(bucket_cap_mb=25),
    own_group=lambda: with_options(process_group=dist.new_group()),
    bfloat16=lambda: with_options(torch.bfloat16),
    float16=lambda: with_options(torch.float16),
    float64=lambda: with_options(torch.float64),
)


@scenario
def static_graph():
    twins = Twins(network())
    # With this, the first step has several buckets on every release.
    ddp = distribute(twins.model, find_unused_parameters=True)
    ddp._set_static_graph()  # The only way in torch 1.10.
    return train(twins, ddp)


@scenario
def centred():
    """Its gradients are mostly their batch's noise, as they are once a model has learnt the easy part."""
    twins = Twins(network())
    ddp = distribute(twins.model)
    for step in range(STEPS):
        (ddp(batch(step)) * batch(-1 - step)).mean().backward()
        twins.step()
    return twins.result()


@scenario
def compiled():
    twins = Twins(network())
    return train(twins, torch.compile(distribute(twins.model), backend="aot_eager"))


@scenario
def no_sync():
    twins = Twins(network())
    ddp = distribute(twins.model)
    for step in range(3 * STEPS):
        with contextlib.nullcontext() if step % 3 == 2 else ddp.no_sync():
            loss_of(ddp, step).backward()
        loss_of(twins.twin, step).backward()
        if step % 3 == 2:
            twins.step()
    return twins.result()


class Branches(nn.Module):
    def __init__(self):
        super().__init__()
        self.branches = nn.ModuleList([network(), network(101), network(99)])

    def forward(self, x):
        return self.branches[int(x[0, 0] > 0)](x)


@scenario
def unused_parameters():
    twins = Twins(Branches())
    return train(twins, distribute(twins.model, find_unused_parameters=True))


class MeanOverRanks(torch.autograd.Function):
    """Calls a collective in forward and in backward, as SyncBatchNorm does."""

    @staticmethod
    def forward(_context, x):
        total = x.mean(0) / dist.get_world_size()
        dist.all_reduce(total)
        return total

    @staticmethod
    def backward(_context, gradient):
        total = gradient / (8 * dist.get_world_size())
        dist.all_reduce(total)
        return total.expand(8, -1)


class Centred(nn.Module):
    def forward(self, x):
        return x - 0.5 * MeanOverRanks.apply(x)


@scenario
def several_modules():
    """The way of SpeechBrain: each part of the model is a DDP module, with collectives between their buckets."""
    parts = [network(), network(101), network(301)]
    for part in parts:
        part.add_module("centred", Centred())
    twins = Twins(nn.Sequential(*parts))
    return train(twins, nn.Sequential(*map(distribute, parts)))


@scenario
def sync_batch_norm():
    """Needs a GPU. The layers have no bias, whose gradient before a norm is only rounding."""
    torch.manual_seed(0)

    layers = [
        layer
        for inputs in (WIDTH, 601, 601, 601)
        for layer in (nn.Linear(inputs, 601, bias=False), nn.SyncBatchNorm(601), nn.Tanh())
    ]
    twins = Twins(nn.Sequential(*layers, nn.Linear(601, WIDTH)).to(DEVICE))
    return train(twins, distribute(twins.model))


@scenario
def frozen_at_first():
    """A GAN's discriminator, frozen for the generator's step, has its first forward in that state."""
    twins = Twins(network())
    ddp = distribute(twins.model)
    twins.model.requires_grad_(False)
    ddp(batch(0).requires_grad_()).sum().backward()
    twins.model.requires_grad_(True)
    return train(twins, ddp)


@scenario
def looked_at_by_one_rank():
    twins = Twins(network())
    ddp = distribute(twins.model)
    if dist.get_rank() == 0:
        ddp(batch(0))
    dist.barrier()
    return train(twins, ddp)


@scenario
def resumed():
    first = Twins(network())
    ddp = distribute(first.model)
    train(first, ddp, range(3))
    saved = io.BytesIO()
    torch.save(ddp.state_dict(), saved)
    copy.deepcopy(ddp)
    twins = Twins(network())
    ddp = distribute(twins.model)
    ddp.load_state_dict(torch.load(io.BytesIO(saved.getvalue())))
    twins.twin.load_state_dict(twins.model.state_dict())
    assert digest(twins.model) == digest(first.model)
    return train(twins, ddp, range(3, STEPS))


@scenario
def random_stream():
    twins = Twins(network())
    state = torch.get_rng_state()
    return {**train(twins, distribute(twins.model)), "is_untouched": torch.equal(state, torch.get_rng_state())}


@scenario
def overflow():
    """One value of one large gradient overflows on the last rank, in step 3."""
    model = network()
    ddp = distribute(model)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.05)
    has_scaler = hasattr(getattr(torch, "amp", None), "GradScaler")
    scaler = torch.amp.GradScaler(DEVICE.type) if has_scaler else None
    skipped = []

    def spoil(gradient):
        if step == 3 and dist.get_rank() == dist.get_world_size() - 1:
            return gradient.index_put((torch.tensor(5), torch.tensor(7)), gradient.new_tensor(float("inf")))

    model[2].weight.register_hook(spoil)
    for step in range(STEPS):
        before = digest(model)
        optimizer.zero_grad()
        if scaler is not None:
            scaler.scale(loss_of(ddp, step)).backward()
            scaler.step(optimizer)
            scaler.update()
        else:  # Old releases have no scaler for CPUs.
            loss_of(ddp, step).backward()
            if all(parameter.grad.isfinite().all() for parameter in model.parameters()):
                optimizer.step()
        if digest(model) == before:
            skipped.append(step)
    is_finite = all(bool(parameter.isfinite().all()) for parameter in model.parameters())
    return {"digest": digest(model), "skipped": skipped, "is_finite": is_finite}


def joined(steps_before, divide_by_all):
    """Rank r has 3r batches, the same for all, so the mean gradient is known."""
    model = network()
    twin = copy.deepcopy(model)
    ddp = distribute(model)
    for step in range(steps_before):
        loss_of(ddp, step).backward()
    error = 0.0
    with ddp.join(divide_by_initial_world_size=divide_by_all):
        for step in range(3 * dist.get_rank()):
            inputs = torch.full((2, WIDTH), 0.1 * step + 0.1, device=DEVICE)
            for each in (ddp, twin):
                each.zero_grad()
                each(inputs).square().mean().backward()
            active = dist.get_world_size() - 1 - step // 3
            expected = twin[2].weight.grad * (active / dist.get_world_size() if divide_by_all else 1)
            error = max(error, float((model[2].weight.grad - expected).norm() / expected.norm()))
    return {"digest": digest(model), "error": error}


SCENARIOS.update(join=lambda: joined(0, True), join_by_active=lambda: joined(2, False))


@scenario
def sparse():
    torch.manual_seed(0)
    model = nn.Sequential(nn.Embedding(500, WIDTH, sparse=True), network()).to(DEVICE)
    ddp = distribute(model)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.05)
    for step in range(3):
        optimizer.zero_grad()
        ddp(torch.tensor([step, 10 + dist.get_rank()], device=DEVICE)).square().mean().backward()
        optimizer.step()
    return {"digest": digest(model)}


def hooked(steps_before):
    twins = Twins(network())
    ddp = distribute(twins.model)
    train(twins, ddp, range(steps_before))
    twins.error, calls = 0.0, []

    def own(state, bucket):
        state.append(bucket.index())
        return default_hooks.allreduce_hook(None, bucket)

    ddp.register_comm_hook(calls, own)
    return {**train(twins, ddp), "calls": calls.count(0), "bucket_mb": bucket_mb(ddp)}


SCENARIOS.update(own_hook=lambda: hooked(0), own_hook_late=lambda: hooked(2))


@scenario
def threads():
    distribute(network())
    return {"threads": torch.get_num_threads()}


@scenario
def own_threads():
    torch.set_num_threads(2)
    return threads()


@scenario
def new_group_of_all():
    """Ends the job's group and starts another, as a script that trains twice may."""
    with_options()
    dist.barrier()
    dist.destroy_process_group()
    dist.init_process_group("gloo", f"file://{os.environ['JOB_STORE']}", **PLACE)
    return with_options()


def lose_last_rank(lose):
    twins = Twins(network())
    ddp = distribute(twins.model)
    train(twins, ddp, range(3))
    if dist.get_rank() == dist.get_world_size() - 1:
        lose()
        os._exit(0)
    try:
        loss_of(ddp, 0).backward()
    except RuntimeError as error:
        dist.distributed_c10d._get_default_store().set("given up", "")
        return {"raised": str(error)}
    return {"raised": None}


def freeze():
    """Until the peer has given up: to end any sooner would show it a closed connection instead."""
    dist.distributed_c10d._get_default_store().wait(["given up"], datetime.timedelta(seconds=120))


SCENARIOS.update(peer_dies=lambda: lose_last_rank(lambda: None), peer_freezes=lambda: lose_last_rank(freeze))


def use_stand_ins(kind):
    """Sends CPU tensors the ways that a GPU's go: staged and threaded as for gloo, or in one chain as for NCCL."""
    from _paceline_agent.fix import codecs, devices, exchange

    class StandInDevice(devices.Cpu):
        has_streams = True

    exchange.device_for = lambda _device: StandInDevice()
    exchange.choose_codec = lambda *_: codecs.TorchCodec()
    if kind == "chained":
        exchange.backend_for = lambda _device: "nccl"


def report(name, result):
    sys.stdout.write(json.dumps({"scenario": name, "rank": PLACE["rank"], **result}) + "\n")
    sys.stdout.flush()


def main():
    if "JOB_STAND_IN" in os.environ:
        use_stand_ins(os.environ["JOB_STAND_IN"])
    os.environ["NCCL_HOSTID"] = f"host-{os.environ['RANK']}"  # Or NCCL refuses two ranks on one card.
    timeout = datetime.timedelta(seconds=int(os.environ.get("JOB_TIMEOUT", "120")))
    dist.init_process_group(os.environ.get("JOB_BACKEND", "gloo"), timeout=timeout)
    for name in sys.argv[1:]:
        report(name, SCENARIOS[name]())
    tiny.let_gloo_finish()


if __name__ == "__main__":
    main()
