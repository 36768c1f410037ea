"""Does to a sharded model all that could leave a cache of its weights stale, or a gradient incomplete.

Usage: FOLDER WAY... Each way runs once with Paceline's exchange kept out, and once with it. Rank 0 prints what every
rank saw in both, and what its host sent.
"""

import contextlib
import json
import os
import sys
import threading
from pathlib import Path

import tiny
import torch
import torch.distributed as dist
from _paceline_agent import _hooks, hooks, patching
from sharded_ways import DEVICE, TOKENS, build
from split import sent_bytes


@contextlib.contextmanager
def without_exchange():
    inside = _hooks._watchers["shards"]._threads_inside
    inside.add(threading.get_ident())
    yield
    inside.clear()


class GroupLikeNccl:
    """Runs an all-to-all of lists as one collective of the job's gloo group, so that every rank must join each."""

    def __init__(self, group):
        self.group = group

    def alltoall(self, incoming, outgoing):
        received, sent = ([len(each) for each in tensors] for tensors in (incoming, outgoing))
        flat = torch.empty(sum(received), dtype=torch.uint8)
        work = self.group.alltoall_base(flat, torch.cat(outgoing), received, sent)
        work.wait()
        for tensor, values in zip(incoming, flat.split(received)):
            tensor.copy_(values)
        return work


def pretend_nccl():
    from _paceline_agent.fix.sharded import exchange, peers

    swap = peers.Peers.swap
    exchange.backend_for = lambda _device: "nccl"
    peers.Peers.swap = lambda self, group, *rounds: swap(self, GroupLikeNccl(group), *rounds)


def pretend_slow_link():
    from _paceline_agent.fix.sharded.peers import Peers

    measure = Peers.measure_link
    Peers.measure_link = lambda self, group: min(1e8, measure(self, group))


class Script:
    def __init__(self, way, dtype=None):
        self.job, self.seen = build(way, dtype), {}
        self.random = torch.Generator().manual_seed(dist.get_rank())

    def batch(self):
        return torch.randint(TOKENS, (8,), generator=self.random).to(DEVICE)

    def step(self, name, uses=(True, True, True), between=lambda: None, after=lambda: None, scale=1, announces=True):
        job, seen = self.job, self.seen.setdefault(name, [])
        for left, uses_all in zip(reversed(range(len(uses))), uses):
            # FSDP 1 refuses a unit that is unused after no_sync.
            with job.micro_batch(announces and left == 0, syncs=not all(uses)):
                loss = job.model(self.batch(), uses_all)
                between()
                job.backward(loss * (scale if left == 1 else 1))
            seen += [loss.item(), *(after() or ())]
        if dist.get_rank() == 1 and announces:
            seen.append(float(sum(each.float().norm() for each in job.own_gradients())))
        with job.micro_batch(True):
            seen.append(float(job.step()))

    def evaluate(self, name, mode=torch.no_grad):
        self.job.model.eval()
        with mode():
            self.seen[name] = [self.job.model(self.batch()).item()]
        self.job.model.train()

    def edit(self):
        """On the last rank alone. No sum or norm changes, and no version counter."""
        for shard in self.job.shards if dist.get_rank() == dist.get_world_size() - 1 else ():
            middle = shard.view(-1)[shard.numel() // 4 : shard.numel() // 2]
            middle.copy_(middle.flip(0))

    def checkpoints(self, folder):
        self.seen["full checkpoint"] = [each.float().norm().item() for each in self.job.full_weights().values()]
        self.job.save(folder)
        self.step("after saving")
        self.job.load(folder)
        self.step("resumed")

    def averaged_weights(self):
        kept = [shard.clone() for shard in self.job.shards]
        for shard in self.job.shards:
            shard.mul_(0.7)
        self.evaluate("with averaged weights")
        for shard, values in zip(self.job.shards, kept):
            shard.copy_(values)
        self.step("with the weights swapped back")


def read_stage_3_gradients(script):
    from deepspeed.utils import safe_get_full_grad

    script.step("whole gradient read", after=lambda: [safe_get_full_grad(script.job.parameters[-1]).norm().item()])
    script.step("last micro-batch not announced", announces=False)


def run(way, folder):
    script = Script(way)
    script.step("first")
    script.step("second")
    start = sent_bytes()
    script.step("plain")
    sent = sent_bytes() - start
    script.edit()
    script.step("edited")
    script.step("edited before backward", between=script.edit if way[:5] not in ("zero1", "zero2") else lambda: None)
    script.job.net.midway = script.edit if way[:5] not in ("zero1", "zero2") else lambda: None
    script.step("edited in forward")
    script.job.net.midway = lambda: None
    script.step("short", uses=(True, True))
    script.step("unused at first", uses=(False, True, True))
    script.step("unused at last", uses=(True, True, False))
    script.evaluate("evaluation")
    script.averaged_weights()
    script.checkpoints(folder)
    if way == "zero3":
        read_stage_3_gradients(script)
    script.evaluate("at the end")

    half = Script(way, torch.bfloat16)
    for name, scale in (("bf16", 1), ("overflow", float("inf") if dist.get_rank() == 0 else 1), ("after overflow", 1)):
        half.step(name, scale=scale)
    everyone = [None] * dist.get_world_size()
    dist.all_gather_object(everyone, {**script.seen, **half.seen})
    return {"sent": sent, "seen": everyone}


def main(folder, *ways):
    if DEVICE.type == "cuda":
        os.environ["NCCL_HOSTID"] = f"host-{os.environ['RANK']}"  # Or NCCL refuses two ranks on one card.
        torch.cuda.set_device(DEVICE)
    dist.init_process_group(os.environ.get("JOB_BACKEND", "gloo"))
    if "PRETEND_SLOW_LINK" in os.environ:
        pretend_slow_link()
    if "PRETEND_NCCL" in os.environ:
        pretend_nccl()
    with without_exchange():
        stock = {way: run(way, f"{folder}/stock-{way}") for way in ways}
    fixed = {way: run(way, f"{folder}/fixed-{way}") for way in ways}
    rows = [hook.target for hook in hooks.HOOKS if hook.target.startswith("deepspeed") and "deepspeed" in sys.modules]
    assert all(getattr(*patching.find(row)) in patching._wrappers for row in rows)
    if dist.get_rank() == 0:
        Path(folder, "results.json").write_text(json.dumps({"stock": stock, "fixed": fixed}))
    tiny.let_gloo_finish()


if __name__ == "__main__":
    main(*sys.argv[1:])
