"""Scripts that end, fork or profile while --profile would capture."""

import functools
import os
import signal
import sys
import threading

import torch
from parts import network, scenario, trained

for count in (10, 12, 13):
    scenario(ends_slowly=True, name=f"ends_after_{count}_steps")(functools.partial(trained, steps=count))


@scenario(ends_slowly=True)
def ends_with_an_error_of_its_own():
    class LossError(Exception):
        def __str__(self):
            print("the message is made", flush=True)
            return "the loss is too high"

    trained(steps=12)
    raise LossError


@scenario()
def ends_by_a_signal():
    trained(steps=12)
    signal.raise_signal(signal.SIGTERM)


@scenario(ends_slowly=True)
def forks_a_child_that_exits():
    def fork(number):
        if number == 11:
            sys.stdout.flush()
            print("the child's status is", os.waitpid(os.fork() or sys.exit(3), 0)[1])

    return trained(after_step=fork)


@scenario(ends_slowly=True)
def trains_on_a_thread():
    thread = threading.Thread(target=trained, args=(model := network(), None, 12))
    thread.start()
    thread.join()
    return model


def profile_from(first_step):
    def count(done):
        print("events", sum(event.name == "aten::addmm" for event in done.events()))

    schedule = torch.profiler.schedule(wait=first_step, warmup=2, active=2, repeat=1)
    with torch.profiler.profile(schedule=schedule, on_trace_ready=count) as profiler:
        return trained(steps=20, after_step=lambda _: profiler.step())


for first in (9, 12):
    scenario(name=f"own_profiler_warms_up_at_{first}")(functools.partial(profile_from, first))


@scenario(since=(2, 0), ends_slowly=True)
def own_profiler_on_another_thread():
    def measure():
        with torch.profiler.profile() as profiler:
            torch.ones(2).cos()
        print(sorted(event.name for event in profiler.events()))

    model = trained(steps=12)
    (thread := threading.Thread(target=measure)).start()
    thread.join()
    return trained(model)


@scenario(since=(2, 0))
def a_child_trains_a_larger_model():
    model = trained(torch.nn.Linear(4, 1), steps=1)
    if os.fork() == 0:
        trained(steps=4)
        os._exit(0)
    os.wait()
    return model


@scenario()
def own_profiler_for_a_moment():
    def measure(number):
        if number == 11:
            with torch.autograd.profiler.profile() as profiler:
                torch.ones(2).cos()
            print([event.name for event in profiler.function_events])

    return trained(after_step=measure)
