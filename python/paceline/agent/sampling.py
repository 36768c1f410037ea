"""Takes a stack sample of the training thread when the recorder asks. src/runtime/sample_schedule.h says when."""

from __future__ import annotations

import functools
import os
import re
from pathlib import Path

from . import marks, torch_compat
from .frames import Frame, frames_of
from .heartbeat import Heartbeat
from .session import Session

_LIBRARY_FOLDERS = ("/site-packages/", "/dist-packages/", str(Path(os.__file__).parent) + os.sep)
_SAVING_FILES = ("/torch/serialization.py", "/safetensors/", "/torch/distributed/checkpoint/")
_SAVING_FUNCTION = re.compile(r"(^|_)save(_(checkpoint|ckpt|model|pretrained|state|weights)|$)")
_EVALUATING_FUNCTION = re.compile(r"^estimate_loss$|(^|_)(eval|evaluate|evaluation|validate|validation)(_|$)")
# On a GPU the host waits in these for work that it queued earlier, perhaps for other ranks.
_READS_OF_DEVICE = ("cpu", "item", "numpy", "synchronize", "tolist")
_PHASE_AFTER = {
    marks.FORWARD_BEGIN: "forward",
    marks.OPTIMIZER_BEGIN: "optimizer",
    marks.COLLECTIVE_BEGIN: "wait",
    marks.NORM_COLLECTIVE_BEGIN: "wait",
    marks.WAIT_BEGIN: "wait",
    marks.SAVE_BEGIN: "save",
}


@functools.lru_cache(maxsize=1024)
def _is_users(file: str) -> bool:
    return not (file.startswith("<") or any(folder in file for folder in _LIBRARY_FOLDERS))


def _saves(frame: Frame) -> bool:
    if any(file in frame.file for file in _SAVING_FILES):
        return "save" in frame.function
    # A library's plain `save` may write an image or a plot.
    return bool(_SAVING_FUNCTION.search(frame.function)) and (_is_users(frame.file) or "save_" in frame.function)


def _evaluates(frame: Frame) -> bool:
    # Libraries also validate arguments and evaluate expressions, but their trainers are in files of these names.
    is_trainers = any(part in frame.file for part in ("/trainer", "/loops/", "/engine/", "/runner/"))
    return bool(_EVALUATING_FUNCTION.search(frame.function)) and (_is_users(frame.file) or is_trainers)


def _phase_of(session: Session, stack: list[Frame], method: str) -> str:
    if session.in_backward:
        return "backward"
    # A function that holds the loop itself, such as `train_and_evaluate`, says nothing of this moment.
    called = [frame for frame in stack if frame.function not in session.loop_functions]
    if not session.in_data and any(map(_saves, called)):
        return "save"
    if any(map(_evaluates, called)):
        return "evaluation"
    if session.in_data:
        return "data"
    reads_device = method in _READS_OF_DEVICE or stack[0].function == "synchronize"
    if method == "wait" or (reads_device and session.is_on_gpu):
        return "wait"
    is_in_module = any(frame.function == torch_compat.MODULE_CALL for frame in stack)
    return _PHASE_AFTER.get(session.last_mark(), "forward" if is_in_module else "rest")


def _text_of(frame: Frame | None) -> str:
    return "" if frame is None else f"{frame.file[-200:]}:{frame.line} in {frame.function[:80]}"


def take_sample(session: Session, heartbeat: Heartbeat) -> None:
    """Runs on the heartbeat's thread."""
    stack, method = frames_of(session.thread)
    if not (stack and session.active):
        return
    own = next((frame for frame in stack if _is_users(frame.file)), None)
    session.recorder.add_sample(
        _phase_of(session, stack, method),
        _text_of(own),
        _text_of(None if own is stack[0] else stack[0]),
        backwards=heartbeat.counters[1],
        progress=heartbeat.counters[0],
    )
