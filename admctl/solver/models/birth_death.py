"""A birth-death chain with rewards: its stationary law, reward rate and the cost of a slot.

In state m the chain goes up at births[m], down at deaths[m], and earns at earnings[m]. With g the
reward rate and Δ(m) the future reward lost by going from m to m + 1,

    g = earnings[m] − births[m]·Δ(m) + deaths[m]·Δ(m − 1).

Each recursion here runs the way that shrinks rounding errors: weights outwards from the likeliest
state, so that none overflows, and Δ inwards towards it.
"""

from typing import NamedTuple

import numpy as np

from admctl.core.jit import Array, kernel

_NEGLIGIBLE = 1e-280  # stops short of subnormal numbers, which are slow


class Solution(NamedTuple):
    reward_rate: float
    probabilities: Array  # of each occupancy, 0 to capacity
    slot_costs: Array  # Δ(m), for m below capacity


@kernel
def _likeliest(births: Array, deaths: Array) -> int:
    likeliest, relative_weight = 0, 1.0
    for m in range(1, len(births)):
        relative_weight *= births[m - 1] / deaths[m]
        if relative_weight > 1:
            likeliest, relative_weight = m, 1.0
        elif relative_weight < _NEGLIGIBLE:
            break
    return likeliest


@kernel
def _solve(births: Array, deaths: Array, earnings: Array) -> tuple[float, Array, Array]:
    capacity, mode = len(births) - 1, _likeliest(births, deaths)
    weights = np.zeros(capacity + 1)
    weights[mode] = total = 1.0
    earned = earnings[mode]
    for direction, stop in ((1, capacity + 1), (-1, -1)):
        for m in range(mode + direction, stop, direction):
            ratio = births[m - 1] / deaths[m] if direction > 0 else deaths[m + 1] / births[m]
            weights[m] = weights[m - direction] * ratio
            total += weights[m]
            earned += weights[m] * earnings[m]
            if weights[m] < _NEGLIGIBLE:
                break
    gain = earned / total

    costs, cost = np.empty(capacity), 0.0
    for m in range(mode):
        costs[m] = cost = (earnings[m] - gain + deaths[m] * cost) / births[m]
    cost = 0.0
    for m in range(capacity, mode, -1):
        costs[m - 1] = cost = (gain - earnings[m] + births[m] * cost) / deaths[m]
    weights *= 1 / total
    return gain, weights, costs


def solve_chain(births: Array, deaths: Array, earnings: Array) -> Solution:
    """Each array has one rate per occupancy, from 0 to capacity."""
    return Solution(*_solve(births, deaths, earnings))
