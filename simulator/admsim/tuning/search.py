"""The whole numbers that earn most, where many candidates can be tried at once.

On real flows the reward is rugged: one long flow let in or kept out moves every later decision.
A space that fits the budget is tried whole. Otherwise a climb finds the broad shape, a population
spends the budget on other peaks, and its best members climb again.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from itertools import combinations_with_replacement, product
from typing import NamedTuple

import numpy as np

from admctl.jit import Array

Rewards = Callable[[Array], Array]  # one for each row of candidates

_POPULATION = 64
_GENERATIONS = 48
_FINALISTS = 3


class Space(NamedTuple):
    lowest: Array
    highest: Array
    ordered: bool  # no number may exceed the one before it

    def inside(self, points: Array, rising: Array) -> Array:
        """The nearest allowed points. A rising row lifts what is in its way; others press down."""
        points = np.clip(points, self.lowest, self.highest)
        if not self.ordered:
            return points
        lifted = np.maximum.accumulate(points[:, ::-1], axis=1)[:, ::-1]
        return np.where(rising[:, None], lifted, np.minimum.accumulate(points, axis=1))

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


def best_point(
    rewards: Rewards, space: Space, budget: int, guesses: Iterable[Sequence[int]] = ()
) -> tuple[int, ...]:
    """`budget` counts candidates, but cuts no climb short. Ties go to the first tried."""
    if (points := space.all_points(budget)) is not None:
        return tuple(points[rewards(points).argmax()].tolist())
    search = _Search(rewards, space)
    starts = np.array([space.highest, *guesses])
    starts = space.inside(starts, np.zeros(len(starts), bool))
    peak = search.climb(starts[search.values(starts).argmax()])
    for round_ in range(budget // (_POPULATION * _GENERATIONS)):
        if search.tries >= budget:
            break
        # Every other population starts afresh, so as not to be drawn to the known peak.
        for finalist in search.evolve(None if round_ % 2 else peak)[:_FINALISTS]:
            if search.tries < budget:
                search.climb(finalist)
        peak = np.array(search.best())
    return search.best()


class _Search:
    def __init__(self, rewards: Rewards, space: Space) -> None:
        self._rewards, self._space = rewards, space
        self._tried: dict[tuple[int, ...], float] = {}
        self._random = np.random.default_rng(0)
        self._span = max(int((space.highest - space.lowest).max()), 1)

    @property
    def tries(self) -> int:
        return len(self._tried)

    def best(self) -> tuple[int, ...]:
        return max(self._tried, key=self._tried.__getitem__)

    def values(self, points: Array) -> Array:
        keys = list(map(tuple, points.tolist()))
        if new := [key for key in dict.fromkeys(keys) if key not in self._tried]:
            self._tried.update(zip(new, self._rewards(np.array(new)).tolist(), strict=True))
        return np.array([self._tried[key] for key in keys])

    def climb(self, point: Array) -> Array:
        """Move each number, and each with all after it, until nothing helps."""
        size = len(point)
        directions = np.vstack([np.eye(size, dtype=int), np.tri(size, dtype=int).T[:-1]])[::-1]
        while True:
            before = point
            for direction in directions:
                point = self._along(point, direction)
            if (point == before).all():
                return point
            point = self._along(point, point - before)  # follows a ridge that lies aslant

    def _along(self, point: Array, direction: Array) -> Array:
        """Take the best of 1, 2, 4... steps either way, for as long as one helps."""
        ladder = 1 << np.arange(self._span.bit_length() + 1)
        steps = np.concatenate([[0], ladder[::-1], -ladder])
        while True:
            line = self._space.inside(point + np.outer(steps, direction), steps > 0)
            best = self.values(line).argmax()
            if not best:
                return point
            point = line[best]

    def evolve(self, near: Array | None) -> Array:
        """Distinct members of a population after some generations, best first."""
        lowest, highest, _ = self._space
        shape = (_POPULATION, len(lowest))
        if near is None:
            members = self._random.integers(lowest, highest, shape, endpoint=True)
        else:
            members = near + self._jumps(shape)
        members = self._allowed(members)
        values = self.values(members)
        for _ in range(_GENERATIONS):
            children = self._allowed(self._children(members, values))
            child_values = self.values(children)
            better = child_values >= values
            members[better], values[better] = children[better], child_values[better]
        members, first = np.unique(members, axis=0, return_index=True)
        return members[np.argsort(-values[first])]

    def _children(self, members: Array, values: Array) -> Array:
        """Each takes some numbers from a leader, and moves a few, alone or all together."""
        random, (count, size) = self._random, members.shape
        leaders = members[random.choice(np.argsort(-values)[: count // 4], count)]
        crossed = np.where(
            random.random(members.shape) < random.random((count, 1)), leaders, members
        )
        together = random.random((count, 1)) < 0.3
        moves = np.where(together, self._jumps((count, 1)), self._jumps(members.shape))
        return crossed + moves * (
            random.random(members.shape) < np.where(together, 0.7, 1.5 / size)
        )

    def _jumps(self, shape: tuple[int, ...]) -> Array:
        """As likely to be 1 to 10 as 10 to 100."""
        sizes = ((self._span + 1) ** self._random.random(shape)).astype(int)
        return sizes * self._random.choice([-1, 1], shape)

    def _allowed(self, points: Array) -> Array:
        return self._space.inside(points, self._random.random(len(points)) < 0.5)
