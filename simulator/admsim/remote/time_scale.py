"""How simulated time keeps step with the clock on the wall."""

import math
from collections.abc import Callable
from typing import NamedTuple


class TimeScale(NamedTuple):
    """Two inverse functions, between seconds since a run began."""

    simulated: Callable[[float], float]
    real: Callable[[float], float]


def steady(speed: float) -> TimeScale:
    return TimeScale(lambda real: real * speed, lambda simulated: simulated / speed)


def accelerating(simulated_seconds: float, real_seconds: float, growth: float) -> TimeScale:
    """Covers so much in so long, ending `growth` times as fast as it began."""
    rate, scale = math.log(growth) / real_seconds, simulated_seconds / (growth - 1)
    return TimeScale(
        lambda real: scale * math.expm1(min(rate * real, 100)),
        lambda simulated: math.log1p(simulated / scale) / rate,
    )
