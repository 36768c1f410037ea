"""Confidence intervals for paired measurements."""

from __future__ import annotations

import math
import statistics
from typing import Sequence

# Student's t for 95%, by degrees of freedom from 1.
_T = (12.71, 4.30, 3.18, 2.78, 2.57, 2.45, 2.36, 2.31, 2.26, 2.23, 2.20, 2.18, 2.16, 2.14, 2.13)


def mean_and_margin(values: Sequence[float]) -> tuple[float, float]:
    """The mean, and half the width of its 95% confidence interval."""
    t = _T[min(len(values) - 1, len(_T)) - 1]
    return statistics.mean(values), t * statistics.stdev(values) / math.sqrt(len(values))


def ratio(numerators: Sequence[float], denominators: Sequence[float]) -> str:
    mean, margin = mean_and_margin([math.log(a / b) for a, b in zip(numerators, denominators)])
    return f"{math.exp(mean):.2f} ({math.exp(mean - margin):.2f} to {math.exp(mean + margin):.2f})"
