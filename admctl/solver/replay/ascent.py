"""IGA on signs from replay: step limits by 1, 2, 4, ... slots where the log shows a gain.

A gain counts only beyond its noise, the standard error of its parts over stretches of the log.
A plan here is an array of two stairways, for calm and for busy times, the second never higher.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from admctl.config import PoolConfig
from admctl.core.jit import Array
from admctl.core.objective import Objective
from admctl.solver.replay.scan import Replay
from admctl.solver.search import Space, alone_and_with_later, best_first, climb

STRETCHES = 24  # enough to know a standard error within a sixth
_TO_STEP = 0.5  # standard errors: a wrong step is cheap, as the next review undoes it
_MOST_STEPS, _MOST_STEPS_TO_TARGETS = 6, 16  # in one climb, which bounds its cost
_FINEST_STEP = 2**-16  # of the capacity: no log could tell less from noise


class Trial(NamedTuple):
    plan: Array
    rewards: Array  # by stretch of the log
    blocking: Array  # as in `Scores`, if the objective has targets
    counted: Array

    @property
    def reward(self) -> float:
        return float(self.rewards.sum())

    def beats(self, other: "Trial", standard_errors: float) -> bool:
        return bool(_assured_gain(self.rewards - other.rewards, standard_errors) > 0)


def try_plans(replay: Replay, plans: Array) -> list[Trial]:
    tally = replay.run(plans[:, 0], plans[:, 1], STRETCHES)
    return [Trial(*row) for row in zip(plans, *tally, strict=True)]


def best_of(objective: Objective, trials: Sequence[Trial]) -> Trial:
    rewards = np.array([each.reward for each in trials])
    return trials[
        best_first(objective.merits(rewards, np.array([each.counted for each in trials])))[0]
    ]


def climb_by_replay(
    pool: PoolConfig, objective: Objective, replay: Replay, start: Trial, split: bool
) -> Trial:
    """Take the best step while one helps. Calm and busy limits part only if `split`."""
    best, classes = start, len(pool.classes)

    def merits(plans: Array) -> Array:
        tally = replay.run(plans[:, 0], plans[:, 1], STRETCHES)
        gains = _assured_gain(tally.rewards - tally.rewards[0], _TO_STEP)
        return objective.merits(gains, tally.counted)

    moved, most_steps = np.eye(classes, dtype=int), _MOST_STEPS
    if objective.targeted:
        moved, most_steps = alone_and_with_later(classes), _MOST_STEPS_TO_TARGETS
    parts = np.array([(1, 1), (1, 0), (0, 1)] if split else [(1, 1)])
    directions = (parts[:, None, :, None] * moved[:, None]).reshape(-1, *start.plan.shape)
    space = Space.of(pool, max(replay.common_size, int(_FINEST_STEP * pool.capacity)))
    if pool.has_waits:  # each candidate takes a replay of its own, so steps are 1, 4, 16, ...
        space = space._replace(doublings=2)
    if pool.keep_order:  # lowering the first limit would keep slots free for no one
        space.lowest[0] = start.plan[0, 0]
    while True:
        plan = climb(space, best.plan, directions, merits, most_steps)
        if plan is not best.plan:
            [best] = try_plans(replay, plan[None])
        if not (eased := objective.eased(best.counted)):
            return best
        objective = eased


def _assured_gain(gains: Array, standard_errors: float) -> Array:
    return gains.sum(axis=-1) - standard_errors * gains.std(axis=-1) * math.sqrt(STRETCHES)
