"""Writes each collective call, and each other sign of progress, to this rank's heartbeat."""

from __future__ import annotations

import multiprocessing
import os
import threading
from pathlib import Path
from typing import Any, Sequence

import torch
import torch.distributed as dist

from . import frames, torch_compat
from .errors import is_the_jobs
from .group import as_progression, launched_place, master_of
from .heartbeat import RING_SLOTS, RINGS, Heartbeat, escaped
from .objects import IdentityMap, attributes_of, is_a
from .patching import Around, Call
from .session import Session

_SIZED = ("all_reduce", "broadcast", "reduce")  # All ranks must pass the same number of bytes.
_OTHER_END = {"broadcast": "src", "recv": "src", "reduce": "dst", "send": "dst"}  # Each one's second argument.
_POINT_TO_POINT = ("batch_isend_irecv", "recv", "send")
_TORCH = str(Path(torch.__file__).parent) + os.sep


class _Ring:
    """The slots of one group's latest calls."""

    def __init__(self, number: int, name: str, members: Sequence[int] = ()) -> None:
        self.first_slot = number * RING_SLOTS
        self.used = 0
        self.is_counted = True
        listed = (as_progression(members) if len(members) > 2 else "") or ",".join(map(str, members))
        if len(listed) > 200:
            self.is_counted, listed = False, ""
        self.fields = f"group={escaped(name)}" + (f"\tmembers={listed}" if listed else "")


class Calls:
    def __init__(self, session: Session, heartbeat: Heartbeat) -> None:
        self._session, self._heartbeat = session, heartbeat
        self._order = 0
        self._starts = 0
        self._is_inside = False
        self._has_given_up = False
        self._forget_groups()
        # A rank may hang before it joins. A process that multiprocessing starts is most often a loader's worker.
        if "_inheriting" not in vars(multiprocessing.current_process()) and not multiprocessing.parent_process():
            # Under srun or mpirun, a launcher has a rank's variables too.
            self._describe(launched_place() if "RANK" in os.environ else None, master=master_of({}))

    def _forget_groups(self) -> None:
        self._start_ring = _Ring(0, "start")
        self._other_ring = _Ring(1, "other")
        self._rings: IdentityMap[_Ring] = IdentityMap()
        self._next_ring = 2

    def _ring_of(self, group: Any) -> _Ring:
        ring = self._rings.get(group)
        if ring is None and self._next_ring < RINGS:
            members = () if group is dist.group.WORLD else torch_compat.ranks_of_group(group)
            ring = self._rings.put(group, _Ring(self._next_ring, torch_compat.name_of_group(group), members))
            self._next_ring += 1
        return ring or self._other_ring

    def _count(self, ring: _Ring, group: Any, key: str) -> str:
        """The backend's own count includes the collectives that Python never sees."""
        if ring is self._start_ring:
            return f"\t{key}={self._starts - (key == 'before')}"
        if ring.is_counted and ring is not self._other_ring:
            try:
                return f"\t{key}={torch_compat.collectives_begun(group)}"
            except (AttributeError, RuntimeError) as error:
                if is_the_jobs(error):
                    raise
                ring.is_counted = False
        return ""

    def fail(self, _error: Exception) -> None:
        self._has_given_up = True
        self._heartbeat.note_agent_failure()

    def _watches(self) -> bool:
        return not (self._is_inside or self._has_given_up) and threading.get_ident() == self._session.thread

    def _write(self, call: Call, name: str, group: Any, details: str = "") -> Around:
        """`group` is a process group, a ring for calls that have no group, or None for the default group."""
        heartbeat = self._heartbeat
        if heartbeat.thread != self._session.thread:
            heartbeat.follow_this_thread()
        group = dist.group.WORLD if group is None else group
        if type(group) is not _Ring and not is_a(group, dist.ProcessGroup):
            return
        ring = group if type(group) is _Ring else self._ring_of(group)
        ring.is_counted &= name not in _POINT_TO_POINT  # Some releases count these, on their two ranks only.
        slot = ring.first_slot + ring.used % RING_SLOTS
        ring.used += 1
        self._order += 1
        record = f"call\tname={name}{details}\tat={escaped(frames.calling_line(_TORCH))}\t{ring.fields}"
        record += f"\torder={self._order}{self._count(ring, group, 'before')}"
        heartbeat.write_call(slot, record + "\tstate=in")
        heartbeat.counters[0] += 1
        try:
            self._is_inside = True
            yield
        finally:
            self._is_inside = False
        if call.raised:
            heartbeat.write_call(slot, record + "\tstate=raised")
        else:
            heartbeat.write_call(slot, f"{record}{self._count(ring, group, 'after')}\tstate=out")
            heartbeat.counters[0] += 1

    def collective(self, call: Call) -> Around | None:
        if self._session.in_backward or not self._watches():
            return None
        name, arguments, options = call.name, call.arguments, call.options
        details = "\tasync=1" if options.get("async_op") else ""
        tensor: Any = arguments[0] if arguments else options.get("tensor")
        if name in _SIZED and type(tensor) is torch.Tensor and not tensor.is_sparse:
            details += f"\tbytes={torch_compat.bytes_of(tensor)}"
        if (
            name in _OTHER_END
            and type(end := arguments[1] if len(arguments) > 1 else options.get(_OTHER_END[name])) is int
        ):
            details += f"\t{_OTHER_END[name]}={end}"
        return self._write(call, name, call.argument("group"), details)

    def build_ddp(self, call: Call) -> Around | None:
        return self._write(call, "DDP's constructor", call.given().get("process_group")) if self._watches() else None

    def broadcast_buffers(self, call: Call) -> Around | None:
        group = attributes_of(call.arguments[0]).get("process_group")
        return self._write(call, "DDP's broadcast of buffers", group) if self._watches() else None

    def new_group(self, call: Call) -> Around | None:
        return self._write(call, "new_group", self._other_ring) if self._watches() else None

    def backward(self, call: Call) -> Around | None:
        if not self._watches():
            return None
        if "rank" not in self._heartbeat.identity:
            self._describe(launched_place() or (0, 1))
        self._heartbeat.counters[0] += 1
        self._heartbeat.counters[1] += 1
        module = self._session.exchanging_module()
        return None if module is None else self._write(call, "backward", module["process_group"])

    def fetch(self, call: Call) -> Around:
        yield
        self._heartbeat.counters[0] += call.raised is None

    def _describe(self, place: tuple[object, object] | None, **fields: object) -> None:
        self._heartbeat.describe(**({"rank": place[0], "size": place[1]} if place else {}), **fields)

    def start(self, call: Call) -> Around:
        if not self._watches() or dist.is_initialized():
            return
        given = call.given()
        place = (given.get("rank"), given.get("world_size"))
        is_given = all(type(number) is int and number >= 0 for number in place)
        self._describe(place if is_given else launched_place(), master=master_of(given))
        self._heartbeat.forget_calls()
        self._forget_groups()
        self._starts += 1
        yield from self._write(call, "init_process_group", self._start_ring)
        if dist.is_initialized():
            on_nccl = "nccl" in dist.get_backend() or (dist.get_backend() == "undefined" and torch.cuda.is_available())
            self._describe((dist.get_rank(), dist.get_world_size()), backend="nccl" if on_nccl else "gloo")
