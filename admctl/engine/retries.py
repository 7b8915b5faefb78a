"""Recent rejections, so that a flow which asks again is one arrival to the learner.

This is a four-way cache, one cache line a set, that evicts the oldest rejection. The hash key is
public on purpose: the same requests must give the same log in every process, and crafted flows
can only push each other out, never lengthen a look-up.
"""

from typing import Any

import numpy as np

from admctl.core.jit import Array, Record, inline
from admctl.engine.intrinsics import choose
from admctl.engine.records import NEVER, State
from admctl.engine.table import fingerprint
from admctl.events import MICROSECONDS

# Counted from the latest attempt, this spans the first five steps of TCP's SYN back-off.
RETRY_WINDOW_US = 20 * MICROSECONDS

_WAYS = 4
_FEWEST_PLACES = 1 << 15
_MOST_PLACES = 1 << 18
_KEY = tuple(np.uint64(0xD1B5_4A32_D192_ED03 * odd % 2**64) for odd in (1, 3, 5, 7, 9, 11))
_REJECTION = np.dtype([("fingerprint", "u8"), ("until_us", "i8")], align=True)


def with_room_for(capacity: int, rejections: Array | None = None) -> Array:
    """The given table if it is large enough for a pool of this capacity, or else a new one."""
    places = min(max(1 << capacity.bit_length(), _FEWEST_PLACES), _MOST_PLACES)
    if rejections is None or len(rejections) < places:
        return np.zeros(places, _REJECTION)
    return rejections


@inline
def _place(state: State, mark: Any) -> Any:
    """The entry that has this fingerprint, or else the one to evict for it."""
    first = mark & np.uint64(len(state.rejections) - _WAYS)
    best, lowest = 0, NEVER
    for way in range(_WAYS):
        rejection = state.rejections[first + np.uint64(way)]
        rank = choose(rejection.fingerprint == mark, -1, rejection.until_us)
        best, lowest = choose(rank < lowest, way, best), choose(rank < lowest, rank, lowest)
    return first + np.uint64(best)


@inline
def is_retry(state: State, request: Record, admitted: bool) -> bool:
    """Whether this flow was lately rejected. Remembers a rejection, and forgets on admission.

    With an empty table, no flow is a retry.
    """
    pool = state.pool[0]
    if not len(state.rejections):
        return False
    if admitted and pool.now_us - pool.last_rejection_us >= RETRY_WINDOW_US:
        return False
    mark = fingerprint(request, _KEY)
    rejection = state.rejections[_place(state, mark)]
    retry = (rejection.fingerprint == mark) & (pool.now_us < rejection.until_us)
    if not admitted:
        rejection.fingerprint, rejection.until_us = mark, pool.now_us + RETRY_WINDOW_US
        pool.last_rejection_us = pool.now_us
    elif retry:
        rejection.until_us = 0
    return retry
