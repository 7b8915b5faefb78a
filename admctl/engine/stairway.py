"""The admission rule: a flow gets a slot while occupancy is under its class's limit.

A soft stairway blurs each step: inside the class's bounds it admits with probability
σ((limit − ½ − occupancy) / softness).
"""

import math

import numpy as np

from admctl.engine.records import State
from admctl.engine.table import uniform_from
from admctl.jit import inline


@inline
def admits(state: State, class_id: int) -> bool:
    pool, step = state.pool[0], state.classes[class_id]
    if pool.softness == 0:
        return pool.occupancy < step.limit
    if not step.lowest <= pool.occupancy < step.highest:
        return pool.occupancy < step.lowest
    pool.draws += np.uint64(1)
    uniform = uniform_from(pool.draws)
    return uniform * (1 + math.exp((pool.occupancy + 0.5 - step.soft_limit) / pool.softness)) < 1
