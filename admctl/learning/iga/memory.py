"""What the default learner remembers from one step to the next: a plan, and when to review it."""

from msgspec import Struct

from admctl.learning.estimate.fit import Rates
from admctl.learning.estimate.forecast import Forecast
from admctl.learning.iga.advice import Shortfall
from admctl.learning.iga.sources import Sources


class Plan(Struct, frozen=True):
    """What a review found."""

    calm: tuple[int, ...]  # the limits when little demand is forecast
    busy: tuple[int, ...]  # and when much is
    forecast: Forecast | None = None  # only where the two differ
    shortfall: Shortfall | None = None  # of slots, if no stairway meets the targets

    def limits(self) -> tuple[int, ...]:
        busyness = self.forecast.busyness if self.forecast else 0
        pairs = zip(self.calm, self.busy, strict=True)
        return tuple(round(calm + busyness * (busy - calm)) for calm, busy in pairs)


class Schedule(Struct, frozen=True):
    """When the next review is due. Times are counted in log entries."""

    reviewed_at: int = 0
    interval: int = 0
    wait: int = 0  # the interval, or less if a shut-out class is being probed
    model_until: int = 0  # no replay is needed: one has confirmed the model, or traffic has shifted
    size_at: int = 0  # when the plan's shortfall is stale
    # What the plan rests on. Once that stops being so, a review is due at once.
    steady: Rates | None = None
    had_room: bool = False  # for every flow
    fits_model: bool = False  # then after a shift, the model answers first


class Memory(Struct, frozen=True, tag="iga"):
    plan: Plan
    schedule: Schedule = Schedule()
    ceilings: tuple[int, ...] = ()  # on the limits, to leave headroom; empty in a small pool
    sources: Sources = Sources()  # as fair share last found them
