"""Training on JOB_DEVICE, in the way that the argument names. It prints one line of JSON on each rank."""

import contextlib
import hashlib
import json
import os
import sys
import time

import torch
import torch.distributed as dist
from torch import nn
from torch.utils.data import DataLoader, DistributedSampler

WAY = sys.argv[1]
DEVICE = torch.device(os.environ["JOB_DEVICE"])
RANK = int(os.environ.get("RANK", "0"))
WIDTH = 512
FAULTY_STEP = 5


def busy_for(milliseconds):
    """Returns a function that keeps the device busy. A GPU's caller does not wait for it."""
    if DEVICE.type == "cpu":
        return lambda: time.sleep(milliseconds / 1000)
    cycles = 10**8
    for _ in range(3):  # The clock rises meanwhile.
        start = time.perf_counter()
        torch.cuda._sleep(cycles)
        torch.cuda.synchronize()
    cycles = int(cycles * milliseconds / 1000 / (time.perf_counter() - start))
    return lambda: torch.cuda._sleep(cycles)


def network():
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(WIDTH, WIDTH), nn.Tanh(), nn.Dropout(0.1), nn.Linear(WIDTH, WIDTH)).to(DEVICE)


def digest(model):
    values = torch.cat([parameter.detach().flatten() for parameter in model.parameters()]).tolist()
    return {"digest": hashlib.sha256(repr(values).encode()).hexdigest()[:16]}


def phases():
    forward, backward, update = map(busy_for, (20, 30, 40))

    class Slow(torch.autograd.Function):
        @staticmethod
        def forward(_context, inputs):
            forward()
            return inputs.clone()

        @staticmethod
        def backward(_context, gradient):
            backward()
            return gradient

    class SlowSgd(torch.optim.SGD):
        def step(self):
            super().step()
            update()

    model, inputs = nn.Linear(WIDTH, 4).to(DEVICE), torch.ones(2, WIDTH, device=DEVICE)
    optimizer = SlowSgd(model.parameters(), lr=0.01)
    times = []
    for _ in range(30 if DEVICE.type == "cuda" else 12):
        times.append(time.perf_counter())
        Slow.apply(model(inputs)).sum().backward()
        optimizer.step()
    return {**digest(model), "host_step_ms": 1000 * (times[10] - times[3]) / 7}


def mixed_precision():
    model = network()
    optimizer = torch.optim.AdamW(model.parameters(), fused=True)
    scaler = torch.cuda.amp.GradScaler(init_scale=2.0**30)  # So that the first steps overflow.
    for _ in range(20):
        optimizer.zero_grad()
        with torch.autocast("cuda"):
            loss = model(torch.randn(8, WIDTH, device=DEVICE)).square().mean()
        scaler.scale(loss).backward()
        scaler.step(optimizer)
        scaler.update()
    return digest(model)


def cuda_graph():
    """The whole step is captured, after a warm-up on a side stream, and eager steps follow the replays."""
    model, inputs = network(), torch.ones(8, WIDTH, device=DEVICE)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)

    def step():
        optimizer.zero_grad(set_to_none=True)
        model(inputs).square().mean().backward()
        optimizer.step()

    side, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        for _ in range(3):
            step()
    torch.cuda.current_stream().wait_stream(side)
    with torch.cuda.graph(graph):
        step()
    for action in (graph.replay, step):
        for _ in range(10):
            action()
    return digest(model)


def compiled():
    model = network()
    optimizer, fast = torch.optim.SGD(model.parameters(), lr=0.01), torch.compile(model, mode="reduce-overhead")
    for _ in range(20):
        optimizer.zero_grad()
        fast(torch.ones(8, WIDTH, device=DEVICE)).square().mean().backward()
        optimizer.step()
    return digest(model)


def over_time():
    """A language model that keeps 20 MB more with each step, and saves slowly after every tenth."""
    layers = (nn.Embedding(100, 64), nn.TransformerEncoderLayer(64, 2, 64, batch_first=True), nn.Linear(64, 100))
    model, work, kept = nn.Sequential(*layers).to(DEVICE), busy_for(100), []
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    for step in range(1, 61):
        loss = model(torch.ones(4, 16, dtype=torch.int64, device=DEVICE)).mean()
        work()
        loss.backward()
        optimizer.step()
        kept.append(torch.ones(5_000_000, device=DEVICE) * loss.item())
        if step % 10 == 0:
            torch.save(model.state_dict(), "model.pt")
            time.sleep(1)
    return digest(model)


def go_wrong(fault, step, seconds):
    if fault == WAY and RANK == 1 and (step == FAULTY_STEP or not fault.startswith("hang")):
        time.sleep(seconds)


def distributed():
    def collate(samples):
        go_wrong("slow-loader", 0, 0.3)
        return torch.tensor(samples).float().unsqueeze(1).expand(-1, WIDTH) / 1000

    os.environ["NCCL_HOSTID"] = f"host-{RANK}"  # Or NCCL refuses two ranks on one card.
    dist.init_process_group(os.environ["JOB_BACKEND"])
    model = nn.parallel.DistributedDataParallel(network())
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    samples = range(8 * 20 * dist.get_world_size())
    for step, inputs in enumerate(DataLoader(samples, 8, sampler=DistributedSampler(samples), collate_fn=collate)):
        optimizer.zero_grad()
        loss = model(inputs.to(DEVICE, non_blocking=WAY == "hang-unread")).square().mean()
        time.sleep(0.05)
        go_wrong("slow-rank", step, 0.3)
        go_wrong("hang", step, 100)
        go_wrong("hang-unread", step, 100)
        loss.backward()
        optimizer.step()
        if WAY == "hang-mismatch" and step == FAULTY_STEP:
            dist.broadcast(loss.detach(), 1 - RANK)
        if WAY != "hang-unread":
            loss.item()
    result = digest(model)
    dist.barrier()
    with contextlib.suppress(RuntimeError):
        dist.destroy_process_group()
    return result


if DEVICE.type == "cuda":
    torch.cuda.set_device(DEVICE)
sys.stdout.write(json.dumps(distributed() if "RANK" in os.environ else globals()[WAY]()) + "\n")
