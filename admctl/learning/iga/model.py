"""IGA on the exact signs of a Poisson model fitted to the log."""

import numpy as np
from msgspec.structs import replace

from admctl.config import PoolConfig
from admctl.engine.records import NEVER
from admctl.learning.estimate.fit import Fit, fit_stretches, steady_stretch
from admctl.learning.history import History, Moment
from admctl.learning.reasons import describe_gain, describe_move, relative_gain
from admctl.learning.step import Step
from admctl.objective import Objective
from admctl.policy import Policy
from admctl.queueing.ascent import climb

FEWEST_WAIT = 4  # arrivals
_LONGEST_WAIT = 2048
_FEWEST_ENDED = 3


def learn(pool: PoolConfig, history: History, previous: Step) -> Step:
    stretches = fit_stretches(pool, history.last(window_entries(pool)), history.moment)
    fit = steady_stretch(stretches).remembering(previous.mean_holds, previous.wait_arrivals)
    objective = Objective.of(pool).with_token_rewards()
    step = waiting_step(pool, stretches[-1], previous) or model_step(pool, objective, fit, previous)
    wait = min(fit.arrivals // 8, _LONGEST_WAIT, arrivals_until_news(pool, fit, step))
    return replace(step, wait_arrivals=max(wait, FEWEST_WAIT, wait_for_size(pool, history.moment)))


def wait_for_size(pool: PoolConfig, moment: Moment) -> int:
    """A step's cost grows with capacity. But the first cannot wait, or a long queue would build."""
    return min(pool.capacity // 16, moment.log_end)


def arrivals_until_news(pool: PoolConfig, fit: Fit, step: Step) -> int:
    """A class let in on the benefit of the doubt is a probe, which must end once it has told."""
    if pool.servers or not step.mean_holds or not fit.starved.any():
        return NEVER
    blocking = np.array(fit.model(pool).blocking(step.policy.clamped(pool)))
    admitted_share = np.maximum(fit.arrived / fit.arrivals * (1 - blocking), 1e-12)
    return int(((fit.admitted + 1) / admitted_share)[fit.starved].min())


def window_entries(pool: PoolConfig) -> int:
    """How much of the log a step reads: enough for the pool to turn over several times."""
    return min(max(16 * pool.capacity, 1 << 16), 1 << 19)


def waiting_step(pool: PoolConfig, fit: Fit, previous: Step) -> Step | None:
    """The step to take while the log is no ground for moving a limit."""
    if fit.ended.sum() < _FEWEST_ENDED or not fit.span_us or not fit.arrivals:
        reason = "Keeping the limits: too few flows have been released to tell how long they last."
        return Step(previous.policy, reason)
    has_costs = any(min(each.reward, each.reward_per_second) < 0 for each in pool.classes)
    if has_costs or is_pressed(pool, fit):
        return None
    reason = "Keeping the limits: the pool has had room for every flow."
    return _with_estimates(Step(previous.policy, reason, gain=0.0), pool, fit)


def is_pressed(pool: PoolConfig, fit: Fit) -> bool:
    return fit.peak_occupancy >= pool.capacity or bool(fit.rejected.any())


def model_step(pool: PoolConfig, objective: Objective, fit: Fit, previous: Step) -> Step:
    model = fit.model(pool, objective)
    limits = climb(model, previous.policy.clamped(pool))
    gain = relative_gain(model.reward_rate(limits), model.reward_rate(pool.bounds.highest))
    reason = (
        f"{describe_move(pool, previous.policy.limits, limits)}: that earns most at the rates and "
        f"holding times of the last {fit.arrivals:,} arrivals{describe_gain(gain)}."
    )
    return _with_estimates(Step(Policy(limits), reason, gain=gain), pool, fit)


def _with_estimates(step: Step, pool: PoolConfig, fit: Fit) -> Step:
    rates, holds = fit.arrival_rates.tolist(), fit.mean_holds(pool).tolist()
    return replace(step, arrival_rates=tuple(rates), mean_holds=tuple(holds))
