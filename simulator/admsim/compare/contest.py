"""Every policy on the same flows, seed by seed."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from msgspec.structs import replace

from admctl.config import LEARNERS, MAX_CAPACITY, PoolConfig
from admctl.errors import BadRequest, LimitExceeded
from admsim.compare.estimate import Estimate, estimate
from admsim.compare.timeline import Timeline, timeline
from admsim.compare.what_if import with_capacity
from admsim.gateway.agents import agent_named
from admsim.gateway.result import ClassResult, Result
from admsim.hindsight import TUNED_RULES, Hindsight
from admsim.run import simulate, unbounded
from admsim.traffic.flows import NO_FLOWS, Flows
from admsim.traffic.table import Traffic
from admsim.wording import listed

BEST, SHARE_ALL, FIXED = "best-stairway", "share-all", "fixed"

_CAPACITY_FACTORS = (0.5, 0.75, 1, 1.25, 1.5, 2)
_MOST_GROWTH = 8
# Only these vary with the seed on the same flows: the engine is always seeded as in a daemon.
_TABULAR = ("q-learning", "reinforce", "actor-critic")


class Run(NamedTuple):
    reward: float
    classes: dict[str, ClassResult]
    limits: dict[str, int]  # at the end; a tuned rule's caps
    reserve: int | None  # MAR's


@dataclass(frozen=True)
class Contest:
    pool: PoolConfig
    flows: Callable[[int], Flows]  # by seed
    traffic: Sequence[Traffic]
    seeds: Sequence[int]
    policies: Sequence[str]  # the first is the one that the report follows

    @property
    def featured(self) -> str:
        return self.policies[0]


@dataclass
class Standings:
    """Each policy's runs, in the order of the seeds. Timelines are of the first."""

    runs: dict[str, list[Run]] = field(default_factory=dict)
    timelines: dict[str, Timeline] = field(default_factory=dict)

    def ranked(self) -> list[str]:
        return sorted(self.runs, key=lambda name: -self.reward(name).mean)

    def reward(self, name: str) -> Estimate:
        return estimate([run.reward for run in self.runs[name]])

    def share_of_best(self, name: str) -> Estimate | None:
        return self._over(name, BEST, 0)

    def gain(self, name: str) -> Estimate | None:
        """Over sharing all slots: 0.25 is a quarter more."""
        return self._over(name, SHARE_ALL, 1)

    def blocking(self, name: str) -> dict[str, Estimate]:
        runs = self.runs[name]
        return {
            each: estimate([run.classes[each].blocking for run in runs]) for each in runs[0].classes
        }

    def _over(self, name: str, base: str, less: float) -> Estimate | None:
        """Paired by seed, so that the luck of the flows cancels. None unless the base earns."""
        pairs = list(zip(self.runs[name], self.runs[base], strict=True))
        if not all(other.reward > 0 for _, other in pairs):
            return None
        return estimate([run.reward / other.reward - less for run, other in pairs])


class Sweep(NamedTuple):
    """Rewards on the first seed's flows, at other capacities."""

    capacities: list[int]
    rewards: dict[str, list[float]]
    slots_to_match: int | None  # with which share-all earns what the featured policy does


def policies_for(pool: PoolConfig, chosen: Sequence[str], notes: list[str]) -> list[str]:
    """Those chosen, or else all that suit the pool; and the two that others are measured by."""
    if not chosen:
        unsuited = _too_large_for(pool, notes)
        if all(limit == pool.capacity for limit in pool.starting_limits):
            unsuited.append(FIXED)
        own = [] if pool.learner in (FIXED, SHARE_ALL) else [pool.learner]
        chosen = [*own, *(name for name in LEARNERS if name not in unsuited)]
    for name in set(chosen) - {BEST}:
        replace(pool, learner=name)  # refuses an unknown one
    return list(dict.fromkeys([*chosen, SHARE_ALL, BEST]))


def _too_large_for(pool: PoolConfig, notes: list[str]) -> list[str]:
    try:
        agent_named(_TABULAR[0], pool, 0, lambda: NO_FLOWS)
    except LimitExceeded as error:
        notes.append(f"{listed(_TABULAR)} are left out. {error}")
        return list(_TABULAR)
    return []


def kind_of(name: str) -> str:
    if name in (*TUNED_RULES, BEST):
        return "hindsight"
    return "static" if name in (FIXED, SHARE_ALL) else "learner"


def rounds(contest: Contest, with_sweep: bool) -> int:
    """How often `hold` and `sweep` will call `advance`."""
    return len(contest.seeds) * len(contest.policies) + with_sweep * len(_CAPACITY_FACTORS)


def hold(contest: Contest, advance: Callable[[int], object]) -> Standings:
    standings, bench = Standings(), None
    lossy = any(each.lost_releases for each in contest.traffic)
    for seed in contest.seeds:
        flows = contest.flows(seed)
        again = bench is not None and flows is bench.flows and not lossy  # as with a trace
        if bench is None or not again:
            bench = _Bench(contest.pool, flows, contest.traffic, seed)
        for name in contest.policies:
            runs = standings.runs.setdefault(name, [])
            if again and name not in _TABULAR:
                runs.append(runs[0])
            else:
                result = bench.play(name, seed)
                if not runs and name in (contest.featured, SHARE_ALL):
                    standings.timelines[name] = timeline(flows, result)
                reserve = bench.hindsight.caps(name).reserve if name == "mar" else None
                runs.append(Run(result.reward, result.classes, result.limits, reserve))
            advance(1)
    return standings


def sweep(contest: Contest, standings: Standings, advance: Callable[[int], object]) -> Sweep:
    pool, seed = contest.pool, contest.seeds[0]
    flows, names = contest.flows(seed), dict.fromkeys([contest.featured, BEST, SHARE_ALL])
    earned = {pool.capacity: [standings.runs[name][0].reward for name in names]}
    for factor in _CAPACITY_FACTORS:
        capacity = min(max(round(factor * pool.capacity), 1), MAX_CAPACITY)
        if capacity not in earned and (resized := _resized(pool, capacity)):
            bench = _Bench(resized, flows, contest.traffic, seed)
            earned[capacity] = [bench.play(name, seed).reward for name in names]
        advance(1)
    capacities = sorted(earned)
    rewards = {name: [earned[each][at] for each in capacities] for at, name in enumerate(names)}
    return Sweep(capacities, rewards, _slots_to_match(contest, flows, earned[pool.capacity][0]))


def _resized(pool: PoolConfig, capacity: int) -> PoolConfig | None:
    try:
        return with_capacity(pool, capacity)
    except BadRequest:  # too small for its reserves
        return None


def _slots_to_match(contest: Contest, flows: Flows, reward: float) -> int | None:
    """By bisection, so only where more slots earn more: not in a queue, nor with costs."""
    pool = unbounded(contest.pool)
    if pool.servers or any(min(each.reward, each.reward_per_second) < 0 for each in pool.classes):
        return None

    def enough(capacity: int) -> bool:
        larger = replace(pool, capacity=capacity)
        return simulate(larger, flows, contest.seeds[0], traffic=contest.traffic).reward >= reward

    capacities = range(pool.capacity, min(_MOST_GROWTH * pool.capacity, MAX_CAPACITY) + 1)
    index = bisect_left(capacities, True, key=enough)
    return capacities[index] if index < len(capacities) else None


class _Bench:
    """One pool and one stream of flows."""

    def __init__(
        self, pool: PoolConfig, flows: Flows, traffic: Sequence[Traffic], seed: int
    ) -> None:
        self.flows, self.hindsight = flows, Hindsight(pool, flows, traffic, seed)
        self._pool, self._traffic = pool, traffic

    def play(self, name: str, seed: int) -> Result:
        if name == BEST:
            return self.hindsight.run_stairway(self.hindsight.limits)
        if name in TUNED_RULES:
            return self.hindsight.run_caps(self.hindsight.caps(name))
        return simulate(replace(self._pool, learner=name), self.flows, seed, traffic=self._traffic)
