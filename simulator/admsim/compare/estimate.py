"""A mean over seeds, with its 95% interval."""

import math
import statistics
from collections.abc import Sequence
from typing import NamedTuple

# Student's t at 97.5%, by degrees of freedom from 1. Past these, a series is within 0.1%.
_T = (12.706, 4.303, 3.182, 2.776, 2.571, 2.447, 2.365, 2.306)


class Estimate(NamedTuple):
    mean: float
    margin: float | None  # half the interval; None from a single run


def estimate(values: Sequence[float]) -> Estimate:
    freedom = len(values) - 1
    if not freedom:
        return Estimate(values[0], None)
    t = _T[freedom - 1] if freedom <= len(_T) else 1.96 + 2.372 / freedom + 2.823 / freedom**2
    return Estimate(statistics.fmean(values), t * statistics.stdev(values) / math.sqrt(len(values)))
