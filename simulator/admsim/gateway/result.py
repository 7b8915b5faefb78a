"""What came of a run."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from admctl.config import PoolConfig
from admctl.core.jit import Array, Record
from admctl.core.objective import Objective, counted_blocking
from admctl.core.policy import Policy
from admctl.engine.records import NONE
from admctl.events import MICROSECONDS, Cause
from admsim.gateway.gateway import Gateway
from admsim.gateway.policy import Adoption


class ClassResult(NamedTuple):
    arrivals: int  # flows, however often each asked
    admitted: int
    retries: int
    reward: float  # rewards per second are paid for each admitted flow's whole stay
    refused: tuple[int, ...] = (0,) * len(Cause)  # flows that gave up, by the last `Cause`
    greedy_arrivals: int = 0  # those of them that a scenario's greedy source sent
    greedy_admitted: int = 0
    oversized: tuple[int, ...] = (0,) * len(Cause)  # of `refused`, those that could never fit
    waits: int = 0  # times that a flow had to wait
    mean_wait_seconds: float = 0.0  # of the admitted flows, with those that got in at once
    mean_seconds_to_refusal: float = 0.0

    @property
    def blocking(self) -> float:
        return _blocking(self.arrivals, self.admitted)

    @property
    def counted(self) -> float:
        """Its blocking as it counts against `max_blocking`."""
        refused = np.subtract(self.refused, self.oversized)
        return float(counted_blocking(np.array([self.admitted, *refused[1:]])))

    def as_judged_by(self, objective: Objective) -> "ClassResult":
        return self if objective.largest_sizes else self._replace(oversized=(0,) * len(Cause))

    @property
    def greedy_blocking(self) -> float:
        return _blocking(self.greedy_arrivals, self.greedy_admitted)

    @property
    def others_blocking(self) -> float:
        return _blocking(self.arrivals - self.greedy_arrivals, self.admitted - self.greedy_admitted)


def _blocking(arrivals: int, admitted: int) -> float:
    return 1 - admitted / arrivals if arrivals else 0.0


@dataclass(frozen=True)
class Result:
    classes: dict[str, ClassResult]
    history: list[Adoption]  # from the starting policy on
    end_us: int  # of the last arrival
    fates: Array  # each flow's `entered_us` and `left_us`; empty if the flows came in chunks
    history_is_whole: bool = True

    @property
    def admitted_flows(self) -> Array:
        """Whether each flow was admitted in the end."""
        return self.fates["entered_us"] != NONE

    @property
    def arrivals(self) -> int:
        return sum(each.arrivals for each in self.classes.values())

    @property
    def admitted(self) -> int:
        return sum(each.admitted for each in self.classes.values())

    @property
    def reward(self) -> float:
        return sum(each.reward for each in self.classes.values())

    @property
    def policy(self) -> Policy:
        return self.history[-1].policy

    @property
    def limits(self) -> dict[str, int]:
        return dict(zip(self.classes, map(round, self.policy.limits), strict=True))


def result_of(pool: PoolConfig, gateway: Gateway, history: list[Adoption]) -> Result:
    objective, tallies = Objective.of(pool), gateway.classes
    rewards = tallies["admitted"] * objective.rewards
    rewards = rewards + tallies["slot_us"] * objective.rewards_per_second / MICROSECONDS
    classes = {
        name: ClassResult(
            int(tally["arrivals"]),
            int(tally["admitted"]),
            int(tally["retries"]),
            float(reward),
            tuple(tally["refused"].tolist()),
            int(tally["greedy_arrivals"]),
            int(tally["greedy_admitted"]),
            tuple(tally["oversized"].tolist()),
            int(tally["waits"]),
            float(tally["admitted_after_us"] / max(tally["admitted"], 1) / MICROSECONDS),
            float(tally["refused_after_us"] / max(_refusals(tally), 1) / MICROSECONDS),
        )
        for name, tally, reward in zip(pool.class_names, tallies, rewards, strict=True)
    }
    return Result(classes, history, int(gateway.cursor[0]["last_arrival_us"]), gateway.fates)


def _refusals(tally: Record) -> int:
    return tally["refused"].sum() + tally["retries"]
