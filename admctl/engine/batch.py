"""The kernels: loops over many events or rows, one call a batch."""

from admctl.core.jit import Array, Record, inline, lean_kernel
from admctl.engine import leases, quiet, refusals, sources, stairway, steps, table
from admctl.engine.classifier import Classifier
from admctl.engine.intrinsics import at
from admctl.engine.records import FREE, LOOK_AHEAD, NONE, State
from admctl.events import MAX_DSCP, MAX_TIME_US

BY_EVENTS = -1  # as a time: take it from the events

# What can be wrong with an event.
SOUND, BAD_OP, BAD_CLASS, BAD_DSCP, BAD_TIME, EMPTY_FLOW = range(6)

_LEASES_PER_EVENT = 64
_ROWS_THAT_STAY_CACHED = 4096
_EPOCH_BITS = 0xFFFF
_STAGE = LOOK_AHEAD // 4
_RING = LOOK_AHEAD - 1


@inline
def _fault(event: Record, class_count: int, timed: bool) -> int:
    if not steps.ADMIT <= event.op <= steps.ADOPT:
        return BAD_OP
    if event.class_number > class_count:
        return BAD_CLASS
    if event.dscp > MAX_DSCP:
        return BAD_DSCP
    if timed and not 0 <= event.time_us <= MAX_TIME_US:
        return BAD_TIME
    if event.id | event.src_tail:  # as nearly all have
        return SOUND
    words = event.src_head | event.dst_head | event.dst_tail
    return SOUND if words or event.src_port or event.dst_port or event.protocol else EMPTY_FLOW


@lean_kernel
def first_fault(events: Array, class_count: int, timed: bool) -> tuple[int, int]:
    for index in range(len(events)):
        fault = _fault(at(events, index), class_count, timed)
        if fault != SOUND:
            return index, fault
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
def _detail(details: Array, index: int) -> Record:
    return at(details, min(index, len(details) - 1))


@inline
def _look_ahead(state: State, events: Array, details: Array, start: int, index: int) -> None:
    """Overlap a large table's cache misses, each of which reveals the address of the next.

    Ask for the bucket of a far event, the row of a nearer one, and the neighbours in lease order
    and source's count of a nearer one still.
    """
    pool = state.pool[0]
    far, nearer, nearest = index + 3 * _STAGE, index + 2 * _STAGE, index + _STAGE
    if far < len(events):
        pool.hashes_ahead[far & _RING] = hashed = table.hash_of(state, at(events, far))
        table.prefetch_bucket(state, hashed)
    if start <= nearer < len(events):
        row = table.likely_row(state, pool.hashes_ahead[nearer & _RING])
        pool.rows_ahead[nearer & _RING] = row
        table.prefetch_row(state, row)
    if start <= nearest < len(events):
        row = pool.rows_ahead[nearest & _RING]
        if row != NONE:
            leases.prefetch_neighbours(state, row)
        if pool.counts_sources:
            tenant = (
                _detail(details, nearest).tenant if row == NONE else at(state.flows, row).tenant
            )
            sources.prefetch_bucket(state, sources.source_of(state, at(events, nearest), tenant))


@lean_kernel
def decide(
    state: State,
    classifier: Classifier,
    events: Array,
    details: Array,
    results: Array,
    start: int,
    now_us: int,
    pause_at_arrivals: int,
) -> int:
    """Apply the events from `start` on, stepping over any with a fault. Returns where it stopped.

    There is one detail for each event, or one for all. It stops early when the table needs to grow,
    the pool has seen `pause_at_arrivals`, or it turns quiet or busy.
    """
    pool = state.pool[0]
    pool.now_us = max(pool.now_us, now_us)
    class_count, timed = classifier.tables[0].class_count, now_us == BY_EVENTS
    if not timed:  # a mass expiry must not hold up this batch
        expire(state, _LEASES_PER_EVENT + len(events) - start)
    large = pool.rows_used > _ROWS_THAT_STAY_CACHED
    for index in range(start - 3 * _STAGE if large else start, start):
        _look_ahead(state, events, details, start, index)
    for index in range(start, len(events)):
        if pool.arrivals >= pause_at_arrivals or not table.has_free_row(state):
            return index
        event, result = at(events, index), at(results, index)
        if large:
            _look_ahead(state, events, details, start, index)
        fault = _fault(event, class_count, timed)
        if fault:
            result.fault = fault
            continue
        if timed:
            pool.now_us = max(pool.now_us, event.time_us)
            if leases.oldest_has_lapsed(state):
                expire(state, MAX_TIME_US)
        if event.op == steps.ADMIT and quiet.turns(state):
            return index
        hashed = pool.hashes_ahead[index & _RING] if large else table.hash_of(state, event)
        detail = _detail(details, index)
        outcome, cause, claim, former = steps.apply(state, classifier, event, detail, hashed, True)
        if cause and len(state.refusers):
            refusals.remember(state, event, detail.tenant, claim, cause)
        class_id = claim.class_id
        result.outcome, result.cause, result.class_id = outcome, cause, class_id
        result.occupancy, result.limit = pool.occupancy, at(state.classes, class_id).limit
        result.former_owner = former
    return len(events)


@lean_kernel
def foresee(state: State, event: Array, details: Array, class_ids: Array, into: Array) -> None:
    """Describe what one new flow would meet in each class, as a refusal is. It changes nothing."""
    pool, flow, draws = state.pool[0], event[0], state.pool[0].draws
    for index, class_id in enumerate(class_ids):
        claim, tenant = steps.claim_of(state, flow, details[index], class_id), details[index].tenant
        refusals.describe(state, into[index], flow, tenant, claim, stairway.refusal(state, claim))
    pool.draws = draws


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
