"""The best point in hindsight, within a budget of candidates.

On real flows the reward is rugged: one long flow let in or kept out moves every later decision.
A space that fits the budget is tried whole. Otherwise hill climbing finds the broad shape, a
genetic search spends the budget on other peaks, and its best members climb again.
"""

from collections.abc import Callable

import numpy as np

from admctl.core.jit import Array
from admctl.core.objective import Objective, Scores
from admctl.solver.search import Search, Space, best_first

_POPULATION = 64
_GENERATIONS = 48
_FINALISTS = 3


class EvolvingSearch(Search):
    def __init__(
        self, space: Space, objective: Objective, score: Callable[[Array], Scores]
    ) -> None:
        super().__init__(space, objective, score)
        self._random = np.random.default_rng(0)

    def explore(self, most_tries: int) -> None:
        budget = most_tries - self.tries
        super().explore(self.tries + budget // 4)
        for round_ in range(budget // (_POPULATION * _GENERATIONS)):
            if self.tries >= most_tries:
                break
            # Every other population starts afresh, so as not to be drawn to the known peak.
            for finalist in self._evolve(None if round_ % 2 else self.best())[:_FINALISTS]:
                self.climb_from(finalist)

    def _evolve(self, near: Array | None) -> Array:
        """Distinct members of a population after some generations, best first."""
        lowest, highest = self.space.lowest, self.space.highest
        shape = (_POPULATION, len(lowest))
        if near is None:
            members = self._random.integers(lowest, highest, shape, endpoint=True)
        else:
            members = near + self._jumps(shape)
        members = self._allowed(members)
        merits = self.merits(members)
        for _ in range(_GENERATIONS):
            children = self._allowed(self._children(members, merits))
            child_merits = self.merits(children)
            places = np.argsort(best_first(np.vstack([child_merits, merits])))
            better = places[:_POPULATION] < places[_POPULATION:]
            members[better], merits[better] = children[better], child_merits[better]
        members, first = np.unique(members, axis=0, return_index=True)
        return members[best_first(merits[first])]

    def _children(self, members: Array, merits: Array) -> Array:
        """Crossover with one of the best, then mutation of a few numbers, alone or all together."""
        random, (count, size) = self._random, members.shape
        leaders = members[random.choice(best_first(merits)[: count // 4], count)]
        crossed = np.where(
            random.random(members.shape) < random.random((count, 1)), leaders, members
        )
        together = random.random((count, 1)) < 0.3
        moves = np.where(together, self._jumps((count, 1)), self._jumps(members.shape))
        return crossed + moves * (
            random.random(members.shape) < np.where(together, 0.7, 1.5 / size)
        )

    def _jumps(self, shape: tuple[int, ...]) -> Array:
        """Log-uniform: as likely to be 1 to 10 as 10 to 100."""
        unit = self.space.unit
        steps = ((self.space.span // unit + 1) ** self._random.random(shape)).astype(int)
        return steps * unit * self._random.choice([-1, 1], shape)

    def _allowed(self, points: Array) -> Array:
        return self.space.inside(points, self._random.random((len(points), 1)) < 0.5)
