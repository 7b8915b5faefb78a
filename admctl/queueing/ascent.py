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
from admctl.jit import Array, inline, kernel
from admctl.policy import Policy
from admctl.queueing.model import Model

_TIE = 1e-11  # of the terms compared: anything closer is rounding error
_MOST_ROUNDS = 200
# These bound the time spent looking for other peaks.
_MOST_JUMPS = 64
_MOST_STATES_JUMPED = 500_000  # jumps times capacity


class QDifferences(NamedTuple):
    arrival_rates: Array  # by class
    rewards: Array
    rewards_per_second: Array
    stays: Array  # by occupancy
    slot_costs: Array  # NaN where unknown: no limit moves through such a state


def ascend(pool: PoolConfig, limits: Sequence[int], signs: QDifferences) -> tuple[int, ...]:
    """One round of the ascent: every move that these Q-differences support."""
    moved = np.array(limits, np.int64)
    lowest, highest = np.array(pool.bounds, np.int64)
    _ascend(moved, lowest, highest, pool.keep_order, signs)
    return tuple(moved.tolist())


def exact_signs(model: Model, limits: Sequence[int]) -> QDifferences:
    costs = model.evaluate(limits).slot_costs
    return QDifferences(
        model.arrival_rates, model.rewards, model.rewards_per_second, model.stays, costs
    )


def climb(model: Model, limits: Sequence[int]) -> tuple[int, ...]:
    """Ascend with the model's exact signs to the best stairway within the pool's bounds."""
    best = _nearest_peak(model, tuple(limits))
    while _may_have_other_peaks(model):
        peaks = (_nearest_peak(model, start) for start in _jumps(model.pool, best))
        rival = max(peaks, key=model.reward_rate, default=best)
        rate = model.reward_rate(best)
        if model.reward_rate(rival) <= rate + _TIE * abs(rate):
            break
        best = rival
    return best


def optimum(model: Model) -> tuple[int, ...]:
    return climb(model, model.pool.bounds.highest)


def _nearest_peak(model: Model, limits: tuple[int, ...]) -> tuple[int, ...]:
    for _ in range(_MOST_ROUNDS):
        before, limits = limits, ascend(model.pool, limits, exact_signs(model, limits))
        if limits == before:
            break
    return limits


def _may_have_other_peaks(model: Model) -> bool:
    """There is one peak as long as admitting only gets worse as the pool fills.

    It may not, past the cap on a valuable class, or in a queue that pays for waiting.
    """
    pays_for_waiting = model.pool.servers and (model.rewards_per_second > 0).any()
    return bool(pays_for_waiting) or len(set(model.pool.bounds.highest)) > 1


def _jumps(pool: PoolConfig, limits: tuple[int, ...]) -> list[tuple[int, ...]]:
    """The stairways with one class moved to a cap or to its floor."""
    jumps = [pool.bounds.highest, pool.bounds.lowest]
    for position, floor in enumerate(pool.bounds.lowest):
        for limit in sorted({floor, *pool.bounds.highest}):
            jumps.append((*limits[:position], limit, *limits[position + 1 :]))
    distinct = dict.fromkeys(Policy(tuple(jump)).clamped(pool) for jump in jumps)
    distinct.pop(limits, None)
    return list(distinct)[: min(_MOST_STATES_JUMPED // pool.capacity, _MOST_JUMPS)]


@kernel
def _ascend(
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
    tie = _TIE * (abs(per_flow) + abs(for_stay) + abs(cost))
    return 1 if difference > tie else -1 if difference < -tie else 0
