"""The state of src/runtime/exchange_policy.h, which makes all decisions."""

from __future__ import annotations

import ctypes
import struct
from typing import Sequence

from . import library

STOCK = 0
_COMPRESSIONS = {"": 0, "auto": 1, "16": 16, "8": 8, "4": 4}
_ERROR_SAMPLE = struct.Struct("dd")


def _aligned(data: bytes) -> ctypes.Array[ctypes.c_double]:
    return (ctypes.c_double * (len(data) // 8)).from_buffer_copy(data)


def summarize_round(buckets: Sequence[Sequence[float]], seconds: float) -> bytes:
    """Each bucket has the fields of a BucketTiming."""
    summary = _aligned(bytes(library.ROUND_BYTES))
    timings = b"".join(struct.pack("6d", *bucket) for bucket in buckets)
    library.summarize_round(_aligned(timings), len(buckets), seconds, summary)
    return bytes(summary)


def measurement(rounds: Sequence[bytes], error: float, spread: float) -> bytes:
    return _ERROR_SAMPLE.pack(error, spread) + b"".join(rounds)


class Policy:
    def __init__(self, state: bytes) -> None:
        self.state = state
        self.method, self.resting_rounds, self.timed_rounds = map(int, struct.unpack_from("3i", state))
        self.error_share: float = library.error_share(_aligned(state))
        self.announcement, self.reason = str(library.describe_policy(_aligned(state)).decode()).split("\t")

    @classmethod
    def start(cls, compress: str, hosts: int, ranks: int, cpu_rate: float) -> Policy:
        state = _aligned(bytes(library.POLICY_BYTES))
        library.start_policy(_COMPRESSIONS[compress], hosts, ranks, cpu_rate, state)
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
