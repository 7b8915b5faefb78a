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
from admsim.traffic.flows import Flows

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
    reward: float
    share_all_reward: float  # on the same flows
    final_reward_rate: float  # this and the next two are exact
    share_all_reward_rate: float
    optimal_reward_rate: float
    near_optimal_from: int | None  # the arrival since which every stairway was near the optimum


class Referee:
    def __init__(self, model: PoolModel, flows: Flows) -> None:
        self._model, self._flows = model, flows
        self._no_control = unbounded(model.pool)
        self._optimum = model.optimum()
        self.optimal_reward_rate = model.reward_rate(self._optimum)
        self._share_all_rate = model.reward_rate(self._no_control.starting_limits)

    def standing(self, result: Result, status: GetStatusResponse) -> Standing:
        shared = simulate(self._no_control, self._flows[: result.arrivals])
        rates = reward_rates(self._model, result.history)
        return Standing(
            arrivals=result.arrivals,
            seconds=result.end_us / MICROSECONDS,
            occupancy=status.occupancy,
            reason=status.learner.reason,
            limits=result.limits,
            optimal_limits=dict(zip(result.classes, self._optimum, strict=True)),
            blocking={name: each.blocking for name, each in result.classes.items()},
            share_all_blocking={name: each.blocking for name, each in shared.classes.items()},
            reward=result.reward,
            share_all_reward=shared.reward,
            final_reward_rate=float(rates[-1]),
            share_all_reward_rate=self._share_all_rate,
            optimal_reward_rate=self.optimal_reward_rate,
            near_optimal_from=self._near_from(result, rates),
        )

    def _near_from(self, result: Result, rates: np.ndarray) -> int | None:
        far = np.flatnonzero(
            rates < self.optimal_reward_rate - NEAR * abs(self.optimal_reward_rate)
        )
        settled = result.history[far[-1] + 1 if len(far) else 0 :]
        if not settled:
            return None
        return max(int(np.searchsorted(self._flows.start_us, settled[0].time_us, "right")), 1)
