"""A pool and its traffic as a birth-death chain."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from admctl.config import PoolConfig
from admctl.jit import Array, kernel
from admctl.objective import Objective
from admctl.queueing.chain import Solution, solve_chain


class Model:
    """Exact where all classes share a mean hold.

    Otherwise each class is replaced by one with the common hold that offers the same load and
    earns the same per second held. Without a queue, that is still exact for sharing all slots.
    """

    def __init__(
        self,
        pool: PoolConfig,
        arrival_rates: ArrayLike,
        mean_holds: ArrayLike,
        objective: Objective | None = None,
    ) -> None:
        """Rates are per second, by class. Holds are in seconds, by class or one for all."""
        rates = np.asarray(arrival_rates, float)
        holds = np.broadcast_to(np.asarray(mean_holds, float), rates.shape)
        offered = holds[rates > 0] if rates.any() else holds
        self.pool, self.objective = pool, objective or Objective.of(pool)
        self.exact = bool(np.allclose(offered, offered[0], rtol=1e-9, atol=0))
        self.mean_hold = float(rates @ holds / rates.sum() if rates.any() else holds[0])
        self.arrival_rates: Array = rates * holds / self.mean_hold
        self.rewards = np.array(self.objective.rewards) * self.mean_hold / holds
        self.rewards_per_second = np.array(self.objective.rewards_per_second, float)
        self._servers = min(pool.servers or pool.capacity, pool.capacity)

    @cached_property
    def deaths(self) -> Array:
        return np.minimum(np.arange(self.pool.capacity + 1.0), self._servers) / self.mean_hold

    @cached_property
    def stays(self) -> Array:
        """How long a flow admitted at each occupancy expects to hold its slot, waiting included."""
        ahead = np.maximum(np.arange(1.0, self.pool.capacity + 2), self._servers)
        return ahead * (self.mean_hold / self._servers)

    def evaluate(self, limits: Sequence[int] | Array) -> Solution:
        births, earnings = _stairway_rates(
            np.asarray(limits, np.int64),
            self.arrival_rates,
            self.rewards,
            self.rewards_per_second,
            self.stays,
        )
        return solve_chain(births, self.deaths, earnings)

    def evaluate_randomised(self, admit_probabilities: Array) -> Solution:
        """Any policy: the chance of admitting, by class and by occupancy below capacity."""
        rates = np.pad(self.arrival_rates[:, None] * admit_probabilities, ((0, 0), (0, 1)))
        earnings = self.rewards @ rates + self.rewards_per_second @ rates * self.stays
        return solve_chain(rates.sum(axis=0), self.deaths, earnings)

    def reward_rate(self, limits: Sequence[int] | Array) -> float:
        return self.evaluate(limits).reward_rate

    def blocking(self, limits: Sequence[int] | Array) -> list[float]:
        probabilities = self.evaluate(limits).probabilities
        return [min(float(probabilities[limit:].sum()), 1.0) for limit in limits]


@kernel
def _stairway_rates(
    limits: Array, arrival_rates: Array, rewards: Array, rewards_per_second: Array, stays: Array
) -> tuple[Array, Array]:
    """The admitted arrival rate and the earning rate at each occupancy, a stair at a time."""
    births, earnings = np.zeros(len(stays)), np.zeros(len(stays))
    start = 0
    while True:
        stop, rate, per_flow, per_second = len(stays), 0.0, 0.0, 0.0
        for d in range(len(limits)):
            if limits[d] > start:
                stop = min(stop, limits[d])
                rate += arrival_rates[d]
                per_flow += arrival_rates[d] * rewards[d]
                per_second += arrival_rates[d] * rewards_per_second[d]
        if stop == len(stays):
            return births, earnings
        for m in range(start, stop):
            births[m], earnings[m] = rate, per_flow + per_second * stays[m]
        start = stop
