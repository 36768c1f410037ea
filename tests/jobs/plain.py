import tiny
import torch.distributed as dist

dist.init_process_group("gloo")
tiny.train()
