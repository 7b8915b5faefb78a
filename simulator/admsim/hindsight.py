"""The best settings for flows that are known in advance: what no operator can have.

Candidates are scored by replay, many to a scan. Where an admission changes what other flows do (a
queue, retries, lost releases), a climb on the simulator itself has the last word.
"""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from admctl.config import PoolConfig
from admctl.events import MICROSECONDS
from admctl.jit import Array
from admctl.learning.replay.scan import LANES, Arrivals, Replay, leaving_order
from admctl.policy import Policy
from admsim.gateway.agents import Agent
from admsim.gateway.loop import play_stairway
from admsim.gateway.result import Result
from admsim.run import simulate, with_limits
from admsim.traffic.flows import Flows
from admsim.traffic.table import Traffic
from admsim.tuning.search import Rewards, Space, best_point
from admsim.tuning.static_rules import Caps, replayed_rewards

TUNED_RULES = ("mam", "rdm", "mar")

# A search tries as many candidates as keep it within so many decisions, up to a most.
_STAIRWAY_DECISIONS = 10**9
_CAPS_DECISIONS = 3 * 10**8
_MOST_CANDIDATES = 50_000
_SIMULATED_CANDIDATES = 64
_CANDIDATES_PER_SCAN = 4 * LANES
_FLOWS_PER_BLOCK = 1024


class Tuned(NamedTuple):
    settings: tuple[int, ...]
    reward: float


def best_stairway(pool: PoolConfig, flows: Flows, traffic: Sequence[Traffic] = ()) -> Tuned:
    """The fixed limits, within the pool's bounds and order, that earn most on these flows."""
    hindsight = Hindsight(pool, flows, traffic)
    return Tuned(hindsight.limits, hindsight.run_stairway(hindsight.limits).reward)


def agent(name: str, pool: PoolConfig, seed: int, flows: Callable[[], Flows]) -> Agent:
    if name in TUNED_RULES:
        return Hindsight(pool, flows()).caps(name).agent()
    policy = Policy((pool.capacity,) * len(pool.classes))
    return Agent(play_stairway, lambda: policy, learns=False, bounded=False)


class Hindsight:
    def __init__(
        self, pool: PoolConfig, flows: Flows, traffic: Sequence[Traffic] = (), seed: int = 0
    ) -> None:
        """`traffic` and `seed` are as for `simulate`."""
        self._pool, self._flows, self._traffic, self._seed = pool, flows, traffic, seed
        self._caps: dict[str, Caps] = {}

    @cached_property
    def limits(self) -> tuple[int, ...]:
        """Of the best fixed stairway."""
        pool, blocks = self._pool, 1 + len(self._flows) // _FLOWS_PER_BLOCK
        return self._tune(
            Space(np.array(pool.bounds.lowest), np.array(pool.bounds.highest), pool.keep_order),
            lambda limits: self._replay.rewards(limits, limits, blocks).sum(axis=1),
            self.run_stairway,
            _STAIRWAY_DECISIONS,
            pool.starting_limits,
        )

    def caps(self, rule: str) -> Caps:
        """The best settings of one of `TUNED_RULES`."""
        if rule not in self._caps:
            self._caps[rule] = self._tune_caps(rule)
        return self._caps[rule]

    def run_stairway(self, limits: Sequence[int]) -> Result:
        pool = with_limits(self._pool, limits)
        return simulate(pool, self._flows, self._seed, traffic=self._traffic)

    def run_caps(self, caps: Caps) -> Result:
        rule = caps.agent()
        return simulate(self._pool, self._flows, self._seed, traffic=self._traffic, learner=rule)

    def _tune_caps(self, rule: str) -> Caps:
        """A point is the caps, then the reserve."""
        capacity, nested = self._pool.capacity, rule == "rdm"
        highest = np.full(len(self._pool.classes) + 1, capacity)
        lowest = np.zeros_like(highest)
        guess = highest.tolist()
        if rule == "mar":
            guess[:-1] = self.caps("mam").caps
        else:
            highest, lowest, guess = highest[:-1], lowest[:-1], guess[:-1]

        def as_caps(point: Sequence[int]) -> Caps:
            if rule == "mar":
                return Caps(tuple(point[:-1]), point[-1], nested)
            return Caps(tuple(point), capacity, nested)

        def replayed(points: Array) -> Array:
            caps, reserves, _ = zip(*map(as_caps, points.tolist()), strict=True)
            return replayed_rewards(
                self._replay, capacity, np.array(caps), np.array(reserves), nested
            )

        def run(point: Sequence[int]) -> Result:
            return self.run_caps(as_caps(point))

        space = Space(lowest, highest, nested)
        return as_caps(self._tune(space, replayed, run, _CAPS_DECISIONS, guess))

    def _tune(
        self,
        space: Space,
        replayed: Rewards,
        run: Callable[[Sequence[int]], Result],
        decisions: int,
        guess: Sequence[int],
    ) -> tuple[int, ...]:
        def in_scans(points: Array) -> Array:
            firsts = range(_CANDIDATES_PER_SCAN, len(points), _CANDIDATES_PER_SCAN)
            return np.concatenate([replayed(part) for part in np.split(points, firsts)])

        def simulated(points: Array) -> Array:
            return np.array([run(point).reward for point in points.tolist()])

        guesses = [guess]
        if (self._pool.servers or self._pool.capacity) >= self._pool.capacity:
            budget = min(decisions // max(len(self._flows), 1), _MOST_CANDIDATES)
            best = best_point(in_scans, space, budget, guesses)
            if not any(each.retry_after or each.lost_releases for each in self._traffic):
                return best
            guesses.append(best)
        return best_point(simulated, space, _SIMULATED_CANDIDATES, guesses)

    @cached_property
    def _replay(self) -> Replay:
        flows, classes = self._flows, self._pool.classes
        per_flow = np.array([each.reward for each in classes], float)
        per_us = np.array([each.reward_per_second / MICROSECONDS for each in classes])
        return Replay(
            Arrivals(
                position=np.ascontiguousarray(flows.position),
                leaves_before=leaving_order(flows.start_us, flows.hold_us),
                value=per_flow[flows.position] + per_us[flows.position] * flows.hold_us,
                standing=np.zeros(len(flows), np.int64),
                busyness=np.zeros(len(flows)),
            )
        )
