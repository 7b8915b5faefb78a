"""A pool of any capacity, with sizes and classes' own bounds, by the recursion.

Slots are counted in cells, as large as they can be without changing the answer. Where that would
leave too many, they are made larger: up to a fraction of the usual size, and beyond it only for
so many flows that chance hardly matters.

`min_slots` and `max_slots` split a class's arrivals three ways: those within its guarantee, which
no limit stops; those over its cap, which never get in; and the rest. The shares come from a chain
of the class's own count, and that chain from the pool's blocking, so the two are solved in turn.
"""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from admctl.config import PoolConfig
from admctl.core.jit import Array
from admctl.core.objective import Objective, Scores
from admctl.core.rule import UNBOUNDED
from admctl.solver.models.base import UNEQUAL_HOLDS, Demand, Limits, PoolModel
from admctl.solver.models.kaufman_roberts import reach, refused_shares

_MOST_TURNS = 10  # between the pool's recursion and the classes' own chains
_SETTLED = 1e-4  # of a blocking


class _Grid(NamedTuple):
    affordable: int  # cells that may be visited before any precision is given up
    per_flow: int  # the fewest cells that a flow of the usual size should span
    most_visited: int  # however fine a cell that asks for
    most_in_use: int


_FINE = _Grid(1 << 16, 16, 1 << 18, 1 << 24)
_WITH_BOUNDS = _Grid(1 << 11, 16, 1 << 14, 1 << 20)  # solved in turns, and no more exact for more
_COARSE = _Grid(1 << 8, 4, 1 << 13, 1 << 17)


class SizedModel(PoolModel):
    def __init__(
        self,
        pool: PoolConfig,
        demand: Demand,
        objective: Objective | None = None,
        quick: bool = False,
    ) -> None:
        super().__init__(pool, demand, objective, quick)
        self._min_slots, self._max_slots = np.array(pool.class_bounds)[:, :2].T
        bounded = (self._min_slots > 0) | (self._max_slots < pool.capacity)
        self._bounded = np.flatnonzero(bounded).tolist()
        self._grid = _COARSE if quick else _WITH_BOUNDS if self._bounded else _FINE

    @property
    def approximations(self) -> list[str]:
        sizes = self.demand.sizes[self.demand.arrival_rates > 0]
        found = {
            "flows of unequal size": len(set(sizes)) > 1 or (sizes % 1).any(),
            UNEQUAL_HOLDS: self.demand.holds_differ,
            "min_slots or max_slots": len(self._bounded),
            "a pool this large": self._cell > self.demand.common_size,
        }
        return [feature for feature, present in found.items() if present]

    def optimum(self, start: Limits | None = None) -> tuple[int, ...]:
        cells = min(max(self._width / self._cell, self._grid.affordable), self._in_use / self._cell)
        turns = _MOST_TURNS if len(self._bounded) else 1
        return self._search([start], (100 + 4 * cells) * len(self.demand.sizes) * turns, self._cell)

    def scores(self, stairways: Array) -> Scores:
        if len(self._bounded):
            return self._scores_within_bounds(stairways)
        limits = stairways[:, self.demand.positions]
        blocking = self._refused(np.tile(self.demand.erlangs, (len(limits), 1)), limits)
        return self._scores_from_blocking(blocking)

    @cached_property
    def _in_use(self) -> float:
        return min(float(self.demand.erlangs @ self.demand.sizes), self.pool.capacity)

    @cached_property
    def _width(self) -> float:
        """How many slots the recursion visits, at most."""
        largest = self.demand.sizes[self.demand.erlangs > 0].max(initial=1)
        return min(2 * reach(self._in_use, largest), self.pool.capacity)

    @cached_property
    def _cell(self) -> int:
        demand, grid, common = self.demand, self._grid, self.demand.common_size
        loads = demand.erlangs * demand.sizes
        usual_size = loads @ demand.sizes / max(loads.sum(), 1e-100)
        wanted = min(self._width / grid.affordable, usual_size / grid.per_flow)
        needed = max(self._width / grid.most_visited, self._in_use / grid.most_in_use)
        return common * max(int(wanted / common), math.ceil(needed / common), 1)

    def _refused(self, erlangs: Array, limits: Array) -> Array:
        """The columns are the demand's kinds, once or more."""
        sizes = np.resize(self.demand.sizes, limits.shape[1]) / self._cell
        cells = np.ascontiguousarray(limits // self._cell, np.int64)
        return refused_shares(erlangs, sizes, cells, self._grid.affordable)

    def _scores_within_bounds(self, stairways: Array) -> Scores:
        demand, at = self.demand, self.demand.positions
        guaranteed, capped, unused = np.zeros((3, *stairways.shape))
        blocking, no_limit = np.zeros((len(stairways), len(at))), np.full(len(at), UNBOUNDED)
        for _ in range(_MOST_TURNS):
            for position in self._bounded:
                own = self._own_count(position, blocking)
                guaranteed[:, position], capped[:, position], unused[:, position] = own
            # A class's own mean counts too: it contends just when it holds that much more.
            promised = unused.sum(axis=1, keepdims=True)
            limits = np.minimum(stairways, np.rint(self.pool.capacity - promised))[:, at]
            contending = np.maximum(1 - guaranteed - capped, 0)[:, at]
            erlangs = np.hstack([contending * demand.erlangs, guaranteed[:, at] * demand.erlangs])
            limits = np.hstack([limits, np.broadcast_to(no_limit, limits.shape)])
            refused = self._refused(erlangs, limits)[:, : len(at)]
            # Each stairway settles by itself, so that its score does not depend on its company.
            moving = (abs(refused - blocking) > _SETTLED * refused).any(axis=1)
            if not moving.any():
                break
            blocking[moving] = refused[moving]
        return self._scores_from_blocking(contending * refused, capped[:, at])

    def _own_count(self, position: int, blocking: Array) -> tuple[Array, Array, Array]:
        """The shares of a class's flows within its guarantee and over its cap; and unused slots."""
        own = self.demand.positions == position
        least, most = self._min_slots[position], self._max_slots[position]
        sizes, loads = self.demand.sizes[own], (self.demand.erlangs * self.demand.sizes)[own]
        if not loads.any():
            return np.array(least >= sizes.max(initial=1)), np.array(0.0), least
        size = loads @ sizes / loads.sum()
        erlangs, refused = loads.sum() / size, blocking[:, own] @ loads / loads.sum()
        seats = least // size
        # Flows that the pool would refuse get in only up to the guarantee. Two more kinds, with
        # no load, tell the chance of one flow fewer than that, and one more.
        offered = erlangs * np.column_stack([refused, 1 - refused, 0 * refused, 0 * refused])
        limits = np.array([seats, most // size, seats - 1, seats + 1], np.int64)
        shares = refused_shares(offered, np.ones(4), np.tile(limits, (len(refused), 1)), 0)
        filled, capped, nearly_filled, overfilled = shares.T
        seated = erlangs * (1 - nearly_filled) + seats * filled  # by Little's law
        used = seated * size + overfilled * (least - seats * size)
        return 1 - filled, capped, np.maximum(least - used, 0)
