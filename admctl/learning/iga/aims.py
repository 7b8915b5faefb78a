"""What a step aims for: the pool's objective, corrected by what the log shows.

Estimates and replays both err, so a stairway that should just meet a target will often miss it.
The aim is therefore lowered by the refusals already owed, and raised by those saved.

A flow that is never released holds its slot until its lease lapses, whatever it really used. To
value that time would be to reserve ever more for a gateway's fault. So such a class is worth no
more than any other, and has no target.
"""

import numpy as np

from admctl.config import PoolConfig
from admctl.core.jit import Array
from admctl.core.objective import NO_TARGET, Objective
from admctl.learning.estimate.fit import Fit

# As shares of a target.
_SET_POINT = 0.9  # refusals beyond this are owed
_LOWEST_AIM, _HIGHEST_AIM = 0.3, 2.0
_REPAYMENT = 6  # how many times faster refusals are made up for than they were run up
_STEADYING_REFUSALS = 10  # so that a chance refusal or two does not swing the aim
_OVERRUN = 2  # times the refusals allowed, and a few more for chance
_CHANCE_REFUSALS = 4


def aims_for(pool: PoolConfig, fit: Fit) -> Objective:
    objective = Objective.of(pool).with_token_rewards()
    if objective.targeted:
        objective = objective._replace(max_blocking=_aims(np.array(objective.max_blocking), fit))
    return levelled(objective, fit.unreleased)


def is_overrun(pool: PoolConfig, fit: Fit) -> bool:
    """Whether a class has been refused far more often than its target allows."""
    allowed = (fit.arrived - fit.capped) * Objective.of(pool).max_blocking
    return bool((fit.crowded_out > _OVERRUN * allowed + _CHANCE_REFUSALS).any())


def levelled(objective: Objective, classes: Array) -> Objective:
    """With the classes that this mask picks worth no more than any other, and with no target."""
    if not classes.any():
        return objective

    def at(level: float, values: tuple[float, ...]) -> tuple[float, ...]:
        return tuple(np.where(classes, level, values).tolist())

    rewards, per_second, targets, largest = objective
    return Objective(
        at(min(rewards), rewards), at(min(per_second), per_second), at(NO_TARGET, targets), largest
    ).with_token_rewards()


def _aims(targets: Array, fit: Fit) -> tuple[float, ...]:
    allowed = targets * (fit.arrived - fit.capped)
    owed = (fit.crowded_out - _SET_POINT * allowed) / (allowed + _STEADYING_REFUSALS)
    aims = targets * np.clip(1 - _REPAYMENT * owed, _LOWEST_AIM, _HIGHEST_AIM)
    aims = np.minimum(aims, (targets + NO_TARGET) / 2)
    return tuple(np.where(targets < NO_TARGET, aims, NO_TARGET).tolist())
