"""Prints, for each of many data sets and samplers, the length that the agent finds and the true one."""

import json

import torch
from _paceline_agent.lengths import length_of
from torch.utils import data

CALLS = []


def holding(length, **attributes):
    instance = type("Holder", (), {"__len__": length, "LIMIT": 6, "computed": property(CALLS.append)})()
    vars(instance).update(attributes)
    return instance


tensors = data.TensorDataset(torch.ones(11, 2))
known = [
    tensors,
    data.Subset(tensors, range(5)),
    data.ConcatDataset([tensors, tensors]),
    data.DistributedSampler(tensors, 2, 0),
    data.BatchSampler(data.RandomSampler(tensors), 4, drop_last=False),
    data.BatchSampler(data.SequentialSampler(tensors), 4, drop_last=True),
    data.RandomSampler(tensors, replacement=True, num_samples=30),
    holding(lambda self: 7),
    holding(lambda self: self.LIMIT),
    holding(lambda self: len(self.inner.rows), inner=holding(None, rows=[1, 2])),
    holding(lambda self: self.rows.shape[1], rows=torch.ones(2, 9)),
]
counting = holding(lambda self: CALLS.append(self) or 3)
circular = holding(lambda self: len(self.inner))
circular.inner = circular
unknown = [
    counting,
    circular,
    object(),
    data.BatchSampler(data.SequentialSampler(counting), 2, drop_last=False),
    holding(lambda self: self.computed),
    holding(lambda self: self.absent),
    holding(lambda self: self.count(1), count=CALLS.append),
    holding(lambda self: len(self.rows) if self.trains else 1, rows=[1, 2], trains=False),
    holding(lambda self: len(self.rows) // 2, rows=[1, 2]),
    holding(lambda self: len(self.rows[0]), rows=type("Rows", (list,), {"__getitem__": CALLS.append})([[1]])),
]
found = {"known": [*map(length_of, known)], "unknown": [*map(length_of, unknown)], "calls": len(CALLS)}
print(json.dumps({**found, "true": [*map(len, known)]}))
