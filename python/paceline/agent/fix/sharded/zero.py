"""The adapters for DeepSpeed's ZeRO. Each takes the frame of the function that it is listed under."""

from __future__ import annotations

import collections
from types import FrameType
from typing import Any

import torch
import torch.distributed as dist

from .callers import Buffers, filling, number_of, variables_above
from .deferral import deferral_of, piece_of
from .requests import Gather, Piece, Reduce, Unrecognised, cut_into_pieces

RELEASES = ((0, 19), (0, 19))  # Its private names change in most releases.


def _gather_3(frame: FrameType, buffers: Buffers, group: Any) -> Gather:
    variables = frame.f_locals
    parameters = [variables["param"]] if "param" in variables else variables["params"]
    if variables.get("quantize"):
        raise Unrecognised("it quantises its weights itself")
    pieces = filling(buffers.flat(1), list(map(piece_of, parameters)))
    layer = variables_above(frame, "fetch_sub_module").get("current_submodule")
    is_training = layer is not None and layer.training
    is_async = bool(buffers.given.get("async_op"))
    return Gather(group, buffers.rows(0), lambda _: pieces, buffers.flat(1), is_training, is_async=is_async)


def _gather_persistent(frame: FrameType, buffers: Buffers, group: Any) -> Gather | None:
    """The small parameters that stay whole, after an update. A checkpoint's gathers stay as they are."""
    return _gather_3(frame, buffers, group) if variables_above(frame, "_post_step") else None


def _reduce_3(frame: FrameType, buffers: Buffers, group: Any) -> Reduce:
    optimizer, parameters = frame.f_locals["self"], frame.f_locals["params_to_reduce"]
    rows = buffers.rows(1)
    pieces = filling(rows[0], list(map(piece_of, parameters)))
    start = 0
    for parameter, piece in zip(parameters, pieces):
        # DeepSpeed pads with whatever the memory held, which would spoil a block's scale.
        for rank in range(parameter.ds_numel // max(1, piece.length), len(rows)):
            rows[rank][start + max(0, parameter.ds_numel - rank * piece.length) : start + piece.length].zero_()
        start += piece.length
    may_wait = deferral_of(optimizer).note_reduction([each.ds_id for each in parameters], rows[0].dtype)
    return Reduce(
        group, rows, lambda _: pieces, [buffers.flat(0)], may_wait=may_wait, restarts=optimizer.micro_step_id == 0
    )


def _reduce_1_or_2(frame: FrameType, buffers: Buffers, group: Any) -> Reduce:
    """DeepSpeed all-reduces slices of its bucket, and then only the owner of each reads it."""
    bucket = variables_above(frame, "average_tensor")
    optimizer, slices, owners = (frame.f_locals[name] for name in ("self", "small_bucket", "bucket_ranks"))
    if any(len(each) != 1 for each in owners):
        raise Unrecognised("its optimizer needs whole gradients on several ranks")
    queued = optimizer.ipg_buckets[bucket["communication_data_type"]].params
    whole = [
        Piece((number_of(optimizer), number), optimizer.bit16_groups[group_index][index].numel())
        for group_index, index, number in queued
    ]
    numbered = {piece.key: number for piece, (_, _, number) in zip(whole, queued)}
    flat = buffers.flat(0)
    parts: dict[int, list[Any]] = collections.defaultdict(list)
    pieces: dict[int, list[Piece]] = collections.defaultdict(list)
    for (owner,), given, part in zip(owners, slices, flat.split([each.numel() for each in slices])):
        begin = given.storage_offset() - bucket["tensor"].storage_offset()
        pieces[owner] += filling(part, cut_into_pieces(whole, begin, len(part))[:-1])
        parts[owner].append(part)
    rows = [torch.cat([flat[:0], *parts[rank]]) for rank in range(dist.get_world_size())]
    numbers = [numbered[piece.key] for each in pieces.values() for piece in each]
    may_wait = deferral_of(optimizer).note_reduction(numbers, flat.dtype)
    return Reduce(group, rows, pieces.__getitem__, parts[dist.get_rank()], may_wait=may_wait)


def _gather_1_or_2(frame: FrameType, buffers: Buffers, group: Any) -> Gather | None:
    """After an update. A checkpoint's gathers stay as they are."""
    optimizer, index = variables_above(frame, "step").get("self"), frame.f_locals["group_id"]
    if optimizer is None or getattr(optimizer, "bit16_groups_flat", None) is not frame.f_locals["groups_flat"]:
        return None
    rows = buffers.rows(0)
    whole = [
        Piece((number_of(optimizer), index, place), parameter.numel())
        for place, parameter in enumerate(optimizer.round_robin_bit16_groups[index])
    ]
    length = len(rows[0])
    return Gather(
        group,
        rows,
        lambda rank: cut_into_pieces(whole, rank * length, length),
        buffers.flat(1),
        True,
        is_repeated=False,
    )


ADAPTERS = {
    ("_all_gather_dtype", "all_gather"): _gather_3,
    ("_all_gather_sequential", "all_gather"): _gather_3,
    ("_allgather_params_coalesced", "all_gather"): _gather_persistent,
    ("_allgather_params_sequential", "all_gather"): _gather_persistent,
    ("__avg_scatter_grads", "reduce_scatter"): _reduce_3,
    ("allreduce_and_copy_with_multiple_ranks", "all_reduce"): _reduce_1_or_2,
    ("all_gather_into_tensor_dp_groups", "all_gather"): _gather_1_or_2,
}
