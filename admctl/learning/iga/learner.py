"""The default learner: when to review the plan, and what to do in between.

A review is costly, so reviews grow rarer while they change nothing. The steps between them are
cheap checks: they follow the plan's forecast or watch for steady traffic to shift, and they move
the headroom. Every wait is counted in arrivals or log entries. In a long run the waits lengthen,
so that steps taken in line cost little beside the decisions.
"""

import operator
from collections.abc import Callable
from functools import cache

from msgspec.structs import replace

from admctl.config import PoolConfig
from admctl.core.objective import Objective
from admctl.core.policy import Policy
from admctl.engine import log
from admctl.learning.estimate.fit import Fit, fit_stretches
from admctl.learning.estimate.forecast import Forecast, update_stride
from admctl.learning.history import History, Moment
from admctl.learning.iga.aims import is_overrun
from admctl.learning.iga.headroom import first_ceilings, has_headroom, next_ceilings
from admctl.learning.iga.model import (
    FEWEST_WAIT,
    arrivals_until_news,
    explained,
    lacked_room,
    wait_for_size,
    window_entries,
)
from admctl.learning.iga.plan import Plan, recall
from admctl.learning.iga.review import Review, review
from admctl.learning.iga.sources import watch_sources
from admctl.learning.reasons import describe_gain
from admctl.learning.step import Step

_FEW_FLOWS = 8
_NEW_REGIME_ENTRIES = 4096
_LONG_REPLAY = 1 << 16  # entries: beyond this, reviews are spaced more widely
_CHECKED_ENTRIES = 2048
_FEWEST_BETWEEN_CHECKS, _MOST_BETWEEN_CHECKS = 64, 16_384  # arrivals
_HEADROOM = "higher classes are left headroom, in case of a surge"
_AHEAD = "a class with a large source is kept ahead of the later ones"
_FLOOD = "a source is flooding, so fair share holds it back in full"

_FitLatest = Callable[[int], list[Fit]]  # the stretches of so many of the latest entries


def start(pool: PoolConfig, configured: Step) -> Step:
    """Leave headroom from the first flow on, except under a `limit` that the operator chose."""
    if not has_headroom(pool):
        return configured
    limits = pool.starting_limits
    ceilings = tuple(
        ceiling if each.limit is None else pool.capacity
        for each, ceiling in zip(pool.classes, first_ceilings(pool), strict=True)
    )
    step = _following(pool, Plan(limits, limits, ceilings=ceilings), configured)
    return replace(step, reason=f"The starting limits: {_HEADROOM}.")


def learn(pool: PoolConfig, history: History, previous: Step) -> Step:
    @cache  # the checks often ask about the same entries
    def fit_latest(entries: int) -> list[Fit]:
        return fit_stretches(pool, history.last(entries), history.moment)

    moment = history.moment
    plan = _with_ceilings(pool, moment, fit_latest, recall(pool, previous))
    if pool.fair_share:
        sources = watch_sources(pool, fit_latest(_CHECKED_ENTRIES)[-1], previous.policy)
        plan = replace(plan, sources=sources)
    if _has_shifted(pool, moment, fit_latest, plan):
        plan = _after_a_shift(replace(plan, interval=0, size_at=0), moment)
    elif not _review_is_due(pool, moment, fit_latest, previous, plan):
        if plan.forecast:
            return _follow_forecast(pool, history, previous, plan, plan.forecast)
        return _checked(pool, previous, plan)
    step, plan = _scheduled(pool, review(pool, history, previous, plan), moment, plan)
    step = _following(pool, plan, step)
    step = replace(step, reason="; ".join([step.reason, *_overrides(plan, step)]))
    return explained(pool, previous, step)


def _with_ceilings(pool: PoolConfig, moment: Moment, fit_latest: _FitLatest, plan: Plan) -> Plan:
    if not has_headroom(pool):
        return plan
    old = plan.ceilings or first_ceilings(pool)
    return replace(plan, ceilings=next_ceilings(pool, old, fit_latest(_CHECKED_ENTRIES), moment))


def _overrides(plan: Plan, step: Step) -> list[str]:
    """Why the step's limits are not the plan's own."""
    lowered = any(map(operator.lt, step.policy.limits, plan.limits()))
    under_ceilings = any(map(operator.lt, plan.ceilings, plan.limits()))
    overrides = [_HEADROOM if under_ceilings else _AHEAD] * lowered
    return overrides + [_FLOOD] * bool(plan.sources.flooded)


def _following(pool: PoolConfig, plan: Plan, step: Step) -> Step:
    limits = plan.limits()
    if plan.ceilings:
        limits = Policy(tuple(map(min, limits, plan.ceilings))).clamped(pool)
    policy = plan.sources.applied_to(pool, Policy(limits)) if pool.fair_share else Policy(limits)
    return replace(step, policy=policy, memory=plan.as_memory())


def _checked(pool: PoolConfig, previous: Step, plan: Plan, *findings: str) -> Step:
    step = _following(pool, plan, previous)
    if step.policy == previous.policy:
        return previous if step.memory == previous.memory else step
    reason = (
        "; ".join([*findings, *_overrides(plan, step)]) or "the learnt ones apply in full again"
    )
    return explained(pool, previous, replace(step, reason=reason))


def _follow_forecast(
    pool: PoolConfig, history: History, previous: Step, old: Plan, forecast: Forecast
) -> Step:
    entries = history.since(old.forecast_at)
    arrived = log.is_arrival(entries["kind"]) & (entries["class_id"] < len(pool.classes))
    forecast = forecast.after(entries["time_us"][arrived], entries["class_id"][arrived])
    plan = replace(old, forecast=forecast, forecast_at=history.moment.log_end)
    rise = sum(plan.limits()) - sum(old.limits())
    finding = (
        f"demand has {'eased' if rise > 0 else 'risen'}, and limits that follow it earned most in "
        f"replay{describe_gain(previous.gain)}"
    )
    return _checked(pool, previous, plan, finding) if rise else _checked(pool, previous, plan)


def _review_is_due(
    pool: PoolConfig, moment: Moment, fit_latest: _FitLatest, previous: Step, plan: Plan
) -> bool:
    """As planned; or early, if a target that could be met is being missed."""
    fresh = moment.log_end - plan.made_at
    if not 0 <= fresh < plan.review_at - plan.made_at:
        return True
    if previous.slots_needed or fresh < plan.interval // 8 or not Objective.of(pool).targeted:
        return False
    return is_overrun(pool, fit_latest(min(fresh, _CHECKED_ENTRIES))[-1])


def _has_shifted(pool: PoolConfig, moment: Moment, fit_latest: _FitLatest, plan: Plan) -> bool:
    fresh = min(moment.log_end - plan.made_at, _CHECKED_ENTRIES)
    if fresh <= 0 or not (plan.steady or plan.had_room):
        return False
    stretches = fit_latest(fresh)
    if plan.steady:
        return any(recent.rates.differ_from(plan.steady) for recent in stretches[::-2])
    return lacked_room(pool, stretches[-1])


def _after_a_shift(plan: Plan, moment: Moment) -> Plan:
    """A replay would mostly see the old traffic, so a model that has proved itself goes first."""
    if plan.shifted:
        return plan
    if plan.replay_at and plan.made_at >= _NEW_REGIME_ENTRIES:
        replay_at = moment.log_end + _NEW_REGIME_ENTRIES
        return replace(plan, shifted=True, replay_at=replay_at)
    return replace(plan, replay_at=0)


def _scheduled(pool: PoolConfig, done: Review, moment: Moment, old: Plan) -> tuple[Step, Plan]:
    interval = _interval(pool, done, moment, old.interval)
    wait = min(interval, max(arrivals_until_news(pool, done.fit, done.step), FEWEST_WAIT))
    now = moment.log_end
    plan = replace(
        done.plan,
        ceilings=old.ceilings,
        sources=old.sources,
        interval=interval,
        made_at=now,
        review_at=now + wait,
        forecast_at=now,
    )
    if plan.forecast:
        eager, thrifty = update_stride(done.fit, 0), update_stride(done.fit, now)
    else:
        eager = max(_FEWEST_BETWEEN_CHECKS, sum(moment.live) // 32)
        thrifty = max(eager, min(now // 128, _MOST_BETWEEN_CHECKS))
        if interval > window_entries(moment):  # review after review has found nothing new
            thrifty = max(thrifty, interval // 16)
    return replace(done.step, wait_arrivals=min(wait // 2, thrifty), eager_arrivals=eager), plan


def _interval(pool: PoolConfig, done: Review, moment: Moment, last_interval: int) -> int:
    """Log entries until the next review: soon while evidence grows or the plan still improves."""
    window, used = window_entries(moment), len(done.fit.entries)
    # A check would notice a shift, but not what the few flows of a shut-out class show.
    shut_out = (done.fit.starved & (done.fit.admitted < _FEW_FLOWS)).any()
    # Nor would it see the refusals that a target is owed.
    if Objective.of(pool).targeted or not (done.plan.had_room or done.plan.steady):
        longest = used // 8
    elif used < window or shut_out:
        longest = used // 4
    else:
        longest = 8 * window
    for_its_age = 0 if done.plan.shifted else min(moment.log_end // 64, window // 2)
    affordable = max(used // 24, (used - _LONG_REPLAY) // 4, for_its_age, wait_for_size(moment))
    return max(min(2 * last_interval if done.settled else 0, longest), affordable, FEWEST_WAIT)
