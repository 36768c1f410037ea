"""The collectives that carry a bucket inside and between hosts.

A bucket is cut into stripes. In each host one rank, the stripe's owner, gets the host's sum of that stripe and
exchanges it with the owners of the other hosts.
"""

from __future__ import annotations

import weakref
from typing import Any, Sequence

import torch
import torch.distributed as dist

from . import reducer
from .hosts import Hosts

_WORKSPACE_VALUES = 8 << 20  # A bucket of DDP's default size fits.


def even_lengths(total: int, parts: int) -> list[int]:
    return [total * (part + 1) // parts - total * part // parts for part in range(parts)]


class Transport:
    """Each method returns the collective that it has left running, if any. Lengths are those of the stripes."""

    sums_inside: bool
    longest_piece = 0  # In values, or 0 for no limit.

    def __init__(self, hosts: Hosts, stripes: int) -> None:
        self._hosts = hosts
        self.stripes = stripes
        self.stripe = hosts.own.index(hosts.rank)
        self.owns_stripe = self.stripe < stripes
        self._owners = sorted(members[self.stripe] for members in hosts.members) if self.owns_stripe else []
        self.index = self._owners.index(hosts.rank) if self.owns_stripe else -1  # Among the stripe's owners.

    def connect(self) -> None:
        """All ranks call this together, so that nothing connects in the middle of backward."""
        raise NotImplementedError

    def sum_inside(self, values: Any, lengths: Sequence[int]) -> Any:
        raise NotImplementedError

    def spread_inside(self, values: Any, lengths: Sequence[int]) -> Any:
        raise NotImplementedError

    def sum_between(self, values: Any) -> Any:
        raise NotImplementedError

    def swap_between(self, incoming: Any, outgoing: Any, splits: list[int]) -> Any:
        raise NotImplementedError

    def gather_between(self, rows: Any, own: Any) -> Any:
        raise NotImplementedError

    def stand_by(self, dtype: Any) -> None:
        """What a rank with no stripe does while the owners run one all-to-all."""


class OwnGroups(Transport):
    """For gloo: one stripe, and a group for each stage, since each stage has a thread that must keep its own order.

    gloo's groups share nothing, so they cannot block each other or the job's.
    """

    def __init__(self, hosts: Hosts, device: Any, prefix: str) -> None:
        super().__init__(hosts, stripes=1)
        self.sums_inside = len(hosts.own) > 1
        self._device, self._prefix = device, prefix

    def connect(self) -> None:
        def group(name: str, ranks: list[int]) -> Any:
            return reducer.private_gloo_group(f"{self._prefix}{name}-{ranks[0]}", ranks, self._device)

        if self.sums_inside:
            self._gather, self._spread = group("gather", self._hosts.own), group("spread", self._hosts.own)
        if self.owns_stripe:
            self._send = group("send", self._owners)
            self._relay = group("relay", self._owners) if self._hosts.count > 2 else self._send

    def sum_inside(self, values: Any, lengths: Sequence[int]) -> Any:
        return self._gather.reduce([values], dist.ReduceOptions())

    def spread_inside(self, values: Any, lengths: Sequence[int]) -> Any:
        return self._spread.broadcast([values], dist.BroadcastOptions())

    def sum_between(self, values: Any) -> Any:
        return self._send.allreduce([values])

    def swap_between(self, incoming: Any, outgoing: Any, splits: list[int]) -> Any:
        return self._send.alltoall_base(incoming, outgoing, splits, splits)

    def gather_between(self, rows: Any, own: Any) -> Any:
        return self._relay.allgather([list(rows)], [own])


class JobsGroup(Transport):
    """For NCCL and XCCL: every stage is a collective of the job's own group, which all ranks issue in the same order.

    Two communicators on one device can deadlock, unless streams put all their kernels in one order. The kernels of a
    single communicator run in the order of their calls, whatever their streams. So this makes no communicator, and a
    stage among a few ranks is an all-to-all in which the others get nothing. Its waits only order streams.
    """

    def __init__(self, hosts: Hosts, device: Any) -> None:
        sizes = list(map(len, hosts.members))
        super().__init__(hosts, stripes=min(sizes))
        self.sums_inside = max(sizes) > 1
        self.longest_piece = _WORKSPACE_VALUES * min(sizes) // max(sizes) if self.sums_inside else 0
        self._device = device
        self._group = weakref.proxy(dist.group.WORLD)  # Or the job's group could never be freed.
        self._workspaces: dict[Any, Any] = {}
        self._greetings = torch.zeros(2, hosts.ranks, dtype=torch.uint8, device=device)

    def connect(self) -> None:
        peers = sorted({*self._hosts.own, *self._owners})
        incoming, outgoing = self._greetings[:, : len(peers)]
        self._all_to_all(peers, incoming, [1] * len(peers), outgoing, [1] * len(peers))

    def sum_inside(self, values: Any, lengths: Sequence[int]) -> None:
        self._reduce_scatter(self._hosts.own, values, lengths)

    def spread_inside(self, values: Any, lengths: Sequence[int]) -> None:
        self._all_gather(self._hosts.own, values, lengths)

    def sum_between(self, values: Any) -> Any:
        if not self.sums_inside:
            return self._group.allreduce([values])
        lengths = even_lengths(len(values), self._hosts.count)
        self._reduce_scatter(self._owners, values, lengths)
        return self._all_gather(self._owners, values, lengths)

    def swap_between(self, incoming: Any, outgoing: Any, splits: list[int]) -> None:
        self._all_to_all(self._owners, incoming, splits, outgoing, splits)

    def gather_between(self, rows: Any, own: Any) -> None:
        rows[self.index].copy_(own)
        self._all_gather(self._owners, rows.view(-1), [len(own)] * len(rows))

    def stand_by(self, dtype: Any) -> None:
        # One value to itself, since torch does not call an old NCCL for empty messages.
        incoming, outgoing = self._workspace(2, 1, dtype).zero_()
        self._all_to_all([self._hosts.rank], incoming, [1], outgoing, [1])

    def _reduce_scatter(self, peers: list[int], values: Any, lengths: Sequence[int]) -> None:
        """Gives each peer the sum of its part. Peers beyond the last length have none."""
        own = self._own_part(peers, values, lengths)
        rows = self._workspace(len(peers), len(own), values.dtype)
        self._all_to_all(peers, rows.view(-1), [len(own)] * len(peers), values, lengths)
        torch.sum(rows, 0, out=own)

    def _all_gather(self, peers: list[int], values: Any, lengths: Sequence[int]) -> None:
        own = self._own_part(peers, values, lengths)
        rows = self._workspace(len(peers), len(own), values.dtype).copy_(own)
        self._all_to_all(peers, values, lengths, rows.view(-1), [len(own)] * len(peers))

    def _own_part(self, peers: list[int], values: Any, lengths: Sequence[int]) -> Any:
        place = peers.index(self._hosts.rank)
        return values[sum(lengths[:place]) : sum(lengths[: place + 1])]

    def _workspace(self, rows: int, length: int, dtype: Any) -> Any:
        """One serves all buckets, since a single stream orders all uses of it."""
        if dtype not in self._workspaces or len(self._workspaces[dtype]) < rows * length:
            self._workspaces[dtype] = torch.empty(rows * length, dtype=dtype, device=self._device)
        return self._workspaces[dtype][: rows * length].view(rows, length)

    def _all_to_all(
        self, peers: list[int], incoming: Any, received: Sequence[int], outgoing: Any, sent: Sequence[int]
    ) -> None:
        """`peers` ascend, as the parts of an all-to-all do."""

        def splits(lengths: Sequence[int]) -> list[int]:
            by_rank = dict(zip(peers, lengths))
            return [by_rank.get(rank, 0) for rank in range(self._hosts.ranks)]

        self._group.alltoall_base(incoming, outgoing, splits(received), splits(sent)).wait()
