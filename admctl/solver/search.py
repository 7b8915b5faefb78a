"""The climb over whole numbers that the model, the replay and the hindsight search share.

A climb tries steps of 1, 2, 4, ... slots either way, so it crosses a pool of any size in a few
moves. Candidates are judged many at a time, as a replay scores dozens for the price of one.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from itertools import combinations_with_replacement, count, product
from typing import NamedTuple

import numpy as np

from admctl.config import PoolConfig
from admctl.core.jit import Array, background_kernel
from admctl.core.objective import Objective, Scores

Merits = Callable[[Array], Array]  # a row for each candidate, as from `Objective.merits`
Guesses = Iterable[Sequence[int] | Array]

_LEAST_CLIMB = 3000  # candidates that a climb may try, however small the budget
_NUDGES = (1, -1, 2, -2, 4, -4)


class Space(NamedTuple):
    """The allowed points. A point is a row of numbers, or rows of which each caps the next."""

    lowest: Array
    highest: Array
    ordered: bool  # no number may exceed the one before it
    unit: int = 1  # a shorter step would change nothing
    sizes: tuple[int, ...] = ()  # more steps worth trying: room for one flow more, or one less
    doublings: int = 1  # from one length of step to the next

    @classmethod
    def of(cls, pool: PoolConfig, unit: int = 1) -> "Space":
        """The pool's stairways."""
        lowest, highest = np.array(pool.bounds)
        sizes = tuple(size for size in pool.sizes if size > unit)
        return cls(lowest, highest, pool.keep_order, unit, sizes)

    @property
    def span(self) -> int:
        return max(int((self.highest - self.lowest).max()), 1)

    def inside(self, points: Array, rising: Array | bool = False) -> Array:
        """The nearest allowed points. A rising one lifts what is in its way; others press down."""
        points = np.minimum(np.maximum(points, self.lowest), self.highest, order="C")
        if self.ordered:
            by_row = np.full((*points.shape[:-1], 1), rising).ravel()
            _put_in_order(points.reshape(len(by_row), -1), by_row)
        return points

    def around(self, point: Array, directions: Array) -> Array:
        """The point, then every other that is a step away. Of equals, the highest comes first."""
        doublings = range(0, (self.span // self.unit).bit_length() + self.doublings, self.doublings)
        ladder = np.array(sorted({*(self.unit << each for each in doublings), *self.sizes}))
        steps = np.concatenate([[0], ladder[::-1], -ladder]).reshape(-1, *[1] * point.ndim)
        points = self.inside(point + steps * directions[:, None], steps > 0)
        if point.ndim > 1:
            for row in range(1, len(point)):
                np.minimum(points[..., row - 1, :], points[..., row, :], out=points[..., row, :])
        distinct = {each.tobytes(): each for each in points.reshape(-1, *point.shape)}
        return np.array(list(distinct.values()))

    def all_points(self, most: int) -> Array | None:
        """From the highest down, or None if there may be more than `most`."""
        ends = list(zip(self.lowest.tolist(), self.highest.tolist(), strict=True))
        spans = [range(high, low - self.unit, -self.unit) for low, high in ends]
        values = range(self.highest.max(), self.lowest.min() - self.unit, -self.unit)
        if math.prod(map(len, spans)) <= most:
            points = np.array(list(product(*spans)))
        elif self.ordered and math.comb(len(values) + len(spans) - 1, len(spans)) <= most:
            points = np.array(list(combinations_with_replacement(values, len(spans))))
        else:
            return None
        return self.inside(points)


@background_kernel
def _put_in_order(rows: Array, rising: Array) -> None:
    for index, row in enumerate(rows):
        if rising[index]:
            for at in range(len(row) - 2, -1, -1):
                row[at] = max(row[at], row[at + 1])
        else:
            for at in range(1, len(row)):
                row[at] = min(row[at], row[at - 1])


def alone_and_with_later(size: int) -> Array:
    """Each number alone, and each with all after it."""
    return np.vstack([np.eye(size, dtype=int), np.tri(size, dtype=int).T[:-1]])[::-1]


def best_first(merits: Array) -> Array:
    """The candidates' indices. Equals keep their order."""
    return np.lexsort(-merits.T[::-1])


def climb(
    space: Space, point: Array, directions: Array, merits: Merits, most_steps: float = math.inf
) -> Array:
    """Take the best step in any of the directions, for as long as one helps.

    The first candidate that `merits` is given is always the point where the climb stands.
    """
    for steps in count():
        if steps >= most_steps or len(points := space.around(point, directions)) == 1:
            break
        if not (best := best_first(merits(points))[0]):
            break
        point = points[best]
    return point


class Search:
    """For the best point by an objective. It remembers every candidate, so none is scored twice."""

    def __init__(
        self, space: Space, objective: Objective, score: Callable[[Array], Scores]
    ) -> None:
        self.space, self._objective, self._score = space, objective, score
        self._directions = alone_and_with_later(len(space.lowest))
        self._tried: dict[tuple[int, ...], list[float]] = {}  # the reward, then counted blocking
        self._most_tries = 0

    def run(self, guesses: Guesses, budget: int) -> tuple[int, ...]:
        """As `find`, and then again with less asked for each target that is out of reach."""
        best = self.find(guesses, budget)
        while eased := self._objective.eased(np.array(self._tried[best][1:])):
            self._objective, budget = eased, budget // 2
            best = self.find([], budget)
        return best

    def find(self, guesses: Guesses, budget: int) -> tuple[int, ...]:
        """`budget` counts candidates. If all fit in it, all are tried. Ties go to the highest."""
        if (everything := self.space.all_points(budget)) is not None:
            self.merits(everything)
        else:
            self.merits(self._starts(guesses))
            self._most_tries = self.tries + max(budget, _LEAST_CLIMB)
            self.explore(self.tries + budget)
        return tuple(self.best().tolist())

    def explore(self, most_tries: int) -> None:
        """Climb, and then look nearby for a higher peak.

        Along the edge of a target, one limit can rise only if another falls. So each number in
        turn is nudged and held there, while the others climb.
        """
        peak, before = self.climb_from(self.best()), None
        while peak is not before:
            before = peak
            for nudge, held in product(_NUDGES, range(len(peak))):
                if self.tries >= most_tries:
                    return
                step = nudge * self.space.unit * (np.arange(len(peak)) == held)
                others = self._directions[self._directions[:, held] == 0]
                rival = self.climb_from(self.space.inside(peak + step, nudge > 0), others)
                if best_first(self.merits(np.array([peak, rival])))[0]:
                    # What helped once may help many times over.
                    further = climb(self.space, rival, (rival - peak)[None], self.merits)
                    peak = self.climb_from(further)

    @property
    def tries(self) -> int:
        return len(self._tried)

    def best(self) -> Array:
        """Of all that were tried. Ties go to the first."""
        first = best_first(self._merits_of(list(self._tried.values())))[0]
        return np.array(list(self._tried)[first])

    def merits(self, points: Array) -> Array:
        keys = list(map(tuple, points.tolist()))
        if new := [key for key in dict.fromkeys(keys) if key not in self._tried]:
            scores = self._score(np.array(new))
            rows = np.column_stack([scores.reward, scores.counted]).tolist()
            self._tried.update(zip(new, rows, strict=True))
        return self._merits_of([self._tried[key] for key in keys])

    def climb_from(self, point: Array, directions: Array | None = None) -> Array:
        """Climb in one direction after another, until none helps."""
        while True:
            before = point
            for direction in self._directions if directions is None else directions:
                if self.tries < self._most_tries:
                    point = climb(self.space, point, direction[None], self.merits)
            if point is before:
                return point
            # The sum of those moves follows a ridge that lies aslant.
            point = climb(self.space, point, (point - before)[None], self.merits)

    def _starts(self, guesses: Guesses) -> Array:
        starts = self.space.inside(np.array([self.space.highest, *guesses]))
        if not self._objective.targeted:
            return starts
        # A climb meets a target by the first direction that can, however much that costs.
        return np.vstack([starts, self.space.around(starts[0], self._directions)])

    def _merits_of(self, rows: list[list[float]]) -> Array:
        table = np.array(rows)
        return self._objective.merits(table[:, 0], table[:, 1:])
