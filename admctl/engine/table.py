"""The flow table: rows that never move, found through an `index`.

Strangers choose the 5-tuples, so the hash multiplies their words in pairs after adding a secret
key, as the NH universal hash does: without the key, nobody can tell which flows will collide.
"""

from typing import Any

import numpy as np

from admctl.core.jit import Record, inline, lean_kernel, plain_or_inline
from admctl.engine import index
from admctl.engine.intrinsics import at, folded_product, prefetch
from admctl.engine.records import FREE, NONE, WAITING_ROW, State

_HALF = np.uint64(32)
_GOLDEN_RATIO = np.uint64(0x9E37_79B9_7F4A_7C15)


@inline
def scramble(word: Any) -> Any:
    """Spread each bit of a 64-bit word over all the others."""
    word = (word ^ (word >> _HALF)) * _GOLDEN_RATIO
    word = (word ^ (word >> np.uint64(29))) * np.uint64(0xBF58_476D_1CE4_E5B9)
    return word ^ (word >> _HALF)


@inline
def uniform_from(counter: Any) -> float:
    """A random number between 0 and 1, never either, that depends only on a 64-bit word."""
    return ((scramble(counter) >> np.uint64(12)) + 0.5) * 2.0**-52


@inline
def mix(one: Any, other: Any, key: Any, place: int) -> Any:
    """Two 64-bit words, under two words of the key from `place` on."""
    return folded_product(one + key[place], other + key[place + 1])


@inline
def spread(mixed: Any) -> Any:
    """Finish a hash, so that flows in arithmetic progression do not give hashes in one."""
    return folded_product(mixed, _GOLDEN_RATIO)


@inline
def fingerprint(flow: Record, key: Any) -> Any:
    """64 bits of a flow's identity. `flow` is a request or a row."""
    ports = np.uint64(flow.src_port | flow.dst_port << 16) | np.uint64(flow.protocol) << _HALF
    return spread(
        mix(flow.src_head, flow.src_tail, key, 0)
        + mix(flow.dst_head, flow.dst_tail, key, 2)
        + mix(ports, flow.id, key, 4)
    )


@inline
def hash_of(state: State, flow: Record) -> Any:
    return np.int64(fingerprint(flow, state.pool[0].hash_key) >> np.uint64(33))


@inline
def _same_flow(one: Record, other: Record) -> bool:
    return (
        (one.id == other.id)
        & (one.src_head == other.src_head)
        & (one.src_tail == other.src_tail)
        & (one.dst_head == other.dst_head)
        & (one.dst_tail == other.dst_tail)
        & (one.src_port == other.src_port)
        & (one.dst_port == other.dst_port)
        & (one.protocol == other.protocol)
    )


@inline
def find(state: State, flow: Record, hashed: int) -> tuple[int, int]:
    """The flow's bucket and row; or the empty bucket where it belongs, and NONE."""
    bucket = index.home(state, hashed)
    while at(state.flow_buckets, bucket).value:
        entry = at(state.flow_buckets, bucket)
        if entry.hash == hashed and _same_flow(at(state.flows, _row_in(entry)), flow):
            return bucket, _row_in(entry)
        bucket += 1
    return bucket, NONE


@inline
def _row_in(entry: Record) -> Any:
    return np.int64(entry.value) - 1


@inline
def _point(state: State, bucket: int, hashed: int, row: int) -> None:
    entry = at(state.flow_buckets, bucket)
    entry.hash, entry.value = hashed, row + 1


@inline
def prefetch_bucket(state: State, hashed: int) -> None:
    index.prefetch_probe(state, state.flow_buckets, hashed)


@inline
def prefetch_row(state: State, row: int) -> None:
    prefetch(state.flows, row, 0)
    prefetch(state.flows, row + 1, -1)  # a row straddles two cache lines


@inline
def likely_row(state: State, hashed: int) -> int:
    """The row that `find` will look at first, or NONE, judged from the index alone."""
    bucket = index.home(state, hashed)
    while at(state.flow_buckets, bucket).value and at(state.flow_buckets, bucket).hash != hashed:
        bucket += 1
    return _row_in(at(state.flow_buckets, bucket))


@plain_or_inline
def has_free_row(state: State) -> bool:
    pool = state.pool[0]
    return pool["rows_used"] < pool["room"] or pool["first_free"] != NONE


@plain_or_inline
def is_running(status: Any) -> Any:
    """Whether rows of this status have a flow that was let through, with or without slots."""
    return (status != FREE) & (status != WAITING_ROW)


@inline
def mark_changed(state: State, row: int) -> None:
    pool, flow = state.pool[0], at(state.flows, row)
    if not flow.changed:
        flow.changed = True
        state.changed[np.uint64(pool.rows_changed)] = row
        pool.rows_changed += 1


@inline
def copy_identity(source: Record, target: Record) -> None:
    """Reads every field before it writes any, so that the compiler can use wide moves."""
    addresses = source.src_head, source.src_tail, source.dst_head, source.dst_tail
    rest = source.src_port, source.dst_port, source.protocol, source.id
    target.src_head, target.src_tail, target.dst_head, target.dst_tail = addresses
    target.src_port, target.dst_port, target.protocol, target.id = rest


@inline
def insert(state: State, request: Record, hashed: int, bucket: int) -> int:
    """Give the request's flow a row, in the empty bucket that `find` returned."""
    pool = state.pool[0]
    row: int = pool.first_free
    if row == NONE:
        row = pool.rows_used
        pool.rows_used += 1
    else:
        pool.first_free = at(state.flows, row).newer
    flow = at(state.flows, row)
    copy_identity(request, flow)
    _point(state, bucket, hashed, row)
    return row


@inline
def remove(state: State, bucket: int, row: int) -> None:
    index.empty(state, state.flow_buckets, bucket)
    _free(state, row)
    mark_changed(state, row)


@inline
def _free(state: State, row: int) -> None:
    pool, flow = state.pool[0], at(state.flows, row)
    flow.status = FREE
    flow.newer = pool.first_free
    pool.first_free = row


@lean_kernel
def build_index(state: State) -> None:
    """Fill an empty index, and the chain of free rows, from the rows.

    A damaged store can hold a flow twice. The row that was heard of last stays.
    """
    pool = state.pool[0]
    pool.first_free = NONE
    for row in range(pool.rows_used - 1, -1, -1):
        flow = at(state.flows, row)
        prefetch_bucket(state, hash_of(state, state.flows[max(row - 16, 0)]))
        hashed = hash_of(state, flow)
        bucket, twin = find(state, flow, hashed)
        if flow.status == FREE:
            _free(state, row)
            continue
        kept = row
        if twin != NONE:
            kept, stale = (
                (row, twin) if flow.heard_us > at(state.flows, twin).heard_us else (twin, row)
            )
            _free(state, stale)
            mark_changed(state, stale)
        _point(state, bucket, hashed, kept)
