"""What only the operator can put right, in plain words."""

from typing import NamedTuple

import numpy as np

from admctl.config import PoolConfig
from admctl.core.wording import count, percent
from admctl.learning.estimate.fit import Fit
from admctl.solver.sizing import JudgeOf, best_at, least_capacity


class Shortfall(NamedTuple):
    note: str
    slots_needed: int


def unreleased_notes(pool: PoolConfig, fit: Fit) -> tuple[str, ...]:
    return tuple(
        f"{fit.lost[at] / (fit.lost[at] + fit.ended[at]):.0%} of the flows of class "
        f"{pool.class_names[at]!r} were never released, so no slots are reserved for it. Each "
        "holds its slot until its lease lapses or its gateway ends: check that the gateway "
        "releases them."
        for at in np.flatnonzero(fit.unreleased)
    )


def find_shortfall(pool: PoolConfig, judge_of: JudgeOf) -> Shortfall | None:
    """None if some stairway meets every target. It takes many searches."""
    best = best_at(pool, judge_of, pool.capacity)
    if best.meets_targets:
        return None
    misses = ", ".join(
        f"about {percent(best.blocking[at])} of {pool.class_names[at]!r} (its target is "
        f"{percent(pool.classes[at].max_blocking or 1)})"
        for at in best.missed
    )
    enough = least_capacity(pool, judge_of)
    remedy = f"About {enough.capacity:,} slots would" if enough else "No number of slots would"
    note = (
        f"Not every blocking target can be met with {count(pool.capacity, 'slot')}, so earlier "
        f"classes come first. Expect to refuse {misses}. {remedy} meet them all."
    )
    return Shortfall(note, enough.capacity if enough else 0)
