"""Warns if the job that runs is not the one that was tuned."""

from __future__ import annotations

import os

import torch

from .. import describe
from ..errors import warn
from ..group import has_group
from ..loaders import Loaders
from ..parameters import trained_parameters
from ..session import Session

_WORDS = {
    "group_size": "number of ranks",
    "parameters": "number of parameters",
    "batch_size": "batch size",
    "gpu": "GPU",
    "version.torch": "version of torch",
}


def compare_with_tuned_job(session: Session, loaders: Loaders) -> None:
    if has_group() and torch.distributed.get_rank() != 0:
        return
    now = {**describe.describe_process([each for _, each in trained_parameters(session)]), **loaders.first_notes()}
    now["group_size"] = torch.distributed.get_world_size() if has_group() else 1
    now["gpu"] = torch.cuda.get_device_name(now["device"]) if session.is_on_gpu else "none"
    tuned = dict(line.partition("=")[::2] for line in os.environ["PACELINE_TUNED_JOB"].splitlines())
    for key, then in {"group_size": "1", "gpu": "none", **tuned}.items():
        if key in _WORDS and key in now and str(now[key]) != then:
            warn(
                f"warning: the tuned settings may no longer fit, since the {_WORDS[key]} was {then} and is {now[key]}."
            )
