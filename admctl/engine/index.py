"""Open-addressing buckets that double a slice at a time, so that growing never holds up a flow.

A bucket holds a 31-bit `hash` and a `value`, which is zero if it is empty. Probing is linear, so
most look-ups touch one cache line, and runs into spare buckets at the end rather than wrap. A
removal shifts its successors back rather than leave a tombstone.

Growth is linear hashing: a hash whose bucket lies before `split` uses one more of its bits.
"""

from admctl.core.jit import Array, inline, lean_kernel
from admctl.engine.intrinsics import at, prefetch
from admctl.engine.records import State


@inline
def home(state: State, hashed: int) -> int:
    """Where probing for this hash begins."""
    pool = state.pool[0]
    return hashed & (2 * pool.mask + 1 if hashed & pool.mask < pool.split else pool.mask)


@inline
def prefetch_probe(state: State, buckets: Array, hashed: int) -> None:
    bucket = home(state, hashed)
    prefetch(buckets, bucket, 0)
    prefetch(buckets, bucket + 3, 0)  # a probe or a removal often reaches the next cache line


@inline
def empty(state: State, buckets: Array, bucket: int) -> None:
    gap, bucket = bucket, bucket + 1
    while at(buckets, bucket).value:
        if home(state, at(buckets, bucket).hash) <= gap:
            buckets[gap] = at(buckets, bucket)
            gap = bucket
        bucket += 1
    at(buckets, gap).value = 0


@lean_kernel
def rehome(state: State, buckets: Array, start: int) -> None:
    """After `split` has advanced from `start`, move the entries whose home bucket changed."""
    bucket = start
    while bucket < state.pool[0].split or at(buckets, bucket).value:
        if at(buckets, bucket).value:
            place = home(state, at(buckets, bucket).hash)
            while place != bucket and at(buckets, place).value:
                place += 1
            if place != bucket:
                buckets[place] = at(buckets, bucket)
                at(buckets, bucket).value = 0
        bucket += 1
