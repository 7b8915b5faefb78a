"""What a step aims for: the pool's objective, corrected by what the log shows.

Estimates and replays both err, so a stairway that should just meet a target will often miss it.
The aim is therefore lowered by the refusals already owed, and raised by those saved.

A flow that is never released holds its slot until its lease lapses, whatever it really used. To
value that time would be to reserve ever more for a gateway's fault. So such a class is worth no
more than any other, and has no target.
"""

import numpy as np
from msgspec.structs import replace

from admctl.config import ClassConfig, PoolConfig
from admctl.core.jit import Array
from admctl.core.objective import NO_TARGET, Objective
from admctl.core.policy import Policy
from admctl.learning.estimate.fit import Fit
from admctl.solver.replay.scan import Replay
from admctl.solver.search import Space

_SET_POINT = 0.9  # of a target: refusals beyond this are owed
_LOWEST_AIM, _HIGHEST_AIM = 0.3, 2.0  # times a target
_AIMS_WITH_WAITS = 0.8, 1.25  # past the reserve that only delays others, a slot buys very little
_REPAYMENT = 6  # how many times faster refusals are made up for than they were run up
_FEW_REFUSALS = 10  # a count below this is mostly chance
_ROOM_FOR_A_BURST = 0.02  # of the capacity: beyond what a model would keep


def aims_for(pool: PoolConfig, fit: Fit) -> Objective:
    objective = Objective.of(pool).with_token_rewards()
    if objective.targeted:
        objective = objective._replace(max_blocking=_aims(pool, fit))
    return levelled(objective, fit.unreleased)


def is_overrun(pool: PoolConfig, fit: Fit) -> bool:
    """Whether a class has been refused far more often than its target allows."""
    allowed = (fit.arrived - fit.capped) * Objective.of(pool).max_blocking
    return bool((fit.crowded_out > _HIGHEST_AIM * allowed + _FEW_REFUSALS / 2).any())


def short_of_perfect(pool: PoolConfig, replay: Replay) -> Objective:
    """The replay's objective, with each aim a few refusals above the least blocking possible.

    The last few refusals cost the most to avoid, and a burst that no limit could have met must not
    shut the later classes out.
    """
    objective, space = replay.objective, Space.of(pool)
    if not (targeted := objective.targeted):
        return objective
    aims, positions = np.array(objective.max_blocking), np.arange(len(pool.classes))
    favoured = (positions <= np.array(targeted)[:, None]) & (aims < NO_TARGET)
    kindest = space.inside(np.where(favoured, space.highest, space.lowest), rising=True)
    least = replay.run(kindest, kindest, 1).counted[:, targeted].diagonal()
    spared = np.minimum(least, _FEW_REFUSALS / np.maximum(replay.arrived[targeted], 1))
    aims[targeted] = np.maximum(aims[targeted], np.minimum(least + spared, (least + NO_TARGET) / 2))
    return objective._replace(max_blocking=tuple(aims.tolist()))


def leaving_room(pool: PoolConfig, fit: Fit, modelled: Array) -> tuple[int, ...]:
    """Caps on a replay's limits, while a target allows too few refusals for it to count them.

    They are the `modelled` limits, less some room for a burst that no model foresees.
    """
    targets = np.array(Objective.of(pool).max_blocking)
    unjudged = np.flatnonzero((targets < NO_TARGET) & (fit.arrived * targets < _FEW_REFUSALS / 2))
    if not len(unjudged):
        return pool.bounds.highest
    room = max(int(_ROOM_FOR_A_BURST * pool.capacity), pool.sizes[unjudged[0]])
    most = pool.capacity - room * (np.arange(len(modelled)) > unjudged[0])
    if not pool.has_waits:  # which no model knows of
        most = np.minimum(modelled, most)
    return Policy(tuple(most.tolist())).clamped(pool)


def kept_open(pool: PoolConfig, sizes: list[int]) -> PoolConfig:
    """The pool to find limits for: where flows may wait, these sizes can enter an empty pool.

    Lifting cannot see to that where one flow makes the pool busy. A class with a cost is excepted.
    """

    def opened(each: ClassConfig, size: int, highest: int) -> ClassConfig:
        lowest = max(each.min_limit, 0 if each.has_cost else min(size, highest))
        return replace(each, min_limit=lowest, limit=None, baseline_limit=None)

    if not pool.has_waits:
        return pool
    return replace(pool, classes=tuple(map(opened, pool.classes, sizes, pool.bounds.highest)))


def shuts_out(pool: PoolConfig, fit: Fit, limits: tuple[int, ...]) -> bool:
    """Whether a class has begun to ask for more than `kept_open` knew of."""
    if (fit.largest <= limits).all():
        return False
    return Policy(limits).clamped(kept_open(pool, fit.usual_sizes(pool))) != limits


def with_waits_to_spare(pool: PoolConfig) -> PoolConfig:
    """The pool to replay: its more patient classes get only half their waits, unless targeted.

    Lowering such a class's limit costs nothing until its backlog nears its wait, and then costs a
    great deal. A log that happened to be calm would put the limit at the very edge.
    """
    shortest = min(each.max_wait_seconds for each in pool.classes)

    def sparing(each: ClassConfig) -> ClassConfig:
        seconds = max(each.max_wait_seconds / 2, shortest)
        return each if each.max_blocking else replace(each, max_wait_seconds=seconds)

    return replace(pool, classes=tuple(map(sparing, pool.classes))) if pool.has_waits else pool


def levelled(objective: Objective, classes: Array) -> Objective:
    """With the classes that this mask picks worth no more than any other, and with no target."""
    if not classes.any():
        return objective

    def at(level: float, values: tuple[float, ...]) -> tuple[float, ...]:
        return tuple(np.where(classes, level, values).tolist())

    rewards, per_second, targets, largest = objective
    return Objective(
        at(min(rewards), rewards), at(min(per_second), per_second), at(NO_TARGET, targets), largest
    ).with_token_rewards()


def _aims(pool: PoolConfig, fit: Fit) -> tuple[float, ...]:
    targets = np.array(Objective.of(pool).max_blocking)
    lowest, highest = _AIMS_WITH_WAITS if pool.has_waits else (_LOWEST_AIM, _HIGHEST_AIM)
    allowed = targets * (fit.arrived - fit.capped)
    owed = (fit.crowded_out - _SET_POINT * allowed) / (allowed + _FEW_REFUSALS)
    aims = targets * np.clip(1 - _REPAYMENT * owed, lowest, highest)
    aims = np.minimum(aims, (targets + NO_TARGET) / 2)
    return tuple(np.where(targets < NO_TARGET, aims, NO_TARGET).tolist())
