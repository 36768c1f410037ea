"""Runs a script, and prints how many of gloo's threads outlive it. Usage: threads_at_exit.py SCRIPT ARGUMENT..."""

import runpy
import sys
from pathlib import Path

del sys.argv[0]
runpy.run_path(sys.argv[0], run_name="__main__")
names = [(thread / "comm").read_text() for thread in Path("/proc/self/task").iterdir()]
sys.stdout.write(f"gloo threads left: {sum('gloo' in name for name in names)}\n")
