"""The IGA slides to the letter, for comparing their estimators and steps.

θ[m] is how many classes are admitted at occupancy m; a fraction admits the next class by chance.
Each iteration runs one episode of fixed length, estimates Q(m, d, admit) − Q(m, d, reject) from
windows of earned reward, and moves θ. Rewards are per flow, and the pool has no bounds.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from admctl.config import PoolConfig
from admctl.core.jit import Array
from admctl.learning.papers.window import following_sums
from admctl.solver.models.one_slot import Model
from admsim.gateway.agents import Agent
from admsim.gateway.loop import Loop
from admsim.papers.baselines import tabular
from admsim.papers.baselines.table import Tuning, new_table

_WINDOW_PER_SLOT = 2


class Windows(NamedTuple):
    """Decisions, each with the reward of the window that follows it."""

    occupancies: Array
    positions: Array
    admitted: Array
    following: Array


def naive(windows: Windows, rewards: Array, capacity: int) -> Array:
    """Q-differences by class and occupancy, each from its own state's two actions alone."""
    shape = (2, len(rewards), capacity + 1)
    keys = np.ravel_multi_index((windows.admitted, windows.positions, windows.occupancies), shape)
    rejected, admitted = _means(keys, windows.following, math.prod(shape)).reshape(shape)
    return np.nan_to_num(rewards[:, None] + admitted - rejected)[:, :capacity]


def smart(windows: Windows, rewards: Array, capacity: int) -> Array:
    """The same, pooling all decisions that leave one occupancy. It needs no change of policy."""
    after = windows.occupancies + windows.admitted
    costs = -np.diff(_means(after, windows.following, capacity + 1))
    seen = np.flatnonzero(~np.isnan(costs))
    nearest = np.interp(np.arange(capacity), seen, costs[seen]) if len(seen) else np.zeros(capacity)
    return rewards[:, None] - nearest


def _means(keys: Array, values: Array, size: int) -> Array:
    counts = np.bincount(keys, minlength=size)
    return np.bincount(keys, values, size) / np.where(counts, counts, np.nan)


def integer_step(theta: Array, differences: Array) -> Array:
    """Admit one class more, or one fewer, wherever the Q-difference on that side says so."""
    padded, m = np.pad(differences, ((1, 1), (0, 0))), np.arange(len(theta))
    whole = theta.astype(int)
    return _stairway(theta + (padded[whole + 1, m] > 0) - (padded[whole, m] < 0))


def fractional_step(theta: Array, differences: Array, windows: Windows, step: float) -> Array:
    """Plain gradient ascent: ∂ρ/∂θ[m] = p(m, ⌊θ[m]⌋) · the Q-difference there."""
    count, m = len(differences), np.arange(len(theta))
    marginal = np.minimum(theta.astype(int), count - 1)
    visits = np.zeros((count, len(theta) + 1))
    np.add.at(visits, (windows.positions, windows.occupancies), 1 / len(windows.positions))
    return _stairway(np.clip(theta + step * (visits[:, :-1] * differences)[marginal, m], 0, count))


def _stairway(theta: Array) -> Array:
    return np.sort(theta)[::-1]


def admit_probabilities(theta: Array, class_count: int) -> Array:
    return np.clip(theta - np.arange(class_count)[:, None], 0, 1)


def exact_ascent(model: Model) -> list[Array]:
    """Each θ that whole steps pass through when their signs are exact."""
    thetas = [np.ones(model.pool.capacity)]
    while True:
        policy = admit_probabilities(thetas[-1], len(model.rewards))
        differences = model.rewards[:, None] - model.evaluate_randomised(policy).slot_costs
        theta = integer_step(thetas[-1], differences)
        if any(np.array_equal(theta, earlier) for earlier in thetas):
            return thetas
        thetas.append(theta)


class Variant(NamedTuple):
    estimator: Callable[[Windows, Array, int], Array] = smart
    flips: float = 0.0  # the share of decisions reversed, so that both actions are seen
    step: float | None = None  # for plain gradient ascent; None takes whole steps


class Ascent:
    """Starts by admitting the top class alone, and keeps each θ that it passes through."""

    def __init__(self, pool: PoolConfig, variant: Variant, episode_length: int, seed: int) -> None:
        self.thetas = [np.ones(pool.capacity)]
        self._variant = variant
        self._table = new_table(pool, Tuning(0), episode_length, seed)
        self._enforce()

    @property
    def agent(self) -> Agent:
        return Agent(self._play, lambda: tabular.policy(self._table), learns=False)

    def _play(self, loop: Loop) -> None:
        episode_end = len(self.thetas) * len(self._table.trail)
        loop.turn["pause_at_arrivals"] = episode_end
        tabular.play(loop, self._table, tabular.NO_UPDATES)
        if self._table.tally["decisions"][0] == episode_end:
            self.thetas.append(self._next_theta())
            self._enforce()

    def _next_theta(self) -> Array:
        theta, trail, rewards = self.thetas[-1], self._table.trail, self._table.rewards
        earned = rewards[trail["position"]] * trail["admitted"]
        following = following_sums(earned, _WINDOW_PER_SLOT * len(theta))
        first = trail[: len(following)]
        windows = Windows(first["occupancy"], first["position"], first["admitted"], following)
        differences = self._variant.estimator(windows, rewards, len(theta))
        if self._variant.step is None:
            return integer_step(theta, differences)
        return fractional_step(theta, differences, windows, self._variant.step)

    def _enforce(self) -> None:
        chances = admit_probabilities(self.thetas[-1], len(self._table.rewards)).T
        self._table.cells["chance"][:-1] = chances + self._variant.flips * (1 - 2 * chances)
