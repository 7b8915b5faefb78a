"""The kernels: loops over many requests or rows, one call a batch."""

from admctl.core.jit import Array, Record, inline, lean_kernel
from admctl.engine import leases, quiet, refusals, sources, stairway, steps, table
from admctl.engine.classifier import Classifier
from admctl.engine.intrinsics import at
from admctl.engine.records import FREE, LOOK_AHEAD, NONE, State
from admctl.events import MAX_DSCP, MAX_TIME_US

BY_EVENTS = -1  # as a time: take each request's own

# What can be wrong with a request.
SOUND, BAD_OP, BAD_CLASS, BAD_DSCP, BAD_TIME, EMPTY_FLOW = range(6)

_LEASES_PER_REQUEST = 64
_ROWS_THAT_STAY_CACHED = 4096
_EPOCH_BITS = 0xFFFF
_STAGE = LOOK_AHEAD // 4
_RING = LOOK_AHEAD - 1


@inline
def _fault(request: Record, class_count: int, timed: bool) -> int:
    if not steps.ADMIT <= request.op <= steps.ADOPT:
        return BAD_OP
    if request.class_number > class_count:
        return BAD_CLASS
    if request.dscp > MAX_DSCP:
        return BAD_DSCP
    if timed and not 0 <= request.time_us <= MAX_TIME_US:
        return BAD_TIME
    if request.id | request.src_tail:  # the common case: it has an identity
        return SOUND
    words = request.src_head | request.dst_head | request.dst_tail
    return (
        SOUND if words or request.src_port or request.dst_port or request.protocol else EMPTY_FLOW
    )


@lean_kernel
def accept(requests: Array, owner_id: int, class_count: int, timed: bool) -> tuple[int, int]:
    """Give each request its owner, and find the first that is malformed: its index and fault."""
    for index in range(len(requests)):
        fault = _fault(at(requests, index), class_count, timed)
        if fault != SOUND:
            return index, fault
        at(requests, index).owner_id = owner_id
    return NONE, SOUND


@lean_kernel
def expire(state: State, most: int) -> int:
    """End up to `most` lapsed leases, oldest first, and return how many."""
    pool, ended = state.pool[0], 0
    while ended < most and leases.oldest_has_lapsed(state):
        pool.expired += steps.evict(state, pool.oldest)
        ended += 1
    return ended


@inline
def _look_ahead(state: State, requests: Array, start: int, index: int) -> None:
    """Overlap a large table's cache misses, each of which reveals the address of the next.

    Prefetch the bucket of a far request, the row of a nearer one, and the neighbours in lease order
    and source's count of a nearer one still.
    """
    pool = state.pool[0]
    far, nearer, nearest = index + 3 * _STAGE, index + 2 * _STAGE, index + _STAGE
    if far < len(requests):
        pool.hashes_ahead[far & _RING] = hashed = table.hash_of(state, at(requests, far))
        table.prefetch_bucket(state, hashed)
    if start <= nearer < len(requests):
        row = table.likely_row(state, pool.hashes_ahead[nearer & _RING])
        pool.rows_ahead[nearer & _RING] = row
        table.prefetch_row(state, row)
    if start <= nearest < len(requests):
        row = pool.rows_ahead[nearest & _RING]
        if row != NONE:
            leases.prefetch_neighbours(state, row)
        if pool.counts_sources:
            if row == NONE:
                source = sources.source_of(state, at(requests, nearest))
            else:  # a release names no tenant, but its row does
                source = sources.source_of(state, at(state.flows, row))
            sources.prefetch_bucket(state, source)


@lean_kernel
def decide(
    state: State,
    classifier: Classifier,
    requests: Array,
    results: Array,
    start: int,
    now_us: int,
    pause_at_arrivals: int,
) -> int:
    """Apply the requests from `start` on, skipping malformed ones. Returns where it stopped.

    It stops early when the table needs to grow, the pool has seen `pause_at_arrivals`, or it turns
    quiet or busy.
    """
    pool = state.pool[0]
    pool.now_us = max(pool.now_us, now_us)
    class_count, timed = classifier.tables[0].class_count, now_us == BY_EVENTS
    if not timed:  # a mass expiry must not hold up this batch
        expire(state, _LEASES_PER_REQUEST + len(requests) - start)
    large = pool.rows_used > _ROWS_THAT_STAY_CACHED
    for index in range(start - 3 * _STAGE if large else start, start):
        _look_ahead(state, requests, start, index)
    for index in range(start, len(requests)):
        if pool.arrivals >= pause_at_arrivals or not table.has_free_row(state):
            return index
        request, result = at(requests, index), at(results, index)
        if large:
            _look_ahead(state, requests, start, index)
        fault = _fault(request, class_count, timed)
        if fault:
            result.fault = fault
            continue
        if timed:
            pool.now_us = max(pool.now_us, request.time_us)
            if leases.oldest_has_lapsed(state):
                expire(state, MAX_TIME_US)
        if request.op == steps.ADMIT and quiet.turns(state):
            return index
        hashed = pool.hashes_ahead[index & _RING] if large else table.hash_of(state, request)
        outcome, cause, claim, former = steps.apply(state, classifier, request, hashed, True)
        if cause and len(state.refusers):
            refusals.remember(state, request, claim, cause)
        class_id = claim.class_id
        result.outcome, result.cause, result.class_id = outcome, cause, class_id
        result.occupancy, result.limit = pool.occupancy, at(state.classes, class_id).limit
        result.former_owner = former
        pool.noticeable += (former != 0) | (outcome == steps.UNKNOWN_FLOW)
    return len(requests)


@lean_kernel
def foresee(state: State, requests: Array, class_ids: Array, into: Array) -> None:
    """Record what the rule would say to each request, in the class given for it. A dry run."""
    for index, class_id in enumerate(class_ids):
        claim = steps.claim_of(state, requests[index], class_id)
        cause = stairway.refusal_under(state, claim, at(state.classes, class_id).limit)
        refusals.describe(state, into[index], requests[index], claim, cause)


@lean_kernel
def drop_unheard(state: State, owner_id: int, epoch: int, start: int, stop: int) -> int:
    """Evict the owner's flows in these rows that were last heard of before `epoch`."""
    pool, dropped = state.pool[0], 0
    for row in range(start, min(stop, pool.rows_used)):
        flow = state.flows[row]
        unheard = (pool.epoch - flow.epoch) & _EPOCH_BITS > pool.epoch - epoch
        if flow.status != FREE and flow.owner_id == owner_id and unheard:
            dropped += steps.evict(state, row)
    return dropped


@lean_kernel
def drop(state: State, rows: Array) -> int:
    dropped = 0
    for row in rows:
        if 0 <= row < state.pool[0].rows_used and state.flows[row].status != FREE:
            dropped += steps.evict(state, row)
    return dropped
