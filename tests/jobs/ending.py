"""Trains for a few steps, and then ends in the way that its argument names."""

import os
import sys
import time

import torch

way = sys.argv[1]
is_first_attempt = os.environ.get("TORCHELASTIC_RESTART_COUNT", "0") == "0"
model = torch.nn.Linear(4, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)


def check_batch() -> None:
    raise ValueError("a bad batch")


for step in range(10**6 if way == "never" else 30):
    model(torch.ones(2, 4)).sum().backward()
    optimizer.step()
    time.sleep(0.002)
    if step == 20:
        print("training", flush=True)
if way == "raise" or (way == "raise-once" and is_first_attempt):
    check_batch()
if way == "exit":
    sys.exit(3)
