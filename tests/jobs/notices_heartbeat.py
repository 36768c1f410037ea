"""Prints what a script could notice of the heartbeat. It must print the same alone."""

import os
import signal
import sys
import warnings
from pathlib import Path

import torch  # noqa: F401

status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
handled = [number for number in signal.valid_signals() if int(status["SigCgt"], 16) >> (number - 1) & 1]
print("handles", sorted(map(int, handled)), "blocks", status["SigBlk"])
print("next descriptor", os.open(os.devnull, os.O_RDONLY))

for _ in range(20):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        sys.stdout.flush()
        if os.fork() == 0:
            print("a child has", len([*Path("/proc/self/fd").iterdir()]), "descriptors", flush=True)
            os._exit(0)
    print("warnings", len(caught), os.wait()[1])

os.closerange(3, 1024)
sys.stdout.flush()
os.kill(os.getpid(), signal.SIGRTMAX - 2)
signal.pause()
