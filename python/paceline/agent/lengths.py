"""Finds the length of a data set or a sampler without calling a `__len__` that could have an effect.

A `__len__` that only looks up stored values, such as `return len(self.files)`, is read and not run.
"""

from __future__ import annotations

import dis
import types
from typing import Any

import torch
from torch.utils.data import BatchSampler, RandomSampler

from . import torch_compat
from .objects import attributes_of, class_member, defining_class, full_name_of, is_a

_CONTAINERS = (list, tuple, range, dict, str, bytes, bytearray, torch.Size)
ARRAY_TYPES = ("numpy.ndarray", "numpy.memmap")
_TABLE_TYPES = ("datasets.arrow_dataset.Dataset", "pandas.DataFrame", "pandas.core.frame.DataFrame")
_IDLE_INSTRUCTIONS = ("RESUME", "NOP", "PRECALL", "PUSH_NULL")
_LONGEST_CHAIN = 12  # Of objects that each ask the next for their length.


class _UnknownError(Exception):
    pass


def length_of(value: object) -> int | None:
    try:
        return _length(value, _LONGEST_CHAIN)
    except (_UnknownError, IndexError):
        return None


def _length(value: Any, depth: int) -> int:
    kind = type(value)
    method = class_member(kind, "__len__")
    if defining_class(kind, "__len__") in _CONTAINERS or full_name_of(kind) in (*ARRAY_TYPES, *_TABLE_TYPES):
        return int(method(value))
    if method is torch.Tensor.__len__:
        return int(torch_compat.shape_of(value)[0])
    if depth == 0 or type(method) is not types.FunctionType:
        raise _UnknownError
    if method is BatchSampler.__len__:
        samples, size = _length(_stored(value, "sampler"), depth - 1), _count(_stored(value, "batch_size"))
        return samples // size if _stored(value, "drop_last") is True else -(-samples // size)
    if method is RandomSampler.__len__ and defining_class(kind, "num_samples") is RandomSampler:
        asked = torch_compat.samples_asked_of(value)
        return _length(_stored(value, "data_source"), depth - 1) if asked is None else _count(asked)
    return _count(_result_of(method, value, depth - 1))


def _count(value: object) -> int:
    if type(value) is not int:
        raise _UnknownError
    return value


def _stored(value: Any, name: str) -> Any:
    kind = type(value)
    if name == "shape" and is_a(value, torch.Tensor):
        return torch_compat.shape_of(value)
    if name == "shape" and full_name_of(kind) in ARRAY_TYPES:
        return value.shape
    member, attributes = class_member(kind, name), attributes_of(value)
    is_computed = class_member(type(member), "__get__") is not None
    if is_computed or type(class_member(kind, "__getattribute__")) is not types.WrapperDescriptorType:
        raise _UnknownError
    if name not in attributes and member is None:
        raise _UnknownError
    return attributes.get(name, member)


def _result_of(method: types.FunctionType, instance: object, depth: int) -> object:
    """Knows `self`, constants, stored attributes, `x[0]`, `len(x)` and a tensor's `size(0)`, in Python 3.8 to 3.14."""
    stack: list[Any] = []
    for step in dis.get_instructions(method):
        name, operand = step.opname, step.argval
        if name in ("LOAD_CONST", "LOAD_SMALL_INT", "RETURN_CONST"):
            stack.append(operand)
        elif name in ("LOAD_FAST", "LOAD_FAST_BORROW") and step.arg == 0:
            stack.append(instance)
        elif name == "LOAD_GLOBAL" and operand == "len" and "len" not in method.__globals__:
            stack.append(lambda value: _length(value, depth))
        elif name in ("LOAD_ATTR", "LOAD_METHOD") and operand == "size" and is_a(stack[-1], torch.Tensor):
            shape = torch_compat.shape_of(stack.pop())
            stack.append(lambda index, shape=shape: shape[_count(index)])
        elif name == "LOAD_ATTR":
            stack.append(_stored(stack.pop(), operand))
        elif (name == "BINARY_SUBSCR" or step.argrepr == "[]") and type(stack[-2]) in (list, tuple, torch.Size):
            stack[-2:] = [stack[-2][_count(stack[-1])]]
        elif name in ("CALL", "CALL_FUNCTION", "CALL_METHOD") and step.arg == 1 and _is_ours(stack[-2]):
            stack[-2:] = [stack[-2](stack[-1])]
        elif name not in (*_IDLE_INSTRUCTIONS, "RETURN_VALUE"):
            break
        if name.startswith("RETURN"):
            return stack[-1]
    raise _UnknownError


def _is_ours(function: object) -> bool:
    return type(function) is types.FunctionType and function.__globals__ is globals()
