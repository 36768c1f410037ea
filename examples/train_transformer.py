"""Trains a causal transformer to predict the next byte of Python's standard library.

python examples/train_transformer.py                         # one process
torchrun --nproc-per-node 2 examples/train_transformer.py    # DistributedDataParallel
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

VOCABULARY = 256
CONTEXT = 64
HEADS = 4
LOG_EVERY = 10

Sample = Tuple[Tensor, Tensor]


class LibraryText(Dataset[Sample]):
    """Consecutive windows of the standard library's source, each with the same window one byte later."""

    def __init__(self) -> None:
        files = sorted(Path(sysconfig.get_path("stdlib")).glob("[a-z]*.py"))
        self.text = b"".join(file.read_bytes() for file in files)

    def __len__(self) -> int:
        return (len(self.text) - 1) // CONTEXT

    def __getitem__(self, index: int) -> Sample:
        window = torch.tensor(list(self.text[index * CONTEXT : (index + 1) * CONTEXT + 1]))
        return window[:-1], window[1:]


class Block(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.attention_norm = nn.LayerNorm(width)
        self.query_key_value = nn.Linear(width, 3 * width)
        self.projection = nn.Linear(width, width)
        self.mlp = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        )

    def forward(self, x: Tensor, is_future: Tensor) -> Tensor:
        batch, length, width = x.shape
        heads = self.query_key_value(self.attention_norm(x)).view(batch, length, 3, HEADS, width // HEADS)
        query, key, value = heads.permute(2, 0, 3, 1, 4).unbind()
        scores = query @ key.transpose(-2, -1) / (width // HEADS) ** 0.5
        attended = scores.masked_fill(is_future, float("-inf")).softmax(-1) @ value
        x = x + self.projection(attended.transpose(1, 2).reshape(batch, length, width))
        output: Tensor = x + self.mlp(x)
        return output


class Transformer(nn.Module):
    def __init__(self, width: int, depth: int) -> None:
        super().__init__()
        self.tokens = nn.Embedding(VOCABULARY, width)
        self.positions = nn.Embedding(CONTEXT, width)
        self.blocks = nn.ModuleList(Block(width) for _ in range(depth))
        self.head = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, VOCABULARY))

    def forward(self, tokens: Tensor) -> Tensor:
        positions = torch.arange(tokens.shape[1], device=tokens.device)
        is_future = positions[None, :] > positions[:, None]
        x = self.tokens(tokens) + self.positions(positions)
        for block in self.blocks:
            x = block(x, is_future)
        logits: Tensor = self.head(x)
        return logits


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--steps", type=int, default=50, help="optimizer steps (%(default)s)")
    parser.add_argument("--batch-size", type=int, default=4, help="samples a step on each rank (%(default)s)")
    parser.add_argument("--width", type=int, default=256, help=f"model dimension, a multiple of {HEADS} (%(default)s)")
    parser.add_argument("--depth", type=int, default=8, help="layers (%(default)s)")
    parser.add_argument("--workers", type=int, default=0, help="DataLoader worker processes (%(default)s)")
    parser.add_argument("--bucket-cap-mb", type=float, help="size of DDP's gradient buckets (PyTorch's default)")
    parser.add_argument("--save", type=Path, metavar="FILE", help="where rank 0 saves the final state_dict")
    return parser.parse_args()


def pick_device() -> torch.device:
    if not torch.cuda.is_available():
        return torch.device("cpu")
    os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")  # cuBLAS is not deterministic without it.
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

    dataset = LibraryText()
    loader = DataLoader(
        dataset,
        batch_size=args.batch_size,
        sampler=DistributedSampler(dataset) if is_distributed else None,
        shuffle=not is_distributed,
        num_workers=args.workers,
        pin_memory=device.type == "cuda",
    )

    network = Transformer(args.width, args.depth).to(device)
    model: nn.Module = network
    if is_distributed:
        options = {} if args.bucket_cap_mb is None else {"bucket_cap_mb": args.bucket_cap_mb}
        model = DistributedDataParallel(network, device_ids=[device] if device.type == "cuda" else None, **options)
    optimizer = torch.optim.AdamW(model.parameters(), lr=5e-4)
    criterion = nn.CrossEntropyLoss()
    if is_first_rank:
        print(f"{sum(p.numel() for p in model.parameters()):,} parameters, {len(dataset):,} samples", flush=True)

    logged_at = time.perf_counter()
    for step, (inputs, targets) in zip(range(1, args.steps + 1), endless(loader)):
        inputs, targets = inputs.to(device, non_blocking=True), targets.to(device, non_blocking=True)
        optimizer.zero_grad(set_to_none=True)
        loss = criterion(model(inputs).flatten(0, 1), targets.flatten())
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
