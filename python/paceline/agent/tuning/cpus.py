"""Gives a rank its tuned threads, and CPUs of its own."""

from __future__ import annotations

import contextlib
import os
from pathlib import Path

import torch

from .. import settings
from ..errors import summary_of, warn
from ..group import launchers_pair
from ..patching import Call

_TAKEN = "PACELINE_CPUS_TAKEN"  # A rank's children inherit its CPUs, and must not divide them again.
# Pairs of a rank's place on its host and the ranks there, from torchrun, Open MPI and Slurm.
_PLACES = (
    ("LOCAL_RANK", "LOCAL_WORLD_SIZE"),
    ("OMPI_COMM_WORLD_LOCAL_RANK", "OMPI_COMM_WORLD_LOCAL_SIZE"),
    ("SLURM_LOCALID", "SLURM_NTASKS_PER_NODE"),
)


def _core_of(cpu: int) -> tuple[int, ...]:
    """Sorted by this, the threads of a core and the cores of a socket are neighbours."""
    topology = Path(f"/sys/devices/system/cpu/cpu{cpu}/topology")
    with contextlib.suppress(OSError, ValueError):
        return (*(int((topology / name).read_text()) for name in ("physical_package_id", "core_id")), cpu)
    return (cpu,)


def _take_own_cpus() -> None:
    rank, size = map(int, launchers_pair(_PLACES) or ("0", "1"))
    cpus = sorted(os.sched_getaffinity(0), key=_core_of)
    if not 1 < size <= len(cpus) or os.environ.get(_TAKEN):
        return
    os.environ[_TAKEN] = "1"
    for thread in Path("/proc/self/task").iterdir():
        with contextlib.suppress(ProcessLookupError):
            os.sched_setaffinity(int(thread.name), cpus[rank * len(cpus) // size : (rank + 1) * len(cpus) // size])


class TunedCpus:
    def __init__(self) -> None:
        if settings.switch("cpu_affinity"):
            try:
                _take_own_cpus()
            except (OSError, ValueError) as error:
                self.fail(error)

    def set_threads(self, call: Call) -> None:
        """OMP_NUM_THREADS carries the setting, but a script's own call would overrule that.

        A call that asks for one thread stands, since that is what a loader's worker does.
        """
        threads = settings.count("threads")
        if threads and call.arguments and call.arguments[0] != 1 and torch.utils.data.get_worker_info() is None:
            call.arguments = (threads,)

    def fail(self, error: Exception) -> None:
        warn(f"This rank's CPUs stay as they are, since Paceline failed with {summary_of(error)}.")
