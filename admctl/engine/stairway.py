"""The rule, applied to a pool as it stands.

A soft stairway blurs each step by drawing the limit afresh for each flow: inside the class's
bounds, a flow of one slot is admitted with probability σ((limit − ½ − occupancy) / softness).
"""

import math

import numpy as np

from admctl.engine import rule
from admctl.engine.records import MAX_FLOWS, State
from admctl.engine.table import uniform_from
from admctl.jit import Record, inline


@inline
def refusal(state: State, tally: Record, size: int) -> int:
    """Why a flow of this size, in the class of this tally, would be refused; or ADMITS."""
    pool, most = state.pool[0], rule.UNBOUNDED
    if pool.live >= MAX_FLOWS:
        return rule.FULL
    limit = _drawn_limit(pool, tally, size) if pool.softness else tally.limit
    return rule.refusal(size, pool.occupancy, pool.capacity, limit, 0, 0, most, 0, 0, most, False)


@inline
def _drawn_limit(pool: Record, tally: Record, size: int) -> int:
    if not tally.lowest < pool.occupancy + size <= tally.highest:
        return tally.lowest if pool.occupancy + size <= tally.lowest else tally.highest
    pool.draws += np.uint64(1)
    blur = pool.softness * math.log(1 / uniform_from(pool.draws) - 1)
    return math.ceil(min(max(tally.soft_limit - 0.5 + blur, tally.lowest), tally.highest))
