"""The exact mean reward per arrival of a dispatcher's policy, and the best that its class has."""

import math

import numpy as np

from admctl.core.jit import Array, kernel
from admsim.papers.dispatch.system import GROUPS, Example, chances_of

_FINEST_STRIDE = 1e-4
_LEAST_GAIN = 1e-12
_NUDGE = 1e-5


def value(example: Example, theta: Array) -> float:
    """Minus infinity for a policy that lets the queue grow without end."""
    chances = chances_of(example, theta)
    loads = example.arrival_rate * chances / example.service_rates
    if example.may_reject:
        admitted, jobs = _one_queue(loads[:, 0], chances[:, 0])
    else:
        admitted, jobs = _many_queues(loads[0], int(example.room))
    return float(example.reward * admitted - example.holding_cost * jobs / example.arrival_rate)


def finite_differences(example: Example, theta: Array) -> Array:
    nudges = _NUDGE * np.eye(len(theta))
    changes = [value(example, theta + nudge) - value(example, theta - nudge) for nudge in nudges]
    return np.array(changes) / (2 * _NUDGE)


def best_value(example: Example) -> float:
    """By compass search, with the servers of one group sharing a preference."""
    free = example.levels if example.may_reject else GROUPS
    moves = np.eye(free).repeat(example.parameters // free, axis=1)
    theta, stride = np.zeros(example.parameters), 1.0
    best = value(example, theta)
    while stride > _FINEST_STRIDE:
        neighbours = theta + stride * np.concatenate([moves, -moves])
        values = [value(example, neighbour) for neighbour in neighbours]
        if max(values) > best + _LEAST_GAIN:
            theta, best = neighbours[np.argmax(values)], max(values)
        else:
            stride /= 2
    return best


def _one_queue(loads: Array, chances: Array) -> tuple[float, float]:
    """The share admitted and the mean queue. From the last level on, the law is geometric."""
    tail = loads[-1]
    if tail >= 1:
        return 0.0, math.inf
    weights, lengths = np.cumprod([1, *loads[:-1]]), np.arange(float(len(loads)))
    weights[-1] /= 1 - tail
    lengths[-1] += tail / (1 - tail)
    return weights @ chances / weights.sum(), weights @ lengths / weights.sum()


def _many_queues(loads: Array, room: int) -> tuple[float, float]:
    """The same two. Loads are scaled to at most 1, so that no weight overflows."""
    totals, scale = np.arange(room + 1), loads.max()
    log_weights = np.log(_buzen(loads / scale, room)) + totals * math.log(scale)
    weights = np.exp(log_weights - log_weights.max())
    return 1 - weights[-1] / weights.sum(), weights @ totals / weights.sum()


@kernel
def _buzen(loads: Array, room: int) -> Array:
    """Buzen's algorithm: for each total of jobs, Σ Π load_i^s_i over the ways to spread them."""
    sums = np.zeros(room + 1)
    sums[0] = 1
    for load in loads:
        for jobs in range(1, room + 1):
            sums[jobs] += load * sums[jobs - 1]
    return sums
