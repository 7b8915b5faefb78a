"""Detects the exact request at which a pool has been quiet for a while, or is busy again.

It goes by the offered load, since a pool that refuses most arrivals may be half empty and yet not
quiet. That is the occupancy, plus the slots that flows which were refused or made to wait would
still hold: each class's count of them decays exponentially over its holding time.

A pool is busy when a flow arrives at a load of `busy_load` or more, and quiet once it has not been
for `quiet_after_us`. Kernels stop before the request at which that changes, so that the pool's
owner can change the limits first.
"""

import math
from typing import NamedTuple

from admctl.core.jit import Record, inline, plain_or_inline
from admctl.engine.records import NEVER, State

FADES_PER_HOLD = 8


class Watch(NamedTuple):
    """What makes a pool quiet. By default nothing does."""

    busy_load: float = 0
    quiet_after_us: int = NEVER
    holds_us: tuple[float, ...] = ()  # by class; empty if not known
    is_quiet: bool = False  # as the pool is taken to be now


@inline
def count_refusal(pool: Record, tally: Record, size: int) -> None:
    """Capped at the capacity for each class, so that a huge flood decays as soon as a mild one."""
    slots = min(size, pool.capacity - tally.refused_slots)
    tally.refused_slots += slots
    pool.refused_slots += slots


@plain_or_inline
def turns(state: State) -> bool:
    """True if the pool has switched between quiet and busy. That is also left in `turned`."""
    pool = state.pool[0]
    if pool["now_us"] - pool["faded_at_us"] >= pool["fade_every_us"]:
        _fade(state)
    if pool["occupancy"] + pool["refused_slots"] >= pool["busy_load"]:
        pool["busy_at_us"], turned = pool["now_us"], pool["quiet"] != 0
    else:
        waited = pool["now_us"] - pool["busy_at_us"] >= pool["quiet_after_us"]
        turned = waited and not pool["quiet"]
    pool["turned"] = turned
    return bool(turned)


@plain_or_inline
def _fade(state: State) -> None:
    pool = state.pool[0]
    elapsed_us = pool["now_us"] - pool["faded_at_us"]
    pool["faded_at_us"], pool["refused_slots"] = pool["now_us"], 0
    for position in range(pool["class_count"]):
        tally = state.classes[pool["class_ids"][position]]
        if tally["refused_slots"]:
            tally["refused_slots"] *= math.exp(-elapsed_us / tally["hold_us"])
            pool["refused_slots"] += tally["refused_slots"]
