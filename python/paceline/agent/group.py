"""Notes the process's rank, and learns from rank 0 which job this is and where its recordings are gathered."""

from __future__ import annotations

import _thread
import contextlib
import datetime
import os
import socket
import threading
from pathlib import Path
from typing import Any, Sequence

import torch

from .patching import Around, Call
from .session import Session
from .store import is_torchs_store, peek
from .torch_compat import default_store

_KEY = "paceline/job"
_EARLY_KEY = "paceline/stalled-job"
_STORE_PATIENCE = datetime.timedelta(seconds=2)
_MOST_POLLS = 8
# Pairs of rank and size, from torchrun, Open MPI and Slurm.
_LAUNCHER_VARIABLES = (
    ("RANK", "WORLD_SIZE"),
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
    ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS"),
    ("SLURM_PROCID", "SLURM_NTASKS"),
)


def has_group() -> bool:
    return bool(torch.distributed.is_available() and torch.distributed.is_initialized())


def launchers_pair(pairs: Sequence[tuple[str, str]]) -> tuple[str, str] | None:
    """The values of the first pair of variables that is set."""
    # sbatch sets Slurm's for its script too, which is one process; only srun makes a step.
    is_batch_script = "SLURM_JOB_ID" in os.environ and "SLURM_STEP_ID" not in os.environ
    for rank, size in pairs:
        if rank in os.environ and size in os.environ and not (is_batch_script and rank.startswith("SLURM_")):
            return os.environ[rank], os.environ[size]
    return None


def launched_place() -> tuple[str, str] | None:
    """The rank and the size that the launcher's variables give."""
    return launchers_pair(_LAUNCHER_VARIABLES)


def as_progression(ranks: Sequence[int]) -> str:
    """`first:step:count`, or nothing if the ranks are not evenly spaced."""
    step = ranks[1] - ranks[0] if len(ranks) > 1 else 1
    return f"{ranks[0]}:{step}:{len(ranks)}" if list(ranks) == list(range(ranks[0], ranks[-1] + 1, step)) else ""


def master_of(given: dict[str, Any]) -> str:
    """`host:port` of the store, from the arguments of init_process_group; empty for any other rendezvous."""
    method = given.get("init_method") or "env://"
    if isinstance(method, str) and method.startswith("tcp://"):
        return method[len("tcp://") :].partition("?")[0].replace("[", "").replace("]", "")
    is_named = method == "env://" and given.get("store") is None and "MASTER_ADDR" in os.environ
    return f"{os.environ['MASTER_ADDR']}:{os.environ.get('MASTER_PORT', '')}" if is_named else ""


def note_rank(session: Session) -> None:
    note = session.recorder.note
    if has_group():
        note("rank", torch.distributed.get_rank())
        note("group_size", torch.distributed.get_world_size())
        note("backend", torch.distributed.get_backend())
    asked = os.environ.get("PACELINE_ASKED_PLACE", "").split()
    if place := launched_place() or (None if has_group() else asked):
        note("launched_rank", place[0])
        note("launched_size", place[1])
        note("master", f"{os.environ.get('MASTER_ADDR', '')}:{os.environ.get('MASTER_PORT', '')}")
    if "GROUP_WORLD_SIZE" in os.environ:
        note("hosts", os.environ["GROUP_WORLD_SIZE"])
    if os.environ.get("TORCHELASTIC_RESTART_COUNT", "0") != "0":
        note("restarts", os.environ["TORCHELASTIC_RESTART_COUNT"])


class _Handshake:
    """Rank 0 posts its collector's address in the store. The others poll for it, since rank 0 may have no agent."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._polls_left = 0
        self._early_is_done = False
        self._early_lock = threading.Lock()
        session.after_step.append(self.poll)
        if session.heartbeat is not None:
            session.heartbeat.on_handshake_request = self._start_early

    def _offer(self) -> str:
        return f"{self._session.launch} {os.uname().nodename} {os.environ.get('PACELINE_COLLECTOR', '')}"

    def on_group(self) -> None:
        self._polls_left = _MOST_POLLS
        if torch.distributed.get_rank() == 0:
            with contextlib.suppress(RuntimeError):  # A store of the job's own may take no other keys.
                default_store().set(_KEY, self._offer())
        self.poll()

    def poll(self) -> None:
        if self._polls_left == 0 or not has_group():
            return
        self._polls_left -= 1
        try:
            job, _, collector = peek(default_store(), _KEY).partition(" ")
        except RuntimeError:
            return
        if not collector:
            return
        self._polls_left = 0
        self._session.recorder.note("job", job)
        self._accept(job, collector, os.environ.get("MASTER_ADDR", ""))

    def _accept(self, job: str, collector: str, master: str) -> None:
        if self._session.heartbeat is not None and self._session.heartbeat.is_open:
            self._session.heartbeat.describe(job=job)
        if job != self._session.launch:
            draft = Path(self._session.folder) / f".collector-{os.getpid()}"
            draft.write_text(f"{collector} {master}")
            draft.rename(draft.with_name(".collector"))

    def _start_early(self) -> None:
        if not self._early_is_done and self._early_lock.acquire(blocking=False):
            _thread.start_new_thread(self._run_early, ())

    def _run_early(self) -> None:
        """The handshake of a job that hangs before the usual one has happened.

        The training thread may be waiting on its own connection to the store, so this opens a second one.
        """
        with contextlib.suppress(Exception):
            assert self._session.heartbeat is not None
            identity = self._session.heartbeat.identity
            leads = str(identity["rank"]) == "0"
            host, _, port = str(identity["master"]).rpartition(":")
            if leads or "job" not in identity:
                # Torch would retry a store that is not there, and fill the job's output with warnings.
                socket.create_connection((host, int(port)), _STORE_PATIENCE.total_seconds()).close()
                store = torch.distributed.TCPStore(host, int(port), -1, False, _STORE_PATIENCE, False)
                if leads:
                    store.set(_EARLY_KEY, self._offer())
                    (Path(self._session.folder) / ".invited").touch()
                job, collector = peek(store, _EARLY_KEY).split(" ", 1)
                self._accept(job, collector, host)
            self._early_is_done = True
        self._early_lock.release()


def _decline_fixes() -> None:
    """Posts that this host has no --fix, so that a host which has it can report the mismatch."""
    from .fix.agreement import decline

    decline()


class Group:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._handshake = _Handshake(session)

    def start(self, call: Call) -> Around:
        yield
        if call.raised is None:
            self._session.guarded(note_rank, self._session)
            if is_torchs_store(call.given().get("store")):
                self._session.guarded(self._handshake.on_group)
                if not self._session.fixes:
                    _decline_fixes()

    def adopt(self, call: Call) -> Around:
        yield
        if call.raised is None:
            self._session.ddp_modules.put(call.arguments[0], None)
            self._session.guarded(self._handshake.poll)

    def fail(self, error: Exception) -> None:
        self._session.fail(error)
