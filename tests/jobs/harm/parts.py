from collections import namedtuple

import torch
from torch import nn

Scenario = namedtuple("Scenario", "name run since ranks ends_slowly")
SCENARIOS = []
STEPS = 16  # Past the end of --profile.


def scenario(since=(1, 10), ranks=1, ends_slowly=False, name=None):
    """One that ends slowly unloads Python and torch, as a real job does."""

    def add(function):
        SCENARIOS.append(Scenario(name or function.__name__, function, since, ranks, ends_slowly))
        return function

    return add


def network():
    return nn.Sequential(nn.Linear(4, 4), nn.Dropout(0.2), nn.Linear(4, 1))


def sgd(model):
    return torch.optim.SGD(model.parameters(), lr=0.01)


def step(model, optimizer, inputs=None):
    optimizer.zero_grad()
    model(torch.randn(2, 4) if inputs is None else inputs).square().mean().backward()
    optimizer.step()


def trained(model=None, optimizer=None, steps=STEPS, after_step=lambda _number: None):
    model = network() if model is None else model
    optimizer = sgd(model) if optimizer is None else optimizer
    for number in range(steps):
        step(model, optimizer)
        after_step(number)
    return model
