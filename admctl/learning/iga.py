"""The default learner: the fitted model's stairway, corrected by replaying the log.

A *review* is the costly step. It ascends by replay from the best of the model's stairway, the plan
in force and sharing all slots. Where the traffic looks as the model assumes, the result must beat
the model clearly; elsewhere it must beat sharing all slots. Reviews grow rarer while they change
nothing. Between them, cheap steps follow the gauge, and call a review if steady traffic shifts.
"""

import msgspec
import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from admctl.config import PoolConfig
from admctl.engine import log
from admctl.jit import Array
from admctl.learning.busyness import Gauge, fit_gauge
from admctl.learning.fit import Fit, fit_stretches, is_beyond_chance, steady_stretch
from admctl.learning.flows import join
from admctl.learning.history import History, Moment
from admctl.learning.iga_model import (
    FEWEST_WAIT,
    is_pressed,
    model_step,
    reason_to_wait,
    window_entries,
    with_token_rewards,
)
from admctl.learning.reasons import describe_gain, describe_move, relative_gain
from admctl.learning.replay_ascent import ascend, replay_of, try_plans
from admctl.learning.step import Step

_FEWEST_REPLAYED = 64  # arrivals
_FEWEST_HOLDS_REPLAYED = 1
_FEWEST_HOLDS_IN_A_REGIME = 30
_FEWEST_ARRIVALS_IN_A_REGIME = 1000
_ROUNDS = 3
_TO_BEAT_MODEL = 2.5  # standard errors
_TO_BEAT_SHARING = 0.5
_SETTLED = 0.001  # a review that gains less has changed nothing
_GLANCE_ENTRIES = 2048


class Plan(Struct, frozen=True):
    """What the last review concluded."""

    calm: tuple[int, ...]
    busy: tuple[int, ...]
    gauge: Gauge | None = None  # only where the two differ
    steady: list[float | list[float]] | None = None  # the `Fit` of traffic that was steady
    idle: bool = False  # the pool had room for every flow
    interval: int = 0  # log entries from one review to the next
    review_at: int = 0
    read_to: int = 0

    def limits(self) -> tuple[int, ...]:
        busyness = self.gauge.reading if self.gauge else 0
        pairs = zip(self.calm, self.busy, strict=True)
        return tuple(round(calm + busyness * (busy - calm)) for calm, busy in pairs)


def learn(pool: PoolConfig, history: History, previous: Step) -> Step:
    limits = pool.clamp(map(round, previous.limits))
    plan = msgspec.convert(previous.memory, Plan) if previous.memory else Plan(limits, limits)
    if plan.read_to <= history.moment.log_end < plan.review_at:
        if plan.gauge:
            return _follow_gauge(pool, history, previous, plan, plan.gauge)
        if not _has_shifted(pool, history, plan):
            return previous
        plan = replace(plan, interval=0)
    return _review(pool, history, previous, plan)


def _follow_gauge(
    pool: PoolConfig, history: History, previous: Step, plan: Plan, gauge: Gauge
) -> Step:
    entries = history.since(plan.read_to)
    arrived = (entries["kind"] <= log.ADMITTED) & (entries["class_id"] < len(pool.classes))
    gauge = gauge.after(entries["time_us"][arrived], entries["class_id"][arrived])
    plan = replace(plan, gauge=gauge, read_to=history.moment.log_end)
    limits, reason = plan.limits(), previous.reason
    if limits != previous.limits:
        trend = "eased" if sum(limits) > sum(previous.limits) else "risen"
        reason = (
            f"{describe_move(pool, previous.limits, limits)}: demand has {trend}, and in replay "
            f"it pays to keep more slots while demand is high{describe_gain(previous.gain)}."
        )
    return replace(previous, limits=limits, reason=reason, memory=msgspec.to_builtins(plan))


def _has_shifted(pool: PoolConfig, history: History, plan: Plan) -> bool:
    fresh = min(history.moment.log_end - plan.read_to, _GLANCE_ENTRIES)
    stretches = fit_stretches(pool, history.last(fresh), history.moment)
    if plan.idle:
        return is_pressed(pool, stretches[-1])
    if plan.steady is None:
        return False
    before = Fit(*(np.array(each) if isinstance(each, list) else each for each in plan.steady))  # type: ignore[arg-type]
    return any(recent.differs_from(before) for recent in stretches[::-2])


def _review(pool: PoolConfig, history: History, previous: Step, old: Plan) -> Step:
    moment, entries = history.moment, history.last(window_entries(pool))
    stretches = fit_stretches(pool, entries, moment)
    whole, recent = stretches[-1], steady_stretch(stretches)
    fit = recent if _is_regime(recent) else whole
    if waiting := reason_to_wait(pool, whole):
        step, settled = Step(previous.limits, waiting), True
        plan = Plan(old.calm, old.calm, idle=not is_pressed(pool, whole))
    elif _can_replay(pool, fit):
        step, plan, settled = _replay_step(
            pool, entries[-fit.entries :], fit, moment, previous, old
        )
    else:
        fit, step, settled = recent, model_step(pool, recent, previous), True
        limits = pool.clamp(map(round, step.limits))
        plan = Plan(limits, limits, steady=_as_lists(recent))

    interval = _interval(pool, fit, moment, 2 * old.interval if settled else 0, plan)
    plan = replace(
        plan, interval=interval, review_at=moment.log_end + interval, read_to=moment.log_end
    )
    wait = _stride(fit, moment) if plan.gauge else min(interval // 2, _glance(pool, moment))
    return replace(step, wait_arrivals=max(wait, 2), memory=msgspec.to_builtins(plan))


def _replay_step(
    pool: PoolConfig, entries: Array, fit: Fit, moment: Moment, previous: Step, old: Plan
) -> tuple[Step, Plan, bool]:
    """The step, its plan, and whether the review changed nothing worth speaking of."""
    modelled, valued = model_step(pool, fit, previous), with_token_rewards(pool)
    flows = join(entries, len(pool.classes), moment.now_us)
    start_us, position = flows.arrivals["start_us"].copy(), flows.arrivals["position"].copy()
    poisson = _looks_poisson(start_us, position, fit)
    trusted = poisson and fit.holds_are_alike(pool)
    worth = np.array([(each.reward, each.reward_per_second) for each in valued.classes])
    worth = np.maximum(worth[:, 0] + worth[:, 1] * fit.mean_holds(pool), 0)
    gauged = None
    if not poisson:
        gauged = fit_gauge(start_us, position, worth, fit.common_hold_us, _stride(fit, moment))
    gauge, busyness = gauged or (None, np.zeros(len(start_us)))
    seed = moment.seed % (1 << 20) << 40 | moment.log_end
    replay = replay_of(valued, flows, fit.benefit_of_doubt(), busyness, moment.now_us, seed)

    kept = [old.calm, old.busy] if gauge else [np.add(old.calm, old.busy) // 2] * 2
    starts = np.array([[modelled.limits] * 2, kept, [pool.bounds.highest] * 2], np.int64)
    model, incumbent, sharing = trials = try_plans(replay, starts)
    start = max(trials, key=lambda trial: trial.reward)
    best = ascend(pool, replay, start, _ROUNDS, split=gauge is not None)
    if trusted and not best.beats(model, _TO_BEAT_MODEL):
        best = model
    elif not trusted and not best.beats(sharing, _TO_BEAT_SHARING):
        best = sharing

    calm, busy = map(tuple, best.plan.tolist())
    plan = Plan(calm, busy, gauge if calm != busy else None, _as_lists(fit) if poisson else None)
    if trusted and best is model:
        return modelled, plan, True
    gain = relative_gain(best.reward, sharing.reward)
    finding = (
        "no stairway clearly beat sharing all slots" if best is sharing else "that earned most"
    )
    reason = (
        f"{describe_move(pool, previous.limits, plan.limits())}: {finding} in a replay of the "
        f"last {len(start_us):,} arrivals{describe_gain(gain)}."
    )
    settled = best.reward - incumbent.reward <= _SETTLED * abs(incumbent.reward)
    return replace(modelled, limits=plan.limits(), reason=reason, gain=gain), plan, settled


def _is_regime(fit: Fit) -> bool:
    """Whether traffic has been steady for long enough to forget what came before."""
    long_enough = fit.span_us >= _FEWEST_HOLDS_IN_A_REGIME * fit.common_hold_us
    return long_enough and fit.arrivals >= _FEWEST_ARRIVALS_IN_A_REGIME


def _can_replay(pool: PoolConfig, fit: Fit) -> bool:
    return (
        not pool.servers
        and fit.arrivals >= _FEWEST_REPLAYED
        and fit.span_us >= _FEWEST_HOLDS_REPLAYED * fit.common_hold_us
        and 8 * pool.capacity <= window_entries(pool)
    )


def _looks_poisson(start_us: Array, position: Array, fit: Fit) -> bool:
    """Whether counts over a couple of holding times scatter no more than Poisson ones."""
    classes = len(fit.arrived)
    periods = int(np.clip(fit.span_us / fit.common_hold_us / 2, 4, 256))
    period = ((start_us - start_us[0]) * (periods / (fit.span_us + 1))).astype(np.int64)
    cells = np.minimum(period, periods - 1) * classes + position
    counts = np.bincount(cells, minlength=periods * classes).reshape(periods, classes)
    counts = counts[:, counts.any(axis=0)]
    scatter = (counts.var(axis=0) / counts.mean(axis=0)).sum() * periods
    return not is_beyond_chance(scatter, (periods - 1) * counts.shape[1])


def _as_lists(fit: Fit) -> list[float | list[float]]:
    return [np.asarray(each).tolist() for each in fit]


def _interval(pool: PoolConfig, fit: Fit, moment: Moment, wanted: int, plan: Plan) -> int:
    """Log entries until the next review. Their cost must stay small beside the decisions'."""
    window = window_entries(pool)
    watched = plan.idle or plan.steady is not None
    longest = (
        8 * window if watched and fit.entries >= window else fit.entries // (4 if watched else 8)
    )
    shortest = max(fit.entries // 24, min(moment.log_end // 64, window // 2), pool.capacity // 16)
    return max(min(wanted, longest), shortest, FEWEST_WAIT)


def _glance(pool: PoolConfig, moment: Moment) -> int:
    """Arrivals between looks for a shift."""
    return max(min(moment.log_end // 256, 4096), 64, pool.capacity // 32)


def _stride(fit: Fit, moment: Moment) -> int:
    """Arrivals between readings of the gauge: four readings a holding time, where affordable."""
    per_hold = fit.arrivals * fit.common_hold_us / fit.span_us
    return int(max(min(per_hold / 4, fit.arrivals / 24), min(moment.log_end >> 14, 64), 2))
