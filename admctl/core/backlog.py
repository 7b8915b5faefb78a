"""When a flow is refused at once, since it would only wait in vain. The engine and replay share it.

In lasting overload a plain queue makes every refused flow sit out its whole wait first. So once a
class's waits keep running out, a newcomer may wait only if the class has lately been served fast
enough to reach it in time. The queue never runs dry for this, so hardly a slot goes unused.

Each function takes a record with the `FIELDS`.
"""

from typing import TYPE_CHECKING

import numpy as np

from admctl.core.jit import Array, Record, inline
from admctl.events import MICROSECONDS

if TYPE_CHECKING:
    from admctl.config import PoolConfig

FIELDS = [
    ("max_wait_us", "i8"),
    ("grace", "f8"),
    ("served", "f8"),  # admissions, decaying over `max_wait_us`
    ("served_at_us", "i8"),
    ("failures", "i8"),  # since the strain began
    ("strained_since_us", "i8"),
    ("strained_until_us", "i8"),
]

# Of the flows that one wait would serve on average, this share nearly always get in.
_SURE_SHARE = 0.6
# The overload may be only a burst, so at first more may wait: a whole wait's worth more when it has
# lasted for so many waits, and less in proportion after that.
_GRACE, _GRACE_WITH_A_TARGET = 0.5, 10
_FEWEST_FAILURES = 32  # or it may be only a moment in which no flow happened to end
_STRAIN_LASTS = 5  # waits, after the last failure


def configure(tallies: Array, ids: list[int], pool: "PoolConfig") -> None:
    """What was seen of a class says nothing of how it will fare with another wait."""
    waits_us = np.zeros(len(tallies), np.int64)
    waits_us[ids] = [round(each.max_wait_seconds * MICROSECONDS) for each in pool.classes]
    tallies[[name for name, _ in FIELDS]][tallies["max_wait_us"] != waits_us] = 0
    tallies["max_wait_us"] = waits_us
    tallies["grace"][ids] = [
        _GRACE_WITH_A_TARGET if each.max_blocking else _GRACE for each in pool.classes
    ]


@inline
def count_admission(tally: Record, now_us: int) -> None:
    if tally.max_wait_us:
        tally.served, tally.served_at_us = _served_lately(tally, now_us) + 1, now_us


@inline
def count_failure(tally: Record, now_us: int, patience_us: int) -> None:
    """A wait has run out, or a flow was refused at once because it would have."""
    if now_us >= tally.strained_until_us:
        tally.strained_since_us, tally.failures = now_us, 0
    tally.failures += 1
    tally.strained_until_us = max(tally.strained_until_us, now_us + _STRAIN_LASTS * patience_us)


@inline
def is_hopeless(tally: Record, now_us: int, ahead: int, patience_us: int) -> bool:
    """For a newcomer that would have so many flows ahead of it."""
    is_strained = tally.strained_since_us < now_us < tally.strained_until_us
    if not (ahead and is_strained and tally.failures >= _FEWEST_FAILURES):
        return False
    share = _SURE_SHARE + tally.grace * patience_us / (now_us - tally.strained_since_us)
    return ahead * tally.max_wait_us >= share * _served_lately(tally, now_us) * patience_us


@inline
def _served_lately(tally: Record, now_us: int) -> float:
    x = (now_us - tally.served_at_us) / tally.max_wait_us
    return tally.served / (1 + x + x * x / 2)  # near enough to exp(−x)
