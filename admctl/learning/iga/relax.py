"""The highest limits that earn about the same.

In a flood the pool is always full, so a limit of 0 earns no more than one just under capacity. But
it goes on refusing once the flood has passed. So a low limit has a price, in proportion to its
depth, and is raised unless it earns that.
"""

from collections.abc import Callable

import numpy as np

from admctl.config import PoolConfig
from admctl.core.jit import Array
from admctl.core.objective import Objective, Scores
from admctl.solver.search import Space, best_first

_PRICE_OF_SHUTTING_OUT = 0.0025  # one class, as a share of the whole reward
_NOT_WORTH_TRYING = 7 / 8  # of the capacity: the price of a limit above this is next to nothing
_DEPTHS = 0.5 ** np.arange(0.5, 7.5, 0.5)  # of a limit's own, to be tried in its place


def relaxed(
    pool: PoolConfig, objective: Objective, limits: Array, score: Callable[[Array], Scores]
) -> Array:
    """`limits` is a stairway or rows of them, and `score` judges many such at once."""
    space = Space.of(pool)
    for position, highest in enumerate(pool.bounds.highest):
        own = limits[..., position]
        if pool.is_queue or own.min() >= min(highest, _NOT_WORTH_TRYING * pool.capacity):
            continue
        floors = np.unique(np.ceil(highest - (highest - own.min()) * np.array([1, *_DEPTHS, 0])))
        tries = np.repeat(limits[None], len(floors), axis=0)
        tries[..., position] = np.maximum.outer(floors, own)
        tries = space.inside(tries, rising=True)
        reward, _, counted = score(tries)
        depth = (space.highest - tries).sum(axis=-1).reshape(len(tries), -1).mean(axis=1)
        price = _PRICE_OF_SHUTTING_OUT * abs(reward[0]) * depth / pool.capacity
        limits = tries[best_first(objective.merits(reward - price, counted))[0]]
    return limits
