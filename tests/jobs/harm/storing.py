"""Scripts that pickle, copy or swap what the agent wraps or hooks."""

import copy
import hashlib
import inspect
import io
import pickle
import sys
import tempfile
import threading
import time
from unittest import mock

import torch
import torch.distributed as dist
from parts import network, scenario, sgd, trained
from torch import nn
from torch.utils.data import DataLoader


def without_paceline():
    return mock.patch.dict(sys.modules, {name: None for name in sys.modules if "paceline" in name})


def ignore(_module, _inputs):
    pass


@scenario()
def functions_of_torch_are_pickled_by_name():
    model = trained()
    model.kept = [dist.broadcast, dist.new_group, dist.init_process_group, dist.send, torch.autograd.backward]
    model.kept += [DataLoader.__iter__, torch.optim.SGD.step, torch.optim.Optimizer.__init__]
    print(pickle.loads(pickle.dumps(model)).kept == model.kept, hashlib.sha256(pickle.dumps(model.kept)).hexdigest())
    return model


@scenario(since=(2, 0))
def an_optimizer_class_is_pickled_by_value():
    import cloudpickle

    class Halving(torch.optim.SGD):
        def step(self):
            super().step()
            self.param_groups[0]["lr"] /= 2

    model = network()
    stored = cloudpickle.dumps((model, optimizer := Halving(model.parameters(), lr=0.01)))
    trained(model, optimizer, steps=2)
    with without_paceline():
        model, optimizer = pickle.loads(stored)
    return trained(model, optimizer)


@scenario()
def saved_and_copied_in_the_middle_of_backward():
    def store(gradient):
        torch.save((model, optimizer), saved := io.BytesIO())
        print(b"paceline" in saved.getvalue(), len(saved.getvalue()), copy.deepcopy(model)[0].bias._backward_hooks)
        return gradient

    def hook_output(_number):
        model[0].register_forward_pre_hook(ignore)  # Its id is saved with the model.
        model(torch.ones(1, 4)).sum().backward()
        (loss := model(torch.ones(1, 4)).sum()).register_hook(store)
        loss.backward()

    optimizer = sgd(model := network())
    return trained(model, optimizer, steps=3, after_step=hook_output)


@scenario()
def a_copy_of_the_optimizer_trains_on():
    optimizer = sgd(model := network())
    trained(model, optimizer, steps=3)
    return trained(*copy.deepcopy((model, optimizer)))


@scenario(since=(2, 3))
def parameters_are_swapped_after_each_step():
    def swap(number):
        optimizer.zero_grad()
        model.load_state_dict(nn.Linear(4, 1).state_dict())
        if number == 4:
            model.weight.register_hook(lambda _: print("the script's hook runs"))
            model(torch.ones(1, 4)).sum().backward()

    torch.__future__.set_swap_module_params_on_conversion(True)
    optimizer = sgd(model := nn.Linear(4, 1))
    return trained(model, optimizer, steps=5, after_step=swap)


@scenario()
def checkpoints_are_saved_to_files():
    model = trained()
    with tempfile.TemporaryFile() as file:
        torch.save((model, torch.save), f=file)
        file.seek(0)
        print(b"paceline" in (stored := file.read()), len(stored), inspect.signature(torch.save).parameters.keys())
    try:
        torch.save(model, "/dev/null/none")
    except (OSError, RuntimeError) as error:
        print(type(error).__name__)
    return trained(model)


@scenario()
def a_slow_loop_frees_its_objects_on_its_own_thread():
    """Such a loop has its stack sampled."""

    class Noticing:
        def __del__(self):
            threads.add(threading.get_ident())

    def dawdle():
        _held = Noticing()
        time.sleep(0.002)

    threads, model = set(), network()
    for _ in range(12):
        trained(model, steps=1)
        for _ in range(50):
            dawdle()
    print(len(threads), threading.active_count())
    return model
