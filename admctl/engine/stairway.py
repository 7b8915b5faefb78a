"""The rule, applied to a pool as it stands.

A soft stairway blurs each step by drawing the limit afresh for each flow: inside the class's
bounds, a flow of one slot is admitted with probability σ((limit − ½ − occupancy) / softness).
"""

import math

import numpy as np

from admctl.core import rule
from admctl.core.jit import Record, inline
from admctl.engine import tenants
from admctl.engine.intrinsics import at, rarely
from admctl.engine.records import MAX_FLOWS, NONE, Claim, State
from admctl.engine.table import uniform_from


@inline
def refusal(state: State, claim: Claim) -> int:
    """Why the claim would be refused, or ADMITS. On a soft stairway it makes a random draw."""
    pool, tally = state.pool[0], at(state.classes, claim.class_id)
    limit = _drawn_limit(pool, tally, claim.size) if rarely(pool.softness) else tally.limit
    return refusal_under(state, claim, limit)


@inline
def refusal_under(state: State, claim: Claim, limit: int) -> int:
    pool, tally, size = state.pool[0], at(state.classes, claim.class_id), claim.size
    if not state.uses.bounds:
        most = rule.UNBOUNDED
        return rule.refusal(size, pool.occupancy, pool.capacity, limit, 0, 0, most, 0, 0, most, 0)
    return rule.refusal(
        size,
        pool.occupancy,
        pool.capacity if pool.live < MAX_FLOWS else 0,
        limit,
        tally.slots,
        tally.min_slots,
        tally.max_slots,
        promised_to_others(pool, tally),
        claim.source_slots,
        tenants.most_in_class(state, claim),
        fair_share_step(state, claim, limit),
    )


@inline
def fair_share_step(state: State, claim: Claim, limit: int) -> int:
    """How far fair share lowers the source's limit; 0 where that cannot change the decision."""
    pool, tally = state.pool[0], at(state.classes, claim.class_id)
    room = limit - pool.occupancy - claim.size
    if not (pool.fair_share and 0 <= room < claim.source_slots // rule.SLOTS_PER_STEP):
        return 0
    lower_slots = 0
    for position in range(pool.class_count if tally.lower_limit != NONE else 0):
        other = at(state.classes, pool.class_ids[position])
        lower_slots += other.slots * (other.limit <= tally.lower_limit)
    return rule.fair_share_step(claim.source_slots, pool.occupancy, lower_slots, tally.lower_limit)


@inline
def unused(tally: Record) -> int:
    """What is left of a class's `min_slots`."""
    return max(tally.min_slots - tally.slots, 0)


@inline
def promised_to_others(pool: Record, tally: Record) -> int:
    return pool.promised - unused(tally)


@inline
def _drawn_limit(pool: Record, tally: Record, size: int) -> int:
    if not tally.lowest < pool.occupancy + size <= tally.highest:
        return tally.lowest if pool.occupancy + size <= tally.lowest else tally.highest
    pool.draws += np.uint64(1)
    blur = pool.softness * math.log(1 / uniform_from(pool.draws) - 1)
    return math.ceil(min(max(tally.soft_limit - 0.5 + blur, tally.lowest), tally.highest))
