"""IGA on the exact signs of a Poisson model fitted to the log."""

import numpy as np
from msgspec.structs import replace

from admctl.config import PoolConfig
from admctl.core.objective import Objective
from admctl.core.policy import Policy
from admctl.engine.records import NEVER
from admctl.events import MICROSECONDS
from admctl.learning.estimate.fit import Fit
from admctl.learning.iga.aims import levelled
from admctl.learning.iga.relax import relaxed
from admctl.learning.reasons import describe_gain, describe_targets, relative_gain
from admctl.learning.step import Step

_FEWEST_ENDED = 3  # flows, to tell how long they last
FEWEST_REPLAYED = 64  # arrivals: with fewer, a stretch of the replay has only one or two


def arrivals_until_probed(pool: PoolConfig, fit: Fit, step: Step) -> int:
    """A starved class may be let in only to measure its holds. This is when that has been done."""
    if pool.is_queue or not step.mean_holds or not fit.starved.any():
        return NEVER
    blocking = np.array(fit.model(pool, Objective.of(pool)).blocking(step.policy.clamped(pool)))
    admitted_share = np.maximum(fit.arrived / fit.arrivals * (1 - blocking), 1e-12)
    return int(((fit.admitted + 1) / admitted_share)[fit.starved].min())


def step_without_evidence(pool: PoolConfig, fit: Fit, previous: Step) -> Step | None:
    """Keep the limits until the log gives a reason to move them; then None."""
    kept = Step(
        previous.policy, "", hold_seconds=previous.hold_seconds, ended_holds=previous.ended_holds
    )
    if fit.ended.sum() < _FEWEST_ENDED or not fit.span_us or not fit.arrivals:
        return replace(kept, reason="too few flows have been released to tell how long they last")
    if pool.has_waits and fit.arrivals < FEWEST_REPLAYED:  # and no model knows of waits
        return replace(kept, reason="too few flows have come to replay their waits")
    has_costs = any(each.has_cost for each in pool.classes)
    if has_costs or Objective.of(pool).targeted or lacked_room(pool, fit):
        return None
    kept = replace(kept, reason="the pool has had room for every flow", gain=0.0)
    return _with_estimates(kept, pool, fit)


def lacked_room(pool: PoolConfig, fit: Fit) -> bool:
    was_held_back = (fit.rejected > fit.capped).any() or fit.waited.any()
    return fit.peak_occupancy >= pool.capacity or bool(was_held_back)


def model_step(pool: PoolConfig, objective: Objective, fit: Fit, previous: Step) -> Step:
    # No model knows that under fair share a flood would take whatever its class is left.
    is_flooded = np.isin(range(len(pool.classes)), previous.policy.flooded)
    objective = levelled(objective, is_flooded & (fit.flooded > 0))
    model = fit.model(pool, objective)
    best = np.array(model.optimum(previous.policy.clamped(pool)))
    limits = tuple(relaxed(pool, objective, best, model.scores).tolist())
    gain = relative_gain(*model.scores(np.array([limits, pool.bounds.highest])).reward.tolist())
    finding = (
        f"that earns most{describe_targets(objective)} at the rates and holding times of the last "
        f"{fit.arrivals:,} arrivals{describe_gain(gain)}"
    )
    # Flows that never end must not put off the lifting of these limits, so they do not count.
    seen_to_end = fit.ended - fit.remembered
    hold_us = max(fit.ended_us.sum() / max(seen_to_end.sum(), 1), 1)
    holds_us = (fit.ended_us + hold_us) / (seen_to_end + 1)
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
