"""A small job that waits for its data, with the habits that the options name. It prints its parameters' digest."""

import argparse
import hashlib
import io
import os
import random
import shutil
import time
from pathlib import Path

import torch
import torch.distributed as dist
from torch import nn
from torch.utils.data import DataLoader, Dataset, IterableDataset, get_worker_info

BATCH = 4


class Samples(Dataset):
    def __init__(self, given):
        self.given, self.transform = given, torch.clone
        self.generator = random.Random(0) if given.own_generator else None
        self.values = torch.randn(given.epoch * BATCH, 16, generator=torch.Generator().manual_seed(1))

    def __len__(self):
        return len(self.values)

    def __getitem__(self, index):
        time.sleep(self.given.load / BATCH)
        habit = self.given.in_worker if get_worker_info() else None
        if habit == "crash":
            raise MemoryError("no room in a worker")
        if habit == "hang":
            time.sleep(600)
        sample = self.transform(self.values[index]) + (1 if habit == "differ" else 0)
        return sample + random.gauss(0, 0.3) if self.given.augment else sample


class Stream(IterableDataset):
    def __init__(self, samples):
        self.samples = samples

    def __iter__(self):
        return map(self.samples.__getitem__, range(len(self.samples)))


def save(way, state):
    if way == "torch":
        torch.save(state, "weights")
    elif way == "open":
        with Path("weights").open("wb") as file:
            torch.save(state, file)
    elif way == "rotate":
        shutil.rmtree("checkpoint-1")
    elif way == "folder":
        Path("checkpoint-2").mkdir()
    elif way == "safetensors":
        from safetensors.torch import save_file

        save_file(state, "checkpoint-1/model.safetensors")
    elif way == "upload":
        torch.save({"state_dict": state}, io.BytesIO())
        Path("uploaded").touch()
    elif way == "rename":
        Path("draft").write_bytes(b"new")
        Path("draft").replace("weights")


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=10**6)
    parser.add_argument("--epoch", type=int, default=500, help="its steps")
    parser.add_argument("--load", type=float, default=0.06, help="seconds for a batch")
    parser.add_argument("--compute", type=float, default=0.015, help="seconds that a step sleeps")
    parser.add_argument("--width", type=int, default=16)
    parser.add_argument("--workers", type=int, default=0)
    parser.add_argument("--worker-start", type=float, default=0, help="its seconds")
    parser.add_argument("--in-worker", choices=("crash", "hang", "differ"))
    parser.add_argument("--augment", action="store_true")
    parser.add_argument("--iterable", action="store_true")
    parser.add_argument("--curriculum", action="store_true", help="the data set changes after three epochs")
    parser.add_argument("--own-generator", action="store_true")
    parser.add_argument("--peek", action="store_true", help="it takes another pass's first batch in step 14")
    parser.add_argument("--save", choices=("torch", "open", "rotate", "folder", "safetensors", "upload", "rename"))
    parser.add_argument("--save-at", type=int, default=20)
    return parser.parse_args()


def main():
    given = parse_arguments()
    with Path("pids").open("a") as pids:
        print(os.getpid(), os.environ.get("WANDB_MODE"), file=pids)
    Path(f"events.out.tfevents.{os.getpid()}").touch()
    random.seed(0)
    torch.manual_seed(0)
    width = given.width
    model = nn.Sequential(nn.Linear(16, width), nn.Linear(width, width), nn.Dropout(), nn.Linear(width, 1))
    if "RANK" in os.environ:
        dist.init_process_group("gloo")
        model = nn.parallel.DistributedDataParallel(model)
    samples = Samples(given)
    loader = DataLoader(
        Stream(samples) if given.iterable else samples,
        BATCH,
        shuffle=not given.iterable,
        num_workers=given.workers,
        worker_init_fn=lambda _: time.sleep(given.worker_start),
    )
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-4)
    step = 0
    while step < given.steps:
        samples.transform = torch.abs if given.curriculum and step >= 3 * given.epoch else torch.clone
        for batch in loader:
            optimizer.zero_grad()
            time.sleep(given.compute)
            (model(batch).flatten() - batch.sum(1)).square().mean().backward()
            optimizer.step()
            step += 1
            if given.peek and step == 14:
                next(iter(loader))
            if given.save and step == given.save_at:
                save(given.save, model.state_dict())
            if step == given.steps:
                break
    if os.environ.get("RANK", "0") == "0":
        digest = hashlib.sha256(b"".join(each.detach().numpy().tobytes() for each in model.parameters())).hexdigest()
        print(digest[:16], loader.num_workers, torch.get_num_threads(), len(os.sched_getaffinity(0)), flush=True)
    time.sleep(0.2)


if __name__ == "__main__":
    main()
