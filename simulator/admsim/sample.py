"""A long seeded sample of a scenario's traffic. It stands in for the model where flows may wait.

Each candidate stairway then costs a whole replay. So the search proper runs on the sample's first
flows, and only the stairways near its answer are tried on all of them.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np

from admctl.config import PoolConfig
from admctl.core.errors import BadRequest
from admctl.core.jit import Array
from admctl.core.objective import Objective, Scores
from admctl.events import MICROSECONDS
from admctl.solver.search import Space, alone_and_with_later, best_first
from admsim.hindsight import Hindsight
from admsim.scenario import Scenario

_FEWEST_ARRIVALS, _MOST_ARRIVALS = 200_000, 2_000_000
_FIRST_FLOWS = 40_000
_REFUSALS_TO_SEE = 20  # of a class that is just at its target


def enough_arrivals(scenario: Scenario, fewest: int, most: int) -> int:
    """Enough to see some refusals of the class with the strictest target."""
    rates = scenario.arrival_rates
    needed = (
        _REFUSALS_TO_SEE / each.max_blocking * sum(rates) / rate
        for each, rate in zip(scenario.pool.classes, rates, strict=True)
        if each.max_blocking and rate
    )
    return round(min(max([fewest, *needed]), most))


class Sample:
    def __init__(self, scenario: Scenario, arrivals: int | None = None, seed: int = 0) -> None:
        arrivals = arrivals or enough_arrivals(scenario, _FEWEST_ARRIVALS, _MOST_ARRIVALS)
        self._traffic, self._seed, self.flows = (
            scenario.traffic,
            seed,
            scenario.flows(arrivals, seed),
        )
        if not len(self.flows):
            raise BadRequest(f"{scenario.source} offers no flows before its schedules end.")
        self.seconds = max(int(self.flows.start_us[-1]), 1) / MICROSECONDS
        counts = np.bincount(self.flows.position, minlength=len(scenario.traffic))
        self.arrival_rates: list[float] = (counts / self.seconds).tolist()
        self.first, self.whole = self._in_hindsight(scenario.pool)

    def judge_of(self, pool: PoolConfig) -> "SampleJudge":
        """Of any pool with the same classes."""
        return SampleJudge(pool, *self._in_hindsight(pool), self.seconds)

    def at(self, pool: PoolConfig) -> "SampleJudge":
        """The same, for sizing."""
        return SampleJudge(pool, self.first.at(pool), self.whole.at(pool), self.seconds)

    def _in_hindsight(self, pool: PoolConfig) -> tuple[Hindsight, Hindsight]:
        of = partial(Hindsight, pool, traffic=self._traffic, seed=self._seed)
        return of(self.flows[:_FIRST_FLOWS]), of(self.flows)


class SampleJudge:
    def __init__(
        self, pool: PoolConfig, first: Hindsight, whole: Hindsight, seconds: float
    ) -> None:
        self.objective = whole.objective
        self._pool, self._first, self._whole, self._seconds = pool, first, whole, seconds
        self._known: dict[tuple[int, ...], Scores] = {}

    def scores(self, stairways: Array) -> Scores:
        """As a model's, with the reward per second."""
        keys = list(map(tuple, stairways.tolist()))
        for key in set(keys) - self._known.keys():
            self._known[key] = self._whole.scores(np.array([key]))
        rewards, *shares = map(
            np.concatenate, zip(*(self._known[key] for key in keys), strict=True)
        )
        return Scores(rewards / self._seconds, *shares)

    def reward_rate(self, limits: Sequence[int]) -> float:
        return float(self.scores(np.array([limits])).reward[0])

    def optimum(self, start: Sequence[int] | None = None) -> tuple[int, ...]:
        """The answer on the first flows, moved a flow's size at a time for as long as it helps."""
        space = Space.of(self._pool)
        directions = alone_and_with_later(len(space.lowest))
        steps = np.array([sign * size for size in {1, *self._pool.sizes} for sign in (1, -1)])
        steps = steps.reshape(-1, 1, 1)
        objective: Objective | None = self.objective
        points = np.array([space.highest, start or space.highest, self._first.optimum(start)])
        while objective:
            reward, _, counted = self.scores(points)
            best = best_first(objective.merits(reward, counted))[0]
            point = points[best]
            near = space.inside(point + steps * directions, steps > 0).reshape(-1, len(point))
            if np.array_equal(points, points := np.vstack([point, near])):
                objective = objective.eased(counted[best])
        return tuple(point.tolist())
