"""Policies as a run records them, and their exact worth."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from admctl.core.errors import BadRequest
from admctl.core.jit import Array
from admctl.core.policy import Policy
from admctl.events import MICROSECONDS
from admctl.learning.papers.sage.soft_stairway import chances_under
from admctl.solver.models.base import PoolModel
from admctl.solver.models.one_slot import Model


class ChanceTable(Policy, frozen=True, kw_only=True):
    """A table of admission probabilities. Its `limits` are only a summary."""

    admit_probabilities: Array  # by class, and by occupancy below capacity


class ClassCaps(Policy, frozen=True):
    """`limits` bound each class's own count, which the model cannot value."""


def same(one: Policy, other: Policy) -> bool:
    if isinstance(one, ChanceTable) and isinstance(other, ChanceTable):
        return np.array_equal(one.admit_probabilities, other.admit_probabilities)
    return one == other


class Adoption(NamedTuple):
    """A policy, and when it came into force."""

    time_us: int
    arrivals: int
    policy: Policy


def birth_death(model: PoolModel) -> Model:
    """The only model that can value a policy which admits by chance."""
    if not isinstance(model, Model):
        raise BadRequest(
            "A policy that admits by chance can be valued only in a pool of up to a million "
            "slots, with no sizes, min_slots or max_slots."
        )
    return model


def can_value(model: PoolModel, policy: Policy) -> bool:
    by_chance = isinstance(policy, ChanceTable) or policy.is_soft
    return isinstance(model, Model) if by_chance else not isinstance(policy, ClassCaps)


def reward_rate(model: PoolModel, policy: Policy) -> float:
    """Exact, per second, for a policy that reads only occupancy."""
    if isinstance(policy, ChanceTable):
        return birth_death(model).evaluate_randomised(policy.admit_probabilities).reward_rate
    if policy.is_soft:
        chances = chances_under(model.pool, policy)
        return birth_death(model).evaluate_randomised(chances).reward_rate
    return model.reward_rate([round(limit) for limit in policy.limits])


def reward_rates(model: PoolModel, history: Sequence[Adoption]) -> Array:
    """Of each policy in turn. A stairway that comes back is not solved again."""
    known: dict[object, float] = {}
    rates = np.empty(len(history))
    for index, (_, _, policy) in enumerate(history):
        key = index if isinstance(policy, ChanceTable) else policy
        if key not in known:
            known[key] = reward_rate(model, policy)
        rates[index] = known[key]
    return rates


class Worth(NamedTuple):
    final_reward_rate: float
    optimal_reward_rate: float
    regret: float  # the optimum's reward rate less that of the policy in force, over time


def worth(model: PoolModel, history: Sequence[Adoption], end_us: int) -> Worth:
    rates, best = reward_rates(model, history), model.reward_rate(model.optimum())
    times_us = np.minimum([*(adoption.time_us for adoption in history), end_us], end_us)
    return Worth(float(rates[-1]), best, float((best - rates) @ np.diff(times_us)) / MICROSECONDS)
