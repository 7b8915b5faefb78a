"""The default learner: when to review the plan, and what to do in between.

A review is costly, so reviews grow rarer while they change nothing. The steps between them are
cheap: they follow the plan's gauge, or watch for steady traffic to shift. Every wait is counted
in arrivals or log entries, never in seconds. In a long run the waits lengthen, so that steps taken
in line cost little beside the decisions.
"""

from msgspec.structs import replace

from admctl.config import PoolConfig
from admctl.engine import log
from admctl.learning.estimate.busyness import Gauge, reading_stride
from admctl.learning.estimate.fit import fit_stretches
from admctl.learning.history import History, Moment
from admctl.learning.iga.model import (
    FEWEST_WAIT,
    arrivals_until_news,
    is_pressed,
    wait_for_size,
    window_entries,
)
from admctl.learning.iga.plan import Plan, recall
from admctl.learning.iga.review import Review, review
from admctl.learning.reasons import describe_gain, describe_move
from admctl.learning.step import Step
from admctl.policy import Policy

_FEW_FLOWS = 8
_NEW_REGIME_ENTRIES = 4096
_GLANCE_ENTRIES = 2048
_FEWEST_BETWEEN_GLANCES, _MOST_BETWEEN_GLANCES = 64, 16_384  # arrivals


def learn(pool: PoolConfig, history: History, previous: Step) -> Step:
    plan, moment = recall(previous.memory, previous.policy.clamped(pool)), history.moment
    if plan.made_at <= moment.log_end < plan.review_at:
        if plan.gauge:
            return _follow_gauge(pool, history, previous, plan, plan.gauge)
        if not _has_shifted(pool, history, plan):
            return previous
        plan = _after_a_shift(plan, moment)
    return _scheduled(pool, review(pool, history, previous, plan), moment, plan.interval)


def _follow_gauge(
    pool: PoolConfig, history: History, previous: Step, plan: Plan, gauge: Gauge
) -> Step:
    entries = history.since(plan.gauged_to)
    arrived = log.is_arrival(entries["kind"]) & (entries["class_id"] < len(pool.classes))
    gauge = gauge.after(entries["time_us"][arrived], entries["class_id"][arrived])
    plan = replace(plan, gauge=gauge, gauged_to=history.moment.log_end)
    limits, reason = plan.limits(), previous.reason
    if limits != previous.policy.limits:
        trend = "eased" if sum(limits) > sum(previous.policy.limits) else "risen"
        reason = (
            f"{describe_move(pool, previous.policy.limits, limits)}: demand has {trend}, and "
            f"limits that follow it earned most in replay{describe_gain(previous.gain)}."
        )
    return replace(previous, policy=Policy(limits), reason=reason, memory=plan.as_memory())


def _has_shifted(pool: PoolConfig, history: History, plan: Plan) -> bool:
    fresh = min(history.moment.log_end - plan.made_at, _GLANCE_ENTRIES)
    stretches = fit_stretches(pool, history.last(fresh), history.moment)
    if plan.steady:
        return any(recent.pace.differs_from(plan.steady) for recent in stretches[::-2])
    return plan.idle and is_pressed(pool, stretches[-1])


def _after_a_shift(plan: Plan, moment: Moment) -> Plan:
    """A replay would mostly see the old traffic, so a model that has proved itself goes first."""
    if plan.shifted:
        return replace(plan, interval=0)
    if plan.replay_at and plan.made_at >= _NEW_REGIME_ENTRIES:
        replay_at = moment.log_end + _NEW_REGIME_ENTRIES
        return replace(plan, interval=0, shifted=True, replay_at=replay_at)
    return replace(plan, interval=0, replay_at=0)


def _scheduled(pool: PoolConfig, done: Review, moment: Moment, last_interval: int) -> Step:
    interval = _interval(pool, done, moment, last_interval)
    wait = min(interval, max(arrivals_until_news(pool, done.fit, done.step), FEWEST_WAIT))
    now = moment.log_end
    plan = replace(done.plan, interval=interval, made_at=now, review_at=now + wait, gauged_to=now)
    if plan.gauge:
        eager, thrifty = reading_stride(done.fit, 0), reading_stride(done.fit, now)
    else:
        eager = max(_FEWEST_BETWEEN_GLANCES, pool.capacity // 32)
        thrifty = max(eager, min(now // 128, _MOST_BETWEEN_GLANCES))
    return replace(
        done.step,
        wait_arrivals=min(wait // 2, thrifty),
        eager_arrivals=eager,
        memory=plan.as_memory(),
    )


def _interval(pool: PoolConfig, done: Review, moment: Moment, last_interval: int) -> int:
    """Log entries until the next review: soon while evidence grows or the plan still improves."""
    window, used = window_entries(pool), done.fit.entries
    # A glance would notice a shift, but not what the few flows of a shut-out class show.
    shut_out = (done.fit.starved & (done.fit.admitted < _FEW_FLOWS)).any()
    if not (done.plan.idle or done.plan.steady):
        longest = used // 8
    elif used < window or shut_out:
        longest = used // 4
    else:
        longest = 8 * window
    for_its_age = 0 if done.plan.shifted else min(moment.log_end // 64, window // 2)
    affordable = max(used // 24, for_its_age, wait_for_size(pool, moment))
    return max(min(2 * last_interval if done.settled else 0, longest), affordable, FEWEST_WAIT)
