"""What the default learner learns: the model's stairway, corrected by replaying the log.

The ascent starts from the best of the model's stairway, the plan in force and sharing all slots.
Where the traffic looks as the model assumes, the result must beat the model clearly, since the
model has far less noise.
"""

from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from admctl.config import PoolConfig
from admctl.core.jit import Array
from admctl.core.objective import Objective, Scores
from admctl.core.policy import Policy
from admctl.learning.estimate.fit import Fit, fit_stretches, steady_stretch
from admctl.learning.history import History, Moment
from admctl.learning.iga.advice import find_shortfall, unreleased_notes
from admctl.learning.iga.aims import (
    aims_for,
    kept_open,
    leaving_room,
    short_of_perfect,
    with_waits_to_spare,
)
from admctl.learning.iga.memory import Plan, Schedule
from admctl.learning.iga.model import (
    FEWEST_REPLAYED,
    lacked_room,
    model_step,
    step_without_evidence,
)
from admctl.learning.iga.relax import relaxed
from admctl.learning.iga.traffic import LoggedTraffic
from admctl.learning.reasons import describe_gain, describe_targets, relative_gain
from admctl.learning.step import Step
from admctl.solver.replay.ascent import STRETCHES, best_of, climb_by_replay, try_plans
from admctl.solver.search import Space
from admctl.solver.sizing import JudgeOf

# A review reads so many entries for each live flow, for the pool to turn over several times.
_ENTRIES_PER_FLOW, _FEWEST_ENTRIES, _MOST_ENTRIES = 16, 1 << 16, 1 << 19
_REGIME_HOLDS, _REGIME_ARRIVALS = 30, 1000  # of steady traffic, to forget what came before
_TO_BEAT_MODEL = 2.5  # standard errors, as a climb tries about a hundred candidates
_SETTLED = 0.001  # a review that gains less has changed nothing
_SIZING_SHARE = 1 / 4  # of the log so far, between sizings: one takes a dozen searches


class Review(NamedTuple):
    step: Step  # its reason is only the finding
    plan: Plan
    fit: Fit  # of the stretch of the log that it rests on
    steady: bool = False  # for long enough that other rates would mean a shift
    had_room: bool = False
    fits_model: bool = False
    settled: bool = True
    size_at: int = 0


def window_entries(moment: Moment) -> int:
    return min(max(_ENTRIES_PER_FLOW * sum(moment.live), _FEWEST_ENTRIES), _MOST_ENTRIES)


def review(
    pool: PoolConfig, history: History, previous: Step, old: Plan, schedule: Schedule
) -> Review:
    moment = history.moment
    stretches = fit_stretches(pool, history.last(window_entries(moment)), moment)
    whole = stretches[-1]
    if step := step_without_evidence(pool, whole, previous):
        kept = Plan(old.limits(), old.limits())
        done = Review(step, kept, whole, had_room=not lacked_room(pool, whole))
    else:
        reviewer = _Reviewer(pool, aims_for(pool, whole), moment, previous, old, schedule)
        done = reviewer.review(stretches)
    notes = unreleased_notes(pool, whole) + done.step.notes
    return done._replace(step=replace(done.step, notes=notes))


class _Reviewer(NamedTuple):
    pool: PoolConfig
    objective: Objective
    moment: Moment
    previous: Step
    old: Plan
    schedule: Schedule

    def review(self, stretches: list[Fit]) -> Review:
        pool, objective, moment, previous, _, schedule = self
        age_entries = max(moment.log_end - schedule.reviewed_at, 0)
        whole = stretches[-1].remembering(previous.mean_holds, age_entries)
        recent = steady_stretch(stretches).remembering(previous.mean_holds, age_entries)
        is_long = recent.arrivals >= _REGIME_ARRIVALS
        is_regime = is_long and recent.span_us >= _REGIME_HOLDS * recent.common_hold_us
        fit = recent if is_regime else whole
        steady = is_long and len(fit.entries) == len(recent.entries)
        # The model knows nothing of sources, so a flood always needs a replay.
        trusts_model = moment.log_end < schedule.model_until and not fit.flooded.any()
        sizes = whole.usual_sizes(pool) if pool.has_waits else []
        if _can_replay(pool, fit, moment) and not trusts_model:
            return self._by_replay(fit, steady, sizes)
        step = model_step(kept_open(pool, sizes), objective, recent, previous)
        return self._by_model(step, recent, steady)

    def _by_model(self, step: Step, fit: Fit, steady: bool) -> Review:
        limits = step.policy.clamped(self.pool)
        done = Review(step, Plan(limits, limits), fit, steady, fits_model=True)
        if not self.objective.targeted:
            return done
        [expected] = fit.model(self.pool, self.objective).scores(np.array([limits])).counted
        return self._sized(done, expected, lambda pool: fit.model(pool, Objective.of(pool)))

    def _by_replay(self, fit: Fit, steady: bool, sizes: list[int]) -> Review:
        _, objective, moment, previous, old, _ = self
        pool = kept_open(self.pool, sizes)
        modelled = model_step(pool, objective, fit, previous)
        traffic = LoggedTraffic(pool, fit, moment)
        is_simple = fit.holds_are_alike(pool) and not (fit.flooded.any() or pool.has_waits)
        fits_model = is_simple and traffic.is_poisson
        if fits_model and objective.targeted:  # a replay counts too few refusals to do better
            return self._by_model(modelled, fit, steady)
        forecast, busyness = traffic.forecast(objective)
        replay = traffic.replay(with_waits_to_spare(pool), objective, busyness)
        objective = short_of_perfect(pool, replay)

        kept = [old.calm, old.busy] if forecast else [np.add(old.calm, old.busy) // 2] * 2
        starts = np.array([[modelled.policy.limits] * 2, kept, [pool.bounds.highest] * 2], np.int64)
        model, incumbent, sharing = trials = try_plans(replay, Space.of(pool).inside(starts))
        best = climb_by_replay(pool, objective, replay, best_of(objective, trials), bool(forecast))
        if fits_model and not best.beats(model, _TO_BEAT_MODEL):
            return self._by_model(modelled, fit, steady)

        def score(plans: Array) -> Scores:
            return replay.run(plans[:, 0], plans[:, 1], STRETCHES).scores

        limits = relaxed(pool, objective, best.plan, score)
        [best] = try_plans(replay, np.minimum(limits, leaving_room(pool, fit, model.plan[0]))[None])
        calm, busy = map(tuple, best.plan.tolist())
        plan = Plan(calm, busy, forecast if calm != busy else None)
        gain = relative_gain(best.reward, sharing.reward)
        finding = (
            f"that earned most{describe_targets(objective)} in a replay of the last "
            f"{len(busyness):,} arrivals{describe_gain(gain)}"
        )
        step = replace(modelled, policy=Policy(plan.limits()), reason=finding, gain=gain)
        settled = best.reward - incumbent.reward <= _SETTLED * abs(incumbent.reward)
        done = Review(step, plan, fit, steady and traffic.is_poisson, settled=settled)
        return self._sized(done, best.counted, lambda each: traffic.judge(kept_open(each, sizes)))

    def _sized(self, done: Review, expected: Array, judge_of: JudgeOf) -> Review:
        """Say so if a target is expected to be missed, and a larger pool is what it takes."""
        now, shortfall, size_at = self.moment.log_end, self.old.shortfall, self.schedule.size_at
        allowed = np.maximum(self.objective.max_blocking, Objective.of(self.pool).max_blocking)
        if done.fit.arrivals < FEWEST_REPLAYED or (np.minimum(expected, 1) <= allowed).all():
            return done._replace(size_at=size_at)
        if now >= size_at:
            shortfall = find_shortfall(self.pool, judge_of)
            size_at = now + int(min(now, _MOST_ENTRIES) * _SIZING_SHARE)
        if shortfall:
            step = replace(done.step, notes=(shortfall.note,), slots_needed=shortfall.slots_needed)
            done = done._replace(step=step, plan=replace(done.plan, shortfall=shortfall))
        return done._replace(size_at=size_at)


def _can_replay(pool: PoolConfig, fit: Fit, moment: Moment) -> bool:
    """Not in a queue, where a flow's stay depends on the policy, nor over too few holds."""
    return (
        pool.learner != "iga-model"
        and not pool.is_queue
        and fit.arrivals >= FEWEST_REPLAYED
        and fit.span_us >= fit.common_hold_us
        and _ENTRIES_PER_FLOW * sum(moment.live) <= 2 * _MOST_ENTRIES
    )
