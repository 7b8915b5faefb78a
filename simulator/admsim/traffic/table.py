"""A `[traffic.NAME]` table: how one class's flows arrive, last and react."""

from itertools import pairwise
from typing import Annotated

from msgspec import Meta
from msgspec.structs import force_setattr

from admctl.config import MAX_CAPACITY, Section
from admctl.config.names import hint
from admctl.core.errors import BadRequest

MAX_RETRIES = 32
GREEDY_SOURCE = 1  # the others are numbered from 2
HOLDS = ("exponential", "lognormal", "pareto", "fixed")

# Times are whole microseconds, so anything much shorter would be lost to rounding.
Seconds = Annotated[float, Meta(ge=1e-5, le=1e10)]
Amount = Annotated[float, Meta(ge=0, le=1e10)]
Size = Annotated[int, Meta(ge=1, le=MAX_CAPACITY)]
Weight = Annotated[float, Meta(gt=0, le=1e10)]

_LOWEST_RATE = 1e-10
_KEYS_THAT_GO_TOGETHER = (("arrival_rate", "mean_hold"), ("mean_on", "mean_off"))


class Traffic(Section, frozen=True):
    arrival_rate: Amount | None = None  # flows a second, before the schedule's factor
    mean_hold: Seconds | None = None

    hold: str = "exponential"
    sigma: Annotated[float, Meta(gt=0, le=5)] | None = None  # of a log-normal hold's logarithm
    alpha: Annotated[float, Meta(gt=1, le=100)] | None = None  # a Pareto hold's tail index

    mean_on: Seconds | None = None
    mean_off: Seconds | None = None
    mean_batch: Annotated[float, Meta(ge=1, le=1e6)] = 1.0
    schedule: tuple[tuple[Amount, Amount], ...] = ()  # seconds, and the factor on the rate then
    period: Seconds | None = None

    retry_after: Annotated[tuple[Seconds, ...], Meta(max_length=MAX_RETRIES)] = ()
    retry_from_new_port: bool = False
    lost_releases: Annotated[float, Meta(ge=0, le=1)] = 0.0

    erlangs: Amount | None = None  # flows offered at once; it is turned into an arrival_rate
    sizes: Annotated[tuple[tuple[Size, Weight], ...], Meta(max_length=64)] = ()
    sources: Annotated[int, Meta(ge=0, le=10**12)] = 0
    greedy_share: Annotated[float, Meta(ge=0, le=1)] = 0.0

    def __post_init__(self) -> None:
        self._convert_erlangs()
        for pair in _KEYS_THAT_GO_TOGETHER:
            for given, other in (pair, pair[::-1]):
                if getattr(self, given) is not None and getattr(self, other) is None:
                    raise BadRequest(f"{given} needs {other} beside it.")
        if self.arrival_rate and self.arrival_rate < _LOWEST_RATE:
            raise BadRequest(f"arrival_rate must be 0, or at least {_LOWEST_RATE:g}.")
        if self.retry_from_new_port and not self.retry_after:
            raise BadRequest("retry_from_new_port needs retry_after, such as [1, 2, 4].")
        self._check_hold()
        self._check_schedule()

    @property
    def is_steady(self) -> bool:
        """Whether arrivals are Poisson at one rate."""
        return not (self.mean_on or self.mean_batch > 1 or self.schedule)

    def departures_from_model(self) -> list[str]:
        """What this traffic has that the exact model does not."""
        found = {
            f"{self.hold} holds": self.hold != "exponential",
            "on-off bursts": self.mean_on,
            "batches": self.mean_batch > 1,
            "a schedule": self.schedule,
            "retries": self.retry_after,
            "lost releases": self.lost_releases,
        }
        return [feature for feature, present in found.items() if present]

    @property
    def has_sources(self) -> bool:
        return bool(self.sources or self.greedy_share)

    def size_shares(self, class_size: int) -> list[tuple[int, float]]:
        """Each size that its flows have, with the share of them that have it."""
        total = sum(weight for _, weight in self.sizes)
        return [(size, weight / total) for size, weight in self.sizes] or [(class_size, 1.0)]

    def _convert_erlangs(self) -> None:
        if self.erlangs is None:
            return
        if self.arrival_rate is not None:
            raise BadRequest("Give either erlangs or arrival_rate, not both.")
        if not self.mean_hold:
            raise BadRequest("erlangs needs mean_hold beside it.")
        force_setattr(self, "arrival_rate", self.erlangs / self.mean_hold)
        force_setattr(self, "erlangs", None)

    def _check_hold(self) -> None:
        if self.hold not in HOLDS:
            raise BadRequest(f"There is no hold {self.hold[:64]!r}; {hint(self.hold, HOLDS)}.")
        for key, hold in (("sigma", "lognormal"), ("alpha", "pareto")):
            if getattr(self, key) is not None and self.hold != hold:
                raise BadRequest(f'{key} applies only with hold = "{hold}".')

    def _check_schedule(self) -> None:
        times = [time for time, _ in self.schedule]
        if any(later < earlier for earlier, later in pairwise(times)):
            raise BadRequest("The schedule's points, [seconds, factor], must be in order of time.")
        if self.schedule and not any(factor for _, factor in self.schedule):
            raise BadRequest("The schedule's factors are all 0.")
        if self.period and not self.schedule:
            raise BadRequest("period needs a schedule to repeat.")
        if self.period and times[-1] > self.period:
            raise BadRequest(f"The schedule runs to {times[-1]:g} s, past its period.")
