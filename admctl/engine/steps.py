"""What one request does to a pool. Every kernel that decides is a loop around these steps.

A flow that shadow mode lets through keeps a row but no slot. It answers as a rejected flow
would, and adopting it waits until shadow mode ends, so that the pool stays exactly what it
would be under enforcement.
"""

from typing import NamedTuple

from admctl.config import MAX_CAPACITY
from admctl.core import rule
from admctl.core.jit import Record, inline
from admctl.core.objective import CROWDED
from admctl.core.request import REPORTED
from admctl.engine import leases, log, queue, seating, sources, stairway, table, waiting
from admctl.engine.classifier import Classifier, class_id_of
from admctl.engine.intrinsics import at, rarely, signed
from admctl.engine.records import MAX_FLOWS, NONE, SHADOWED, WAITING_ROW, Claim, State, Wait
from admctl.events import Op, Outcome

# Plain integers, which numba folds into the machine code.
ADMIT, RELEASE, RENEW, ADOPT = map(int, Op)
(
    ADMITTED,
    RENEWED,
    REJECTED_RESERVED,
    REJECTED_FULL,
    RELEASED,
    UNKNOWN_FLOW,
    SHADOW_REJECTED,
    ADOPTED,
    WAITING,
) = map(int, Outcome)
APPLY_AGAIN = 0  # as an outcome: the flow was waiting, and will be a new one once that has ended


class Answer(NamedTuple):
    outcome: int
    cause: int
    claim: Claim  # in full only for a flow that asked for slots; otherwise just its class
    former_owner: int  # whose flow it was, if the request ended it or gave it to another
    ticket: int  # of its wait, if it is waiting


@inline
def apply(
    state: State, classifier: Classifier, request: Record, hashed: int, allowed: bool
) -> Answer:
    """Apply a valid request at the pool's time.

    The table must have a free row. `hashed` is `table.hash_of` the request. A simulated
    rule other than a stairway refuses a flow by passing `allowed` as false. While flows wait,
    `waiting.settle` must follow.
    """
    pool = state.pool[0]
    bucket, row = table.find(state, request, hashed)
    if state.uses.waits and row != NONE and rarely(at(state.flows, row).status == WAITING_ROW):
        return _of_a_waiting_flow(state, request, signed(at(state.flows, row).older))
    former = 0 if row == NONE else _former_owner(at(state.flows, row), request)
    holds_slots = row != NONE and at(state.flows, row).status != SHADOWED
    if not holds_slots and (request.op == ADMIT or request.op == ADOPT):
        if request.op == ADOPT and row != NONE and pool.shadow:
            leases.extend(state, row, request)
            return _undecided(SHADOW_REJECTED, signed(at(state.flows, row).class_id), former)
        claim = claim_of(state, request, class_id_of(classifier, request))
        cause = _refusal(state, request, claim, allowed)
        patience_us = waiting.patience_us(state, request, claim)
        if rarely(patience_us) and cause and request.op == ADMIT and row == NONE:
            ticket = waiting.join(state, request, hashed, bucket, claim, cause, patience_us)
            if ticket:
                return Answer(WAITING, rule.ADMITS, claim, 0, ticket)
        wait = Wait(0, patience_us)
        outcome = seating.conclude(state, request, hashed, bucket, row, claim, cause, wait)
        return Answer(outcome, cause, claim, former if pool.shadow or not cause else 0, 0)

    if row != NONE:
        flow = at(state.flows, row)
        class_id = signed(flow.class_id)
        if request.op == RELEASE:
            seating.vacate(state, bucket, row, True)
        elif request.op == ADMIT and rarely(request.size and request.size != flow.size):
            return _resize(state, row, request, former)
        else:
            leases.extend(state, row, request)
        if holds_slots:
            outcome = RELEASED if request.op == RELEASE else RENEWED
            at(state.classes, class_id).outcomes[outcome] += 1
            return _undecided(outcome, class_id, former)
    pool.unknown_flows += 1
    return _undecided(UNKNOWN_FLOW, 0, former)


@inline
def _undecided(outcome: int, class_id: int, former_owner: int) -> Answer:
    return Answer(outcome, rule.ADMITS, Claim(class_id, 0, 0, 0, 0), former_owner, 0)


@inline
def _of_a_waiting_flow(state: State, request: Record, index: int) -> Answer:
    """Asking to wait again keeps its place. Any other request but a renewal ends the wait."""
    waiter = at(state.waiters, index)
    claim = Claim(waiter.class_id, 0, 0, 0, 0)
    if request.op == RENEW:
        return _undecided(UNKNOWN_FLOW, 0, 0)
    if request.op == ADMIT and request.wait_seconds:
        return Answer(WAITING, rule.ADMITS, claim, 0, waiter.ticket)
    state.pool[0].leaving = index
    return Answer(RELEASED if request.op == RELEASE else APPLY_AGAIN, rule.ADMITS, claim, 0, 0)


@inline
def claim_of(state: State, request: Record, class_id: int) -> Claim:
    size = _size_in(request) if request.size else at(state.classes, class_id).size
    return sources.claim_of(state, request, class_id, size)


@inline
def _size_in(request: Record) -> int:
    """Clamped to just over the largest capacity, so that it fits the log's field."""
    return min(signed(request.size), MAX_CAPACITY + 1)


@inline
def _resize(state: State, row: int, request: Record, former_owner: int) -> Answer:
    """Resize a live flow. Only growth is put to the rule, and it never counts as an arrival.

    If growth is refused, its lease is still renewed, but it keeps its owner.
    """
    flow, size = at(state.flows, row), _size_in(request)
    class_id, grows = signed(flow.class_id), size > flow.size
    claim = sources.claim_of(state, flow, class_id, abs(size - flow.size))
    tally, cause = at(state.classes, class_id), rule.ADMITS
    if grows:
        cause = stairway.refusal(state, claim)
    owner_id, hold = leases.ownership_after(flow, request, not cause)
    leases.end(state, row)
    if cause:
        outcome = seating.rejection(state.pool[0], claim, cause)
        tally.causes[cause] += 1
        tally.excused += cause in CROWDED
    else:
        outcome, back = RENEWED, state.log_length[0] - flow.log_index
        log.append(state, log.GROWN if grows else log.SHRUNK, claim, cause, 0, back)
        seating.count_slots(state, claim, 1 if grows else -1)
        flow.size = size
    tally.outcomes[outcome] += 1
    leases.begin(state, row, owner_id, hold)
    return Answer(outcome, cause, claim, 0 if cause else former_owner, 0)


@inline
def _former_owner(flow: Record, request: Record) -> int:
    """A gateway that reports its flows passes them between its connections, and needs no notice."""
    taken = (request.op == RELEASE) | (request.owner_id != 0)
    taken &= (flow.owner_id != request.owner_id) & (leases.hold_of(flow) != REPORTED)
    return signed(flow.owner_id) if taken else 0


@inline
def _refusal(state: State, request: Record, claim: Claim, allowed: bool) -> int:
    pool = state.pool[0]
    if rarely(request.op == ADOPT):
        has_room = pool.occupancy + claim.size <= pool.most_slots and pool.live < MAX_FLOWS
        return rule.ADMITS if has_room else rule.FULL
    cause = stairway.refusal(state, claim)
    if queue.has_any(state) and not cause:
        cause = waiting.overtaking(state, claim)
    return cause if cause or allowed else rule.LIMIT
