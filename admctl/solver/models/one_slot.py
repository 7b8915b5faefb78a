"""A pool whose flows take one slot each, as a birth-death chain."""

from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from admctl.config import PoolConfig
from admctl.core.jit import Array, kernel
from admctl.core.objective import Objective, Scores
from admctl.core.policy import Policy
from admctl.solver.models.base import UNEQUAL_HOLDS, Demand, Limits, PoolModel
from admctl.solver.models.birth_death import Solution, solve_chain
from admctl.solver.models.kaufman_roberts import refused_shares
from admctl.solver.models.q_differences import TIE, QDifferences, follow_signs

_MOST_ROUNDS = 200
# These bound the time spent looking for other peaks.
_MOST_JUMPS = 64
_MOST_STATES_JUMPED = 500_000  # jumps times capacity


class Model(PoolModel):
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
        quick: bool = False,
    ) -> None:
        """Rates are per second, by class. Holds are in seconds, by class or one for all."""
        super().__init__(pool, Demand.of(pool, arrival_rates, mean_holds, 1), objective, quick)
        rates, holds = self.demand.arrival_rates, self.demand.mean_holds
        self.mean_hold = float(rates @ holds / rates.sum() if rates.any() else holds[0])
        self.arrival_rates: Array = rates * holds / self.mean_hold
        self.rewards = np.array(self.objective.rewards) * self.mean_hold / holds
        self.rewards_per_second = np.array(self.objective.rewards_per_second, float)
        self._servers = pool.service_capacity

    @property
    def approximations(self) -> list[str]:
        return [UNEQUAL_HOLDS] if self.demand.holds_differ else []

    @cached_property
    def deaths(self) -> Array:
        return np.minimum(np.arange(self.pool.capacity + 1.0), self._servers) / self.mean_hold

    @cached_property
    def stays(self) -> Array:
        """How long a flow admitted at each occupancy expects to hold its slot, waiting included."""
        ahead = np.maximum(np.arange(1.0, self.pool.capacity + 2), self._servers)
        return ahead * (self.mean_hold / self._servers)

    def evaluate(self, limits: Limits) -> Solution:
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

    def reward_rate(self, limits: Limits) -> float:
        return self.evaluate(limits).reward_rate

    def scores(self, stairways: Array) -> Scores:
        stairways = stairways.astype(np.int64)
        if not self.pool.is_queue:
            erlangs = np.tile(self.demand.erlangs, (len(stairways), 1))
            blocking = refused_shares(erlangs, self.demand.sizes, stairways, 0)
            return self._scores_from_blocking(blocking)
        rewards, blocking = np.empty(len(stairways)), np.empty(stairways.shape)
        for row, limits in enumerate(stairways):
            rewards[row], probabilities, _ = self.evaluate(limits)
            blocking[row] = [min(probabilities[limit:].sum(), 1.0) for limit in limits]
        return Scores(rewards, blocking, blocking)

    def optimum(self, start: Limits | None = None) -> tuple[int, ...]:
        """By IGA on exact signs; and then by a search, if that stairway misses a target."""
        best = self._highest_peak(self.pool.bounds.highest if start is None else tuple(start))
        if self.objective.targeted and self.objective.missed(self.blocking(best)):
            visited = self.pool.capacity ** (1 if self.pool.is_queue else 0.5)
            return self._search([best, start], (100 + 16 * visited) * len(best))
        return best

    def _highest_peak(self, limits: tuple[int, ...]) -> tuple[int, ...]:
        best = self._nearest_peak(limits)
        while self._may_have_other_peaks:
            peaks = map(self._nearest_peak, _jumps(self.pool, best))
            rival, rate = max(peaks, key=self.reward_rate, default=best), self.reward_rate(best)
            if self.reward_rate(rival) <= rate + TIE * abs(rate):
                break
            best = rival
        return best

    def _nearest_peak(self, limits: tuple[int, ...]) -> tuple[int, ...]:
        earnings = self.arrival_rates, self.rewards, self.rewards_per_second, self.stays
        for _ in range(_MOST_ROUNDS):
            signs = QDifferences(*earnings, self.evaluate(limits).slot_costs)
            before, limits = limits, follow_signs(self.pool, limits, signs)
            if limits == before:
                break
        return limits

    @property
    def _may_have_other_peaks(self) -> bool:
        """There is one peak as long as admitting only gets worse as the pool fills.

        It may not, past the cap on a valuable class, or in a queue that pays for waiting.
        """
        pays_for_waiting = self.pool.is_queue and (self.rewards_per_second > 0).any()
        return bool(pays_for_waiting) or len(set(self.pool.bounds.highest)) > 1


def _jumps(pool: PoolConfig, limits: tuple[int, ...]) -> list[tuple[int, ...]]:
    """The stairways with one class moved to a cap or to its floor."""
    jumps = [pool.bounds.highest, pool.bounds.lowest]
    for position, floor in enumerate(pool.bounds.lowest):
        for limit in sorted({floor, *pool.bounds.highest}):
            jumps.append((*limits[:position], limit, *limits[position + 1 :]))
    distinct = dict.fromkeys(Policy(jump).clamped(pool) for jump in jumps)
    distinct.pop(limits, None)
    return list(distinct)[: min(_MOST_STATES_JUMPED // pool.capacity, _MOST_JUMPS)]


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
