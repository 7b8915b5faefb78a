"""IGA on the exact signs of a Poisson model fitted to the log."""

import numpy as np
from msgspec.structs import replace

from admctl.config import PoolConfig
from admctl.core.objective import Objective
from admctl.core.policy import Policy
from admctl.engine.records import NEVER
from admctl.events import MICROSECONDS
from admctl.learning.estimate.fit import Fit, fit_stretches, steady_stretch
from admctl.learning.history import History, Moment
from admctl.learning.iga.aims import aims_for, levelled
from admctl.learning.iga.notes import unreleased_notes
from admctl.learning.iga.relax import relaxed
from admctl.learning.iga.sources import watch_sources
from admctl.learning.reasons import describe_gain, describe_move, describe_targets, relative_gain
from admctl.learning.step import Step

FEWEST_WAIT = 4  # arrivals
_LONGEST_WAIT = 2048
_FEWEST_ENDED = 3


def learn(pool: PoolConfig, history: History, previous: Step) -> Step:
    stretches = fit_stretches(pool, history.last(window_entries(history.moment)), history.moment)
    fit = steady_stretch(stretches).remembering(previous.mean_holds, previous.wait_arrivals)
    objective = aims_for(pool, stretches[-1])
    step = waiting_step(pool, stretches[-1], previous) or model_step(pool, objective, fit, previous)
    if pool.fair_share:
        sources = watch_sources(pool, fit, previous.policy)
        step = replace(step, policy=sources.applied_to(pool, step.policy))
    wait = min(fit.arrivals // 8, _LONGEST_WAIT, arrivals_until_news(pool, fit, step))
    wait = max(wait, FEWEST_WAIT, wait_for_size(history.moment))
    step = replace(step, wait_arrivals=wait, notes=unreleased_notes(pool, stretches[-1]))
    return explained(pool, previous, step)


def explained(pool: PoolConfig, previous: Step, step: Step) -> Step:
    """The step, whose reason is only a finding so far, with its move put before that."""
    move = describe_move(pool, previous.policy.limits, step.policy.limits)
    return replace(step, reason=f"{move}: {step.reason}.")


def wait_for_size(moment: Moment) -> int:
    """A step's cost grows with the number of flows."""
    return sum(moment.live) // 16


def window_entries(moment: Moment) -> int:
    """How much of the log a step reads: enough for the pool to turn over several times."""
    return min(max(16 * sum(moment.live), 1 << 16), 1 << 19)


def arrivals_until_news(pool: PoolConfig, fit: Fit, step: Step) -> int:
    """A class let in on the benefit of the doubt is a probe, which must end once it has told."""
    if pool.servers or not step.mean_holds or not fit.starved.any():
        return NEVER
    blocking = np.array(fit.model(pool, Objective.of(pool)).blocking(step.policy.clamped(pool)))
    admitted_share = np.maximum(fit.arrived / fit.arrivals * (1 - blocking), 1e-12)
    return int(((fit.admitted + 1) / admitted_share)[fit.starved].min())


def waiting_step(pool: PoolConfig, fit: Fit, previous: Step) -> Step | None:
    """The step to take while the log is no ground for moving a limit."""
    kept = Step(
        previous.policy, "", hold_seconds=previous.hold_seconds, ended_holds=previous.ended_holds
    )
    if fit.ended.sum() < _FEWEST_ENDED or not fit.span_us or not fit.arrivals:
        return replace(kept, reason="too few flows have been released to tell how long they last")
    if _has_costs(pool) or Objective.of(pool).targeted or lacked_room(pool, fit):
        return None
    kept = replace(kept, reason="the pool has had room for every flow", gain=0.0)
    return _with_estimates(kept, pool, fit)


def _has_costs(pool: PoolConfig) -> bool:
    return any(min(each.reward, each.reward_per_second) < 0 for each in pool.classes)


def lacked_room(pool: PoolConfig, fit: Fit) -> bool:
    return fit.peak_occupancy >= pool.capacity or bool((fit.rejected > fit.capped).any())


def model_step(pool: PoolConfig, objective: Objective, fit: Fit, previous: Step) -> Step:
    # No model knows that under fair share a flood would take whatever its class is left.
    is_flooded = np.isin(range(len(pool.classes)), previous.policy.flooded)
    objective = levelled(objective, is_flooded & (fit.flooded > 0))
    model = fit.model(pool, objective)
    best = np.array(model.optimum(previous.policy.clamped(pool)))
    limits = tuple(relaxed(pool, objective, fit, best, model.scores).tolist())
    gain = relative_gain(*model.scores(np.array([limits, pool.bounds.highest])).reward.tolist())
    finding = (
        f"that earns most{describe_targets(objective)} at the rates and holding times of the last "
        f"{fit.arrivals:,} arrivals{describe_gain(gain)}"
    )
    # Flows that never end must not put off the lifting of these limits, so they do not count.
    hold_us = max(fit.ended_us.sum() / max(fit.seen_to_end, 1), 1)
    holds_us = (fit.ended_us + hold_us) / (fit.ended - fit.remembered + 1)
    step = Step(
        Policy(limits),
        finding,
        gain=gain,
        hold_seconds=float(hold_us / MICROSECONDS),
        ended_holds=tuple((holds_us / MICROSECONDS).tolist()),
    )
    return _with_estimates(step, pool, fit)


def _with_estimates(step: Step, pool: PoolConfig, fit: Fit) -> Step:
    rates, holds = fit.arrival_rates.tolist(), fit.mean_holds(pool).tolist()
    return replace(step, arrival_rates=tuple(rates), mean_holds=tuple(holds))
