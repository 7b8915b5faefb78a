"""Learnt limits are lifted while the pool stays mostly empty, and come back once it is busy.

The log cannot show that a flood is over before other flows have come, and those would be refused.
So this is no part of any step: the pool does it itself, between two flows, whatever its learner
is doing.
"""

import operator

from msgspec.structs import replace

from admctl.config import PoolConfig
from admctl.engine.records import NEVER
from admctl.events import MAX_TIME_US, MICROSECONDS
from admctl.learning.step import Step
from admctl.policy import Policy

_QUIET_SHARE, _BUSY_SHARE = 1 / 2, 2 / 3  # of the capacity
_QUIET_HOLDS = 2
_QUIET_ARRIVALS = 24  # as the limits were learnt: a small pool is often empty by chance
_SHORTEST_QUIET_SECONDS = 0.1  # or very short flows would have the limits flicker


def busy_occupancy(pool: PoolConfig, is_lifted: bool = True) -> int:
    """It takes more to put the limits back than to keep them, so that they do not flicker."""
    share = _BUSY_SHARE if is_lifted else _QUIET_SHARE
    return max(int(share * min(pool.servers or pool.capacity, pool.capacity)), 1)


def quiet_after_us(pool: PoolConfig, step: Step) -> int:
    """NEVER for limits that were not learnt, or that refuse nothing in a mostly empty pool."""
    if step.suspended:
        return 1  # so it stays quiet until it is busy
    if not step.hold_seconds > 0 or _admits_all_while_quiet(pool, step):
        return NEVER
    if _lifted_limits(pool, step) == step.policy.limits:
        return NEVER
    rate = sum(step.arrival_rates)
    seconds = max(_QUIET_HOLDS * step.hold_seconds, _QUIET_ARRIVALS / rate if rate > 0 else 0)
    return round(min(max(seconds, _SHORTEST_QUIET_SECONDS) * MICROSECONDS, MAX_TIME_US))


def lifted(pool: PoolConfig, step: Step) -> Step:
    reason = (
        "Lifted the limits: the pool has stayed mostly empty. The learnt ones come "
        f"back once {busy_occupancy(pool):,} slots are in use."
    )
    policy = Policy(_lifted_limits(pool, step))
    return replace(step, policy=policy, reason=reason, gain=None, memory={}, suspended=step)


def restored(step: Step) -> Step:
    return replace(step, reason="Put the learnt limits back: the pool is busy again.")


def _admits_all_while_quiet(pool: PoolConfig, step: Step) -> bool:
    return min(map(operator.sub, step.policy.limits, pool.sizes)) >= busy_occupancy(pool) - 1


def _lifted_limits(pool: PoolConfig, step: Step) -> tuple[int, ...]:
    """A class with a cost may not be worth admitting even to an empty pool, so it stays."""
    wanted = (
        limit if each.reward + each.reward_per_second * step.hold_seconds < 0 else highest
        for each, limit, highest in zip(
            pool.classes, step.policy.limits, pool.bounds.highest, strict=True
        )
    )
    return Policy(tuple(wanted)).clamped(pool)
