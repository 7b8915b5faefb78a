"""Flows that the rule refused wait, and are put to it again whenever anything changes.

Earlier classes go first, and within a class `queue` gives the order. No flow overtakes the next of
its own class, and a large one that has begun to gather free slots keeps later classes from them.

A waiting flow has a row, so that it can be found, but it is neither stored nor logged. When its
wait ends it is admitted or rejected like a new flow, and `state.endings` tells its caller.
"""

import numpy as np

from admctl.core import backlog, rule
from admctl.core.jit import Record, inline, lean_kernel, subroutine
from admctl.core.objective import CROWDED
from admctl.engine import leases, queue, quiet, refusals, seating, sources, stairway, table, tenants
from admctl.engine.intrinsics import at, signed
from admctl.engine.records import BUCKET_SECONDS, NEVER, NONE, WAITING_ROW, Claim, State, Wait
from admctl.events import MICROSECONDS

_GRANTED, _GAVE_WAY, _RAN_OUT, _CALLER_LEFT = range(4)  # how a wait ends

_BUCKETS_US = tuple(round(each * MICROSECONDS) for each in BUCKET_SECONDS)


@inline
def patience_us(state: State, request: Record, claim: Claim) -> int:
    if not state.uses.waits:
        return 0
    longest_us = at(state.classes, claim.class_id).max_wait_us
    return round(min(np.float64(request.wait_seconds) * MICROSECONDS, longest_us))


@subroutine
def overtaking(state: State, claim: Claim) -> int:
    """Why a newcomer that the rule admits must let waiting flows go first; or ADMITS."""
    pool, tally = state.pool[0], at(state.classes, claim.class_id)
    if tally.waiting:
        own = queue.lane_head(state, claim.class_id, claim.source)
        if own != NONE and queue.is_parked(state, own):
            return rule.MAX_PER_SOURCE
        if at(state.turns, tally.next_waiter).rank <= claim.source_slots * pool.fair_share:
            return rule.LIMIT if tally.held_by in CROWDED else tally.held_by
    return _behind_earlier_classes(state, claim)


@subroutine
def join(
    state: State, request: Record, hashed: int, bucket: int, claim: Claim, cause: int, patience: int
) -> int:
    """Have a refused flow wait, and return its ticket; or 0 if it could only wait in vain."""
    pool, tally = state.pool[0], at(state.classes, claim.class_id)
    if pool.shadow or _is_out_of_reach(tally, claim) or _is_over_its_cap(state, claim):
        return 0
    if backlog.is_hopeless(tally, pool.now_us, _flows_ahead(state, claim), patience):
        backlog.count_failure(tally, pool.now_us, patience)
        return 0
    if cause in CROWDED:
        quiet.count_refusal(pool, tally, claim.size)
    index = queue.new_waiter(state)
    flow = at(state.flows, table.insert(state, request, hashed, bucket))
    flow.status, flow.older = WAITING_ROW, index
    waiter, pool.tickets = at(state.waiters, index), pool.tickets + 1
    waiter.request, waiter.ticket = request, pool.tickets
    waiter.class_id, waiter.size, waiter.source = claim.class_id, claim.size, claim.source
    waiter.since_us, waiter.patience_us = pool.now_us, patience
    queue.add(state, index)
    return pool.tickets


@inline
def next_due_us(state: State) -> int:
    """When a lease will next lapse, or a wait run out."""
    return min(leases.next_lapse_us(state), queue.next_deadline_us(state))


@lean_kernel
def settle(state: State, until_us: int, most_leases: int) -> tuple[int, int]:
    """Move time on to `until_us`, ending each wait and lease as its moment comes.

    Call it after anything that a waiting flow may have been waiting for. Returns how many leases
    ended, and when it is next needed.
    """
    pool, lapsed = state.pool[0], 0
    while True:
        if pool.waiting:
            queue.reorder(state)
            index, how = _next_to_end(state)
            if index != NONE:
                _end(state, index, how)
                continue
        due_us = next_due_us(state)
        is_last = due_us > until_us or lapsed >= most_leases
        pool.now_us = max(pool.now_us, until_us if is_last or not pool.waiting else due_us)
        if is_last:
            return lapsed, due_us
        if leases.next_lapse_us(state) <= pool.now_us:
            pool.expired += seating.evict(state, pool.oldest)
            lapsed += 1


@inline
def _next_to_end(state: State) -> tuple[int, int]:
    pool = state.pool[0]
    if pool.leaving != NONE:
        index, pool.leaving = pool.leaving, NONE
        return index, _CALLER_LEFT
    if queue.next_deadline_us(state) <= pool.now_us:
        return pool.soonest, _RAN_OUT
    pool.gathering, lowest = NEVER, NONE
    for position in range(pool.class_count):
        class_id = signed(pool.class_ids[position])
        tally = at(state.classes, class_id)
        lowest = class_id if tally.waiting else lowest
        if not tally.waiting or queue.is_parked(state, tally.next_waiter):
            continue
        claim = _claim_of(state, tally.next_waiter)
        cause = stairway.refusal_under(state, claim, tally.limit)
        tally.held_by = cause or _behind_earlier_classes(state, claim)
        if not tally.held_by or _is_out_of_reach(tally, claim):
            return tally.next_waiter, _GAVE_WAY if tally.held_by else _GRANTED
        if rule.gathers(cause, claim.size, pool.occupancy, tally.limit):
            pool.gathering = min(pool.gathering, position)
    if pool.waiting > pool.max_waiting:
        return queue.newest_of(state, signed(lowest)), _GAVE_WAY
    return NONE, _GAVE_WAY


@inline
def _end(state: State, index: int, how: int) -> None:
    pool, waiter = state.pool[0], at(state.waiters, index)
    request, tally = waiter.request, at(state.classes, waiter.class_id)
    head = queue.lane_head(state, waiter.class_id, waiter.source)
    is_capped = queue.is_parked(state, head)
    queue.remove(state, index)
    hashed = table.hash_of(state, request)
    bucket, row = table.find(state, request, hashed)
    table.remove(state, bucket, row)

    claim, cause = _claim_of(state, index), rule.ADMITS
    wait = Wait(pool.now_us - waiter.since_us, waiter.patience_us)
    if how != _GRANTED:
        cause = stairway.refusal_under(state, claim, tally.limit) or rule.LIMIT
        cause = rule.MAX_PER_SOURCE if is_capped else cause  # room would not have helped it
        refusals.remember(state, request, claim, cause, wait.waited_us)
    if how == _CALLER_LEFT:
        wait = Wait(wait.waited_us, wait.waited_us)
    elif how == _RAN_OUT:
        backlog.count_failure(tally, pool.now_us, wait.patience_us)
    _count(tally, how, wait.waited_us)
    bucket, row = table.find(state, request, hashed)
    outcome = seating.conclude(state, request, hashed, bucket, row, claim, cause, wait)

    ending, pool.ended = at(state.endings, pool.ended), pool.ended + 1
    ending.request, ending.ticket, ending.waited_us = request, waiter.ticket, wait.waited_us
    seating.describe(state, ending.result, outcome, cause, claim.class_id)
    queue.free_waiter(state, index)


@inline
def _count(tally: Record, how: int, waited_us: int) -> None:
    bucket = 0
    for bound_us in _BUCKETS_US:
        bucket += waited_us > bound_us
    tally.waits[bucket] += 1
    tally.waited_us += waited_us
    tally.ran_out += how == _RAN_OUT
    tally.callers_left += how == _CALLER_LEFT


@inline
def _claim_of(state: State, index: int) -> Claim:
    waiter = at(state.waiters, index)
    return sources.claim_of(state, waiter.request, waiter.class_id, waiter.size)


@inline
def _behind_earlier_classes(state: State, claim: Claim) -> int:
    tally = at(state.classes, claim.class_id)
    is_later = tally.position > state.pool[0].gathering
    return rule.LIMIT if is_later and tally.slots + claim.size > tally.min_slots else rule.ADMITS


@inline
def _is_out_of_reach(tally: Record, claim: Claim) -> bool:
    largest = tally.largest_sizes[int(claim.source != sources.NO_SOURCE)]
    return rule.is_out_of_reach(claim.size, largest, tally.limit, tally.min_slots, tally.size)


@inline
def _is_over_its_cap(state: State, claim: Claim) -> bool:
    return claim.size > tenants.cap_of(state, claim.source)


@inline
def _flows_ahead(state: State, claim: Claim) -> int:
    """Where sources are counted, they are taken to be served in turn."""
    tally = at(state.classes, claim.class_id)
    head = queue.lane_head(state, claim.class_id, claim.source)
    own = 0 if head == NONE else at(state.waiters, head).lane_length
    return min(tally.waiting, (own + 1) * tally.lanes)
