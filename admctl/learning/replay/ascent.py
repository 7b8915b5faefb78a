"""IGA on signs from replay: step limits by 1, 2, 4, ... slots where the log shows a gain.

A gain counts only beyond its noise, the standard error of its parts over stretches of the log.
A plan here is an array of two stairways, for calm and for busy times, the second never higher.
"""

import math
from typing import NamedTuple

import numpy as np

from admctl.config import PoolConfig
from admctl.jit import Array
from admctl.learning.replay.scan import Replay
from admctl.objective import Scores
from admctl.search import Space, climb

_STRETCHES = 24
_TO_STEP = 0.5  # standard errors
_MOST_STEPS = 6


class Trial(NamedTuple):
    plan: Array
    rewards: Array  # by stretch of the log
    blocking: Array  # by class, if the objective has targets

    @property
    def reward(self) -> float:
        return float(self.rewards.sum())

    def beats(self, other: "Trial", standard_errors: float) -> bool:
        return bool(_assured_gain(self.rewards - other.rewards, standard_errors) > 0)


def try_plans(replay: Replay, plans: Array) -> list[Trial]:
    tally = replay.run(plans[:, 0], plans[:, 1], _STRETCHES)
    return [Trial(*row) for row in zip(plans, *tally, strict=True)]


def ascend(pool: PoolConfig, replay: Replay, start: Trial, split: bool) -> Trial:
    """Take the best step while one helps. Calm and busy limits part only if `split`."""

    def merits(plans: Array) -> Array:
        rewards, blocking = replay.run(plans[:, 0], plans[:, 1], _STRETCHES)
        gains = _assured_gain(rewards - rewards[0], _TO_STEP)
        return replay.objective.merits(Scores(gains, blocking))

    parts = np.array([(1, 1), (1, 0), (0, 1)] if split else [(1, 1)])
    classes = np.eye(len(pool.classes), dtype=int)
    directions = (parts[:, None, :, None] * classes[:, None]).reshape(-1, *start.plan.shape)
    plan = climb(Space.of(pool), start.plan, directions, merits, _MOST_STEPS)
    return start if plan is start.plan else try_plans(replay, plan[None])[0]


def _assured_gain(gains: Array, standard_errors: float) -> Array:
    return gains.sum(axis=-1) - standard_errors * gains.std(axis=-1) * math.sqrt(_STRETCHES)
