"""Loops that update in unusual ways, named by the argument. Each prints the number of each of its 20 steps."""

import multiprocessing
import sys
from concurrent.futures import ThreadPoolExecutor

import torch

MODEL = torch.nn.Linear(4, 1)


class Own(torch.optim.Optimizer):
    def __init__(self, parameters):
        super().__init__(parameters, {})

    def step(self):
        pass


def train(update):
    for number in range(1, 21):
        MODEL(torch.ones(4)).backward()
        update(number)
        print(number, flush=True)


def in_backward():
    for parameter in MODEL.parameters():
        parameter.register_post_accumulate_grad_hook(lambda _, own=Own([parameter]): own.step())  # noqa: B008
    train(lambda _: None)


def new_optimizers():
    rounds = [Own(MODEL.parameters())]

    def update(number):
        rounds[-1].step()
        if number % 3 == 0:
            rounds.append(Own(MODEL.parameters()))

    train(update)


def reloaded_class():
    import cloudpickle

    optimizer = Own(MODEL.parameters())
    cloudpickle.loads(cloudpickle.dumps(Own))
    train(lambda _: optimizer.step())


def on_a_thread():
    optimizer, pool = Own(MODEL.parameters()), ThreadPoolExecutor()
    train(lambda _: pool.submit(optimizer.step).result())


def in_a_child():
    (child := multiprocessing.get_context("fork").Process(target=new_optimizers)).start()
    child.join()
    print("saved")


globals()[sys.argv[1]]()
