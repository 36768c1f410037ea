"""Runs a script on a link that measures at least 1 GB/s, as an unlimited one does on a quiet machine."""

import runpy
import sys

import torch  # noqa: F401  # This starts the agent.

group = sys.modules["_paceline_agent.fix.exchange_group"]
measure = group.measure_cpu_rate
group.measure_cpu_rate = lambda values: max(measure(values), 1e9)

del sys.argv[0]
runpy.run_path(sys.argv[0], run_name="__main__")
