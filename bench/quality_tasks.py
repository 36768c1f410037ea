"""What bench/quality trains: the two example models, each with samples that are held out."""

from __future__ import annotations

import math
import sysconfig
from pathlib import Path
from typing import Any

import torch
import train_cnn
import train_transformer
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard

LINES_OF_FILE = 100  # Few enough for the CNN to converge, without which two exact runs differ by a point.


def split(count: int, stretch: int, held_out_count: int) -> tuple[Any, Any]:
    """Every fifth stretch of samples is held out, and some of those are scored."""
    starts = torch.arange(count)
    is_held_out = (starts // stretch) % 5 == 0
    return starts[~is_held_out], starts[is_held_out][:: math.ceil(count / 5 / held_out_count)]


class TextTask:
    batch_size = 4

    def __init__(self, width: int, depth: int) -> None:
        self._size = (width, depth)
        text = torch.tensor(list(train_transformer.LibraryText().text))
        self._rows = text[: len(text) // 65 * 65].view(-1, train_transformer.CONTEXT + 1)
        self.training, self.held_out = split(len(self._rows), 128, 1600)

    def build(self) -> tuple[Any, Any]:
        network = train_transformer.Transformer(*self._size)
        return network, torch.optim.AdamW(network.parameters(), lr=1e-3)

    def batch(self, starts: Any) -> tuple[Any, Any]:
        return self._rows[starts, :-1], self._rows[starts, 1:]

    def score(self, logits: Any, targets: Any) -> float:
        return float(torch.nn.functional.cross_entropy(logits.flatten(0, 1), targets.flatten()))


class ShardedTextTask(TextTask):
    def build(self) -> tuple[Any, Any]:
        network = train_transformer.Transformer(*self._size)
        mesh = init_device_mesh("cpu", (torch.distributed.get_world_size(),))
        for module in (*network.blocks, network):
            fully_shard(module, mesh=mesh)
        return network, torch.optim.AdamW(network.parameters(), lr=1e-3)


class PatchTask:
    batch_size = 16

    def __init__(self, width: int, depth: int) -> None:
        self._size = (width, depth)
        side = train_cnn.SIDE
        lines = [
            (list(line[:side].ljust(side)), label)
            for label, package in enumerate(train_cnn.PACKAGES)
            for file in sorted(Path(sysconfig.get_path("stdlib"), package).rglob("*.py"))
            for line in file.read_bytes().splitlines()[:LINES_OF_FILE]
        ]
        self._rows, self._labels = map(torch.tensor, zip(*lines))
        # Held-out patches share lines with trained ones. With whole stretches held out, two exact runs differ by
        # over two points, which would hide any harm.
        self.training, self.held_out = split(len(lines) - side, 1, 10000)

    def build(self) -> tuple[Any, Any]:
        network = train_cnn.ResNet(*self._size)
        return network, torch.optim.SGD(network.parameters(), lr=0.03, momentum=0.9, weight_decay=5e-4)

    def batch(self, starts: Any) -> tuple[Any, Any]:
        return self._rows[starts[:, None] + torch.arange(train_cnn.SIDE)], self._labels[starts + train_cnn.SIDE // 2]

    def score(self, logits: Any, targets: Any) -> float:
        return 100 * float((logits.argmax(1) == targets).float().mean())
