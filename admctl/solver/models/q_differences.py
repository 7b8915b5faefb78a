"""Integer Gradient Ascent: move limits by whole steps, wherever the Q-difference says it pays.

Admitting class d at occupancy m rather than rejecting it is worth

    rewards[d] + rewards_per_second[d]·stays[m] − slot_costs[m].

A limit rises through states where that is positive and falls through those where it is negative.
Each such move improves the policy, so with exact signs the ascent ends. Under `keep_order`,
neighbours on the same stair also move together, by their rate-weighted sum.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from admctl.config import PoolConfig
from admctl.core.jit import Array, inline, kernel

TIE = 1e-11  # of the terms compared: anything closer is rounding error


class QDifferences(NamedTuple):
    arrival_rates: Array  # by class
    rewards: Array
    rewards_per_second: Array
    stays: Array  # by occupancy
    slot_costs: Array  # NaN where unknown: no limit moves through such a state


def follow_signs(pool: PoolConfig, limits: Sequence[int], signs: QDifferences) -> tuple[int, ...]:
    """One round of the ascent: every move that these Q-differences support."""
    moved = np.array(limits, np.int64)
    lowest, highest = np.array(pool.bounds, np.int64)
    _follow_signs(moved, lowest, highest, pool.keep_order, signs)
    return tuple(moved.tolist())


@kernel
def _follow_signs(
    limits: Array, lowest: Array, highest: Array, keep_order: bool, signs: QDifferences
) -> None:
    count, moving = len(limits), True
    while moving:
        moving = False
        for first in range(count):
            for last in range(first, count if keep_order else first + 1):
                if limits[last] != limits[first]:
                    break
                floor, ceiling = lowest[first], highest[last]
                if keep_order and first > 0:
                    ceiling = min(ceiling, limits[first - 1])
                if keep_order and last + 1 < count:
                    floor = max(floor, limits[last + 1])
                limit = _walk(signs, first, last, limits[first], floor, ceiling)
                moving |= limit != limits[first]
                for d in range(first, last + 1):
                    limits[d] = limit


@inline
def _walk(signs: QDifferences, first: int, last: int, limit: int, floor: int, ceiling: int) -> int:
    """Where the signs lead the shared limit of the classes `first` to `last`."""
    rate = per_flow = per_second = 0.0
    for d in range(first, last + 1):
        # A class that has not been seen still has a sign of its own.
        weight = signs.arrival_rates[d] if last > first else 1.0
        rate += weight
        per_flow += weight * signs.rewards[d]
        per_second += weight * signs.rewards_per_second[d]
    while limit < ceiling and _sign(signs, rate, per_flow, per_second, limit) > 0:
        limit += 1
    while limit > floor and _sign(signs, rate, per_flow, per_second, limit - 1) < 0:
        limit -= 1
    return limit


@inline
def _sign(signs: QDifferences, rate: float, per_flow: float, per_second: float, m: int) -> int:
    for_stay, cost = per_second * signs.stays[m], rate * signs.slot_costs[m]
    difference = per_flow + for_stay - cost
    tie = TIE * (abs(per_flow) + abs(for_stay) + abs(cost))
    return 1 if difference > tie else -1 if difference < -tie else 0
