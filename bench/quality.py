"""One rank of bench/quality. The ways of exchanging share each seed's initial weights and batches."""

from __future__ import annotations

import argparse
import contextlib
import io
import math
import statistics
import sysconfig
from pathlib import Path
from typing import Any, Callable

import paceline
import torch
import torch.distributed as dist
import train_cnn
import train_transformer
from paired import mean_and_margin, stop_communication
from torch.nn.parallel import DistributedDataParallel

LINES_OF_FILE = 100  # Few enough for the CNN to converge, without which two exact runs differ by a point.
WARM_UP_SHARE = 0.05


def nudge(ddp: Any) -> None:
    """Changes the last bits of the weights, to show how far two exact runs drift apart by themselves."""
    with torch.no_grad():
        for parameter in ddp.parameters():
            parameter.mul_(1 + 1e-6)


WAYS: dict[str, Callable[[Any], object]] = {
    "stock": id,
    "stock, nudged": nudge,
    "8 bits": lambda ddp: paceline.attach(ddp, compress=8),
    "4 bits": lambda ddp: paceline.attach(ddp, compress=4),
    "no exchange": stop_communication,
}


def split(count: int, stretch: int, held_out_count: int) -> tuple[Any, Any]:
    """Every fifth stretch of samples is held out, and some of those are scored."""
    starts = torch.arange(count)
    is_held_out = (starts // stretch) % 5 == 0
    return starts[~is_held_out], starts[is_held_out][:: math.ceil(count / 5 / held_out_count)]


class TextTask:
    figure = "loss"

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


class PatchTask:
    figure = "accuracy"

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


def train(task: TextTask | PatchTask, way: str, seed: int, steps: int, batch_size: int) -> float:
    torch.manual_seed(seed)
    network, optimizer = task.build()
    ddp = DistributedDataParallel(network)
    WAYS[way](ddp)
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimizer, lambda step: min((step + 1) / (WARM_UP_SHARE * steps), 1 - step / steps)
    )
    order = torch.randint(len(task.training), (steps, dist.get_world_size(), batch_size))
    for picks in order[:, dist.get_rank()]:
        inputs, targets = task.batch(task.training[picks])
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(ddp(inputs).flatten(0, -2), targets.flatten()).backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0)
        optimizer.step()
        schedule.step()
    network.eval()
    with torch.no_grad():
        batches = map(task.batch, task.held_out.split(100))
        total = sum(task.score(network(inputs), targets) * len(inputs) for inputs, targets in batches)
    return total / len(task.held_out)


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("model", choices=("transformer", "cnn"))
    for option in ("--width", "--depth", "--steps", "--batch-size", "--seeds"):
        parser.add_argument(option, type=int, required=True)
    args = parser.parse_args()
    dist.init_process_group("gloo")
    task = PatchTask(args.width, args.depth) if args.model == "cnn" else TextTask(args.width, args.depth)
    scores: dict[str, list[float]] = {way: [] for way in WAYS}
    for seed in range(args.seeds):
        with contextlib.redirect_stderr(io.StringIO()):
            for way, own in scores.items():
                own.append(train(task, way, seed, args.steps, args.batch_size))
        if dist.get_rank() == 0:
            print(f"{args.model}, seed {seed}:", *(f"{way} {own[-1]:.4f};" for way, own in scores.items()), flush=True)
    for way, own in scores.items() if dist.get_rank() == 0 else ():
        is_loss = task.figure == "loss"
        mean, margin = mean_and_margin([100 * (a / b - 1) if is_loss else a - b for a, b in zip(own, scores["stock"])])
        unit = "%" if is_loss else " points"
        print(f"{way:14} held-out {task.figure} {statistics.mean(own):.4f}, {mean:+.2f}{unit} +- {margin:.2f}")
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
