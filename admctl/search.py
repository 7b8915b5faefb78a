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
from admctl.jit import Array

Merits = Callable[[Array], Array]  # a row for each candidate, as from `Objective.merits`


class Space(NamedTuple):
    """The allowed points. A point is a row of numbers, or rows of which each caps the next."""

    lowest: Array
    highest: Array
    ordered: bool  # no number may exceed the one before it

    @classmethod
    def of(cls, pool: PoolConfig) -> "Space":
        """The pool's stairways."""
        return cls(np.array(pool.bounds.lowest), np.array(pool.bounds.highest), pool.keep_order)

    @property
    def span(self) -> int:
        return max(int((self.highest - self.lowest).max()), 1)

    def inside(self, points: Array, rising: Array | bool = False) -> Array:
        """The nearest allowed points. A rising one lifts what is in its way; others press down."""
        points = np.minimum(np.maximum(points, self.lowest), self.highest)
        if not self.ordered:
            return points
        lifted = np.maximum.accumulate(points[..., ::-1], axis=-1)[..., ::-1]
        return np.where(rising, lifted, np.minimum.accumulate(points, axis=-1))

    def around(self, point: Array, directions: Array) -> Array:
        """The point, then every other that is a step away. Of equals, the highest comes first."""
        ladder = 1 << np.arange(self.span.bit_length() + 1)
        steps = np.concatenate([[0], ladder[::-1], -ladder]).reshape(-1, *[1] * point.ndim)
        points = self.inside(point + steps * directions[:, None], steps > 0)
        if point.ndim > 1:
            points = np.minimum.accumulate(points, axis=-2)
        distinct = {each.tobytes(): each for each in points.reshape(-1, *point.shape)}
        return np.array(list(distinct.values()))

    def all_points(self, most: int) -> Array | None:
        """From the highest down, or None if there may be more than `most`."""
        spans = [range(high, low - 1, -1) for low, high in zip(*self[:2], strict=True)]
        if math.prod(map(len, spans)) <= most:
            points = np.array(list(product(*spans)))
            return points[(np.diff(points) <= 0).all(axis=1)] if self.ordered else points
        values = range(self.highest.max(), self.lowest.min() - 1, -1)
        if self.ordered and math.comb(len(values) + len(spans) - 1, len(spans)) <= most:
            points = np.array(list(combinations_with_replacement(values, len(spans))))
            return points[((self.lowest <= points) & (points <= self.highest)).all(axis=1)]
        return None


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
    """Climbs that remember every candidate, so that none is judged twice."""

    def __init__(self, space: Space, merits: Merits) -> None:
        self.space, self._merits = space, merits
        self._tried: dict[tuple[int, ...], list[float]] = {}
        size = len(space.lowest)
        # Each number alone, and each with all after it.
        self._directions = np.vstack([np.eye(size, dtype=int), np.tri(size, dtype=int).T[:-1]])[
            ::-1
        ]

    @property
    def tries(self) -> int:
        return len(self._tried)

    @property
    def best(self) -> tuple[int, ...]:
        """Of all that were tried. Ties go to the first."""
        return max(self._tried, key=self._tried.__getitem__)

    def merits(self, points: Array) -> Array:
        keys = list(map(tuple, points.tolist()))
        if new := [key for key in dict.fromkeys(keys) if key not in self._tried]:
            self._tried.update(zip(new, self._merits(np.array(new)).tolist(), strict=True))
        return np.array([self._tried[key] for key in keys])

    def climb_from_best(self, starts: Iterable[Sequence[int]]) -> Array:
        points = self.space.inside(np.array(list(starts)))
        return self.climb_from(points[best_first(self.merits(points))[0]])

    def climb_from(self, point: Array) -> Array:
        """Climb in one direction after another, until none helps."""
        while True:
            before = point
            for direction in self._directions:
                point = climb(self.space, point, direction[None], self.merits)
            if (point == before).all():
                return point
            # The sum of those moves follows a ridge that lies aslant.
            point = climb(self.space, point, (point - before)[None], self.merits)
