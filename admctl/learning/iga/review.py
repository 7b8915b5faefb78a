"""The default learner's costly step: correct the model's stairway by replaying the log.

The ascent starts from the best of the model's stairway, the plan in force and sharing all slots.
Where the traffic looks as the model assumes, the result must beat the model clearly, since the
model has far less noise. Elsewhere it must beat sharing all slots.
"""

from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from admctl.config import PoolConfig
from admctl.events import MICROSECONDS
from admctl.jit import Array
from admctl.learning.estimate.fit import Fit, fit_stretches, is_beyond_chance, steady_stretch
from admctl.learning.estimate.flows import join
from admctl.learning.estimate.forecast import fit_forecast, update_stride
from admctl.learning.history import History, Moment
from admctl.learning.iga.aims import aims_for
from admctl.learning.iga.model import (
    lacked_room,
    model_step,
    waiting_step,
    window_entries,
)
from admctl.learning.iga.plan import Plan
from admctl.learning.iga.relax import relaxed
from admctl.learning.reasons import describe_gain, relative_gain
from admctl.learning.replay.ascent import STRETCHES, Trial, ascend, try_plans
from admctl.learning.replay.logged import replay_of
from admctl.learning.step import Step
from admctl.objective import Objective, Scores
from admctl.policy import Policy

_FEWEST_REPLAYED = 64  # arrivals
_REGIME_HOLDS = 30
_REGIME_ARRIVALS = 1000
_TO_BEAT_MODEL = 2.5  # standard errors
_TO_BEAT_SHARING = 0.5
_WINDOWS_TRUSTED = 32  # at most, once a replay has agreed with the model
_PERIODS = (1024, 256, 64, 16, 4)
_MOST_REPLAYED = 65_536  # live flows: with more, the log spans too few holds
_SETTLED = 0.001  # a review that gains less has changed nothing


class Review(NamedTuple):
    step: Step  # its reason is only the finding
    plan: Plan
    fit: Fit  # of the stretch of the log that it rests on
    settled: bool = True


def review(pool: PoolConfig, history: History, previous: Step, old: Plan) -> Review:
    entries = history.last(window_entries(history.moment))
    stretches = fit_stretches(pool, entries, history.moment)
    objective, notes = aims_for(pool, stretches[-1])
    done = _review(pool, objective, entries, stretches, history.moment, previous, old)
    return done._replace(step=replace(done.step, notes=notes))


def _review(
    pool: PoolConfig,
    objective: Objective,
    entries: Array,
    stretches: list[Fit],
    moment: Moment,
    previous: Step,
    old: Plan,
) -> Review:
    whole, recent = stretches[-1], steady_stretch(stretches)
    if step := waiting_step(pool, whole, previous):
        limits = old.limits()
        return Review(step, Plan(limits, limits, had_room=not lacked_room(pool, whole)), whole)
    age_entries = max(moment.log_end - old.made_at, 0)
    whole = whole.remembering(previous.mean_holds, age_entries)
    recent = recent.remembering(previous.mean_holds, age_entries)
    fit = recent if _is_regime(recent) else whole
    trusted = old.made_at <= moment.log_end < old.replay_at
    model_alone = trusted and (old.shifted or recent.entries == whole.entries)
    if _can_replay(pool, fit, moment) and not model_alone:
        return _by_replay(pool, objective, entries[-fit.entries :], fit, moment, previous, old)
    step = model_step(pool, objective, recent, previous)
    return _by_model(pool, step, recent, old.replay_at, old.shifted)


def _is_regime(fit: Fit) -> bool:
    """Whether traffic has been steady for long enough to forget what came before."""
    return fit.span_us >= _REGIME_HOLDS * fit.common_hold_us and fit.arrivals >= _REGIME_ARRIVALS


def _can_replay(pool: PoolConfig, fit: Fit, moment: Moment) -> bool:
    """Not in a queue, where a flow's stay depends on the policy, nor within one holding time."""
    return (
        not pool.servers
        and fit.arrivals >= _FEWEST_REPLAYED
        and fit.span_us >= fit.common_hold_us
        and sum(moment.live) <= _MOST_REPLAYED
    )


def _by_model(pool: PoolConfig, step: Step, fit: Fit, replay_at: int, shifted: bool) -> Review:
    limits = step.policy.clamped(pool)
    return Review(
        step, Plan(limits, limits, steady=fit.rates, shifted=shifted, replay_at=replay_at), fit
    )


def _by_replay(
    pool: PoolConfig,
    objective: Objective,
    entries: Array,
    fit: Fit,
    moment: Moment,
    previous: Step,
    old: Plan,
) -> Review:
    modelled = model_step(pool, objective, fit, previous)
    flows = join(entries, len(pool.classes), moment.now_us)
    remembered = np.flatnonzero(fit.remembered)
    flows = flows.with_remembered(remembered, fit.mean_holds(pool)[remembered] * MICROSECONDS)
    start_us, position = flows.arrivals["start_us"].copy(), flows.arrivals["position"].copy()
    poisson = _looks_poisson(start_us, position, fit)
    forecast, busyness = None, np.zeros(len(start_us))
    if not poisson:
        worth = np.maximum(objective.worth(range(len(pool.classes)), fit.mean_holds(pool)), 0)
        stride = update_stride(fit, moment.log_end)
        found = fit_forecast(start_us, position, worth, fit.common_hold_us, stride)
        forecast, busyness = found or (forecast, busyness)
    replay = replay_of(pool, objective, flows, fit.benefit_of_doubt(), busyness, moment)

    kept = [old.calm, old.busy] if forecast else [np.add(old.calm, old.busy) // 2] * 2
    starts = np.array([[modelled.policy.limits] * 2, kept, [pool.bounds.highest] * 2], np.int64)
    model, incumbent, sharing = trials = try_plans(replay, starts)
    best = ascend(pool, replay, max(trials, key=lambda trial: trial.reward), forecast is not None)
    if poisson and fit.holds_are_alike(pool) and not best.beats(model, _TO_BEAT_MODEL):
        trusted_for = min(moment.log_end // 2, _WINDOWS_TRUSTED * window_entries(moment))
        return _by_model(pool, modelled, fit, moment.log_end + trusted_for, shifted=False)

    def score(plans: Array) -> Scores:
        return replay.run(plans[:, 0], plans[:, 1], STRETCHES).scores

    (best,) = try_plans(replay, relaxed(pool, objective, best.plan, score)[None])
    if not best.beats(sharing, _TO_BEAT_SHARING):
        best = sharing

    calm, busy = map(tuple, best.plan.tolist())
    plan = Plan(
        calm, busy, forecast if calm != busy else None, steady=fit.rates if poisson else None
    )
    gain = relative_gain(best.reward, sharing.reward)
    finding = (
        f"{_finding(best, sharing)} in a replay of the last {len(start_us):,} arrivals"
        f"{describe_gain(gain)}"
    )
    settled = best.reward - incumbent.reward <= _SETTLED * abs(incumbent.reward)
    step = replace(modelled, policy=Policy(plan.limits()), reason=finding, gain=gain)
    return Review(step, plan, fit, settled)


def _finding(best: Trial, sharing: Trial) -> str:
    return "no stairway clearly beat sharing all slots" if best is sharing else "that earned most"


def _looks_poisson(start_us: Array, position: Array, fit: Fit) -> bool:
    """Whether counts scatter no more than Poisson ones, over long periods and short."""
    classes = len(fit.arrived)
    period = ((start_us - start_us[0]) * (_PERIODS[0] / (fit.span_us + 1))).astype(np.int64)
    cells = np.minimum(period, _PERIODS[0] - 1) * classes + position
    counts = np.bincount(cells, minlength=_PERIODS[0] * classes).reshape(-1, classes)
    for periods in _PERIODS:
        counts = counts.reshape(periods, -1, classes).sum(axis=1)
        enough = counts[:, counts.mean(axis=0) >= 1]
        scatter = (enough.var(axis=0) / enough.mean(axis=0)).sum() * periods
        if is_beyond_chance(scatter, (periods - 1) * enough.shape[1]):
            return False
    return True
