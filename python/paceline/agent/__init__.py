"""The agent: watches a training loop from inside its process, and tells the native recorder what it sees.

It runs on Python 3.8 with torch 1.10 and on everything newer, and imports nothing but torch and the standard library.
Only `fix` and `tuning`, which are loaded on request, change what the job does. hooks.py lists all that it patches.
"""

from __future__ import annotations

import functools
import os
from typing import TYPE_CHECKING, Any

import torch

from . import settings
from .calls import Calls
from .collectives import Collectives
from .forward import ForwardHook
from .group import Group
from .hooks import Hooks
from .loaders import Loaders
from .loop import Loop
from .profiling import ProfileCapture
from .sampling import take_sample
from .saving import Saving
from .session import Session
from .stopping import stop_after
from .tokens import Tokens

if TYPE_CHECKING:
    from .fix.fixer import Fixer

_hooks = Hooks()
_session: Session | None = None


@functools.lru_cache(maxsize=None)
def _fixer() -> Fixer:
    from .fix.fixer import Fixer

    fixer = Fixer(_session)
    _hooks.add(adapters=fixer)
    return fixer


def _watch_split_job(collectives: Collectives, forward: ForwardHook) -> None:
    collectives.tell_uses_apart()
    _hooks.add(split=collectives)
    # A compiled graph does not call these, and would be compiled again if they changed.
    if not forward.compiles:
        _hooks.add(functional=collectives)


def install() -> None:
    """For `paceline run`."""
    global _session
    session = _session = Session()
    if os.environ.get("PACELINE_TRIAL"):
        _install_trial(session)
    loaders, tokens = Loaders(session), Tokens(session)
    forward = ForwardHook(session, tokens, _hooks.wrap_loaded)
    loop = Loop(session, loaders, forward, tokens)
    session.after_step.append(_hooks.wrap_loaded)
    watchers: dict[str, Any] = {"hooks": _hooks, "loop": loop, "loaders": loaders, "forward": forward}
    watchers["saving"] = Saving(session)
    if os.environ.get("PACELINE_PROFILE"):
        profile = watchers["profile"] = ProfileCapture(session)
        loop.on_count.append(profile.after_step)
        session.before_close.append(profile.close)
    if session.step_limit:
        loop.on_count.append(functools.partial(stop_after, session, session.step_limit))
    if torch.distributed.is_available():
        watchers.update(collectives=Collectives(session), group=Group(session))
        loop.on_split.append(functools.partial(_watch_split_job, watchers["collectives"], forward))
        if session.heartbeat is not None:
            watchers["calls"] = Calls(session, session.heartbeat)
            session.heartbeat.on_sample_request = functools.partial(take_sample, session, session.heartbeat)
    _hooks.add(**watchers)
    if settings.TEXT:
        _install_settings(session, loop, loaders)
    for measure, reason in _hooks.missing.items():
        session.go_without(measure, reason)
    if session.fixes and torch.distributed.is_available():
        _install_fixes(session, loop)


def _install_trial(session: Session) -> None:
    from .tuning.checkpoints import CheckpointGuard
    from .tuning.trial import Trial

    _hooks.add(checkpoints=CheckpointGuard(session))
    _hooks.add(trial=Trial(session))


def _install_settings(session: Session, loop: Loop, loaders: Loaders) -> None:
    from .tuning.cpus import TunedCpus
    from .tuning.job import compare_with_tuned_job
    from .tuning.loaders import TunedLoaders

    _hooks.add(tuned_loaders=TunedLoaders(), tuned_cpus=TunedCpus())
    if os.environ.get("PACELINE_TUNED_JOB"):
        loop.on_described.append(functools.partial(compare_with_tuned_job, session, loaders))


def _install_fixes(session: Session, loop: Loop) -> None:
    from .fix.sharded.fixer import ShardFixer

    fixer = _fixer()
    shards = ShardFixer(session.compress, fixer.messages, fixer.may_vote, _hooks.add)
    loop.on_split.append(lambda: session.after_step.append(shards.after_split_step))
    _hooks.add(fix=fixer, shards=shards)


def attach(ddp: Any, compress: str) -> None:
    """For `paceline.attach`."""
    _fixer().attach(ddp, compress)
