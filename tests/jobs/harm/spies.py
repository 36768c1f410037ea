"""Scripts that notice when their code runs, or when something holds or hooks their objects."""

import gc
import inspect
import mmap
import signal
import sys
import tempfile
import threading
import traceback
import warnings
import weakref
from collections import Counter

import torch
from parts import STEPS, network, scenario, sgd, step, trained
from torch import nn
from torch.utils.checkpoint import checkpoint
from torch.utils.data import DataLoader, Dataset, TensorDataset

SEEN = Counter()


def spying(base):
    """A subclass that counts each use of its instances."""

    def counted(name):
        def method(self, *arguments):
            key = (base.__name__, name, *(each for each in arguments if type(each) is str))
            if "_hooks" not in key[-1]:  # Torch reads these again while any global hook is set.
                SEEN[key] += 1
            return getattr(base, name)(self, *arguments)

        return method

    names = ("__getattribute__", "__repr__", "__str__", "__hash__", "__eq__", "__len__", "__fspath__")
    return type(base.__name__, (base,), {name: counted(name) for name in names if hasattr(base, name)})


class Noise(Dataset):
    def __getitem__(self, index):
        return torch.randn(4)

    def __len__(self):
        return 2 * STEPS


class Folder:
    def __fspath__(self):
        return "data"


@scenario()
def batches_counted_by_drawing_them():
    class ShuffledPairs:
        def __iter__(self):
            return iter(torch.randperm(2 * STEPS).view(-1, 2).tolist())

        def __len__(self):
            return len(list(iter(self)))

    optimizer = sgd(model := network())
    for (inputs,) in DataLoader(TensorDataset(torch.randn(2 * STEPS, 4)), batch_sampler=ShuffledPairs()):
        step(model, optimizer, inputs)
    return model


@scenario()
def every_use_of_the_scripts_objects():
    data = spying(Noise)()
    data.folder, data.name, data.rows = spying(Folder)(), spying(str)("noise"), [spying(list)([1]), spying(Folder)()]
    model = spying(nn.Linear)(4, 1)
    optimizer = spying(torch.optim.SGD)(model.parameters(), lr=0.01)
    for inputs in spying(DataLoader)(data, 2, sampler=spying(list)(range(2 * STEPS))):
        step(model, optimizer, inputs)
    print(sorted(SEEN.items()))
    return model


@scenario(since=(2, 0))
def torch_functions_and_operators():
    from torch.utils._python_dispatch import TorchDispatchMode

    class Functions(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, function, _types, arguments=(), options=None):
            SEEN[torch.overrides.resolve_name(function) or function.__name__] += 1
            return function(*arguments, **options or {})

    class Operators(TorchDispatchMode):
        def __torch_dispatch__(self, operator, _types, arguments=(), options=None):
            SEEN[str(operator)] += 1
            return operator(*arguments, **options or {})

    optimizer = sgd(model := network())
    with Functions(), Operators():
        for (inputs,) in DataLoader(TensorDataset(torch.randn(2 * STEPS, 4)), 2):
            step(model, optimizer, inputs)
    print(sorted(SEEN.items()))
    return model


@scenario(since=(2, 0))
def parameters_of_a_subclass():
    class Watched(nn.Parameter):
        @classmethod
        def __torch_function__(cls, function, types, arguments=(), options=None):
            SEEN[torch.overrides.resolve_name(function)] += 1
            return super().__torch_function__(function, types, arguments, options or {})

        def numel(self):
            SEEN["own numel"] += 1
            return 4

    model = nn.Linear(4, 1)
    model.weight = Watched(model.weight.data)
    trained(model)
    print(sorted(SEEN.items(), key=str))
    return model


@scenario()
def hooks_of_the_script():
    model = network()
    model[0].weight.register_hook(lambda gradient: gradient * 2)

    def look(number):
        print([each._backward_hooks and list(each._backward_hooks) for each in model.parameters()])
        if number == 3:
            nn.modules.module.register_module_forward_pre_hook(lambda module, _: print(type(module).__name__))

    return trained(model, steps=6, after_step=look)


@scenario()
def a_deleted_model_is_freed():
    optimizer = sgd(model := network())
    loader = DataLoader(Noise(), 2)
    for inputs in loader:
        step(model, optimizer, inputs)
    references = [weakref.ref(each) for each in (model, optimizer, loader, loader.dataset, inputs, model[0].weight)]
    del model, optimizer, loader, inputs
    gc.collect()
    print([reference() is None for reference in references])


@scenario()
def a_lazy_layer_that_never_runs():
    model = network()
    trained(model, torch.optim.SGD([*model.parameters(), *nn.LazyLinear(1).parameters()], lr=0.01))
    return model


@scenario()
def warnings_name_the_scripts_line():
    class Deprecated(torch.optim.SGD):
        def step(self):
            warnings.warn("old", stacklevel=3)  # Past torch's own wrapper.
            super().step()

    model = network()
    optimizer = Deprecated(model.parameters(), lr=0.01)
    scheduler = torch.optim.lr_scheduler.StepLR(sgd(model), 2)
    scheduler.step()
    print(inspect.signature(torch.autograd.backward), inspect.signature(optimizer.step), DataLoader.__iter__.__name__)
    return trained(model, optimizer, steps=3)


@scenario(since=(2, 1))
def tracebacks():
    optimizer = sgd(model := trained(steps=2))
    failing = (torch.ones(2, requires_grad=True).backward, lambda: next(iter(DataLoader([None]))), optimizer.step)
    model[0].weight.grad = None
    optimizer.param_groups[0]["lr"] = "high"
    for action in failing:
        try:
            action()
        except (RuntimeError, TypeError):
            print(traceback.format_exc())


@scenario()
def errors_of_a_signal_handler():
    """A handler runs inside whatever code is running, the agent's included, and its error must arrive."""

    class AlarmError(Exception):
        pass

    def ring(_number, _frame):
        SEEN["raised"] += 1
        raise AlarmError

    def ring_inside_the_agent(frame, _event, _argument):
        if "/paceline/agent/" in frame.f_code.co_filename and next(countdown, None) is None:
            sys.settrace(None)
            signal.raise_signal(signal.SIGALRM)

    signal.signal(signal.SIGALRM, ring)
    model = nn.Linear(4, 1)
    optimizer = torch.optim.SGD(model.parameters(), lr=0)
    trained(model, optimizer)
    gc.disable()  # Python drops any error inside a finalizer, such as those of what the last error left behind.
    for calls in range(150):
        countdown = iter(range(calls))
        try:
            sys.settrace(ring_inside_the_agent)
            step(model, optimizer, next(iter(DataLoader([torch.ones(4)], generator=torch.Generator()))))
        except AlarmError:
            SEEN["caught"] += 1
        sys.settrace(None)
        gc.collect(0)
    torch.set_grad_enabled(True)
    print("lost", SEEN["raised"] - SEEN["caught"])
    return trained(model)


@scenario()
def backward_on_several_threads():
    model = trained(nn.Linear(4, 1), steps=1)

    def work():
        for _ in range(300):
            model(torch.ones(2, 4)).sum().backward()

    sys.setswitchinterval(1e-5)
    threads = [threading.Thread(target=work) for _ in range(3)]
    for action in (threading.Thread.start, threading.Thread.join):
        list(map(action, threads))
    return model


@scenario()
def gradients_are_asked_for_on_another_thread():
    model = trained(nn.Linear(4, 1), steps=1)

    def work():
        for _ in range(1500):
            torch.autograd.grad(model(torch.ones(2, 4)).sum(), model.weight)

    sys.setswitchinterval(1e-5)
    (thread := threading.Thread(target=work)).start()
    while thread.is_alive():
        model(torch.ones(2, 4)).sum().backward()
    return model


@scenario()
def a_data_set_keeps_a_closed_mapping():
    data = Noise()
    with tempfile.TemporaryFile() as file:
        file.truncate(1 << 20)
        with mmap.mmap(file.fileno(), 0) as mapping:
            data.raw = torch.frombuffer(mapping, dtype=torch.uint8)
    optimizer = sgd(model := network())
    for inputs in DataLoader(data, 2):
        step(model, optimizer, inputs)
    return model


@scenario()
def functions_are_inspected():
    model = trained(steps=2)
    print(inspect.getfullargspec(torch.autograd.backward).args, inspect.getfullargspec(DataLoader.__iter__).args)
    print(torch.optim.SGD.step.__wrapped__.__code__.co_firstlineno)
    return model


@scenario(since=(2, 0))
def backward_inside_backward_and_step():
    model = network()
    optimizer = torch.optim.LBFGS(model.parameters(), max_iter=2)

    def closure():
        optimizer.zero_grad()
        loss = checkpoint(model, torch.randn(2, 4, requires_grad=True), use_reentrant=True).square().mean()
        loss.backward()
        return loss

    for _ in range(STEPS):
        optimizer.step(closure)
    return model


@scenario()
def workers_that_start_in_each_epoch():
    optimizer = sgd(model := network())
    loader = DataLoader(Noise(), 8, shuffle=True, num_workers=1)
    for _ in range(4):
        for inputs in loader:
            step(model, optimizer, inputs)
    return model
