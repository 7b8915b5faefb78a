"""The kernels: loops over many requests or rows, one call a batch."""

from admctl.config import MAX_WAITING
from admctl.core.jit import Array, Record, inline, lean_kernel
from admctl.engine import (
    leases,
    queue,
    quiet,
    refusals,
    seating,
    sources,
    stairway,
    steps,
    table,
    tenants,
    waiting,
)
from admctl.engine.classifier import Classifier
from admctl.engine.intrinsics import at, rarely, signed
from admctl.engine.records import LOOK_AHEAD, NONE, State, as_plain, is_plain
from admctl.events import MAX_DSCP, MAX_TIME_US

BY_EVENTS = -1  # as a time: take each request's own

# What can be wrong with a request.
SOUND, BAD_OP, BAD_CLASS, BAD_DSCP, BAD_TIME, BAD_WAIT, EMPTY_FLOW = range(7)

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
    if not request.wait_seconds >= 0:
        return BAD_WAIT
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
def requeue(state: State, indices: Array, back_in: bool) -> None:
    """Take these waiters out of the queue, or put them back under the settings now in force."""
    pool = state.pool[0]
    for index in indices:
        waiter = state.waiters[index]
        if back_in:
            longest_us = 0 if pool.shadow else at(state.classes, waiter.class_id).max_wait_us
            waiter.patience_us = min(waiter.patience_us, longest_us)
            waiter.source = sources.claim_of(state, waiter.request, waiter.class_id, 0).source
            queue.add(state, index)
        else:
            queue.remove(state, index)


@inline
def _look_ahead(state: State, requests: Array, start: int, index: int) -> None:
    """Overlap the table's cache misses, each of which reveals the address of the next.

    Hash a far request and prefetch its bucket. In a large table, also prefetch the row of a nearer
    one, and the neighbours in lease order and source's count of a nearer one still.
    """
    pool = state.pool[0]
    far, nearer, nearest = index + 3 * _STAGE, index + 2 * _STAGE, index + _STAGE
    if far < len(requests):
        pool.hashes_ahead[far & _RING] = hashed = table.hash_of(state, at(requests, far))
        table.prefetch_bucket(state, hashed)
    if pool.rows_used <= _ROWS_THAT_STAY_CACHED:
        return
    if start <= nearer < len(requests):
        row = table.likely_row(state, pool.hashes_ahead[nearer & _RING])
        pool.rows_ahead[nearer & _RING] = row
        table.prefetch_row(state, row)
    if start <= nearest < len(requests):
        row = pool.rows_ahead[nearest & _RING]
        if row != NONE:
            leases.prefetch_neighbours(state, row)
        if state.uses.sources:
            if row == NONE:
                source = sources.source_of(state, at(requests, nearest))
            else:  # a release names no tenant, but its row does
                source = sources.source_of(state, at(state.flows, row))
            sources.prefetch_bucket(state, source)
            tenants.prefetch_cap(state, source)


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

    It stops early when the table needs to grow, the pool has seen `pause_at_arrivals`, it turns
    quiet or busy, so many waits have ended that they must be taken, or a request must be repeated.
    """
    arguments = classifier, requests, results, start, now_us, pause_at_arrivals
    return _decide(as_plain(state), *arguments) if is_plain(state) else _decide(state, *arguments)


@inline
def _decide(
    state: State,
    classifier: Classifier,
    requests: Array,
    results: Array,
    start: int,
    now_us: int,
    pause_at_arrivals: int,
) -> int:
    pool = state.pool[0]
    class_count, timed = classifier.tables[0].class_count, now_us == BY_EVENTS
    # On the wall clock, a mass expiry must not hold up this batch.
    most_leases = MAX_TIME_US if timed else _LEASES_PER_REQUEST + len(requests) - start
    if not timed:
        waiting.settle(state, max(pool.now_us, now_us), most_leases)
    for index in range(start - 3 * _STAGE, start):
        _look_ahead(state, requests, start, index)
    for index in range(start, len(requests)):
        if pool.arrivals >= pause_at_arrivals or not table.has_free_row(state):
            return index
        request, result = at(requests, index), at(results, index)
        _look_ahead(state, requests, start, index)
        fault = _fault(request, class_count, timed)
        if fault:
            result.fault = fault
            continue
        if timed:
            time_us = max(pool.now_us, request.time_us)
            if rarely(waiting.next_due_us(state) <= time_us):
                waiting.settle(state, time_us, most_leases)
            pool.now_us = time_us
        if request.op == steps.ADMIT and quiet.turns(state):
            return index
        answer = steps.apply(state, classifier, request, pool.hashes_ahead[index & _RING], True)
        if answer.cause:
            refusals.remember(state, request, answer.claim, answer.cause, signed(0))
        seating.describe(state, result, answer.outcome, answer.cause, answer.claim.class_id)
        result.former_owner = answer.former_owner
        pool.noticeable += (answer.former_owner != 0) | (answer.outcome == steps.UNKNOWN_FLOW)
        if queue.has_any(state):
            result.occupancy = answer.ticket or result.occupancy
            waiting.settle(state, pool.now_us, signed(0))
            if answer.outcome == steps.APPLY_AGAIN:
                return index
            if pool.ended > MAX_WAITING:
                return index + 1
    return len(requests)


@lean_kernel
def foresee(state: State, requests: Array, class_ids: Array, into: Array) -> None:
    """Record what the rule would say to each request, in the class given for it. A dry run."""
    for index, class_id in enumerate(class_ids):
        claim = steps.claim_of(state, requests[index], class_id)
        cause = stairway.refusal_under(state, claim, at(state.classes, class_id).limit)
        if state.pool[0].waiting and not cause:
            cause = waiting.overtaking(state, claim)
        refusals.describe(state, into[index], requests[index], claim, cause)


@lean_kernel
def drop_unheard(state: State, owner_id: int, epoch: int, start: int, stop: int) -> int:
    """Evict the owner's flows in these rows that were last heard of before `epoch`."""
    pool, dropped = state.pool[0], 0
    for row in range(start, min(stop, pool.rows_used)):
        flow = state.flows[row]
        unheard = (pool.epoch - flow.epoch) & _EPOCH_BITS > pool.epoch - epoch
        if table.is_running(flow.status) and flow.owner_id == owner_id and unheard:
            dropped += _evict(state, row)
    return dropped


@lean_kernel
def drop_lapsed(state: State, sweep: Array, start: int, stop: int) -> int:
    """Evict the held flows in these rows that were last heard of before their owners' cutoffs."""
    pool, dropped = state.pool[0], 0
    for row in range(start, min(stop, pool.rows_used)):
        flow = state.flows[row]
        if table.is_running(flow.status) and leases.hold_of(flow):
            owner = sweep[flow.owner_id]
            if flow.heard_us < owner.cutoff_us:
                owner.dropped += 1
                dropped += _evict(state, row)
            else:
                owner.oldest_us = min(owner.oldest_us, flow.heard_us)
    pool.expired += dropped
    return dropped


@lean_kernel
def drop(state: State, rows: Array) -> int:
    dropped = 0
    for row in rows:
        if 0 <= row < state.pool[0].rows_used and table.is_running(state.flows[row].status):
            dropped += _evict(state, row)
    return dropped


@inline
def _evict(state: State, row: int) -> bool:
    held_slots = seating.evict(state, row)
    queue.reorder(state)
    return held_slots
