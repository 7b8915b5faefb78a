"""The default learner's step. `review` finds the limits, and `schedule` says when to do so.

Every step, with a review or without, follows the plan's forecast and applies two guards: headroom
for the higher classes, and what fair share needs.
"""

import operator
from functools import cache

from msgspec.structs import replace

from admctl.config import PoolConfig
from admctl.core.policy import Policy
from admctl.learning.estimate.fit import Fit, fit_stretches
from admctl.learning.estimate.forecast import update_stride
from admctl.learning.history import History
from admctl.learning.iga import schedule
from admctl.learning.iga.aims import shuts_out
from admctl.learning.iga.headroom import first_ceilings, has_headroom, next_ceilings
from admctl.learning.iga.memory import Memory, Plan, Schedule
from admctl.learning.iga.review import review
from admctl.learning.iga.sources import watch_sources
from admctl.learning.reasons import describe_gain, describe_move
from admctl.learning.step import Step

_HEADROOM = "higher classes are left headroom, in case of a surge"
_AHEAD = "a class with a large source is kept ahead of the later ones"
_FLOOD = "a source is flooding, so fair share holds it back in full"


def start(pool: PoolConfig, configured: Step) -> Step:
    """Leave headroom from the first flow on, except under a `limit` that the operator chose."""
    if not has_headroom(pool):
        return configured
    ceilings = tuple(
        ceiling if each.limit is None else pool.capacity
        for each, ceiling in zip(pool.classes, first_ceilings(pool), strict=True)
    )
    memory = Memory(Plan(pool.starting_limits, pool.starting_limits), ceilings=ceilings)
    return Step(_policy(pool, memory), f"The starting limits: {_HEADROOM}.", memory=memory)


def learn(pool: PoolConfig, history: History, previous: Step) -> Step:
    @cache  # the checks often ask about the same entries
    def latest(entries: int) -> list[Fit]:
        return fit_stretches(pool, history.last(entries), history.moment)

    moment, memory = history.moment, previous.memory
    if not isinstance(memory, Memory):
        limits = previous.policy.clamped(pool)
        memory = Memory(Plan(limits, limits))
    if has_headroom(pool):
        old, stretches = memory.ceilings or first_ceilings(pool), latest(schedule.CHECKED_ENTRIES)
        memory = replace(memory, ceilings=next_ceilings(pool, old, stretches, moment))
    if pool.fair_share:
        recent = latest(schedule.CHECKED_ENTRIES)[-1]
        memory = replace(memory, sources=watch_sources(pool, recent, previous.policy))
    timing = schedule.brought_forward(pool, memory.schedule, moment.log_end, latest)
    planned = memory.plan.limits()
    if pool.has_waits and shuts_out(pool, latest(schedule.CHECKED_ENTRIES)[-1], planned):
        timing = Schedule()
    if schedule.is_due(pool, timing, moment.log_end, latest, can_meet=not previous.slots_needed):
        return _reviewed(pool, history, previous, replace(memory, schedule=timing))
    return _checked(pool, history, previous, memory)


def _reviewed(pool: PoolConfig, history: History, previous: Step, memory: Memory) -> Step:
    moment = history.moment
    done = review(pool, history, previous, memory.plan, memory.schedule)
    timing = schedule.after(pool, done, memory.schedule, moment)
    thrifty, eager = schedule.arrivals_between_checks(moment, timing)
    if done.plan.forecast:
        thrifty, eager = update_stride(done.fit, moment.log_end), update_stride(done.fit, 0)
    step = replace(done.step, wait_arrivals=min(timing.wait // 2, thrifty), eager_arrivals=eager)
    memory = replace(memory, plan=done.plan, schedule=timing)
    return _explained(pool, previous, step, memory, [done.step.reason])


def _checked(pool: PoolConfig, history: History, previous: Step, memory: Memory) -> Step:
    old, findings = memory.plan, []
    if old.forecast:
        memory = replace(memory, plan=replace(old, forecast=old.forecast.updated(history)))
    if _policy(pool, memory) == previous.policy:
        return previous if memory == previous.memory else replace(previous, memory=memory)
    if rise := sum(memory.plan.limits()) - sum(old.limits()):
        findings.append(
            f"demand has {'eased' if rise > 0 else 'risen'}, and limits that follow it earned most "
            f"in replay{describe_gain(previous.gain)}"
        )
    return _explained(pool, previous, previous, memory, findings)


def _policy(pool: PoolConfig, memory: Memory) -> Policy:
    limits = memory.plan.limits()
    if memory.ceilings:
        limits = Policy(tuple(map(min, limits, memory.ceilings))).clamped(pool)
    return memory.sources.applied_to(pool, Policy(limits)) if pool.fair_share else Policy(limits)


def _explained(
    pool: PoolConfig, previous: Step, step: Step, memory: Memory, findings: list[str]
) -> Step:
    """The step that follows `memory`. Its reason is the move, the findings and any guard's part."""
    policy, planned = _policy(pool, memory), memory.plan.limits()
    if any(map(operator.lt, policy.limits, planned)):
        findings.append(_HEADROOM if any(map(operator.lt, memory.ceilings, planned)) else _AHEAD)
    if memory.sources.flooded:
        findings.append(_FLOOD)
    move = describe_move(pool, previous.policy.limits, policy.limits)
    reason = f"{move}: {'; '.join(findings) or 'the learnt ones apply in full again'}."
    return replace(step, policy=policy, reason=reason, memory=memory)
