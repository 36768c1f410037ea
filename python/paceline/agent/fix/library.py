"""The codec's and the policy's part of the C ABI, which src/runtime/c_api_exchange.cc describes."""

from __future__ import annotations

import ctypes
from ctypes import c_char_p, c_double, c_float, c_int, c_int64, c_uint, c_void_p
from typing import Any

from ..native import LIBRARY_PATH

# CDLL gives up the GIL for each call.
_library = ctypes.CDLL(LIBRARY_PATH)


def _function(name: str, result: Any, *arguments: Any) -> Any:
    function = getattr(_library, "paceline_" + name)
    function.restype, function.argtypes = result, arguments
    return function


def _raise_error(error: bytes | None, *_: object) -> None:
    if error is not None:
        raise RuntimeError(error.decode(errors="replace"))


def _fallible(name: str, *arguments: Any) -> Any:
    function = _function(name, c_char_p, *arguments)
    function.errcheck = _raise_error
    return function


SMALL_TENSOR_VALUES: int = _function("small_tensor_values", c_int64)()
POLICY_BYTES: int = _function("policy_bytes", c_int64)()
ROUND_BYTES: int = _function("round_bytes", c_int64)()

bucket_bytes = _function("bucket_bytes", c_double, c_double)
overlap_pays_on_cpus = _function("overlap_pays_on_cpus", ctypes.c_bool, c_double, c_double)
usable_cpus = _function("usable_cpus", c_double)
free_host_bytes = _function("free_host_bytes", c_double)
plan_shards = _function("plan_shards", None, c_void_p, c_void_p)
cut = _fallible("cut", c_void_p, c_int64, c_int, c_void_p, c_int)
open_cuda = _fallible("open_cuda", c_char_p, c_char_p, c_int, c_void_p)
encode = _fallible("encode", c_void_p, c_void_p, c_void_p, c_void_p, c_int, c_uint, c_void_p)
decode_sum = _fallible("decode_sum", c_void_p, c_void_p, c_void_p, c_void_p, c_int64, c_int, c_float, c_void_p, c_int)
start_policy = _function("start_policy", None, c_int, c_int, c_int, c_int, c_void_p)
method_in_round = _function("method_in_round", c_int, c_void_p, c_int)
summarize_round = _function("summarize_round", None, c_void_p, c_int64, c_double, c_void_p)
update_policy = _fallible("update_policy", c_void_p, c_void_p, c_void_p)
error_share = _function("error_share", c_double, c_void_p)
describe_policy = _function("describe_policy", c_char_p, c_void_p)
