"""What makes one stairway better than another: more reward, within the blocking targets.

Every search is handed an objective, and compares candidates only by their `merits`.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from admctl.config import PoolConfig
from admctl.jit import Array

NO_TARGET = 1.0

_TOKEN_SHARE = 1e-3


class Scores(NamedTuple):
    """How some candidates fare, a row for each."""

    reward: Array
    blocking: Array  # the share of each class that is refused


class Objective(NamedTuple):
    rewards: tuple[float, ...]  # by class, for each flow
    rewards_per_second: tuple[float, ...]  # for each slot held
    max_blocking: tuple[float, ...]

    @classmethod
    def of(cls, pool: PoolConfig) -> "Objective":
        return cls(
            tuple(each.reward for each in pool.classes),
            tuple(each.reward_per_second for each in pool.classes),
            (NO_TARGET,) * len(pool.classes),
        )

    @property
    def targeted(self) -> list[int]:
        """The positions of the classes that have a target."""
        return [position for position, most in enumerate(self.max_blocking) if most < NO_TARGET]

    def with_token_rewards(self) -> "Objective":
        """Give classes with no reward a trifle, or the least risk to others would shut them out."""
        per_flow = max(self.rewards) > 0
        paid = self.rewards if per_flow else self.rewards_per_second
        token = _TOKEN_SHARE * min((reward for reward in paid if reward > 0), default=1)
        pairs = zip(self.rewards, self.rewards_per_second, strict=True)
        tokens = tuple(own if any(pair) else token for own, pair in zip(paid, pairs, strict=True))
        return (
            self._replace(rewards=tokens) if per_flow else self._replace(rewards_per_second=tokens)
        )

    def worth(self, positions: ArrayLike, seconds: ArrayLike, sizes: ArrayLike = 1) -> Array:
        """What flows of these classes, durations and sizes earn if they are admitted."""
        positions = np.asarray(positions)
        for_slots = np.take(self.rewards_per_second, positions) * np.multiply(seconds, sizes)
        return np.take(self.rewards, positions) + for_slots

    def merits(self, scores: Scores) -> Array:
        """A row for each candidate, to be compared from the left; higher is better.

        First comes how far it falls short of each target, in class order, and then its reward.
        """
        short = np.minimum(np.subtract(self.max_blocking, scores.blocking), 0)
        return np.column_stack([short[:, self.targeted], scores.reward])
