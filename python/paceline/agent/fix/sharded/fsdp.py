"""The adapters for FSDP 1 and 2. Each takes the frame of the function that it is listed under."""

from __future__ import annotations

from types import FrameType
from typing import Any, Callable, Sequence

import torch
import torch.distributed as dist

from .callers import Buffers, filling, number_of, variables_above
from .requests import Gather, Piece, Reduce, Unrecognised, cut_into_pieces

RELEASES = ((2, 4), (2, 15))  # The first and the last whose source has the names below.


def _factor_of(buffers: Buffers, ranks: int) -> float:
    operation = buffers.given.get("op", dist.ReduceOp.SUM)
    if operation == dist.ReduceOp.SUM:
        return 1
    if operation == dist.ReduceOp.AVG and buffers.flat(0).dtype != torch.float16:
        return 1 / ranks
    raise Unrecognised("it scales gradients inside their reduction")


def _gather_2(frame: FrameType, buffers: Buffers, group: Any) -> Gather:
    parameters, lengths = frame.f_locals["fsdp_params"], frame.f_locals["inp_split_sizes"]
    if len(lengths) != len(parameters):
        raise Unrecognised("a tensor subclass extends its gathers")
    pieces = [
        Piece(number_of(each), length, not each.sharded_param.requires_grad)
        for each, length in zip(parameters, lengths)
    ]
    filling(buffers.flat(1), pieces)
    unit = variables_above(frame, "unshard")["self"]
    is_training = unit._training_state.name != "IDLE" and parameters[0]._module_info.module.training
    return Gather(group, buffers.rows(0), lambda _: pieces, buffers.flat(1), is_training)


def _reduce_2(frame: FrameType, buffers: Buffers, group: Any) -> Reduce:
    rows, shapes = buffers.rows(1), frame.f_locals["padded_unsharded_sizes"]
    sized = zip(frame.f_locals["fsdp_params"], shapes)
    pieces = filling(rows[0], [Piece(number_of(each), shape.numel() // len(rows)) for each, shape in sized])
    return Reduce(group, rows, lambda _: pieces, [buffers.flat(0)], _factor_of(buffers, len(rows)))


def _flat_pieces(handle: Any, rows: Sequence[Any]) -> Callable[[int], list[Piece]]:
    """A flat parameter may mix frozen weights with trained ones, and FSDP then computes gradients for both."""
    flat, number, length = handle.flat_param, number_of(handle), len(rows[0])
    originals = iter(flat._params or [flat] * len(flat._numels))
    whole = [
        Piece((number, index), size, is_padding or not next(originals).requires_grad)
        for index, (size, is_padding) in enumerate(zip(flat._numels_with_padding, flat._is_padding_mask))
    ]
    if not 0 <= length * len(rows) - sum(piece.length for piece in whole) < len(rows):
        raise Unrecognised("its buffers hold something other than plain shards")
    return lambda rank: cut_into_pieces(whole, rank * length, length)


def _gather_1(frame: FrameType, buffers: Buffers, group: Any) -> Gather | None:
    handle, rows = frame.f_locals["self"], buffers.rows(0)
    if handle._training_state.name == "SUMMON_FULL_PARAMS":
        return None
    is_training = handle._training_state.name != "IDLE" and handle._fully_sharded_module.training
    return Gather(group, rows, _flat_pieces(handle, rows), buffers.flat(1), is_training)


def _reduce_1(frame: FrameType, buffers: Buffers, group: Any) -> Reduce:
    handle, rows = frame.f_locals["handle"], buffers.rows(1)
    if frame.f_locals["state"]._comm_hook is not None:
        raise Unrecognised("it has a communication hook of its own")
    factor = _factor_of(buffers, len(rows))
    return Reduce(group, rows, _flat_pieces(handle, rows), [buffers.flat(0)], factor, handle._use_orig_params)


ADAPTERS = {
    ("foreach_all_gather", "all_gather"): _gather_2,
    ("foreach_reduce", "reduce_scatter"): _reduce_2,
    ("_all_gather_flat_param", "all_gather"): _gather_1,
    ("_reduce_grad", "reduce_scatter"): _reduce_1,
}
