"""What came of a run."""

from dataclasses import dataclass
from typing import NamedTuple

from admctl.config import PoolConfig
from admctl.engine.records import NONE
from admctl.events import MICROSECONDS
from admctl.jit import Array
from admctl.policy import Policy
from admsim.gateway.gateway import Gateway
from admsim.gateway.policy import Adoption


class ClassResult(NamedTuple):
    arrivals: int  # flows, however often each asked
    admitted: int
    retries: int
    reward: float  # rewards per second are paid for each admitted flow's whole stay

    @property
    def blocking(self) -> float:
        return 1 - self.admitted / self.arrivals if self.arrivals else 0.0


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
    tallies = gateway.classes[["arrivals", "admitted", "retries", "stayed_us"]].tolist()
    classes = {
        each.name: ClassResult(
            arrivals,
            admitted,
            retries,
            admitted * each.reward + stayed_us * each.reward_per_second / MICROSECONDS,
        )
        for each, (arrivals, admitted, retries, stayed_us) in zip(
            pool.classes, tallies, strict=True
        )
    }
    return Result(classes, history, int(gateway.cursor[0]["last_arrival_us"]), gateway.fates)
