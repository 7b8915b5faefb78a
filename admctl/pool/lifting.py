"""Learnt limits are lifted while there is room for all that is offered, until the pool is busy.

The log cannot show that a flood is over before other flows have come, and those would be refused.
So this is no part of any step: the pool does it itself, between two flows, whatever its learner
is doing. The learnt limits stay in the step meanwhile.
"""

import math
import operator

from admctl.config import PoolConfig
from admctl.core.objective import Objective
from admctl.core.policy import Policy
from admctl.engine.quiet import Watch
from admctl.engine.records import NEVER
from admctl.events import MAX_TIME_US, MICROSECONDS
from admctl.learning.step import Step

LIFTED = (
    "Lifted the limits: lately there has been room for every flow. The learnt ones come back "
    "once the pool is busy."
)
RESTORED = "Put the learnt limits back: the pool is busy again."

# A load is quiet, or not yet busy, under a share of the capacity; or in a large pool, while it
# leaves so many standard deviations of a Poisson count free.
_QUIET_SHARE, _QUIET_MARGIN = 1 / 2, 1.8
_BUSY_SHARE, _BUSY_MARGIN = 2 / 3, 1.3
_SURGE = 4  # standard deviations, above the load at which the limits were lifted
_QUIET_HOLDS = 2
_QUIET_ARRIVALS = 24  # as the limits were learnt: a small pool is often empty by chance
_SHORTEST_QUIET_SECONDS = 0.1  # or very short flows would have the limits flicker
_LULL = 16  # times that wait: a lifting that ends sooner came between two bursts
_BACK_OFF, _MOST_PATIENCE = 8, 64  # factors on the wait


class Lifting:
    """Whether a pool's limits are lifted, and what would change that."""

    def __init__(self) -> None:
        self.is_on = False
        self._since_us, self._quiet_load, self._patience = 0, 0.0, 1

    def begin(self, now_us: int, offered_load: float) -> None:
        self.is_on, self._since_us, self._quiet_load = True, now_us, offered_load

    def end(self, pool: PoolConfig, step: Step, now_us: int) -> None:
        """A target must hold through bursts, so a short lull makes the next wait longer."""
        was_a_lull = now_us - self._since_us < _LULL * quiet_after_us(step)
        backs_off = was_a_lull and Objective.of(pool).targeted
        self.is_on = False
        self._patience = min(_BACK_OFF * self._patience, _MOST_PATIENCE) if backs_off else 1

    def watch(self, pool: PoolConfig, step: Step, may_lift: bool) -> Watch:
        """The load is followed even while there is nothing to lift, as the next step may have."""
        holds_us = _holds_us(pool, step)
        if self.is_on:
            return Watch(self._busy_load(pool), holds_us=holds_us, is_quiet=True)
        wait_us = min(self._patience * quiet_after_us(step), MAX_TIME_US) if may_lift else NEVER
        return Watch(_level(pool, _QUIET_SHARE, _QUIET_MARGIN), wait_us, holds_us)

    def _busy_load(self, pool: PoolConfig) -> float:
        """The limits come back early in a surge, while there is still headroom to leave."""
        surge = self._quiet_load + _SURGE * math.sqrt(self._quiet_load * max(pool.sizes))
        lowest = _level(pool, _BUSY_SHARE, math.inf)
        return min(max(surge, lowest), _level(pool, _BUSY_SHARE, _BUSY_MARGIN))


def lifted(pool: PoolConfig, step: Step) -> Policy:
    """A class with a cost may not be worth admitting even to an empty pool, so it stays."""
    wanted = (
        limit if each.reward + each.reward_per_second * step.hold_seconds < 0 else highest
        for each, limit, highest in zip(
            pool.classes, step.policy.limits, pool.bounds.highest, strict=True
        )
    )
    return step.policy.with_whole_limits(tuple(wanted)).parted(pool)


def can_lift(pool: PoolConfig, step: Step) -> bool:
    """Only limits that were learnt, and that could refuse a flow while the pool is not busy.

    Where flows may wait, any limit could: it turns a larger request away from an empty pool.
    """
    last_admitting = min(map(operator.sub, step.policy.limits, pool.sizes))
    could_refuse = last_admitting < _level(pool, _BUSY_SHARE, _BUSY_MARGIN) - 1 or pool.has_waits
    return (
        step.hold_seconds > 0 and could_refuse and lifted(pool, step).limits != step.policy.limits
    )


def quiet_after_us(step: Step) -> int:
    rate = sum(step.arrival_rates)
    seconds = max(_QUIET_HOLDS * step.hold_seconds, _QUIET_ARRIVALS / rate if rate > 0 else 0)
    return round(min(max(seconds, _SHORTEST_QUIET_SECONDS) * MICROSECONDS, MAX_TIME_US))


def _level(pool: PoolConfig, share: float, margin: float) -> int:
    room = pool.service_capacity
    return int(max(share * room, room - margin * math.sqrt(room * max(pool.sizes)), 1))


def _holds_us(pool: PoolConfig, step: Step) -> tuple[float, ...]:
    if not step.hold_seconds > 0:
        return ()
    holds = step.ended_holds or [step.hold_seconds] * len(pool.classes)
    return tuple(max(hold * MICROSECONDS, 1.0) for hold in holds)
