"""How a flow that has been decided on is counted, logged and given its row; and how it leaves."""

from admctl.core import backlog, rule
from admctl.core.jit import Record, inline
from admctl.core.objective import CROWDED
from admctl.engine import leases, log, quiet, sources, stairway, table
from admctl.engine.intrinsics import at, rarely, signed
from admctl.engine.records import LIVE, LIVE_ADOPTED, NONE, SHADOWED, Claim, State, Wait
from admctl.engine.retries import is_retry
from admctl.events import Op, Outcome

# Plain integers, which numba folds into the machine code.
_ADOPT = int(Op.ADOPT)
_ADMITTED, _ADOPTED = int(Outcome.ADMITTED), int(Outcome.ADOPTED)
_RESERVED, _FULL = int(Outcome.REJECTED_RESERVED), int(Outcome.REJECTED_FULL)
_SHADOW_REJECTED = int(Outcome.SHADOW_REJECTED)


@inline
def conclude(
    state: State,
    request: Record,
    hashed: int,
    bucket: int,
    row: int,
    claim: Claim,
    cause: int,
    wait: Wait,
) -> int:
    """Let a flow in, or turn it away if there is a `cause`. Returns the outcome.

    `bucket` and `row` are what `table.find` gave.
    """
    outcome, kind, is_logged = _verdict(state, request, claim, cause, wait.waited_us > 0)
    patience_ms = (wait.patience_us + 999) // 1000
    if kind == log.REJECTED:
        if is_logged:
            log.append(state, kind, claim, cause, wait.waited_us, patience_ms)
    else:
        flow = _take_row(state, request, hashed, bucket, row, claim.size, is_logged)
        if is_logged:
            flow.log_index = log.append(state, kind, claim, cause, wait.waited_us, patience_ms)
        _seat(state, flow, claim, kind)
    tally = at(state.classes, claim.class_id)
    tally.outcomes[outcome] += 1
    if cause:
        tally.causes[cause] += 1
    return outcome


@inline
def describe(state: State, result: Record, outcome: int, cause: int, class_id: int) -> None:
    result.outcome, result.cause, result.class_id = outcome, cause, class_id
    result.occupancy, result.limit = state.pool[0].occupancy, at(state.classes, class_id).limit


@inline
def _verdict(
    state: State, request: Record, claim: Claim, cause: int, has_waited: bool
) -> tuple[int, int, bool]:
    """The outcome, the kind of log entry, and whether to log it: a retry's rejection is not."""
    pool = state.pool[0]
    if rarely(request.op == _ADOPT):
        return (_FULL, log.REJECTED, False) if cause else (_ADOPTED, log.ADOPTED, True)
    retry = is_retry(state, request, not cause)
    pool.arrivals += not retry
    if not cause:
        return _ADMITTED, (log.READMITTED if retry else log.ADMITTED), True
    if cause in CROWDED:
        tally = at(state.classes, claim.class_id)
        if claim.size > tally.largest_sizes[int(claim.source != sources.NO_SOURCE)]:
            tally.excused += 1
        elif not (retry or has_waited):
            quiet.count_refusal(pool, tally, claim.size)
    kind = log.SHADOWED if pool.shadow and pool.shadowed < pool.most_shadowed else log.REJECTED
    return rejection(pool, claim, cause), kind, not retry


@inline
def rejection(pool: Record, claim: Claim, cause: int) -> int:
    if pool.shadow:
        return _SHADOW_REJECTED
    full = cause == rule.FULL or pool.occupancy + claim.size > pool.capacity
    return _FULL if full else _RESERVED


@inline
def _take_row(
    state: State, request: Record, hashed: int, bucket: int, row: int, size: int, is_logged: bool
) -> Record:
    """A row for a flow that is let through. A shadowed one has its own, kept through a retry."""
    owner_id, hold, now_us = signed(request.owner_id), signed(request.hold), state.pool[0].now_us
    if row == NONE:
        row = table.insert(state, request, hashed, bucket)
        flow = at(state.flows, row)
        flow.started_us, flow.log_index = now_us, -log.FAR_BACK
    else:
        flow = at(state.flows, row)
        owner_id, hold = leases.ownership_after(flow, request, True)
        leases.end(state, row)
        _count_shadowed(state, flow, -1)
        if is_logged:
            _log_end(state, flow, sources.claim_in(state, flow), log.SHADOW_LOST, now_us)
            flow.started_us = now_us
    flow.size, flow.tenant = size, request.tenant
    leases.begin(state, row, owner_id, hold)
    return flow


@inline
def _seat(state: State, flow: Record, claim: Claim, kind: int) -> None:
    flow.class_id = claim.class_id
    if rarely(kind == log.SHADOWED):
        flow.status = SHADOWED
        _count_shadowed(state, flow, 1)
        return
    flow.status = LIVE_ADOPTED if kind == log.ADOPTED else LIVE
    _occupy(state, claim, 1)
    if kind != log.ADOPTED:
        tally = at(state.classes, claim.class_id)
        tally.earned += tally.reward
        if state.uses.waits:
            backlog.count_admission(tally, state.pool[0].now_us)


@inline
def _occupy(state: State, claim: Claim, flows: int) -> None:
    """Count a flow in (1) or out (-1)."""
    count_slots(state, claim, flows)
    at(state.classes, claim.class_id).live += flows
    state.pool[0].live += flows


@inline
def count_slots(state: State, claim: Claim, sign: int) -> None:
    pool, tally = state.pool[0], at(state.classes, claim.class_id)
    if tally.reward_per_us:
        tally.earned += tally.reward_per_us * tally.slots * (pool.now_us - tally.earned_at_us)
        tally.earned_at_us = pool.now_us
    slots = tally.slots + sign * claim.size
    if state.uses.bounds:
        sources.count(state, claim, sign)
        pool.moved_class, pool.moved_source = claim.class_id, claim.source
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
    if rarely(flow.status == SHADOWED):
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
