"""Writes each collective call, and each other sign of progress, to this rank's heartbeat."""

from __future__ import annotations

import contextlib
import functools
import inspect
import multiprocessing
import os
import sys
import threading
import weakref
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist

from .collectives import COLLECTIVES
from .group import launched_place, master_of
from .heartbeat import RING_SLOTS, RINGS, Heartbeat, escaped
from .patching import Function, given_to, wrap
from .session import Session

_SIZED = ("all_reduce", "broadcast", "reduce")  # All ranks must pass the same number of bytes.
_OTHER_END = {"broadcast": "src", "recv": "src", "reduce": "dst", "send": "dst"}  # Each one's second argument.
_POINT_TO_POINT = ("batch_isend_irecv", "recv", "send")
_NOT_THE_USERS = (str(Path(torch.__file__).parent) + os.sep, str(Path(__file__).parent) + os.sep)


@functools.lru_cache(maxsize=1024)
def _short_name(file: str) -> str:
    return "" if file.startswith(_NOT_THE_USERS) else escaped(file.rpartition("/")[2][:80])


def _calling_line() -> str:
    frame: Any = sys._getframe(2)
    while frame is not None:
        if name := _short_name(frame.f_code.co_filename):
            return f"{name}:{frame.f_lineno}"
        frame = frame.f_back
    return ""


class _Ring:
    """The slots of one group's latest calls."""

    def __init__(self, number: int, name: str, members: list[int] | None = None) -> None:
        self.first_slot = number * RING_SLOTS
        self.used = 0
        self.is_counted = True
        listed = ",".join(map(str, members or ()))
        if (
            members
            and len(members) > 2
            and members == list(range(members[0], members[-1] + 1, members[1] - members[0]))
        ):
            listed = f"{members[0]}:{members[1] - members[0]}:{len(members)}"
        if len(listed) > 200:
            self.is_counted, listed = False, ""
        self.fields = f"group={escaped(name)}" + (f"\tmembers={listed}" if listed else "")


class _Calls:
    def __init__(self, session: Session, heartbeat: Heartbeat) -> None:
        self._session, self._heartbeat = session, heartbeat
        self._order = 0
        self._starts = 0
        self._is_inside = False
        self._has_given_up = False
        self._forget_groups()

    def _forget_groups(self) -> None:
        self._start_ring = _Ring(0, "start")
        self._other_ring = _Ring(1, "other")
        self._rings: weakref.WeakKeyDictionary[Any, _Ring] = weakref.WeakKeyDictionary()
        self._next_ring = 2

    def _ring_of(self, group: Any) -> _Ring:
        ring = self._rings.get(group)
        if ring is None and self._next_ring < RINGS:
            c10d = dist.distributed_c10d
            members = None if group is dist.group.WORLD else sorted(c10d._pg_group_ranks[group])
            ring = self._rings[group] = _Ring(self._next_ring, str(c10d._pg_names[group]), members)
            self._next_ring += 1
        return ring or self._other_ring

    def _count(self, ring: _Ring, group: Any, key: str) -> str:
        """The backend's own count includes the collectives that Python never sees."""
        if ring is self._start_ring:
            return f"\t{key}={self._starts - (key == 'before')}"
        if ring.is_counted and ring is not self._other_ring:
            try:
                return f"\t{key}={group._get_sequence_number_for_group()}"
            except (AttributeError, RuntimeError):
                ring.is_counted = False
        return ""

    def _give_up(self) -> None:
        self._has_given_up = True
        self._heartbeat.note_agent_failure()

    def _watches(self) -> bool:
        return not (self._is_inside or self._has_given_up) and threading.get_ident() == self._session.thread

    def _run(self, name: str, group: Any, details: str, call: Function) -> Any:
        """`group` is a process group, a ring for calls that have no group, or None for the default group."""
        heartbeat = self._heartbeat
        try:
            if heartbeat.thread != self._session.thread:
                heartbeat.follow_this_thread()
            group = dist.group.WORLD if group is None else group
            ring = (
                group
                if isinstance(group, _Ring)
                else self._ring_of(group)
                if isinstance(group, dist.ProcessGroup)
                else None
            )
            if ring is not None:
                ring.is_counted &= name not in _POINT_TO_POINT  # Some releases count these, on their two ranks only.
                slot = ring.first_slot + ring.used % RING_SLOTS
                ring.used += 1
                self._order += 1
                record = f"call\tname={name}{details}\tat={_calling_line()}\t{ring.fields}\torder={self._order}"
                record += self._count(ring, group, "before")
                heartbeat.write_call(slot, record + "\tstate=in")
                heartbeat.counters[0] += 1
        except Exception:
            self._give_up()
            ring = None
        if ring is None:
            return call()
        self._is_inside = True
        try:
            result = call()
        except BaseException:
            heartbeat.write_call(slot, record + "\tstate=raised")
            raise
        finally:
            self._is_inside = False
        heartbeat.write_call(slot, f"{record}{self._count(ring, group, 'after')}\tstate=out")
        heartbeat.counters[0] += 1
        return result

    def collective(self, name: str, group_position: int, original: Function, /, *arguments: Any, **options: Any) -> Any:
        if self._session.in_backward or not self._watches():
            return original(*arguments, **options)
        group = arguments[group_position] if group_position < len(arguments) else options.get("group")
        details = "\tasync=1" if options.get("async_op") else ""
        tensor: Any = arguments[0] if arguments else options.get("tensor")
        if name in _SIZED and type(tensor) is torch.Tensor and not tensor.is_sparse:
            details += f"\tbytes={tensor.numel() * tensor.element_size()}"
        if (
            name in _OTHER_END
            and type(end := arguments[1] if len(arguments) > 1 else options.get(_OTHER_END[name])) is int
        ):
            details += f"\t{_OTHER_END[name]}={end}"
        return self._run(name, group, details, lambda: original(*arguments, **options))

    def of_ddp(self, name: str, original: Function, ddp: Any, /, *arguments: Any, **options: Any) -> Any:
        if not self._watches():
            return original(ddp, *arguments, **options)
        group = vars(ddp).get("process_group", options.get("process_group"))
        return self._run(name, group, "", lambda: original(ddp, *arguments, **options))

    def new_group(self, original: Function, /, *arguments: Any, **options: Any) -> Any:
        if not self._watches():
            return original(*arguments, **options)
        return self._run("new_group", self._other_ring, "", lambda: original(*arguments, **options))

    def backward(self, original: Function, /, *arguments: Any, **options: Any) -> Any:
        if not self._watches():
            return original(*arguments, **options)
        if "rank" not in self._heartbeat.identity:
            self.describe(launched_place() or (0, 1))
        self._heartbeat.counters[0] += 1
        self._heartbeat.counters[1] += 1
        for module in self._session.ddp_modules:
            if module.require_forward_param_sync:
                return self._run("backward", module.process_group, "", lambda: original(*arguments, **options))
        return original(*arguments, **options)

    def fetch(self, original: Function, source: Any, /) -> Any:
        batch = original(source)
        self._heartbeat.counters[0] += 1
        return batch

    def describe(self, place: tuple[object, object] | None, **fields: object) -> None:
        try:
            self._heartbeat.describe(**({"rank": place[0], "size": place[1]} if place else {}), **fields)
        except Exception:
            self._give_up()

    def start(self, original: Function, /, *arguments: Any, **options: Any) -> Any:
        if not self._watches() or dist.is_initialized():
            return original(*arguments, **options)
        given = given_to(original, arguments, options)
        place = (given["rank"], given["world_size"]) if given.get("rank", -1) != -1 and "world_size" in given else None
        self.describe(place or launched_place(), master=master_of(given))
        self._heartbeat.forget_calls()
        self._forget_groups()
        self._starts += 1
        result = self._run("init_process_group", self._start_ring, "", lambda: original(*arguments, **options))
        with contextlib.suppress(Exception):
            on_nccl = "nccl" in dist.get_backend() or (dist.get_backend() == "undefined" and torch.cuda.is_available())
            self.describe((dist.get_rank(), dist.get_world_size()), backend="nccl" if on_nccl else "gloo")
        return result


def _group_position(function: Function) -> int:
    names = list(inspect.signature(function).parameters)
    return names.index("group") if "group" in names else sys.maxsize


def watch_calls(session: Session, heartbeat: Heartbeat) -> None:
    calls = _Calls(session, heartbeat)
    wrap(torch.utils.data.dataloader._BaseDataLoaderIter, "__next__", calls.fetch)
    wrap(torch.autograd, "backward", calls.backward)
    for name in (*COLLECTIVES, *_POINT_TO_POINT, "monitored_barrier"):
        if function := getattr(dist, name, None):
            wrap(dist, name, functools.partial(calls.collective, name, _group_position(function)))
    for owner in (dist, getattr(dist, "device_mesh", None)):
        wrap(owner, "init_process_group", calls.start)
    wrap(dist, "new_group", calls.new_group)
    ddp = torch.nn.parallel.DistributedDataParallel
    wrap(ddp, "__init__", functools.partial(calls.of_ddp, "DDP's constructor"))
    wrap(ddp, "_distributed_broadcast_coalesced", functools.partial(calls.of_ddp, "DDP's broadcast of buffers"))
    # A rank may hang before it joins. A process that multiprocessing starts is most often a loader's worker.
    if not getattr(multiprocessing.current_process(), "_inheriting", False) and not multiprocessing.parent_process():
        # Under srun or mpirun, a launcher has a rank's variables too.
        calls.describe(launched_place() if "RANK" in os.environ else None, master=master_of({}))
