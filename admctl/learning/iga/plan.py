"""What the default learner remembers from one step to the next.

It is stored with the pool, and another version may have written it. Memory that does not fit this
schema is dropped: the learner then reviews the log afresh, from the limits that are in force.
"""

from contextlib import suppress
from typing import Any

import msgspec
from msgspec import Struct

from admctl.config import PoolConfig
from admctl.learning.estimate.fit import Rates
from admctl.learning.estimate.forecast import Forecast
from admctl.learning.iga.notes import Shortfall
from admctl.learning.iga.sources import Sources
from admctl.learning.step import Step


class Plan(Struct, frozen=True, forbid_unknown_fields=True):
    calm: tuple[int, ...]  # the limits when little demand is forecast
    busy: tuple[int, ...]  # and when much is
    forecast: Forecast | None = None  # only where the two differ
    ceilings: tuple[int, ...] = ()  # on the limits, to leave headroom; empty in a small pool
    sources: Sources = Sources()  # as fair share last found them
    steady: Rates | None = None  # of traffic that was steady
    had_room: bool = False  # for every flow
    shifted: bool = False  # steady traffic has changed, and nothing has been replayed since
    shortfall: Shortfall | None = None  # of slots, when that was last worked out
    interval: int = 0  # log entries from one review to the next
    # Places in the log.
    made_at: int = 0
    review_at: int = 0
    replay_at: int = 0  # until then the model works alone; 0 unless a replay agreed with it
    forecast_at: int = 0
    size_at: int = 0  # when `shortfall` is stale

    def limits(self) -> tuple[int, ...]:
        busyness = self.forecast.busyness if self.forecast else 0
        pairs = zip(self.calm, self.busy, strict=True)
        return tuple(round(calm + busyness * (busy - calm)) for calm, busy in pairs)

    def as_memory(self) -> dict[str, Any]:
        return msgspec.to_builtins(self)


def recall(pool: PoolConfig, step: Step) -> Plan:
    with suppress(msgspec.ValidationError):
        plan = msgspec.convert(step.memory, Plan)
        by_class: list[tuple[float, ...]] = [plan.calm, plan.busy, plan.ceilings or plan.calm]
        by_class += [plan.forecast.worth] if plan.forecast else []
        by_class += [plan.steady.arrived] if plan.steady else []
        if set(map(len, by_class)) == {len(pool.classes)}:
            return plan
    limits = step.policy.clamped(pool)
    return Plan(limits, limits)
