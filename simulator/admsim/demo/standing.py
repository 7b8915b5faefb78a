"""How a daemon stands against no control and the optimum, part-way through some flows."""

from dataclasses import dataclass

import numpy as np

from admctl.events import MICROSECONDS
from admctl.solver.models.base import PoolModel
from admctl.solver.sizing import unbounded
from admctl.v1.admission_pb2 import GetStatusResponse
from admsim.gateway.policy import reward_rates
from admsim.gateway.result import Result
from admsim.run import simulate
from admsim.sample import Sample
from admsim.scenario import Scenario
from admsim.traffic.flows import Flows
from admsim.waits import wait_figures

NEAR = 0.01  # of the optimum


@dataclass(frozen=True)
class Standing:
    arrivals: int
    seconds: float
    occupancy: int
    reason: str
    limits: dict[str, int]
    optimal_limits: dict[str, int]
    blocking: dict[str, float]
    share_all_blocking: dict[str, float]
    waits: dict[str, dict[str, float | None]]  # empty if the pool has none
    reward: float
    share_all_reward: float  # on the same flows
    final_reward_rate: float  # this and the next two are exact, or with waits from a long sample
    share_all_reward_rate: float
    optimal_reward_rate: float
    near_optimal_from: int | None  # the arrival since which every stairway was near the optimum


class Referee:
    def __init__(self, scenario: Scenario, flows: Flows, seed: int) -> None:
        self._scenario, self._flows, self._seed = scenario, flows, seed
        self._no_control = shared = unbounded(pool := scenario.pool)
        judge_of = Sample(scenario, seed=seed).judge_of if pool.has_waits else scenario.model_for
        self._judge = judge_of(pool)
        self._optimum = self._judge.optimum()
        self.optimal_reward_rate = self._judge.reward_rate(self._optimum)
        self._share_all_rate = judge_of(shared).reward_rate(shared.starting_limits)

    def standing(self, result: Result, status: GetStatusResponse) -> Standing:
        flows, traffic = self._flows[: result.arrivals], self._scenario.traffic
        shared = simulate(self._no_control, flows, self._seed, traffic=traffic)
        rates, has_waits = self._reward_rates(result), self._scenario.pool.has_waits
        return Standing(
            arrivals=result.arrivals,
            seconds=result.end_us / MICROSECONDS,
            occupancy=status.occupancy,
            reason=status.learner.reason,
            limits=result.limits,
            optimal_limits=dict(zip(result.classes, self._optimum, strict=True)),
            blocking={name: each.blocking for name, each in result.classes.items()},
            share_all_blocking={name: each.blocking for name, each in shared.classes.items()},
            waits={name: wait_figures(each) for name, each in result.classes.items() if has_waits},
            reward=result.reward,
            share_all_reward=shared.reward,
            final_reward_rate=float(rates[-1]),
            share_all_reward_rate=self._share_all_rate,
            optimal_reward_rate=self.optimal_reward_rate,
            near_optimal_from=self._near_from(result, rates),
        )

    def _reward_rates(self, result: Result) -> np.ndarray:
        if isinstance(self._judge, PoolModel):
            return reward_rates(self._judge, result.history)
        stairways = np.rint([each.policy.limits for each in result.history]).astype(int)
        return self._judge.scores(stairways).reward

    def _near_from(self, result: Result, rates: np.ndarray) -> int | None:
        far = np.flatnonzero(
            rates < self.optimal_reward_rate - NEAR * abs(self.optimal_reward_rate)
        )
        settled = result.history[far[-1] + 1 if len(far) else 0 :]
        if not settled:
            return None
        return max(int(np.searchsorted(self._flows.start_us, settled[0].time_us, "right")), 1)
