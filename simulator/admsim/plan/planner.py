"""Finds the least capacity that meets every target, and checks it with the real learner."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from admctl.config import DAEMON_LEARNERS, MAX_CAPACITY, PoolConfig
from admctl.core.errors import BadRequest
from admctl.solver.sizing import (
    JudgeOf,
    Sizing,
    best_at,
    least_capacity,
    with_capacity,
    without_waits,
)
from admsim.cores import every_core
from admsim.gateway.result import ClassResult
from admsim.plan.load import Load, load_of
from admsim.report.timeline import Timeline, timeline
from admsim.run import simulate, with_limits
from admsim.targets import Miss, misses
from admsim.traffic.flows import Flows
from admsim.traffic.table import Traffic

_STEPS_AROUND = (-2, -1, 1, 2, 3)  # each a slot, or a hundredth of a large pool
_SHARES_OF_THE_SAVING = (1 / 3, 2 / 3, 1)
# Runs of the learner are most of the work, so narrowing down its capacity stops at either.
_MOST_FLOWS_IN_TRIALS, _MOST_TRIALS = 500_000, 8
_COST_OF_WAITS = 3  # each flow then counts as so many
_FEW_CLASSES = 16  # with more, every search is slow: make brief ones, and narrow nothing down


class Case(NamedTuple):
    """What a plan is made for."""

    pool: PoolConfig
    flows: Flows
    judge_of: JudgeOf
    arrival_rates: Sequence[float]  # by class, per second
    replayed: int  # how many flows a replay judges by; `flows` may be only the first of them
    traffic: Sequence[Traffic] = ()
    seed: int = 0
    steady_load: float | None = None  # in slots, where a model judges the pool without waits
    rough_judge_of: JudgeOf | None = None  # a quicker one, where flows wait

    @property
    def is_exact(self) -> bool:
        return self.steady_load is not None and not self.pool.has_waits

    @property
    def is_sample(self) -> bool:
        """Whether `flows` are only some of the traffic that the plan is for."""
        return self.is_exact or self.replayed > len(self.flows)


class Point(NamedTuple):
    """One capacity."""

    best: Sizing
    shared: Sizing  # with no control


class Trial(NamedTuple):
    """A run of the real learner from cold."""

    pool: PoolConfig
    classes: list[ClassResult]
    misses: list[Miss]
    timeline: Timeline

    @property
    def keeps_targets(self) -> bool:
        return not any(each.is_clear for each in self.misses)


class Halves(NamedTuple):
    """For a pool with waits, the slots needed with only one of the two controls. None if no use."""

    stairway: int | None
    queue: int | None


@dataclass(frozen=True)
class Plan:
    case: Case
    least: Sizing
    share_all_capacity: int | None  # None if no control never meets the targets
    points: list[Point]  # by capacity
    trials: list[Trial]  # by capacity, from the least up to the first that keeps the targets
    load: Load
    load_over_time: Timeline
    halves: Halves | None
    under_best: list[ClassResult]  # a run under the best limits, only to show its waits

    @property
    def advised(self) -> PoolConfig:
        """The pool in which the learner kept the targets, or else one with fixed limits."""
        first, last = self.trials[0], self.trials[-1]
        return last.pool if last.keeps_targets else with_limits(first.pool, self.least.limits)

    def overall(self, sizing: Sizing) -> float:
        """The share of all flows that is refused."""
        return float(np.average(sizing.blocking, weights=self.case.arrival_rates))


def make_plan(case: Case, advance: Callable[[float], object]) -> Plan:
    """`advance` reports progress: it gets each finished fraction of the work."""
    pool, judge_of, halves = case.pool, case.judge_of, None
    with every_core() as cores:
        sizing = cores.submit(_least, case, True)
        sharing = cores.submit(least_capacity, without_waits(pool), judge_of, control=False)
        load = cores.submit(load_of, pool, case.flows, case.steady_load)
        if pool.has_waits:
            queueing = cores.submit(_least, case, False)
            alone = cores.submit(least_capacity, without_waits(pool), judge_of)
            rivals = alone.result(), queueing.result()
            halves = Halves(*(each and each.capacity for each in rivals))
        least, shared = sizing.result(), sharing.result()
        if halves:
            least = _no_worse(case, least, rivals)
        if not least:
            raise BadRequest(
                f"No capacity meets the targets of pool {pool.name!r}. "
                "Look at its servers, and at its classes' max_limit."
            )
        advance(1 / 3)
        saving = max(shared.capacity - least.capacity, 0) if shared else 0
        # It is no use to add more for the learner than were saved, or than a tenth where few were.
        room = max(saving, math.ceil(least.capacity / 10))
        room = min([room, *(max(each - least.capacity, 0) for each in halves or () if each)])
        trials = cores.submit(_trials, case, least.capacity, room)
        points = list(cores.map(partial(_point, case, least), _around(least.capacity, saving)))
        advance(1 / 3)
        return Plan(
            case,
            least,
            shared.capacity if shared else None,
            [point for point in points if point],
            trials.result(),
            *load.result(),
            halves,
            _under(case, least) if halves else [],
        )


def _least(case: Case, control: bool) -> Sizing | None:
    rough = case.rough_judge_of and least_capacity(case.pool, case.rough_judge_of, control)
    return least_capacity(case.pool, case.judge_of, control, rough)


def _no_worse(case: Case, least: Sizing | None, rivals: Sequence[Sizing | None]) -> Sizing | None:
    """Blocking does not fall evenly with capacity, so look again wherever a rival did better."""
    for rival in filter(None, rivals):
        if least and rival.capacity < least.capacity:
            again = least_capacity(case.pool, case.judge_of, near=rival)
            least = again if again and again.capacity < least.capacity else least
    return least


def _under(case: Case, sizing: Sizing) -> list[ClassResult]:
    pool = with_limits(with_capacity(case.pool, sizing.capacity), sizing.limits)
    return list(simulate(pool, case.flows, case.seed, traffic=case.traffic).classes.values())


def _around(capacity: int, saving: int) -> list[int]:
    step = math.ceil(capacity / 100)
    near = [capacity + step * each for each in _STEPS_AROUND]
    far = [capacity + math.ceil(saving * each) for each in _SHARES_OF_THE_SAVING]
    return sorted(each for each in {capacity, *near, *far} if 1 <= each <= MAX_CAPACITY)


def _point(case: Case, least: Sizing, capacity: int) -> Point | None:
    pool, judge_of = case.pool, case.judge_of
    best = partial(best_at, pool, judge_of, capacity, least, brief=len(pool.classes) > _FEW_CLASSES)
    try:
        shared = best_at(without_waits(pool), judge_of, capacity, control=False)
        return Point(least if capacity == least.capacity else best(), shared)
    except BadRequest:  # too small for the pool's own reserves or sizes
        return None


def _trials(case: Case, least: int, room: int) -> list[Trial]:
    """Exponential search, then bisection, for a capacity at which the learner keeps the targets."""
    cost = len(case.flows) * (_COST_OF_WAITS if case.pool.has_waits else 1)
    most_runs = min(_MOST_FLOWS_IN_TRIALS // cost, _MOST_TRIALS)
    most_runs *= len(case.pool.classes) <= _FEW_CLASSES
    first_step, most = math.ceil(min(room / 2, least / 4)), min(least + room, MAX_CAPACITY)
    missing: list[Trial] = []
    keeping: list[Trial] = []
    capacity = least
    while not keeping or len(missing) + len(keeping) < most_runs:
        trial = _trial(case, capacity)
        (keeping if trial.keeps_targets else missing).append(trial)
        too_few = missing[-1].pool.capacity if missing else least - 1
        if keeping:
            capacity = (too_few + keeping[-1].pool.capacity) // 2
        else:
            capacity = min(too_few + max(too_few - least, first_step), most)
        if capacity == too_few:
            break
    return missing + keeping[-1:]


def _trial(case: Case, capacity: int) -> Trial:
    learns = case.pool.learner in DAEMON_LEARNERS and case.pool.learner != "fixed"
    learner = case.pool.learner if learns else "iga"
    pool = replace(with_capacity(case.pool, capacity), learner=learner)
    result = simulate(pool, case.flows, case.seed, traffic=case.traffic)
    classes = list(result.classes.values())
    missed = misses(pool, [classes], is_sample=case.is_sample)
    return Trial(pool, classes, missed, timeline(pool, case.flows, result))
