"""The state of src/runtime/exchange_policy.h, which makes all decisions."""

from __future__ import annotations

import ctypes
import struct
from typing import Sequence

from . import library

STOCK = 0
_COMPRESSIONS = {"": 0, "auto": -1}  # The others are their numbers.
_ERROR_SAMPLE = struct.Struct("dd")


def number_of_compression(compress: str) -> int:
    return int(_COMPRESSIONS.get(compress, compress))


def _aligned(data: bytes) -> ctypes.Array[ctypes.c_double]:
    return (ctypes.c_double * (len(data) // 8)).from_buffer_copy(data)


def summarize_round(buckets: Sequence[Sequence[float]], seconds: float) -> bytes:
    """Each bucket has the fields of a BucketTiming."""
    summary = _aligned(bytes(library.ROUND_BYTES))
    timings = b"".join(struct.pack("8d", *bucket) for bucket in buckets)
    library.summarize_round(_aligned(timings), len(buckets), seconds, summary)
    return bytes(summary)


def measurement(rounds: Sequence[bytes], error: float, values: float) -> bytes:
    return _ERROR_SAMPLE.pack(error, values) + b"".join(rounds)


class Policy:
    def __init__(self, state: bytes) -> None:
        self.state = state
        self._native = _aligned(state)
        self.method, self.resting_rounds, self.timed_rounds, self.is_trial = map(int, struct.unpack_from("4i", state))
        self.error_share: float = library.error_share(self._native)
        self.announcement, self.reason = str(library.describe_policy(self._native).decode()).split("\t")

    def method_in(self, round_number: int) -> int:
        return int(library.method_in_round(self._native, round_number))

    @classmethod
    def start(cls, compress: str, hosts: int, ranks: int, computes_on_cpus: bool) -> Policy:
        state = _aligned(bytes(library.POLICY_BYTES))
        library.start_policy(number_of_compression(compress), hosts, ranks, computes_on_cpus, state)
        return cls(bytes(state))

    def updated(self, measurements: Sequence[bytes]) -> Policy:
        """Takes one measurement from each rank."""
        split = _ERROR_SAMPLE.size
        if any(len(each) != split + self.timed_rounds * library.ROUND_BYTES for each in measurements):
            raise RuntimeError("the ranks have timed different numbers of steps")
        state = _aligned(self.state)
        rounds = _aligned(b"".join(each[split:] for each in measurements))
        library.update_policy(state, rounds, _aligned(b"".join(each[:split] for each in measurements)))
        return Policy(bytes(state))
