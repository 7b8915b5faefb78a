"""Policies as a run records them, and their exact worth."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from admctl.events import MICROSECONDS
from admctl.jit import Array
from admctl.learning.sage.soft_stairway import admit_probabilities
from admctl.queueing.ascent import optimum
from admctl.queueing.model import Model


class Policy(NamedTuple):
    """A stairway, hard or soft, unless one of the last two fields says otherwise."""

    limits: tuple[float, ...]  # in class order; for other policies, what best sums them up
    softness: float = 0.0
    admit_probabilities: Array | None = None  # by class, and by occupancy below capacity
    by_occupancy: bool = True  # False where it reads more, which the model cannot value

    def same_as(self, other: "Policy") -> bool:
        mine, theirs = self.admit_probabilities, other.admit_probabilities
        same_table = mine is theirs or np.array_equal(np.asarray(mine), np.asarray(theirs))
        return self.limits == other.limits and self.softness == other.softness and same_table


class Adoption(NamedTuple):
    """A policy, and when it came into force."""

    time_us: int
    arrivals: int
    policy: Policy


def reward_rate(model: Model, policy: Policy) -> float:
    """Exact, per second, for a policy that is `by_occupancy`."""
    if policy.admit_probabilities is not None:
        return model.evaluate_randomised(policy.admit_probabilities).reward_rate
    if policy.softness:
        limits, occupancies = np.array(policy.limits), np.arange(model.pool.capacity)
        chances = admit_probabilities(model.pool, limits, policy.softness, occupancies)
        return model.evaluate_randomised(chances.T).reward_rate
    return model.reward_rate([round(limit) for limit in policy.limits])


def reward_rates(model: Model, history: Sequence[Adoption]) -> Array:
    """Of each policy in turn. A stairway that comes back is not solved again."""
    known: dict[object, float] = {}
    rates = np.empty(len(history))
    for index, (_, _, policy) in enumerate(history):
        key = policy if policy.admit_probabilities is None else index
        if key not in known:
            known[key] = reward_rate(model, policy)
        rates[index] = known[key]
    return rates


class Worth(NamedTuple):
    final_reward_rate: float
    optimal_reward_rate: float
    regret: float  # the optimum's reward rate less that of the policy in force, over time


def worth(model: Model, history: Sequence[Adoption], end_us: int) -> Worth:
    rates, best = reward_rates(model, history), model.reward_rate(optimum(model))
    times_us = np.minimum([*(adoption.time_us for adoption in history), end_us], end_us)
    return Worth(float(rates[-1]), best, float((best - rates) @ np.diff(times_us)) / MICROSECONDS)
