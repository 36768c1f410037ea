"""The stages of a bucket: sum it inside each host, exchange each stripe between hosts, and spread the result.

Two hosts swap their encoded stripes, and each sums both. With more, each host sums one shard of every stripe and
re-encodes it. Either way every host decodes the same bytes in the same order, so replicas stay identical.
"""

from __future__ import annotations

from typing import Any, Callable

import torch

from .codecs import Codec
from .hosts import Hosts
from .shards import Shard
from .transfer import ScratchPool, Transfer, stripe_lengths
from .transports import Transport

# A stage runs when the previous stage's collective has ended. It returns the collective that it starts, if any.
Stage = Callable[[Transfer], Any]
_ALL = slice(None)


class Stages:
    def __init__(self, hosts: Hosts, transport: Transport, codec: Codec, pool: ScratchPool) -> None:
        self._hosts, self._transport, self._codec, self._pool = hosts, transport, codec, pool
        # Divide before a sum inside a host, as DDP does, or fp16 could overflow. With no such sum, decoding divides.
        self._factor = 1 / hosts.ranks if hosts.count == hosts.ranks else 1.0

    def in_order(self) -> list[Stage]:
        """Every bucket passes all of them, in order, whatever its method."""
        between: list[Stage] = [self._send, self._relay] if self._hosts.count > 2 else [self._send]
        if not self._transport.sums_inside:
            return [*between, self._receive]
        return [self._gather, *(between if self._transport.owns_stripe else []), self._spread, lambda _: None]

    def _lengths(self, transfer: Transfer) -> list[int]:
        return stripe_lengths(transfer.sizes, transfer.bits, self._hosts.count, self._transport.stripes)

    def _stripe(self, transfer: Transfer) -> Any:
        if self._transport.stripes == 1:
            return transfer.buffer
        lengths, stripe = self._lengths(transfer), self._transport.stripe
        return transfer.buffer[sum(lengths[:stripe]) : sum(lengths[: stripe + 1])]

    def _gather(self, transfer: Transfer) -> Any:
        transfer.buffer.mul_(1 / self._hosts.ranks)
        return self._transport.sum_inside(transfer.buffer, self._lengths(transfer))

    def _send(self, transfer: Transfer) -> Any:
        hosts, transport, buffer = self._hosts, self._transport, transfer.buffer
        if not transport.sums_inside and (self._factor == 1 or not transfer.bits):
            buffer.mul_(1 / hosts.ranks)
        if not transfer.bits:
            return transport.sum_between(self._stripe(transfer))
        scratch = transfer.scratch = self._pool.take(transfer.sizes, transfer.bits)
        wires = scratch.outgoing
        splits = [wires.rows.shape[1]] * hosts.count
        if hosts.count == 2:
            self._encode(transfer, scratch.shards[0], self._stripe(transfer), wires.rows[transport.index])
            splits[transport.index] = 0
            return transport.swap_between(
                wires.carried[1 - transport.index], wires.before_sending(transport.index), splits
            )
        for shard, wire in zip(scratch.shards, wires.rows):
            self._encode(transfer, shard, buffer[shard.begin : shard.end], wire)
        return transport.swap_between(scratch.incoming.carried.view(-1), wires.before_sending(_ALL).view(-1), splits)

    def _relay(self, transfer: Transfer) -> Any:
        if not transfer.bits:
            return None
        scratch, index = transfer.scratch, self._transport.index
        shard = scratch.shards[index]
        sums = scratch.sums[: shard.end - shard.begin]
        scratch.incoming.after_receiving(_ALL)
        self._codec.decode_sum(shard, scratch.incoming.rows, self._factor, sums)
        self._encode(transfer, shard, sums, scratch.outgoing.rows[index])
        return self._transport.gather_between(scratch.incoming.carried, scratch.outgoing.before_sending(index))

    def _receive(self, transfer: Transfer) -> None:
        if not transfer.bits:
            return
        hosts, scratch = self._hosts, transfer.scratch
        wires = scratch.incoming
        if hosts.count == 2:
            wires.after_receiving(1 - self._transport.index)
            self._codec.decode_sum(scratch.shards[0], wires.rows, self._factor, self._stripe(transfer))
        else:
            wires.after_receiving(_ALL)
            for shard, wire in zip(scratch.shards, wires.rows.split(1)):
                self._codec.decode_sum(shard, wire, 1.0, transfer.buffer[shard.begin : shard.end])
        self._pool.give_back(transfer)

    def _spread(self, transfer: Transfer) -> Any:
        if self._transport.owns_stripe:
            self._receive(transfer)
        else:
            for _ in range(1 if transfer.bits and self._hosts.count == 2 else 2):
                self._transport.stand_by(torch.uint8 if transfer.bits else transfer.buffer.dtype)
        return self._transport.spread_inside(transfer.buffer, self._lengths(transfer))

    def _encode(self, transfer: Transfer, shard: Shard, values: Any, wire: Any) -> None:
        transfer.seed += 1
        self._codec.encode(shard, values, transfer.seed & 0xFFFFFFFF, wire)
        if transfer.errors is not None:
            decoded = torch.empty_like(values, dtype=torch.float32)
            self._codec.decode_sum(shard, wire.unsqueeze(0), 1.0, decoded)
            error = decoded.sub_(values).square_().sum()
            transfer.errors.append(torch.stack([error, decoded.copy_(values).square_().sum()]))
