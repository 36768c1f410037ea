"""Training loops of different shapes, named by the argument. Each part of a step sleeps for a time of its own."""

import os
import sys
import time

import tiny
import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader

STEPS = 12
DATA_SECONDS = 0.01
FORWARD_SECONDS = 0.02
BACKWARD_SECONDS = 0.03
OPTIMIZER_SECONDS = 0.04
VALIDATION_SECONDS = 0.3


class Slow(torch.autograd.Function):
    @staticmethod
    def forward(_context, inputs):
        time.sleep(FORWARD_SECONDS)
        return inputs.clone()

    @staticmethod
    def backward(_context, gradient):
        time.sleep(BACKWARD_SECONDS)
        return gradient


class SlowModel(nn.Linear):
    def forward(self, inputs):
        return Slow.apply(super().forward(inputs))


class SlowSgd(torch.optim.SGD):
    def step(self, closure=None):
        super().step(closure)
        time.sleep(OPTIMIZER_SECONDS)


def collate(_samples):
    time.sleep(DATA_SECONDS)
    return torch.ones(2, tiny.FEATURES)


def batches(count=STEPS):
    return DataLoader(range(count), collate_fn=collate)


def train(model, optimizer, after_step=lambda: None, count=STEPS):
    for inputs in batches(count):
        optimizer.zero_grad()
        model(inputs).sum().backward()
        optimizer.step()
        after_step()


def slow_parts():
    model = SlowModel(tiny.FEATURES, 2)
    return model, SlowSgd(model.parameters(), lr=0.01)


def plain():
    train(*slow_parts())


def endless():
    train(*slow_parts(), after_step=lambda: print("step", os.getpid(), flush=True), count=2000)


def validation():
    model, optimizer = slow_parts()

    def validate():
        for inputs in batches(1):
            with torch.no_grad():
                model(inputs)
            time.sleep(VALIDATION_SECONDS)

    train(model, optimizer, validate)


def closure():
    model, optimizer = slow_parts()
    for inputs in batches():
        optimizer.step(lambda inputs=inputs: model(inputs).sum().backward())


def by_hand():
    model = SlowModel(tiny.FEATURES, 2)
    for inputs in batches():
        model(inputs).sum().backward()
        model.weight.data -= 0.01 * model.weight.grad


def compiled():
    from torch._dynamo.utils import counters

    dist.init_process_group("gloo")
    model = DistributedDataParallel(tiny.make_model())
    train(torch.compile(model, backend="aot_eager"), torch.optim.SGD(model.parameters(), lr=0.01))
    tiny.report(model)
    sys.stdout.write(f"graphs {counters['stats']['unique_graphs']} breaks {len(counters['graph_break'])}\n")


def two_models():
    dist.init_process_group("gloo")
    models = [DistributedDataParallel(SlowModel(tiny.FEATURES, 2)) for _ in range(2)]
    optimizers = [torch.optim.SGD(model.parameters(), lr=0.01) for model in models]
    for inputs in batches():
        for index, model in enumerate(models):
            model(inputs).sum().backward()
            optimizers[index].step()
        dist.all_reduce(torch.ones(100))


def sharded():
    from torch.distributed.device_mesh import init_device_mesh
    from torch.distributed.fsdp import fully_shard

    model = fully_shard(tiny.make_model(), mesh=init_device_mesh("cpu", (2,)))
    train(model, torch.optim.SGD(model.parameters(), lr=0.01))


def compiled_autograd():
    from torch._dynamo import compiled_autograd

    torch._dynamo.config.optimize_ddp = "python_reducer"
    dist.init_process_group("gloo")
    model = DistributedDataParallel(tiny.make_model())
    with compiled_autograd._enable(torch.compile(backend="eager")):
        train(model, torch.optim.SGD(model.parameters(), lr=0.01))


def uncountable():
    class Counted:
        def __getitem__(self, index):
            return index

        def __len__(self):
            return sum(1 for _ in range(STEPS))

    model, optimizer = slow_parts()
    for inputs in DataLoader(Counted(), 2, collate_fn=collate):
        model(inputs).sum().backward()
        optimizer.step()


def broken_agent():
    sys.modules["_paceline_agent.native"].Recorder.add_marks = None
    plain()
    print("trained")


globals()[sys.argv[1]]()
if dist.is_initialized():
    tiny.let_gloo_finish()
    dist.destroy_process_group()
