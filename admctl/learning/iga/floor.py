"""A floor under the learnt limits, while every flow would have fitted.

The log remembers a flood for long after it has passed. If the traffic that follows keeps the pool
more than half full, the limits are not lifted, yet they refuse flows for nothing.
"""

import math

from admctl.config import PoolConfig
from admctl.events import MICROSECONDS
from admctl.learning.estimate.fit import Fit
from admctl.learning.step import Step

_SMALLEST_POOL = 50  # flows: a smaller one is either under half full, or at times really full
_HOLDS = 2
_MARGIN = 1.5  # standard deviations of a Poisson count, above the peak
_LEVELS = 32  # that the floor can take, so that it seldom moves


def has_floor(pool: PoolConfig, step: Step) -> bool:
    is_large = pool.capacity >= _SMALLEST_POOL * min(pool.sizes)
    return is_large and step.hold_seconds > 0 and not (pool.servers or has_costs(pool))


def has_costs(pool: PoolConfig) -> bool:
    return any(min(each.reward, each.reward_per_second) < 0 for each in pool.classes)


def floor_for(pool: PoolConfig, stretches: list[Fit], step: Step) -> int:
    """Just over the occupancy that the last two holds' flows would have reached; 0 if too many."""
    hold_us = step.hold_seconds * MICROSECONDS
    recent = next((each for each in stretches if each.span_us >= _HOLDS * hold_us), stretches[-1])
    sizes = recent.mean_sizes(pool)
    refused_slots = recent.crowded_out @ sizes * hold_us / max(recent.span_us, 1)
    peak = recent.peak_occupancy + refused_slots
    reach = peak + _MARGIN * math.sqrt(peak * sizes.max())
    level = math.ceil(pool.capacity / _LEVELS)
    return level * math.ceil(reach / level) if reach < pool.capacity else 0
