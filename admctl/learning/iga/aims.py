"""What a step aims for: the pool's objective, as far as the log lets it be pursued.

A flow that is never released holds its slot until its lease lapses, whatever it really used. To
value that time would be to reserve ever more for a gateway's fault, so such a class gets the worth
of the least of the others, and no more.
"""

from typing import NamedTuple

import numpy as np

from admctl.config import PoolConfig
from admctl.learning.estimate.fit import Fit
from admctl.objective import Objective


class Aims(NamedTuple):
    objective: Objective
    notes: tuple[str, ...]  # for the operator


def aims_for(pool: PoolConfig, fit: Fit) -> Aims:
    objective, unreleased = Objective.of(pool).with_token_rewards(), fit.unreleased
    if not unreleased.any():
        return Aims(objective, ())

    def least(rewards: tuple[float, ...]) -> tuple[float, ...]:
        return tuple(np.where(unreleased, min(rewards), rewards).tolist())

    objective = objective._replace(
        rewards=least(objective.rewards), rewards_per_second=least(objective.rewards_per_second)
    )
    notes = (
        f"{fit.lost[at] / (fit.lost[at] + fit.ended[at]):.0%} of the flows of class "
        f"{pool.class_names[at]!r} were never released, so no slots are reserved for it. Each "
        "holds its slot until its lease lapses: check that the gateway releases them."
        for at in np.flatnonzero(unreleased)
    )
    return Aims(objective.with_token_rewards(), tuple(notes))
