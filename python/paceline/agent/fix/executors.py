"""Runs the stages of an exchange without holding up backward, and in the same order on every rank."""

from __future__ import annotations

import queue
import threading
from typing import Any

import torch

from .devices import Cpu
from .stages import Stage
from .threads import new_threads_wait_their_turn
from .transfer import Transfer

_LONGEST_JOIN_SECONDS = 1.0


def _run(stage: Stage, transfer: Transfer) -> None:
    if transfer.work is not None:
        transfer.work.wait()
    transfer.work = stage(transfer)


def _finish(transfer: Transfer) -> None:
    if transfer.on_done is not None:
        transfer.on_done()
    transfer.future.set_result(transfer.buffer)


class StreamExecutor:
    """For NCCL, whose waits only order streams: the whole chain is enqueued at once, by the caller."""

    def __init__(self, stages: list[Stage], device: Cpu, longest_piece: int) -> None:
        self._stages, self._device, self._longest_piece = stages, device, longest_piece

    def start(self, transfer: Transfer) -> Any:
        self._device.follow_caller()
        with self._device.side_stream():
            for piece in transfer.pieces(self._longest_piece):
                for stage in self._stages:
                    _run(stage, piece)
            _finish(transfer)
        return transfer.future

    def close(self) -> None:
        pass


class ThreadExecutor:
    """For gloo, whose waits block: a thread for each stage, so that one bucket crosses while the next is encoded."""

    def __init__(self, stages: list[Stage], device: Cpu) -> None:
        self._device = device
        # On a CPU the first stage waits for nothing, and the caller has the bucket in its cache.
        self._first = None if device.has_streams else stages[0]
        self._stages = stages if device.has_streams else stages[1:]
        self._queues: list[queue.SimpleQueue[Transfer | None]] = [queue.SimpleQueue() for _ in self._stages]
        self._threads = [
            threading.Thread(target=self._serve, args=(index,), name=f"paceline-{index}", daemon=True)
            for index in range(len(self._stages))
        ]
        with new_threads_wait_their_turn(device.device):
            for thread in self._threads:
                thread.start()

    def start(self, transfer: Transfer) -> Any:
        self._device.follow_caller()
        if self._first is not None:
            _run(self._first, transfer)
        # DDP would take an exception for a result, and complain that it is no tensor.
        result = transfer.future.then(lambda future: future.wait())
        self._queues[0].put(transfer)
        return result

    def _serve(self, index: int) -> None:
        torch.set_grad_enabled(False)
        while self._serve_one(index):
            pass

    def _serve_one(self, index: int) -> bool:
        transfer = self._queues[index].get()
        if transfer is None:
            return False
        try:
            with self._device.side_stream():
                _run(self._stages[index], transfer)
                if index + 1 < len(self._stages):
                    self._queues[index + 1].put(transfer)
                else:
                    _finish(transfer)
        except Exception as error:
            transfer.future.set_exception(RuntimeError(f"the exchange of gradients failed: {error}"))
        return True

    def close(self) -> None:
        """A thread that is still inside torch when Python ends would abort the process."""
        for waiting, thread in zip(self._queues, self._threads):
            waiting.put(None)
            if thread is not threading.current_thread():
                thread.join(_LONGEST_JOIN_SECONDS)
