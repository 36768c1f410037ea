"""A small model with all that is awkward to shard, and one interface to FSDP and ZeRO around it."""

import contextlib
import os
import sys

import torch
import torch.distributed as dist
from torch import nn
from torch.utils.checkpoint import checkpoint

DEVICE = torch.device(os.environ.get("JOB_DEVICE", "cpu"))
TOKENS, WIDTH = 31, 71  # No number of ranks divides these, so shards are padded.


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.wide, self.narrow = nn.Linear(WIDTH, 4 * WIDTH), nn.Linear(4 * WIDTH, WIDTH)

    def forward(self, x):
        return x + self.narrow(self.wide(x).tanh())


class Model(nn.Module):
    """Its head is tied, its first block partly frozen, its second recomputed and its last optional."""

    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.tokens, self.head = nn.Embedding(TOKENS, WIDTH), nn.Linear(WIDTH, TOKENS, bias=False)
        self.tokens.weight = self.head.weight
        self.blocks = nn.ModuleList(Block() for _ in range(3))
        self.blocks[0].wide.requires_grad_(False)
        self.midway = lambda: None

    def forward(self, tokens, uses_all=True):
        x = self.blocks[0](self.tokens(tokens))
        self.midway()
        x = checkpoint(self.blocks[1], x, use_reentrant=False)
        if uses_all:
            x = self.blocks[2](x)
        return nn.functional.cross_entropy(self.head(x).float(), (tokens + 1) % TOKENS)


def optimizer_of(parameters):
    return torch.optim.SGD([each for each in parameters if each.requires_grad], lr=0.2, momentum=0.5)


class Fsdp:
    def __init__(self, way, dtype=None):
        from torch.distributed import fsdp
        from torch.distributed.device_mesh import init_device_mesh

        self.net = self.model = Model().to(DEVICE)
        self.is_flat = way == "fsdp1"
        if self.is_flat:
            self.model = fsdp.FullyShardedDataParallel(
                self.net,
                auto_wrap_policy=fsdp.wrap.ModuleWrapPolicy({Block}),
                device_id=DEVICE,
                use_orig_params=True,
                mixed_precision=fsdp.MixedPrecision(dtype, dtype),
            )
        else:
            mesh = init_device_mesh(DEVICE.type, (dist.get_world_size(),))
            for module in (*self.net.blocks, self.net):
                fsdp.fully_shard(module, mesh=mesh, mp_policy=fsdp.MixedPrecisionPolicy(dtype))
        self.parameters = list(self.model.parameters())
        self.optimizer = optimizer_of(self.parameters)
        self.shards = [self.local(each).data for each in self.parameters]

    @staticmethod
    def local(tensor):
        return tensor.to_local() if hasattr(tensor, "to_local") else tensor

    @contextlib.contextmanager
    def micro_batch(self, is_last, syncs=False):
        if not self.is_flat:
            self.model.set_requires_gradient_sync(is_last or syncs)
        with self.model.no_sync() if self.is_flat and not (is_last or syncs) else contextlib.nullcontext():
            yield

    def backward(self, loss):
        loss.backward()

    def own_gradients(self):
        return [self.local(each.grad) for each in self.parameters if each.grad is not None]

    def step(self):
        """Clips by hand, and skips an overflow."""
        square = sum((each.float().square().sum() for each in self.own_gradients()), torch.zeros((), device=DEVICE))
        dist.all_reduce(square)
        if square.isfinite():
            for each in self.own_gradients():
                each.mul_(min(1, 0.5 / square.sqrt()))
            self.optimizer.step()
        self.optimizer.zero_grad()
        return bool(square.isfinite())

    def full_weights(self):
        from torch.distributed.checkpoint import state_dict

        options = state_dict.StateDictOptions(full_state_dict=True)
        return state_dict.get_model_state_dict(self.model, options=options)

    def _state(self):
        from torch.distributed.checkpoint import state_dict

        return state_dict.get_model_state_dict(self.model)

    def save(self, folder):
        from torch.distributed import checkpoint

        checkpoint.save(self._state(), checkpoint_id=folder)

    def load(self, folder):
        from torch.distributed import checkpoint
        from torch.distributed.checkpoint import state_dict

        checkpoint.load(state := self._state(), checkpoint_id=folder)
        state_dict.set_model_state_dict(self.model, state)


class Zero:
    def __init__(self, way, dtype=None):
        os.environ.update(DS_ACCELERATOR=DEVICE.type, LOCAL_RANK="0")
        with contextlib.redirect_stdout(sys.stderr):
            import deepspeed
        deepspeed.ops.__compatible_ops__["deepspeed_shm_comm"] = False
        self.net, self.stage = Model(), int(way[4])
        zero = {"stage": self.stage, "reduce_bucket_size": 50000, "stage3_param_persistence_threshold": 100}
        zero.update(stage3_prefetch_bucket_size=30000, stage3_max_reuse_distance=0)
        if way.endswith("offload"):
            zero["offload_optimizer"] = {"device": "cpu"}
        config = {"train_micro_batch_size_per_gpu": 8, "gradient_accumulation_steps": 3, "gradient_clipping": 0.5}
        config.update(zero_optimization=zero, zero_allow_untested_optimizer=True, zero_force_ds_cpu_optimizer=False)
        config["bf16"] = {"enabled": dtype is not None, "check_grad_overflow": True}
        self.parameters = list(self.net.parameters())
        self.model, *_ = deepspeed.initialize(model=self.net, optimizer=optimizer_of(self.parameters), config=config)

    @property
    def shards(self):
        """An edit of a shard that is being prefetched would race with its gather."""
        at_rest = [each for each in self.parameters if self.stage < 3 or each.ds_status.name != "INFLIGHT"]
        return [getattr(each, "ds_tensor", each).data for each in at_rest]

    def micro_batch(self, is_last, **_options):
        self.model.set_gradient_accumulation_boundary(is_last)
        return contextlib.nullcontext()

    def backward(self, loss):
        self.model.backward(loss)

    def own_gradients(self):
        from deepspeed.utils import safe_get_local_grad

        return [safe_get_local_grad(each) for each in self.parameters if self.stage == 3 and each.requires_grad]

    def step(self):
        self.model.step()
        return self.model.was_step_applied() and not self.model.optimizer.overflow

    def full_weights(self):
        import deepspeed

        with deepspeed.zero.GatheredParameters(self.parameters, enabled=self.stage == 3):
            return {name: each.clone() for name, each in self.net.named_parameters()}

    def save(self, folder):
        self.model.save_checkpoint(folder)

    def load(self, folder):
        self.model.load_checkpoint(folder)


def build(way, dtype=None):
    return (Fsdp if way.startswith("fsdp") else Zero)(way, dtype)
