"""Prints each signal that it gets, with the value that came along, until its stdin ends. Then it exits with 7."""

import os
import select
import signal
import sys

if "own-group" in sys.argv:
    os.setpgid(0, 0)
signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
print(os.getpid(), flush=True)
while not select.select([sys.stdin], [], [], 0)[0]:
    if info := signal.sigtimedwait(signal.valid_signals(), 0.05):
        print(info.si_signo, info.si_status, flush=True)  # The status shares its place with sigqueue's value.
sys.exit(7)
