"""What every model of a pool is given, and what it answers. Arrivals are always Poisson."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from admctl.config import PoolConfig
from admctl.core.jit import Array
from admctl.core.objective import Objective, Scores, counted_blocking
from admctl.events import Cause
from admctl.solver.search import Search, Space

Limits = Sequence[int] | Array

UNEQUAL_HOLDS = "mean holds that differ by class"

# A search's budget: arithmetic steps in all, and candidates.
_MOST_WORK, _MOST_CANDIDATES = 1e9, 20_000
_QUICK_WORK, _QUICK_CANDIDATES = 3e5, 150


class Demand(NamedTuple):
    """The traffic offered, a row for each kind of flow. A class may have several kinds."""

    positions: Array
    arrival_rates: Array  # per second
    mean_holds: Array  # in seconds
    sizes: Array  # in slots; a mean need not be whole

    @classmethod
    def of(
        cls,
        pool: PoolConfig,
        arrival_rates: ArrayLike,
        mean_holds: ArrayLike,
        sizes: ArrayLike | None = None,
        positions: ArrayLike | None = None,
    ) -> "Demand":
        """By default a row for each class, with the size that the class is given."""
        positions = np.arange(len(pool.classes)) if positions is None else np.asarray(positions)
        if sizes is None:
            sizes = np.take(pool.sizes, positions)
        columns = (arrival_rates, mean_holds, sizes)
        return cls(positions, *(np.full(len(positions), each, float) for each in columns))

    @property
    def erlangs(self) -> Array:
        """How many flows would be live, on average, if none were refused."""
        return self.arrival_rates * self.mean_holds

    @property
    def common_size(self) -> int:
        """The largest number of slots that divides every size."""
        return 1 if (self.sizes % 1).any() else int(np.gcd.reduce(self.sizes.astype(np.int64)))

    @property
    def holds_differ(self) -> bool:
        offered = self.mean_holds[self.arrival_rates > 0]
        return not np.allclose(offered, offered[:1], rtol=1e-9, atol=0)


class PoolModel(ABC):
    def __init__(
        self, pool: PoolConfig, demand: Demand, objective: Objective | None, quick: bool = False
    ) -> None:
        """A `quick` model gives up some precision for time."""
        self._quick = quick
        self.pool, self.demand, self.objective = pool, demand, objective or Objective.of(pool)

    @property
    @abstractmethod
    def approximations(self) -> list[str]:
        """What the pool or its demand has that this model only approximates."""

    @abstractmethod
    def scores(self, stairways: Array) -> Scores:
        """For each row of limits, with the reward per second."""

    @abstractmethod
    def optimum(self, start: Limits | None = None) -> tuple[int, ...]:
        """The best stairway by the objective, within the pool's bounds. `start` is a good guess."""

    def reward_rate(self, limits: Limits) -> float:
        return float(self.scores(np.array([limits])).reward[0])

    def blocking(self, limits: Limits) -> list[float]:
        return self.scores(np.array([limits])).blocking[0].tolist()

    def _scores_from(self, by_cause: Array) -> Scores:
        """From the share of flows, by stairway, kind and `Cause`."""
        demand = self.demand
        worth = self.objective.worth(demand.positions, demand.mean_holds, demand.sizes)
        # Rounding keeps a search from chasing the last bits.
        admitted = np.round(by_cause[..., Cause.NONE], 13)
        by_class = self._shares_of_class @ by_cause
        blocking = np.delete(by_class, Cause.NONE, axis=-1).sum(axis=-1)
        reward = admitted @ (demand.arrival_rates * worth)
        counted = counted_blocking(self._judged_shares @ by_cause)
        return Scores(reward, np.minimum(blocking, 1), counted)

    def _scores_from_blocking(self, crowded: Array, capped: Array | float = 0.0) -> Scores:
        """From the shares refused for want of room and for `max_slots`, by stairway and kind."""
        by_cause = np.zeros((*crowded.shape, len(Cause)))
        by_cause[..., Cause.LIMIT], by_cause[..., Cause.MAX_SLOTS] = crowded, capped
        by_cause[..., Cause.NONE] = 1 - crowded - capped
        return self._scores_from(by_cause)

    @cached_property
    def _shares_of_class(self) -> Array:
        """By class and kind. A class that has not been seen is still told what it would meet."""
        member = np.arange(len(self.pool.classes))[:, None] == self.demand.positions
        rates = member * np.maximum(self.demand.arrival_rates, 1e-100)
        return rates / np.maximum(rates.sum(axis=1, keepdims=True), 1e-100)

    @cached_property
    def _judged_shares(self) -> Array:
        oversized = self.objective.is_oversized(self.demand.positions, self.demand.sizes)
        return self._shares_of_class * ~oversized

    def _search(
        self, starts: Sequence[Limits | None], work: float, unit: int = 1
    ) -> tuple[int, ...]:
        """`work` is about how many arithmetic steps one stairway takes to score."""
        budget = min(_MOST_WORK / work, _MOST_CANDIDATES)
        if self._quick:
            budget = min(_QUICK_WORK / work, _QUICK_CANDIDATES)
        search = Search(Space.of(self.pool, unit), self.objective, self.scores)
        return search.run([each for each in starts if each is not None], int(budget))
