"""The stages of a bucket: sum it inside each host, exchange it between the hosts' first ranks, and broadcast it.

Two hosts swap their encoded buckets, and each sums both. With more, each host sums one shard of every bucket and
re-encodes it. Either way every host decodes the same bytes in the same order, so replicas stay identical.
"""

from __future__ import annotations

from typing import Any, Callable

import torch
import torch.distributed as dist

from .codecs import Codec
from .hosts import Groups, Hosts
from .shards import Shard
from .transfer import ScratchPool, Transfer

# A stage runs when the previous stage's collective has ended. It returns the collective that it starts, if any.
Stage = Callable[[Transfer], Any]
_ALL = slice(None)


def _sum_of_squares(values: Any) -> Any:
    return values.square_().sum()


class Stages:
    def __init__(self, hosts: Hosts, groups: Groups, codec: Codec, pool: ScratchPool) -> None:
        self._hosts, self._groups, self._codec, self._pool = hosts, groups, codec, pool
        # Divide before a sum inside a host, as DDP does, or fp16 could overflow. With no such sum, decoding divides.
        self._factor = 1 / hosts.ranks if hosts.count == hosts.ranks else 1.0

    def in_order(self) -> list[Stage]:
        """Every bucket passes all of them, in order, whatever its method."""
        between: list[Stage] = [self._send, self._relay] if self._hosts.count > 2 else [self._send]
        if len(self._hosts.own) == 1:
            return [*between, self._receive]
        return [self._gather, *(between if self._hosts.leads else []), self._spread, lambda _: None]

    def _gather(self, transfer: Transfer) -> Any:
        transfer.buffer.mul_(1 / self._hosts.ranks)
        return self._groups.gather.reduce([transfer.buffer], dist.ReduceOptions())

    def _send(self, transfer: Transfer) -> Any:
        hosts, buffer = self._hosts, transfer.buffer
        if len(hosts.own) == 1 and (self._factor == 1 or not transfer.bits):
            buffer.mul_(1 / hosts.ranks)
        if not transfer.bits:
            return self._groups.send.allreduce([buffer])
        scratch = transfer.scratch = self._pool.take(transfer.sizes, transfer.bits)
        if transfer.errors is not None:
            transfer.own = buffer.float() * (self._factor * hosts.ranks / len(hosts.own))
        wires = scratch.outgoing
        if hosts.count == 2:
            self._encode(transfer, scratch.shards[0], buffer, self._factor, wires.rows[hosts.index])
            splits = [0 if host == hosts.index else wires.rows.shape[1] for host in range(2)]
            own = wires.before_sending(hosts.index)
            return self._groups.send.alltoall_base(wires.carried[1 - hosts.index], own, splits, splits)
        for shard, wire in zip(scratch.shards, wires.rows):
            self._encode(transfer, shard, buffer[shard.begin : shard.end], self._factor, wire)
        return self._groups.send.alltoall_base(scratch.incoming.carried, wires.before_sending(_ALL), [], [])

    def _relay(self, transfer: Transfer) -> Any:
        if not transfer.bits:
            return None
        scratch, index = transfer.scratch, self._hosts.index
        shard = scratch.shards[index]
        sums = scratch.sums[: shard.end - shard.begin]
        scratch.incoming.after_receiving(_ALL)
        self._codec.decode_sum(shard, scratch.incoming.rows, self._factor, sums)
        self._encode(transfer, shard, sums, 1.0, scratch.outgoing.rows[index])
        own = scratch.outgoing.before_sending(index)
        return self._groups.relay.allgather([list(scratch.incoming.carried)], [own])

    def _receive(self, transfer: Transfer) -> None:
        if not transfer.bits:
            return
        hosts, scratch = self._hosts, transfer.scratch
        wires = scratch.incoming
        if hosts.count == 2:
            wires.after_receiving(1 - hosts.index)
            self._codec.decode_sum(scratch.shards[0], wires.rows, self._factor, transfer.buffer)
        else:
            wires.after_receiving(_ALL)
            for shard, wire in zip(scratch.shards, wires.rows.split(1)):
                self._codec.decode_sum(shard, wire, 1.0, transfer.buffer[shard.begin : shard.end])
        self._pool.give_back(transfer)
        if transfer.spreads is not None:
            transfer.spreads.append(_sum_of_squares(transfer.own.sub_(transfer.buffer)) * len(hosts.own) / hosts.ranks)

    def _spread(self, transfer: Transfer) -> Any:
        if self._hosts.leads:
            self._receive(transfer)
        return self._groups.spread.broadcast([transfer.buffer], dist.BroadcastOptions())

    def _encode(self, transfer: Transfer, shard: Shard, values: Any, factor: float, wire: Any) -> None:
        transfer.seed += 1
        self._codec.encode(shard, values, transfer.seed & 0xFFFFFFFF, wire)
        if transfer.errors is not None:
            decoded = torch.empty_like(values, dtype=torch.float32)
            self._codec.decode_sum(shard, wire.unsqueeze(0), 1.0, decoded)
            transfer.errors.append(_sum_of_squares(decoded.sub_(values).mul_(factor)))
