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
from admctl.engine import leases, log, quiet, sources, stairway, table
from admctl.engine.classifier import Classifier, class_id_of
from admctl.engine.intrinsics import at, signed
from admctl.engine.records import LIVE, LIVE_ADOPTED, MAX_FLOWS, NONE, SHADOWED, Claim, State
from admctl.engine.retries import is_retry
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
) = map(int, Outcome)
_CROWDED = tuple(map(int, CROWDED))


class Answer(NamedTuple):
    outcome: int
    cause: int
    claim: Claim  # in full only for a flow that asked for slots; otherwise just its class
    former_owner: int  # whose flow it was, if the request ended it or gave it to another


@inline
def apply(
    state: State, classifier: Classifier, request: Record, hashed: int, allowed: bool
) -> Answer:
    """Apply a valid request at the pool's time.

    The table must have a free row. `hashed` is `table.hash_of` the request. A simulated
    rule other than a stairway refuses a flow by passing `allowed` as false.
    """
    pool = state.pool[0]
    bucket, row = table.find(state, request, hashed)
    former = 0 if row == NONE else _former_owner(at(state.flows, row), request)
    holds_slots = row != NONE and at(state.flows, row).status != SHADOWED
    if not holds_slots and (request.op == ADMIT or request.op == ADOPT):
        if request.op == ADOPT and row != NONE and pool.shadow:
            leases.extend(state, row, request.owner_id)
            return _undecided(SHADOW_REJECTED, signed(at(state.flows, row).class_id), former)
        class_id = class_id_of(classifier, request)
        tally = at(state.classes, class_id)
        claim = claim_of(state, request, class_id)
        outcome, cause, kind, is_logged = _judge(state, request, claim, allowed)
        if kind == log.REJECTED:
            if is_logged:
                log.append(state, kind, claim, cause, 0, 0)
        else:
            flow = _take_row(state, request, hashed, bucket, row, is_logged)
            if is_logged:
                flow.log_index = log.append(state, kind, claim, cause, 0, 0)
            _seat(state, flow, claim, kind)
        tally.outcomes[outcome] += 1
        if cause:
            tally.causes[cause] += 1
        return Answer(outcome, cause, claim, 0 if kind == log.REJECTED else former)

    if row != NONE:
        class_id = signed(at(state.flows, row).class_id)
        if request.op == RELEASE:
            vacate(state, bucket, row, True)
        elif request.op == ADMIT and request.size and request.size != at(state.flows, row).size:
            return _resize(state, row, request, former)
        else:
            leases.extend(state, row, request.owner_id)
        if holds_slots:
            outcome = RELEASED if request.op == RELEASE else RENEWED
            at(state.classes, class_id).outcomes[outcome] += 1
            return _undecided(outcome, class_id, former)
    pool.unknown_flows += 1
    return _undecided(UNKNOWN_FLOW, 0, former)


@inline
def _undecided(outcome: int, class_id: int, former_owner: int) -> Answer:
    return Answer(outcome, rule.ADMITS, Claim(class_id, 0, 0, 0, 0), former_owner)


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
    if cause:
        outcome = _rejection(state.pool[0], claim, cause)
        tally.causes[cause] += 1
        tally.excused += cause in _CROWDED
    else:
        outcome, back = RENEWED, state.log_length[0] - flow.log_index
        log.append(state, log.GROWN if grows else log.SHRUNK, claim, cause, 0, back)
        _count_slots(state, claim, 1 if grows else -1)
        flow.size = size
    tally.outcomes[outcome] += 1
    leases.extend(state, row, 0 if cause else request.owner_id)
    return Answer(outcome, cause, claim, 0 if cause else former_owner)


@inline
def _former_owner(flow: Record, request: Record) -> int:
    taken = (request.op == RELEASE) | (request.owner_id != 0)
    return signed(flow.owner_id) if taken & (flow.owner_id != request.owner_id) else 0


@inline
def _judge(
    state: State, request: Record, claim: Claim, allowed: bool
) -> tuple[int, int, int, bool]:
    """Decide on a flow that has no slots.

    Returns its outcome, cause and kind of log entry, and whether to log it: a retry that is
    rejected again is not logged twice.
    """
    pool = state.pool[0]
    if request.op == ADOPT:
        if pool.occupancy + claim.size > pool.most_slots or pool.live >= MAX_FLOWS:
            return REJECTED_FULL, rule.FULL, log.REJECTED, False
        return ADOPTED, rule.ADMITS, log.ADOPTED, True
    cause = stairway.refusal(state, claim)
    if not (cause or allowed):
        cause = rule.LIMIT
    retry = is_retry(state, request, not cause)
    pool.arrivals += not retry
    if not cause:
        return ADMITTED, cause, (log.READMITTED if retry else log.ADMITTED), True
    if cause in _CROWDED:
        tally = at(state.classes, claim.class_id)
        if claim.size > tally.largest_sizes[int(claim.source != sources.NO_SOURCE)]:
            tally.excused += 1
        elif not retry:
            quiet.count_refusal(pool, tally, claim.size)
    kind = log.SHADOWED if pool.shadow and pool.shadowed < pool.most_shadowed else log.REJECTED
    return _rejection(pool, claim, cause), cause, kind, not retry


@inline
def _rejection(pool: Record, claim: Claim, cause: int) -> int:
    if pool.shadow:
        return SHADOW_REJECTED
    full = cause == rule.FULL or pool.occupancy + claim.size > pool.capacity
    return REJECTED_FULL if full else REJECTED_RESERVED


@inline
def _take_row(
    state: State, request: Record, hashed: int, bucket: int, row: int, is_logged: bool
) -> Record:
    """A row for a flow that is let through. A shadowed one has its own, kept through a retry."""
    owner_id, now_us = request.owner_id, state.pool[0].now_us
    if row == NONE:
        row = table.insert(state, request, hashed, bucket)
        flow = at(state.flows, row)
        flow.started_us, flow.log_index = now_us, -log.FAR_BACK
    else:
        flow, owner_id = at(state.flows, row), leases.owner_after(state, row, owner_id)
        leases.end(state, row)
        _count_shadowed(state, flow, -1)
        if is_logged:
            _log_end(state, flow, sources.claim_in(state, flow), log.SHADOW_LOST, now_us)
            flow.started_us = now_us
    leases.begin(state, row, owner_id)
    flow.tenant = request.tenant
    return flow


@inline
def _seat(state: State, flow: Record, claim: Claim, kind: int) -> None:
    flow.class_id, flow.size = claim.class_id, claim.size
    if kind == log.SHADOWED:
        flow.status = SHADOWED
        _count_shadowed(state, flow, 1)
        return
    flow.status = LIVE_ADOPTED if kind == log.ADOPTED else LIVE
    _occupy(state, claim, 1)
    if kind != log.ADOPTED:
        tally = at(state.classes, claim.class_id)
        tally.earned += tally.reward


@inline
def _occupy(state: State, claim: Claim, flows: int) -> None:
    """Count a flow in (1) or out (-1)."""
    _count_slots(state, claim, flows)
    at(state.classes, claim.class_id).live += flows
    state.pool[0].live += flows


@inline
def _count_slots(state: State, claim: Claim, sign: int) -> None:
    pool, tally = state.pool[0], at(state.classes, claim.class_id)
    if tally.reward_per_us:
        tally.earned += tally.reward_per_us * tally.slots * (pool.now_us - tally.earned_at_us)
        tally.earned_at_us = pool.now_us
    slots = tally.slots + sign * claim.size
    if pool.bounded:
        sources.count(state, claim, sign)
        pool.promised += max(tally.min_slots - slots, 0) - stairway.unused(tally)
    tally.slots = slots
    pool.occupancy += sign * claim.size


@inline
def _count_shadowed(state: State, flow: Record, flows: int) -> None:
    tally = at(state.classes, flow.class_id)
    tally.shadowed += flows
    tally.shadowed_slots += flows * flow.size
    state.pool[0].shadowed += flows


@inline
def _log_end(state: State, flow: Record, claim: Claim, kind: int, until_us: int) -> None:
    held_us, back = until_us - flow.started_us, state.log_length[0] - flow.log_index
    log.append(state, kind, claim, rule.ADMITS, held_us, back)


@inline
def _kind_of_end(flow: Record, released: bool) -> int:
    if flow.status == LIVE:
        return log.RELEASED if released else log.LOST
    if flow.status == SHADOWED:
        return log.SHADOW_RELEASED if released else log.SHADOW_LOST
    return log.ADOPTED_LEFT


@inline
def vacate(state: State, bucket: int, row: int, released: bool) -> None:
    """Forget a flow. Unless it was released, its duration is only a lower bound."""
    flow = at(state.flows, row)
    claim = sources.claim_in(state, flow)
    until_us = state.pool[0].now_us if released else flow.heard_us
    _log_end(state, flow, claim, _kind_of_end(flow, released), until_us)
    if flow.status == SHADOWED:
        _count_shadowed(state, flow, -1)
        state.pool[0].shadow_ends += 1
    else:
        _occupy(state, claim, -1)
    leases.end(state, row)
    table.remove(state, bucket, row)


@inline
def evict(state: State, row: int) -> bool:
    """Forget a flow that was never released, and say whether it held slots."""
    flow = at(state.flows, row)
    held_slots = flow.status != SHADOWED
    bucket, _ = table.find(state, flow, table.hash_of(state, flow))
    vacate(state, bucket, row, False)
    return held_slots
