"""IGA on signs from replay: step limits by 1, 2, 4, ... slots where the log shows a gain.

A gain counts only beyond its noise, the standard error of its parts over stretches of the log.
A plan here is an array of two stairways, for calm and for busy times.
"""

import math
from typing import NamedTuple

import numpy as np

from admctl.config import PoolConfig
from admctl.jit import Array, kernel
from admctl.learning.estimate.durations import draw_holds, fit_curves
from admctl.learning.estimate.flows import NOT_SEEN, UNKNOWN, LoggedFlows
from admctl.learning.history import Moment
from admctl.learning.replay.scan import Arrivals, Replay, first_to_find_gone

_BLOCKS = 24
_TO_STEP = 0.5  # standard errors
_MOST_STEPS = 6


class Trial(NamedTuple):
    plan: Array
    rewards: Array  # by stretch of the log

    @property
    def reward(self) -> float:
        return float(self.rewards.sum())

    def beats(self, other: "Trial", standard_errors: float) -> bool:
        return bool(_assured_gain(self.rewards - other.rewards, standard_errors) > 0)


def replay_of(
    pool: PoolConfig, flows: LoggedFlows, doubt: Array, busyness: Array, moment: Moment
) -> Replay:
    """The logged arrivals, ready to replay. `doubt` scales rejected flows' durations, by class."""
    seed = moment.seed % (1 << 20) << 40 | moment.log_end
    holds_us = draw_holds(flows.arrivals, fit_curves(flows, len(pool.classes)), seed)
    rewards = np.array([(each.reward, each.reward_per_second / 1e6) for each in pool.classes])
    columns = _columns(flows.arrivals, holds_us, doubt, rewards, moment.now_us)
    return Replay(Arrivals(*columns, busyness))


def try_plans(replay: Replay, plans: Array) -> list[Trial]:
    rewards = replay.rewards(plans[:, 0], plans[:, 1], _BLOCKS)
    return [Trial(*pair) for pair in zip(plans, rewards, strict=True)]


def ascend(pool: PoolConfig, replay: Replay, start: Trial, split: bool) -> Trial:
    """Take the best step while one helps. Calm and busy limits part only if `split`."""
    best = start
    for _ in range(_MOST_STEPS):
        plans = _neighbours(pool, best.plan, split)
        if not len(plans):
            break
        rewards = replay.rewards(plans[:, 0], plans[:, 1], _BLOCKS)
        gains = _assured_gain(rewards - best.rewards, _TO_STEP)
        if gains.max() <= 0:
            break
        best = Trial(plans[gains.argmax()], rewards[gains.argmax()])
    return best


def _assured_gain(gains: Array, standard_errors: float) -> Array:
    return gains.sum(axis=-1) - standard_errors * gains.std(axis=-1) * math.sqrt(_BLOCKS)


def _neighbours(pool: PoolConfig, plan: Array, split: bool) -> Array:
    """Each plan one step away. Under `keep_order` a class pushes its neighbours along."""
    sizes = 2 ** np.arange(pool.capacity.bit_length())
    parts = np.array([(1, 1), (1, 0), (0, 1)] if split else [(1, 1)])
    lowest, highest = np.array(pool.bounds)
    plans = _steps(plan, np.concatenate([sizes, -sizes]), parts, lowest, highest, pool.keep_order)
    distinct = {each.tobytes(): each for each in plans}
    distinct.pop(plan.tobytes(), None)
    return np.array(list(distinct.values()))


@kernel
def _steps(
    plan: Array, sizes: Array, parts: Array, lowest: Array, highest: Array, keep_order: bool
) -> Array:
    classes = plan.shape[1]
    plans, count = np.empty((len(parts) * classes * len(sizes), 2, classes), np.int64), 0
    for part in parts:
        for moved in range(classes):
            for size in sizes:
                for row in range(2):
                    limit = plan[row, moved] + size * part[row]
                    limit = min(max(limit, lowest[moved]), highest[moved])
                    for other in range(classes):
                        pushed = keep_order and (plan[row, other] - limit) * (other - moved) > 0
                        plans[count, row, other] = (
                            limit if other == moved or pushed else plan[row, other]
                        )
                # Busy times never call for a higher limit than calm ones.
                count += (plans[count, 1] <= plans[count, 0]).all()
    return plans[:count]


@kernel
def _columns(
    flows: Array, holds_us: Array, doubt: Array, rewards: Array, now_us: int
) -> tuple[Array, Array, Array, Array]:
    count = len(flows)
    start_us, position = np.empty(count, np.int64), np.empty(count, np.uint8)
    leaves_before, standing = np.empty(count, np.int64), np.empty(count, np.int64)
    value = np.empty(count)
    for index in range(count):
        start_us[index] = flows[index].start_us
    for index in range(count):
        flow = flows[index]
        hold_us = holds_us[index] * (doubt[flow.position] if flow.knowledge == UNKNOWN else 1.0)
        position[index], standing[index] = flow.position, flow.standing
        leaves_before[index] = flow.leaves_before
        if flow.leaves_before == NOT_SEEN:
            leaves_before[index] = first_to_find_gone(start_us, index, flow.start_us + hold_us)
        # The log shows only part of a late flow's cost, so it gets only that part of its reward.
        seen = min((now_us - flow.start_us + 1) / (hold_us + 1), 1.0)
        value[index] = seen * (rewards[flow.position, 0] + rewards[flow.position, 1] * hold_us)
    return position, leaves_before, value, standing
