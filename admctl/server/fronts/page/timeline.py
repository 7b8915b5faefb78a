"""A pool's limits and occupancy at evenly spaced moments, read from its history and its log."""

from bisect import bisect_right
from typing import Any

import numpy as np

from admctl.core.jit import Array
from admctl.engine.engine import Engine
from admctl.events import MICROSECONDS
from admctl.pool.pool import Pool

SAMPLES = 240


def timeline(pool: Pool, most_seconds: float) -> dict[str, Any]:
    """Oldest first, ending now. A level from before anything that is kept is None."""
    now_us, changes = pool.engine.now_us, pool.changes.in_detail()
    span_us = max(min(now_us - _first_event_us(pool), most_seconds * MICROSECONDS), MICROSECONDS)
    times_us = now_us - np.linspace(span_us, 0, SAMPLES).astype(np.int64)
    changed_us = [change.time_us for change in changes]
    policies = [{}, *(change.limits for change in changes)]
    in_force = [policies[bisect_right(changed_us, time_us)] for time_us in times_us.tolist()]
    return {
        "seconds": span_us / MICROSECONDS,
        "capacity": pool.config.capacity,
        "occupancy": _occupancy_at(pool.engine, times_us),
        "classes": [
            {"name": name, "limits": [limits.get(name) for limits in in_force]}
            for name in pool.config.class_names
        ],
    }


def _first_event_us(pool: Pool) -> int:
    """Ignores the starting limits, which on the events clock date from time zero."""
    log = pool.engine.log
    logged_us = log.read(log.start, min(log.start + 1, log.end))["time_us"].tolist()
    moved_us = [pool.changes[1].time_us] if len(pool.changes) > 1 else []
    return int(min(logged_us + moved_us, default=pool.changes[0].time_us))


def _occupancy_at(engine: Engine, times_us: Array) -> list[int | None]:
    """An entry holds the occupancy just before it, so look for the first one after each time."""
    log = engine.log
    # Bisecting all the times at once touches a few thousand entries of a ring of millions.
    low, high = np.full(len(times_us), log.start), np.full(len(times_us), log.end)
    for _ in range((log.end - log.start).bit_length()):
        middle = (low + high) // 2
        passed = (log.ring["time_us"][middle % len(log.ring)] <= times_us) & (low < high)
        low, high = np.where(passed, middle + 1, low), np.where(passed, high, middle)
    levels = np.where(low < log.end, log.ring["occupancy"][low % len(log.ring)], engine.occupancy)
    forgotten = (low == log.start) & (0 < log.start < log.end)
    return [None if gone else level for gone, level in zip(forgotten, levels.tolist(), strict=True)]
