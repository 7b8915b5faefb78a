"""The whole Markov chain of a small pool: a state is how many flows of each kind are live.

It is exact for any sizes, exponential holds of any means, and `min_slots` and `max_slots`. States
are listed with the most numerous kind outermost, so transitions lie in a narrow band. The law then
comes from Grassmann, Taksar and Heyman's elimination, which never subtracts.
"""

import numpy as np

from admctl.config import PoolConfig
from admctl.core.jit import Array, kernel
from admctl.core.objective import Objective, Scores
from admctl.core.rule import ADMITS, UNBOUNDED, refusal
from admctl.events import Cause
from admctl.solver.models.base import Demand, Limits, PoolModel
from admctl.solver.models.sized import SizedModel

_MOST_STATES = 20_000
_MOST_WORK = 2e8  # multiplications, to solve the chain once
_AT_ONCE = 8  # multiplications, in vector lanes
_HUGE = 1e100


class WholeChain(PoolModel):
    def __init__(
        self, pool: PoolConfig, demand: Demand, objective: Objective | None, counts: Array
    ) -> None:
        """`counts` has a row for each state, in order, and a column for each kind of flow."""
        super().__init__(pool, demand, objective)
        numbers = {state: number for number, state in enumerate(map(tuple, counts.tolist()))}
        one_more = (counts[:, None] + np.eye(counts.shape[1], dtype=int)).tolist()
        self._counts, self._sizes = counts, demand.sizes.astype(np.int64)
        self._ups = np.array([[numbers.get(tuple(up), 0) for up in ups] for ups in one_more])
        self._band = _band(counts)

    @classmethod
    def if_small(
        cls, pool: PoolConfig, demand: Demand, objective: Objective | None = None
    ) -> "WholeChain | None":
        if (demand.sizes % 1).any():
            return None
        counts = _states(pool, demand)
        if counts is None or _work(counts) > _MOST_WORK:
            return None
        return cls(pool, demand, objective, counts)

    @property
    def approximations(self) -> list[str]:
        return []

    def optimum(self, start: Limits | None = None) -> tuple[int, ...]:
        guess = SizedModel(self.pool, self.demand, self.objective).optimum(start)
        return self._search(
            [guess, start], 1e5 + _work(self._counts) / _AT_ONCE, self.demand.common_size
        )

    def scores(self, stairways: Array) -> Scores:
        by_cause = [self._shares_by_cause(limits) for limits in stairways.astype(np.int64)]
        return self._scores_from(np.array(by_cause))

    def _shares_by_cause(self, limits: Array) -> Array:
        demand, bounds = self.demand, np.array(self.pool.class_bounds)
        positions = demand.positions.astype(np.int64)
        causes = _causes(self._counts, self._sizes, positions, self.pool.capacity, limits, bounds)
        rising = (causes == ADMITS) * demand.arrival_rates
        law = _law(self._ups, rising, self._counts / demand.mean_holds, self._band)
        return np.array([np.bincount(each, law, len(Cause)) for each in causes.T])


def _states(pool: PoolConfig, demand: Demand) -> Array | None:
    """None if there are too many."""
    sizes = demand.sizes.astype(np.int64)
    max_slots = np.array(pool.class_bounds)[demand.positions, 1]
    most = np.minimum(max_slots, pool.capacity) // sizes * (demand.arrival_rates > 0)
    counts = np.zeros((1, len(sizes)), np.int64)
    for kind in np.argsort(-most):
        choices = np.minimum((pool.capacity - counts @ sizes) // sizes[kind], most[kind]) + 1
        if choices.sum() > _MOST_STATES:
            return None
        counts = counts.repeat(choices, axis=0)
        counts[:, kind] = np.arange(len(counts)) - (choices.cumsum() - choices).repeat(choices)
    return counts


def _band(counts: Array) -> int:
    """The longest way to a state with one more flow: past all that have none of the outermost."""
    return int((counts[:, counts[-1].argmax()] == 0).sum())


def _work(counts: Array) -> int:
    return len(counts) * (_band(counts) + 10) ** 2


@kernel
def _causes(
    counts: Array, sizes: Array, positions: Array, capacity: int, limits: Array, bounds: Array
) -> Array:
    """What the rule says to each kind of flow in each state."""
    causes, held = np.empty(counts.shape, np.int64), np.zeros(len(limits), np.int64)
    for state in range(len(counts)):
        held[:], occupancy, unused = 0, 0, 0
        for kind in range(len(sizes)):
            held[positions[kind]] += counts[state, kind] * sizes[kind]
        for position in range(len(held)):
            occupancy += held[position]
            unused += max(bounds[position, 0] - held[position], 0)
        for kind, own in enumerate(positions):
            least, most = bounds[own, 0], bounds[own, 1]
            promised = unused - max(least - held[own], 0)
            causes[state, kind] = refusal(
                sizes[kind], occupancy, capacity, limits[own],
                held[own], least, most, promised,
                0, UNBOUNDED, 0,
            )  # fmt: skip
    return causes


@kernel
def _law(ups: Array, rising: Array, falling: Array, band: int) -> Array:
    """Each array is by state and kind: where one more flow leads (or 0), and the rates each way."""
    count = len(ups)
    rates = np.zeros((count, 2 * band + 1))  # from i to j is rates[i, j − i + band]
    for state in range(count):
        for kind, up in enumerate(ups[state]):
            if up:
                rates[state, up - state + band] = rising[state, kind]
                rates[up, state - up + band] = falling[up, kind]

    # Take the states away from the last, and pass on the paths that led through each.
    leaving = np.ones(count)
    for state in range(count - 1, 0, -1):
        width = min(band, state)
        onward = rates[state, band - width : band]
        leaving[state] = onward.sum()
        for back in range(1, width + 1):
            share = rates[state - back, band + back] / leaving[state]
            if share > 0:
                row = rates[state - back, band + back - width : band + back]
                for at in range(width):
                    row[at] += share * onward[at]

    law = np.zeros(count)
    law[0] = 1.0
    for state in range(1, count):
        for back in range(1, min(band, state) + 1):
            law[state] += law[state - back] * rates[state - back, band + back] / leaving[state]
        if law[state] > _HUGE:
            law /= _HUGE
    return law / law.sum()
