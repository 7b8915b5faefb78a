"""What fair share needs of the learner, as only the log tells a gateway's address from a flood.

The rule keeps a large source ahead of the classes that have lower limits. So a class that has such
a source must not share its limit with the later ones. A source that floods must not be kept ahead
at all, or it would take the lower classes' slots.
"""

import numpy as np
from msgspec import Struct

from admctl.config import PoolConfig
from admctl.core.policy import Policy
from admctl.core.rule import SLOTS_PER_STEP
from admctl.engine import log
from admctl.events import MICROSECONDS
from admctl.learning.estimate.fit import Fit
from admctl.learning.evidence import FLOOD
from admctl.solver.replay.timeline import source_numbers

_FLOOD_LOAD = 1.25  # times the capacity, offered by one source


class Sources(Struct, frozen=True):
    """Positions of classes."""

    flooded: tuple[int, ...] = ()
    squeezed: tuple[int, ...] = ()  # a source's full step would have refused one of its flows

    def applied_to(self, pool: PoolConfig, policy: Policy) -> Policy:
        return Policy(policy.limits, 0.0, self.flooded, self.squeezed).parted(pool)


def watch_sources(pool: PoolConfig, recent: Fit, policy: Policy) -> Sources:
    entries = recent.entries[recent.entries["source_slots"] >= SLOTS_PER_STEP]
    entries = entries[entries["class_id"] < len(pool.classes)]
    if not len(entries):
        return Sources()
    is_refused = log.is_rejection(entries["kind"]) | (entries["kind"] == FLOOD)
    asked = entries[is_refused | log.takes_slots(entries["kind"])]
    room = np.take(policy.limits, asked["class_id"]) - asked["occupancy"] - asked["size"]
    squeezed = set(asked["class_id"][room < asked["source_slots"] // SLOTS_PER_STEP].tolist())

    refused = entries[is_refused]
    source = source_numbers(refused["source"], refused["class_id"])
    holds_us = recent.mean_holds(pool).take(refused["class_id"]) * MICROSECONDS
    turned_away = np.bincount(source, refused["size"] * holds_us / max(recent.span_us, 1))
    offered = turned_away[source] + refused["source_slots"]
    flooded = set(refused["class_id"][offered > _FLOOD_LOAD * pool.capacity].tolist())
    return Sources(tuple(sorted(flooded)), tuple(sorted(squeezed - flooded)))
