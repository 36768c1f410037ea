"""Trains a residual CNN to tell which package of Python's standard library a 32 x 32 patch of source is from.

python examples/train_cnn.py                         # one process
torchrun --nproc-per-node 2 examples/train_cnn.py    # DistributedDataParallel
"""

from __future__ import annotations

import argparse
import itertools
import os
import sysconfig
import time
from pathlib import Path
from typing import Iterator, Tuple

import torch
import torch.distributed as dist

# DDP would import this later. It would then keep the group alive, whose threads can abort Python as it exits.
import torch.distributed.nn
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader, Dataset, DistributedSampler

PACKAGES = ("asyncio", "email", "encodings", "http", "importlib", "logging", "multiprocessing", "unittest", "xml")
SIDE = 32
STRIDE = 8  # Lines between the tops of consecutive patches.
BYTE_CHANNELS = 8
STAGES = 3
LOG_EVERY = 10

Sample = Tuple[Tensor, Tensor]


class SourcePatches(Dataset[Sample]):
    """The first 32 columns of 32 consecutive lines, one byte a pixel, each with the index of its package."""

    def __init__(self) -> None:
        self.patches: list[tuple[bytes, int]] = []
        for label, package in enumerate(PACKAGES):
            for file in sorted(Path(sysconfig.get_path("stdlib"), package).rglob("*.py")):
                rows = [line[:SIDE].ljust(SIDE) for line in file.read_bytes().splitlines()]
                for top in range(0, len(rows) - SIDE + 1, STRIDE):
                    self.patches.append((b"".join(rows[top : top + SIDE]), label))

    def __len__(self) -> int:
        return len(self.patches)

    def __getitem__(self, index: int) -> Sample:
        pixels, label = self.patches[index]
        return torch.tensor(list(pixels)).view(SIDE, SIDE), torch.tensor(label)


def convolution(inputs: int, outputs: int, size: int, stride: int = 1) -> nn.Module:
    return nn.Sequential(nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False), nn.BatchNorm2d(outputs))


class Block(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = 1 if inputs == outputs else 2
        self.residual = nn.Sequential(
            convolution(inputs, outputs, 3, stride), nn.ReLU(), convolution(outputs, outputs, 3)
        )
        self.shortcut = nn.Identity() if inputs == outputs else convolution(inputs, outputs, 1, stride)

    def forward(self, x: Tensor) -> Tensor:
        return torch.relu(self.shortcut(x) + self.residual(x))


class ResNet(nn.Module):
    def __init__(self, width: int, depth: int) -> None:
        super().__init__()
        channels = [width] + [width * 2**stage for stage in range(STAGES) for _ in range(depth)]
        self.embedding = nn.Embedding(256, BYTE_CHANNELS)
        self.stem = nn.Sequential(convolution(BYTE_CHANNELS, width, 3, stride=2), nn.ReLU())
        self.blocks = nn.Sequential(*(Block(inputs, outputs) for inputs, outputs in zip(channels, channels[1:])))
        self.head = nn.Linear(channels[-1], len(PACKAGES))

    def forward(self, patches: Tensor) -> Tensor:
        image = self.embedding(patches).permute(0, 3, 1, 2).contiguous()
        logits: Tensor = self.head(self.blocks(self.stem(image)).mean((2, 3)))
        return logits


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--steps", type=int, default=50, help="optimizer steps (%(default)s)")
    parser.add_argument("--batch-size", type=int, default=16, help="samples a step on each rank (%(default)s)")
    parser.add_argument("--width", type=int, default=80, help="channels of the first stage (%(default)s)")
    parser.add_argument("--depth", type=int, default=2, help=f"blocks in each of the {STAGES} stages (%(default)s)")
    parser.add_argument("--workers", type=int, default=0, help="DataLoader worker processes (%(default)s)")
    parser.add_argument("--bucket-cap-mb", type=float, help="size of DDP's gradient buckets (PyTorch's default)")
    parser.add_argument("--save", type=Path, metavar="FILE", help="where rank 0 saves the final state_dict")
    return parser.parse_args()


def pick_device() -> torch.device:
    if not torch.cuda.is_available():
        return torch.device("cpu")
    torch.backends.cudnn.deterministic = True
    device = torch.device("cuda", int(os.environ.get("LOCAL_RANK", "0")))
    torch.cuda.set_device(device)
    return device


def endless(loader: DataLoader[Sample]) -> Iterator[Sample]:
    for epoch in itertools.count():
        if isinstance(loader.sampler, DistributedSampler):
            loader.sampler.set_epoch(epoch)
        yield from loader


def train(args: argparse.Namespace, device: torch.device) -> None:
    is_distributed = dist.is_initialized()
    is_first_rank = not is_distributed or dist.get_rank() == 0
    torch.manual_seed(0)

    dataset = SourcePatches()
    loader = DataLoader(
        dataset,
        batch_size=args.batch_size,
        sampler=DistributedSampler(dataset) if is_distributed else None,
        shuffle=not is_distributed,
        num_workers=args.workers,
        pin_memory=device.type == "cuda",
    )

    network = ResNet(args.width, args.depth).to(device)
    model: nn.Module = network
    if is_distributed:
        options = {} if args.bucket_cap_mb is None else {"bucket_cap_mb": args.bucket_cap_mb}
        model = DistributedDataParallel(network, device_ids=[device] if device.type == "cuda" else None, **options)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9, weight_decay=5e-4)
    criterion = nn.CrossEntropyLoss()
    if is_first_rank:
        print(f"{sum(p.numel() for p in model.parameters()):,} parameters, {len(dataset):,} samples", flush=True)

    logged_at = time.perf_counter()
    for step, (inputs, targets) in zip(range(1, args.steps + 1), endless(loader)):
        inputs, targets = inputs.to(device, non_blocking=True), targets.to(device, non_blocking=True)
        optimizer.zero_grad(set_to_none=True)
        loss = criterion(model(inputs), targets)
        loss.backward()
        optimizer.step()
        if is_first_rank and step % LOG_EVERY == 0:
            value, now = loss.item(), time.perf_counter()
            print(f"step {step}/{args.steps}  loss {value:.4f}  {(now - logged_at) / LOG_EVERY:.3f} s/step", flush=True)
            logged_at = now

    if is_first_rank and args.save:
        torch.save(network.state_dict(), args.save)


def main() -> None:
    args = parse_arguments()
    device = pick_device()
    if "RANK" in os.environ:
        dist.init_process_group("nccl" if device.type == "cuda" else "gloo")
    train(args, device)
    if dist.is_initialized():
        dist.destroy_process_group()


if __name__ == "__main__":
    main()
