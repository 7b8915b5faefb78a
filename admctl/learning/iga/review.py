"""The default learner's costly step: correct the model's stairway by replaying the log.

The ascent starts from the best of the model's stairway, the plan in force and sharing all slots.
Where the traffic looks as the model assumes, the result must beat the model clearly, since the
model has far less noise. Elsewhere it must beat sharing all slots, unless that misses a target.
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
from admctl.learning.iga.aims import aims_for
from admctl.learning.iga.model import lacked_room, model_step, waiting_step, window_entries
from admctl.learning.iga.notes import find_shortfall, unreleased_notes
from admctl.learning.iga.plan import Plan
from admctl.learning.iga.relax import relaxed
from admctl.learning.iga.traffic import LoggedTraffic
from admctl.learning.reasons import describe_gain, describe_targets, relative_gain
from admctl.learning.step import Step
from admctl.solver.models.base import UNEQUAL_HOLDS
from admctl.solver.replay.ascent import STRETCHES, Trial, ascend, best_of, try_plans
from admctl.solver.replay.scan import Replay
from admctl.solver.sizing import JudgeOf

_FEWEST_REPLAYED = 64  # arrivals
_MOST_REPLAYED = 65_536  # live flows: with more, the log spans too few holds
_FEWEST_TO_SIZE = 256  # arrivals
_FEWEST_REFUSALS = 5  # that a target must allow, for a replay to tell whether it is met
_ROOM_FOR_A_BURST = 0.02  # of the capacity
_REGIME_HOLDS = 30
_REGIME_ARRIVALS = 1000
_TO_BEAT_MODEL = 2.5  # standard errors
_TO_BEAT_APPROXIMATION = 1.0
_TO_BEAT_SHARING = 0.5
_WINDOWS_TRUSTED = 32  # at most, once a replay has agreed with the model
_SETTLED = 0.001  # a review that gains less has changed nothing


class Review(NamedTuple):
    step: Step  # its reason is only the finding
    plan: Plan
    fit: Fit  # of the stretch of the log that it rests on
    settled: bool = True


def review(pool: PoolConfig, history: History, previous: Step, old: Plan) -> Review:
    moment = history.moment
    stretches = fit_stretches(pool, history.last(window_entries(moment)), moment)
    whole = stretches[-1]
    if step := waiting_step(pool, whole, previous):
        limits = old.limits()
        done = Review(step, Plan(limits, limits, had_room=not lacked_room(pool, whole)), whole)
    else:
        done = _Reviewer(pool, aims_for(pool, whole), moment, previous, old).review(stretches)
    notes = unreleased_notes(pool, whole) + done.step.notes
    return done._replace(step=replace(done.step, notes=notes))


class _Reviewer(NamedTuple):
    pool: PoolConfig
    objective: Objective
    moment: Moment
    previous: Step
    old: Plan

    def review(self, stretches: list[Fit]) -> Review:
        pool, objective, moment, previous, old = self
        age_entries = max(moment.log_end - old.made_at, 0)
        whole = stretches[-1].remembering(previous.mean_holds, age_entries)
        recent = steady_stretch(stretches).remembering(previous.mean_holds, age_entries)
        fit = recent if _is_regime(recent) else whole
        trusted = old.made_at <= moment.log_end < old.replay_at
        model_alone = trusted and (old.shifted or len(recent.entries) == len(whole.entries))
        if _can_replay(pool, fit, moment) and (fit.flooded.any() or not model_alone):
            return self._by_replay(fit)
        step = model_step(pool, objective, recent, previous)
        return self._by_model(step, recent, old.replay_at, old.shifted)

    def _by_model(self, step: Step, fit: Fit, replay_at: int, shifted: bool) -> Review:
        limits = step.policy.clamped(self.pool)
        plan = Plan(limits, limits, steady=fit.rates, shifted=shifted, replay_at=replay_at)
        if not self.objective.targeted:
            return Review(step, plan, fit)
        [expected] = fit.model(self.pool, self.objective).scores(np.array([limits])).counted
        return self._with_shortfall(
            Review(step, plan, fit), expected, lambda pool: fit.model(pool, Objective.of(pool))
        )

    def _by_replay(self, fit: Fit) -> Review:
        pool, objective, moment, previous, old = self
        modelled = model_step(pool, objective, fit, previous)
        traffic = LoggedTraffic(pool, fit, moment)
        fits_model = traffic.is_poisson and fit.holds_are_alike(pool) and not fit.flooded.any()
        trusted_to = moment.log_end + min(
            moment.log_end // 2, _WINDOWS_TRUSTED * window_entries(moment)
        )
        if fits_model and objective.targeted:  # a replay counts too few refusals to do better
            return self._by_model(modelled, fit, trusted_to, shifted=False)
        forecast, busyness = traffic.forecast(objective)
        replay = traffic.replay(pool, objective, busyness)

        kept = [old.calm, old.busy] if forecast else [np.add(old.calm, old.busy) // 2] * 2
        starts = np.array([[modelled.policy.limits] * 2, kept, [pool.bounds.highest] * 2], np.int64)
        model, incumbent, sharing = trials = try_plans(replay, starts)
        best = ascend(pool, replay, best_of(objective, trials), forecast is not None)
        if fits_model:
            exact = set(fit.model(pool, objective).approximations) <= {UNEQUAL_HOLDS}
            if not best.beats(model, _TO_BEAT_MODEL if exact else _TO_BEAT_APPROXIMATION):
                return self._by_model(modelled, fit, trusted_to if exact else 0, shifted=False)
        best = self._chosen(fit, replay, best, model, sharing)

        calm, busy = map(tuple, best.plan.tolist())
        steady = fit.rates if traffic.is_poisson else None
        plan = Plan(calm, busy, forecast if calm != busy else None, steady=steady)
        gain = relative_gain(best.reward, sharing.reward)
        found = f"that earned most{describe_targets(objective)}"
        finding = (
            f"{'no stairway clearly beat sharing all slots' if best is sharing else found} in a "
            f"replay of the last {len(busyness):,} arrivals{describe_gain(gain)}"
        )
        step = replace(modelled, policy=Policy(plan.limits()), reason=finding, gain=gain)
        settled = best.reward - incumbent.reward <= _SETTLED * abs(incumbent.reward)
        return self._with_shortfall(Review(step, plan, fit, settled), best.counted, traffic.judge)

    def _chosen(self, fit: Fit, replay: Replay, best: Trial, model: Trial, sharing: Trial) -> Trial:
        def score(plans: Array) -> Scores:
            return replay.run(plans[:, 0], plans[:, 1], STRETCHES).scores

        plan = relaxed(self.pool, self.objective, fit, best.plan, score)
        allowed = fit.arrived * Objective.of(self.pool).max_blocking
        if unjudged := [at for at in self.objective.targeted if allowed[at] < _FEWEST_REFUSALS]:
            cautious = _leaving_room(self.pool, model.plan[0], unjudged[0])
            return try_plans(replay, np.minimum(plan, cautious)[None])[0]
        [best] = try_plans(replay, plan[None])
        needed = self.objective.missed(sharing.counted) or best.beats(sharing, _TO_BEAT_SHARING)
        return best if needed else sharing

    def _with_shortfall(self, done: Review, expected: Array, judge_of: JudgeOf) -> Review:
        """Say so if a target is expected to be missed, and a larger pool is what it takes."""
        pool, objective, moment, _, old = self
        shortfall, size_at, step = old.shortfall, old.size_at, done.step
        allowed = np.maximum(objective.max_blocking, Objective.of(pool).max_blocking)
        if done.fit.arrivals >= _FEWEST_TO_SIZE and (np.minimum(expected, 1) > allowed).any():
            if moment.log_end >= size_at:
                shortfall = find_shortfall(pool, judge_of)
                # Finding that there is none takes one search, and sizing one takes a dozen.
                wait = max(min(moment.log_end, 2 * window_entries(moment)), moment.log_end // 16)
                size_at = moment.log_end + wait // (2 if shortfall else 8)
            if shortfall:
                step = replace(step, notes=(shortfall.note,), slots_needed=shortfall.slots_needed)
        plan = replace(done.plan, shortfall=shortfall, size_at=size_at)
        return done._replace(step=step, plan=plan)


def _leaving_room(pool: PoolConfig, limits: Array, position: int) -> tuple[int, ...]:
    """For a class whose few allowed refusals could all come in a burst that no model foresees."""
    room = max(int(_ROOM_FOR_A_BURST * pool.capacity), pool.sizes[position])
    most = np.where(np.arange(len(limits)) > position, pool.capacity - room, pool.capacity)
    return Policy(tuple(np.minimum(limits, most).tolist())).clamped(pool)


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
