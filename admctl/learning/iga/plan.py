"""What the default learner concluded at its last review, kept in its step's memory."""

from typing import Any

import msgspec
from msgspec import Struct

from admctl.learning.estimate.busyness import Gauge
from admctl.learning.estimate.fit import Pace


class Plan(Struct, frozen=True):
    calm: tuple[int, ...]
    busy: tuple[int, ...]
    gauge: Gauge | None = None  # only where the two differ
    steady: Pace | None = None  # of traffic that was steady
    idle: bool = False  # the pool had room for every flow
    shifted: bool = False  # steady traffic has changed, and nothing has been replayed since
    interval: int = 0  # log entries from one review to the next
    # Places in the log.
    made_at: int = 0
    review_at: int = 0
    replay_at: int = 0  # until then the model works alone; 0 unless a replay vouched for it
    gauged_to: int = 0

    def limits(self) -> tuple[int, ...]:
        busyness = self.gauge.reading if self.gauge else 0
        pairs = zip(self.calm, self.busy, strict=True)
        return tuple(round(calm + busyness * (busy - calm)) for calm, busy in pairs)

    def as_memory(self) -> dict[str, Any]:
        return msgspec.to_builtins(self)


def recall(memory: dict[str, Any], limits: tuple[int, ...]) -> Plan:
    return msgspec.convert(memory, Plan) if memory else Plan(limits, limits)
