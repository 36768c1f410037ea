"""Scripts that script, trace, compile or export, before, during and after training."""

import torch
from parts import STEPS, network, scenario, sgd, step, trained
from torch.utils.data import DataLoader


def counting_backend(graph, _inputs):
    print("graph of", len(graph.graph.nodes), "nodes")
    return graph


def compiled(function, **options):
    return torch.compile(function, backend=counting_backend, **options)


@scenario()
def torchscript_calls_backward():
    @torch.jit.script
    def differentiate(value):
        torch.autograd.backward([value.cos().sum()])

    differentiate(value := torch.ones(2, requires_grad=True))
    print(value.grad)
    return trained(torch.jit.script(network()))


@scenario()
def traced_after_training():
    import torch.fx

    model = trained().eval()
    print(torch.fx.symbolic_trace(model).code)
    return trained(torch.jit.trace(model, torch.ones(2, 4)), steps=3)


@scenario(since=(2, 3))
def exported_after_training():
    model = trained().eval()
    print(len(torch.export.export(model, (torch.ones(2, 4),), strict=True).graph.nodes))
    return trained(model, steps=2)


@scenario(since=(2, 6))
def compiled_autograd_in_one_graph():
    from torch._dynamo import compiled_autograd

    model = torch.nn.Linear(4, 1)
    optimizer = sgd(trained(model, steps=2))
    for _ in range(STEPS):
        optimizer.zero_grad()
        loss = model(torch.ones(2, 4)).sum()
        with compiled_autograd._enable(compiled(None, fullgraph=True)):
            loss.backward()
        optimizer.step()
    return model


@scenario(since=(2, 1))
def the_whole_loop_is_compiled():
    def update(batches):
        step(model, optimizer, next(batches))

    optimizer = sgd(model := network())
    batches, update = iter(DataLoader(torch.randn(2 * STEPS, 4), 2)), compiled(update)
    for _ in range(STEPS):
        update(batches)
    return model


@scenario(since=(2, 1))
def the_optimizers_step_is_compiled():
    optimizer = sgd(model := network())
    optimizer.step = compiled(optimizer.step)
    return trained(model, optimizer)


@scenario(since=(2, 1))
def a_gradient_penalty_is_compiled():
    def penalty(inputs):
        (slope,) = torch.autograd.grad(model(inputs).sum(), inputs, create_graph=True)
        return slope.square().sum() + torch.func.grad(torch.sin)(inputs.sum())

    model = torch.nn.Linear(4, 1)
    return trained(model, steps=3, after_step=lambda _: print(compiled(penalty)(torch.ones(4, requires_grad=True))))


@scenario(since=(2, 1))
def compiled_late_without_torch_compile():
    model = trained(steps=3)
    fast = torch._dynamo.optimize(counting_backend, nopython=True)(model)
    return trained(model, after_step=lambda _: fast(torch.ones(2, 4)))
