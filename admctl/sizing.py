"""The same traffic in a pool of another size, and the fewest slots that meet every target."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

import numpy as np
from msgspec.structs import replace

from admctl.config import MAX_CAPACITY, ClassConfig, PoolConfig
from admctl.errors import BadRequest
from admctl.jit import Array
from admctl.objective import Objective, Scores
from admctl.policy import Policy

_LONGEST_QUEUE = 1 << 20  # waiting room does not help for ever, and its model visits every slot
_LONGEST_DIP = 64  # steps


class Judge(Protocol):
    """A model, or known flows: what tells how the stairways of one pool would fare."""

    objective: Objective

    def scores(self, stairways: Array) -> Scores: ...

    def optimum(self, start: Sequence[int] | None = None) -> tuple[int, ...]: ...


JudgeOf = Callable[[PoolConfig], Judge]


class Sizing(NamedTuple):
    capacity: int
    limits: tuple[int, ...]
    reward: float
    blocking: tuple[float, ...]  # by class
    missed: tuple[int, ...]  # the positions of the classes over their targets

    @property
    def meets_targets(self) -> bool:
        return not self.missed


def best_at(
    pool: PoolConfig,
    judge_of: JudgeOf,
    capacity: int,
    near: Sizing | None = None,
    control: bool = True,
) -> Sizing:
    """The best stairway at a capacity, or no control. The answer at another makes it quicker."""
    pool = with_capacity(pool if control else unbounded(pool), capacity)
    judge, limits = judge_of(pool), pool.bounds.highest
    if control:
        shifted = near and Policy(tuple(each + capacity - near.capacity for each in near.limits))
        limits = judge.optimum(shifted.clamped(pool) if shifted else None)
    [reward], [blocking], [counted] = judge.scores(np.array([limits]))
    missed = tuple(judge.objective.missed(counted))
    return Sizing(capacity, limits, float(reward), tuple(blocking.tolist()), missed)


def least_capacity(pool: PoolConfig, judge_of: JudgeOf, control: bool = True) -> Sizing | None:
    """Where some stairway, or no control, first meets every target; None if none ever does."""
    latest: Sizing | None = None

    def meeting(capacity: int) -> Sizing | None:
        nonlocal latest
        try:
            with_capacity(pool if control else unbounded(pool), capacity)
        except BadRequest:  # too small for the pool's own reserves and guarantees
            return None
        latest = best_at(pool, judge_of, capacity, latest, control)
        return latest if latest.meets_targets else None

    too_few, capacity, most = 0, pool.capacity, _LONGEST_QUEUE if pool.servers else MAX_CAPACITY
    while not (enough := meeting(capacity)):
        if capacity >= most:
            return None
        too_few, capacity = capacity, min(2 * capacity, most)
    while enough.capacity - too_few > 1:
        middle = (too_few + enough.capacity) // 2
        found = meeting(middle)
        too_few, enough = (too_few, found) if found else (middle, enough)
    if control:
        return enough

    # With no control, a small flow's blocking rises and falls as room for a large one comes and
    # goes, so a slightly smaller pool may do as well.
    step, capacity = math.gcd(*pool.sizes), enough.capacity
    longest_dip = min(max(pool.sizes), _LONGEST_DIP * step)
    while (capacity := capacity - step) > max(enough.capacity - longest_dip - step, 0):
        enough = meeting(capacity) or enough
    return enough


def unbounded(pool: PoolConfig) -> PoolConfig:
    """The pool with no control: every flow may take any free slots."""
    kept = ("name", "reward", "reward_per_second", "size", "max_blocking")
    classes = [ClassConfig(**{key: getattr(each, key) for key in kept}) for each in pool.classes]
    return replace(pool, learner="fixed", fair_share=False, classes=tuple(classes))


def with_capacity(pool: PoolConfig, capacity: int) -> PoolConfig:
    """Limits and their bounds keep their share of the pool. All other settings stay as they are."""

    def scaled(slots: int | None) -> int | None:
        return None if slots is None else round(slots * capacity / pool.capacity)

    def bounded(each: ClassConfig) -> ClassConfig:
        keys = ("min_limit", "max_limit", "baseline_limit")
        return replace(each, limit=None, **{key: scaled(getattr(each, key)) for key in keys})

    resized = replace(pool, capacity=capacity, classes=tuple(map(bounded, pool.classes)))
    wanted = [scaled(each.limit) for each in pool.classes]
    limits = Policy(tuple(capacity if each is None else each for each in wanted)).clamped(resized)
    classes = (
        each if given is None else replace(each, limit=limit)
        for each, given, limit in zip(resized.classes, wanted, limits, strict=True)
    )
    return replace(resized, classes=tuple(classes))
