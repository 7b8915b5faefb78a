"""Every policy on the same flows, seed by seed."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from concurrent.futures import Executor, Future, as_completed
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from admctl.config import (
    LEARNERS,
    LEARNERS_OF_SIZES,
    MAX_CAPACITY,
    MAX_LEVELS,
    SIMULATOR_LEARNERS,
    PoolConfig,
)
from admctl.core.errors import BadRequest, LimitExceeded
from admctl.core.wording import listed
from admctl.solver.sizing import unbounded, with_capacity, without_waits
from admsim.compare.estimate import Estimate, estimate
from admsim.cores import every_core
from admsim.gateway.agents import agent_named
from admsim.gateway.result import ClassResult
from admsim.hindsight import TUNED_RULES, Hindsight
from admsim.report.timeline import Timeline, timeline
from admsim.rivals import QUEUE, on_those_without_waits, under
from admsim.run import simulate, with_limits
from admsim.targets import Miss, misses
from admsim.traffic.flows import NO_FLOWS, Flows
from admsim.traffic.table import Traffic
from admsim.waits import wait_figures

BEST, SHARE_ALL, FIXED, BASELINE = "best-stairway", "share-all", "fixed", "baseline"
NO_WAITS = "best-no-waits"  # the best stairway, were no flow to wait
ALL = "all"

_CAPACITY_FACTORS = (0.5, 0.75, 1, 1.25, 1.5, 2)
_MOST_GROWTH = 8
# Only these vary with the seed on the same flows: the engine is always seeded as in a daemon.
_TABULAR = ("q-learning", "reinforce", "actor-critic")


class Run(NamedTuple):
    reward: float
    classes: dict[str, ClassResult]
    limits: dict[str, int]  # at the end; a tuned rule's caps
    reserve: int | None  # MAR's
    timeline: Timeline | None  # only where the report shows it


@dataclass(frozen=True)
class Contest:
    pool: PoolConfig
    flows: Callable[[int], Flows]  # by seed
    traffic: Sequence[Traffic]
    seeds: Sequence[int]
    policies: Sequence[str]  # the first is the one that the report follows
    is_recorded: bool  # the flows are the same under every seed

    @property
    def swept(self) -> list[str]:
        """The policies that are also run at other capacities."""
        return list(dict.fromkeys([self.featured, BEST, *[QUEUE] * self.pool.has_waits, SHARE_ALL]))

    def lets_wait(self, name: str) -> bool:
        return self.pool.has_waits and name not in (*SIMULATOR_LEARNERS, NO_WAITS)

    @property
    def featured(self) -> str:
        return self.policies[0]


@dataclass(frozen=True)
class Standings:
    contest: Contest
    runs: dict[str, list[Run]]  # by policy, in the order of the seeds

    @property
    def timelines(self) -> dict[str, Timeline]:
        """Of the first seed."""
        return {name: run.timeline for name, (run, *_) in self.runs.items() if run.timeline}

    def ranked(self) -> list[str]:
        return sorted(self.runs, key=lambda name: (self.failed(name), -self.reward(name).mean))

    def misses(self, name: str) -> list[Miss]:
        runs = (list(run.classes.values()) for run in self.runs[name])
        return misses(self.contest.pool, runs, is_sample=not self.contest.is_recorded)

    def failed(self, name: str) -> list[bool]:
        """By class, whether it clearly missed its target. Earlier classes count for more."""
        clear = {each.position for each in self.misses(name) if each.is_clear}
        return [position in clear for position in range(len(self.contest.pool.classes))]

    def reward(self, name: str) -> Estimate:
        return estimate([run.reward for run in self.runs[name]])

    def share_of_best(self, name: str) -> Estimate | None:
        gain = self.gain(name, BEST)
        return gain._replace(mean=1 + gain.mean) if gain else None

    def gain(self, name: str, base: str = SHARE_ALL) -> Estimate | None:
        """0.25 is a quarter more. None unless the base earns something."""
        if not all(run.reward > 0 for run in self.runs[base]):
            return None
        return estimate([own / other - 1 for own, other in self._pairs(name, base)])

    def lead(self, name: str, base: str) -> Estimate:
        """How much more reward it earned than the base."""
        return estimate([own - other for own, other in self._pairs(name, base)])

    def blocking(self, name: str) -> dict[str, Estimate]:
        runs = self.runs[name]
        return {
            each: estimate([run.classes[each].blocking for run in runs]) for each in runs[0].classes
        }

    def waits(self, name: str) -> dict[str, dict[str, float | None]]:
        """By class, over all the seeds together."""
        runs = self.runs[name]
        return {
            each: wait_figures(*(run.classes[each] for run in runs)) for each in runs[0].classes
        }

    def _pairs(self, name: str, base: str) -> list[tuple[float, float]]:
        """Rewards paired by seed, so that the flows' own variance cancels."""
        pairs = zip(self.runs[name], self.runs[base], strict=True)
        return [(own.reward, other.reward) for own, other in pairs]


class Sweep(NamedTuple):
    """Rewards on the first seed's flows, at other capacities."""

    capacities: list[int]
    rewards: dict[str, list[float]]
    keeps_targets: dict[str, list[bool]]
    slots_to_match: int | None  # with which share-all earns what the featured policy does


def policies_for(
    pool: PoolConfig, flows: Flows, chosen: Sequence[str], notes: list[str]
) -> list[str]:
    """Those chosen, or else the pool's learner; then the baselines to compare with."""
    own = "iga" if pool.learner in (FIXED, SHARE_ALL) else pool.learner
    names = [own if name == ALL else name for name in chosen] or [own]
    if ALL in chosen:
        unsuited = [FIXED, *_unsuited(pool, flows, notes)]
        names += [name for name in LEARNERS if name not in unsuited]
    for name in set(names) - {BEST, NO_WAITS}:
        under(pool, name)  # refuses an unknown one
    has_limits = any(limit < pool.capacity for limit in pool.starting_limits)
    by_hand = [FIXED] * has_limits + [BASELINE] * bool(pool.baseline_limits)
    halves = [QUEUE, NO_WAITS] * pool.has_waits
    policies = list(dict.fromkeys([*names, *by_hand, *halves, SHARE_ALL, BEST]))
    notes += on_those_without_waits(pool, policies)
    return policies


def _unsuited(pool: PoolConfig, flows: Flows, notes: list[str]) -> list[str]:
    if flows.has_sizes or max(pool.sizes) > 1 or pool.capacity > MAX_LEVELS:
        names = [name for name in LEARNERS if name not in LEARNERS_OF_SIZES]
        notes.append(f"{listed(names)} are left out: they cannot handle sizes or huge pools.")
        return names
    try:
        agent_named(_TABULAR[0], pool, 0, lambda: NO_FLOWS)
    except LimitExceeded as error:
        notes.append(f"{listed(_TABULAR)} are left out. {error}")
        return list(_TABULAR)
    return []


def kind_of(name: str) -> str:
    if name in (*TUNED_RULES, BEST, NO_WAITS):
        return "hindsight"
    return "static" if name in (FIXED, BASELINE, QUEUE, SHARE_ALL) else "learner"


def run_contest(
    contest: Contest, with_sweep: bool, advance: Callable[[float], object]
) -> tuple[Standings, Sweep | None]:
    """`advance` reports progress: it gets each finished fraction of the work."""
    with every_core() as cores:
        runs = {name: _start_runs(cores, contest, name) for name in contest.policies}
        resized = _start_sweep(cores, contest, runs) if with_sweep else {}
        jobs = {job for each in (*runs.values(), *resized.values()) for job in each}
        for job in as_completed(jobs):
            job.result()
            advance(1 / len(jobs))
    results = {name: [job.result() for job in each] for name, each in runs.items()}
    standings = Standings(contest, results)
    if not with_sweep:
        return standings, None
    capacities = sorted(resized)
    swept = {
        name: [resized[capacity][at].result() for capacity in capacities]
        for at, name in enumerate(contest.swept)
    }
    rewards = {name: [run.reward for run in runs] for name, runs in swept.items()}
    keeps = {name: [_keeps_targets(contest, run) for run in runs] for name, runs in swept.items()}
    to_match = _slots_to_match(contest, standings.runs[contest.featured][0].reward)
    return standings, Sweep(capacities, rewards, keeps, to_match)


def _keeps_targets(contest: Contest, run: Run) -> bool:
    found = misses(contest.pool, [list(run.classes.values())], is_sample=not contest.is_recorded)
    return not any(each.is_clear for each in found)


def _start_runs(cores: Executor, contest: Contest, name: str) -> list[Future[Run]]:
    varies = name in _TABULAR or any(each.lost_releases for each in contest.traffic)
    seeds = contest.seeds[:1] if contest.is_recorded and not varies else contest.seeds
    jobs = [cores.submit(_play, contest, contest.pool, name, seed) for seed in seeds]
    return jobs * (len(contest.seeds) // len(jobs))


def _start_sweep(
    cores: Executor, contest: Contest, runs: dict[str, list[Future[Run]]]
) -> dict[int, list[Future[Run]]]:
    """By capacity, a run of each policy that is swept."""
    pool, seed = contest.pool, contest.seeds[0]
    jobs = {pool.capacity: [runs[name][0] for name in contest.swept]}
    for factor in _CAPACITY_FACTORS:
        capacity = min(max(round(factor * pool.capacity), 1), MAX_CAPACITY)
        if capacity not in jobs and (resized := _resized(pool, capacity)):
            play = partial(_play, contest, resized, seed=seed)
            jobs[capacity] = [cores.submit(play, name) for name in contest.swept]
    return jobs


def _play(contest: Contest, pool: PoolConfig, name: str, seed: int) -> Run:
    flows, reserve = contest.flows(seed), None
    tuned_for = pool if contest.lets_wait(name) else without_waits(pool)
    hindsight = Hindsight(tuned_for, flows, contest.traffic, seed)
    if name in (BEST, NO_WAITS):
        result = hindsight.run_stairway(hindsight.limits)
    elif name == BASELINE:
        result = simulate(_under_baseline(pool), flows, seed, traffic=contest.traffic)
    elif name in TUNED_RULES:
        result = hindsight.run_caps(caps := hindsight.caps(name))
        reserve = caps.reserve if name == "mar" else None
    else:
        result = simulate(under(pool, name), flows, seed, traffic=contest.traffic)
    is_first = pool is contest.pool and seed == contest.seeds[0]
    is_shown = is_first and name in (contest.featured, SHARE_ALL)
    shown = timeline(pool, flows, result) if is_shown else None
    return Run(result.reward, result.classes, result.limits, reserve, shown)


def _under_baseline(pool: PoolConfig) -> PoolConfig:
    """The operator's own limits need not be ones that the learner may choose."""
    free = (replace(each, reserve=0, min_limit=0, max_limit=None) for each in pool.classes)
    unordered = replace(pool, keep_order=False, classes=tuple(free))
    return with_limits(unordered, pool.baseline_limits or ())


def _resized(pool: PoolConfig, capacity: int) -> PoolConfig | None:
    try:
        return with_capacity(pool, capacity)
    except BadRequest:  # too small for its reserves
        return None


def _slots_to_match(contest: Contest, reward: float) -> int | None:
    """By bisection, so only where more slots earn more: not in a queue, nor with costs."""
    pool, flows = unbounded(contest.pool), contest.flows(contest.seeds[0])
    has_targets = any(each.max_blocking for each in pool.classes)  # `plan` sizes those
    if has_targets or pool.is_queue or any(each.has_cost for each in pool.classes):
        return None

    def enough(capacity: int) -> bool:
        larger = replace(pool, capacity=capacity)
        return simulate(larger, flows, contest.seeds[0], traffic=contest.traffic).reward >= reward

    capacities = range(pool.capacity, min(_MOST_GROWTH * pool.capacity, MAX_CAPACITY) + 1)
    index = bisect_left(capacities, True, key=enough)
    return capacities[index] if index < len(capacities) else None
