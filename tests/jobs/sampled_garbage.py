"""Has its stack taken while there is garbage whose release needs the interpreter's lock on its threads.

Needs no torch. Its argument is the agent's frames.py.
"""

import gc
import runpy
import sys
import threading
import time

stack_of = runpy.run_path(sys.argv[1])["stack_of"]


def nap():
    time.sleep(0.0001)


def keep_making_frames():
    while True:
        nap()


for _ in range(8):
    threading.Thread(target=keep_making_frames, daemon=True).start()
for threshold in range(1, 50):
    time.sleep(0.002)
    gc.collect()
    gc.set_threshold(threshold)
    cycle = [threading.local()]
    cycle.append(cycle)
    del cycle
    stack = stack_of(threading.get_ident())
print(stack, f"collects: {gc.isenabled()}")
