"""Slots kept free for the higher classes, in case of a surge.

Learnt limits keep a slot or two free, and rely on flows ending. A surge of long flows fills the
pool before any estimate can move, and then nothing ends. So each class also has a ceiling, which
leaves the classes above it their recent swing and a margin.

The ceiling of a class whose flows do end stays above the occupancy that traffic reaches, so it
costs nothing. Only a class that holds far more slots than its ended flows explain runs into it.
"""

import numpy as np

from admctl.config import PoolConfig
from admctl.core.jit import Array
from admctl.core.objective import NO_TARGET, Objective
from admctl.learning.estimate.fit import Fit
from admctl.learning.history import Moment

_SMALLEST_POOL = 200  # flows of a class that must fit, for it to be left any headroom
_MOST_HEADROOM = 1 / 5  # of the capacity, for all classes together
_ASSUMED_LOAD = 0.01  # of the capacity, for a class that has shown less
_MARGIN = 4  # standard deviations of a Poisson count
_SURGE_RATIO, _SURGE_SHARE = 1.25, 0.1  # of the slots explained, and of the capacity


def has_headroom(pool: PoolConfig) -> bool:
    return (
        pool.learner == "iga"
        and len(pool.classes) > 1
        and pool.capacity >= _SMALLEST_POOL * min(pool.sizes)
        and not pool.is_queue
    )


def first_ceilings(pool: PoolConfig) -> tuple[int, ...]:
    """Before any traffic has been seen."""
    sizes = np.array(pool.sizes)
    return _whole(pool.capacity - _above(pool, _least_headroom(pool, sizes), sizes))


def next_ceilings(
    pool: PoolConfig, ceilings: tuple[int, ...], stretches: list[Fit], moment: Moment
) -> tuple[int, ...]:
    """They move only when they are well out, so that the limits do not tremble."""
    recent = stretches[-1]
    sizes = recent.mean_sizes(pool)
    swing = recent.most_slots - recent.fewest_slots + _MARGIN * np.sqrt(recent.most_slots * sizes)
    is_demand = ~recent.unreleased & (recent.flooded == 0)  # room would only feed a flood
    needed = np.maximum(swing * is_demand, _least_headroom(pool, sizes))
    headroom = _above(pool, needed, sizes)

    # By Little's law. The shorter stretches keep up with a load that is rising.
    explained = np.max([each.ended_slot_us / max(each.span_us, 1) for each in stretches[-3:]], 0)
    surging = np.array(moment.slots) > _SURGE_RATIO * explained + _SURGE_SHARE * pool.capacity
    reach = (
        recent.peak_occupancy
        + _MARGIN * np.sqrt(recent.peak_occupancy * sizes.max())
        + recent.largest.max()
    )
    lowest = np.where(surging, 0, min(reach, pool.capacity))
    wanted, old = np.maximum(pool.capacity - headroom, lowest), np.array(ceilings)
    too_high = old > wanted + headroom / 4
    too_low = (old < lowest) | (~surging & (old < wanted - headroom / 2))
    return _whole(np.where(too_high | too_low | (surging & (old > wanted)), wanted, old))


def _least_headroom(pool: PoolConfig, sizes: Array) -> Array:
    """Enough to block well under 1% of a Poisson load of the assumed size."""
    load = _ASSUMED_LOAD * pool.capacity
    return load + 2.5 * np.sqrt(load * sizes) + 2 * sizes


def _above(pool: PoolConfig, needed: Array, sizes: Array) -> Array:
    """For each class, the headroom that those above it need.

    A class that has a target was promised room too. It yields only to stricter targets, and only
    the least headroom.
    """
    targets = np.array(Objective.of(pool).max_blocking)
    if pool.keep_order:
        rank = -np.arange(len(pool.classes))
    else:
        worths = [
            (-most, each.reward, each.reward_per_second)
            for most, each in zip(targets, pool.classes, strict=True)
        ]
        rank = np.array([sorted(worths).index(each) for each in worths])
    above = (rank > rank[:, None]) & (pool.capacity >= _SMALLEST_POOL * sizes)
    stricter = above & (targets < targets[:, None])
    headroom = np.where(
        targets < NO_TARGET, stricter @ _least_headroom(pool, sizes), above @ needed
    )
    return np.minimum(headroom, _MOST_HEADROOM * pool.capacity)


def _whole(ceilings: Array) -> tuple[int, ...]:
    return tuple(np.rint(ceilings).astype(int).tolist())
