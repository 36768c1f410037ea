"""Compares a device's codec with the CPU's, on random layouts and awkward values."""

import importlib
import itertools

import torch
from paceline._installation import load_agent

codecs = importlib.import_module(load_agent().__name__ + ".fix.codecs")
CPU = torch.device("cpu")


def assert_matches_the_cpu(codec, device, rounds=1):
    generator = torch.Generator().manual_seed(0)
    for _, dtype, bits, shards in itertools.product(range(rounds), codecs.VALUE_TYPES, codecs.WIDTHS, (1, 3)):
        sizes = (*torch.randint(1, 9000, (4,), generator=generator).tolist(), 4096)
        exponents = torch.randint(-150, 128, (sum(sizes) // 100 + 1,), generator=generator).repeat_interleave(100)
        values = torch.randn(sum(sizes), generator=generator) * torch.exp2(exponents[: sum(sizes)].float())
        for awkward in (0, float("inf"), float("nan"), 1e-42):
            values[torch.randint(len(values), (5,), generator=generator)] = awkward
        results = []
        for each, where in ((codec, device), (codecs.NativeCodec(), CPU)):
            own, outputs = values.to(dtype).to(where, copy=True), []
            for shard in codecs.cut_into_shards(sizes, bits, shards, where):
                wires = torch.zeros(2, shard.wire_bytes, dtype=torch.uint8, device=where)
                for seed, wire in zip((7, 2**32 - 1), wires, strict=True):
                    each.encode(shard, own[shard.begin : shard.end], seed, wire)
                each.decode_sum(shard, wires, 0.3, own[shard.begin : shard.end])
                outputs.append(wires.cpu())
            results.append([*outputs, own.cpu().float().nan_to_num(nan=-1.0)])
        assert all(map(torch.equal, *results)), (dtype, bits, sizes)
