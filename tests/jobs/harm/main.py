"""Runs each scenario in a forked process, and prints what could be seen of it as JSON. Arguments pick scenarios.

A scenario prints whatever might differ under Paceline. One that returns a model gets its parameters printed too.
"""

import atexit
import contextlib
import gc
import hashlib
import importlib
import json
import os
import random
import re
import sys
import tempfile
import traceback

import compilers  # noqa: F401
import endings  # noqa: F401
import groups  # noqa: F401
import spies  # noqa: F401
import storing  # noqa: F401
import torch
from parts import SCENARIOS

PRELOADED = ("torch._dynamo", "torch._dynamo.compiled_autograd", "torch._inductor.config", "torch.export._trace")
LOG_PREFIX = re.compile(r"[IWE]\d{4} [\d:.]+ \d+ ")  # The time and the pid.


def digest(value):
    return hashlib.sha256(repr(value).encode()).hexdigest()[:12]


def run_inside(scenario, output):
    os.dup2(output.fileno(), 1)
    os.dup2(output.fileno(), 2)
    random.seed(0)
    torch.manual_seed(0)
    model = scenario.run()
    with torch._C.DisableTorchFunction():
        values = [] if model is None else [each.tolist() for each in model.parameters()]
    print("parameters", digest(values), "random", digest((random.getstate(), torch.get_rng_state().tolist())))
    print("next hook", torch.utils.hooks.RemovableHandle.next_id, flush=True)


def start(scenario, output, **variables):
    if pid := os.fork():
        return pid
    os.environ.update(variables)
    if scenario.ends_slowly:
        sys.exit(run_inside(scenario, output))
    status = 0
    try:
        run_inside(scenario, output)
    except BaseException:
        traceback.print_exc()
        status = 1
    atexit._run_exitfuncs()
    sys.stdout.flush()
    return os._exit(status)


def run(scenario, folder):
    outputs = [tempfile.TemporaryFile("w+") for _ in range(scenario.ranks)]  # noqa: SIM115
    place = {"WORLD_SIZE": "2", "LOCAL_WORLD_SIZE": "2", "STORE_FILE": f"{folder}/{scenario.name}"}
    pids = [
        start(scenario, output, **({**place, "RANK": str(rank)} if scenario.ranks > 1 else {}))
        for rank, output in enumerate(outputs)
    ]
    statuses = [os.waitpid(pid, 0)[1] for pid in pids]
    for output in outputs:
        output.seek(0)
    return {"pids": pids, "statuses": statuses, "outputs": [LOG_PREFIX.sub("", output.read()) for output in outputs]}


def main(folder, *names):
    torch.set_num_threads(1)
    for name in PRELOADED:
        with contextlib.suppress(ModuleNotFoundError):
            importlib.import_module(name)
    gc.freeze()  # Or each child's first collection copies the whole heap.
    release = tuple(map(int, torch.__version__.split(".")[:2]))
    chosen = [each for each in SCENARIOS if each.since <= release and (each.name in names or not names)]
    print(json.dumps({scenario.name: run(scenario, folder) for scenario in chosen}))


main(*sys.argv[1:])
