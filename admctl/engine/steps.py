"""What one event does to a pool. Every kernel that decides is a loop around these steps.

A flow that shadow mode lets through keeps a row but no slot. It answers as a rejected flow
would, and adopting it waits until shadow mode ends, so that the pool stays exactly what it
would be under enforcement.
"""

from admctl.engine import leases, log, table
from admctl.engine.classifier import Classifier, class_id_of
from admctl.engine.records import LIVE, LIVE_ADOPTED, NONE, SHADOWED, State
from admctl.engine.retries import is_retry
from admctl.engine.stairway import admits
from admctl.events import Op, Outcome
from admctl.jit import Record, inline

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


@inline
def apply(
    state: State, classifier: Classifier, event: Record, hashed: int, owner_id: int, allowed: bool
) -> int:
    """Apply a valid event at the pool's time. The table must have a free row.

    `hashed` is `table.hash_of` the event. A rule that is no stairway vetoes through `allowed`.
    """
    pool = state.pool[0]
    bucket, row = table.find(state, event, hashed)
    holds_slot = row != NONE and state.flows[row].status != SHADOWED
    if not holds_slot and (event.op == ADMIT or event.op == ADOPT):
        class_id = class_id_of(classifier, event)
        if event.op == ADOPT and row != NONE and pool.shadow:
            leases.extend(state, row, owner_id)
            pool.last_class_id = state.flows[row].class_id
            return SHADOW_REJECTED
        outcome, kind = _judge(state, event, class_id, allowed)
        if outcome == ADMITTED or outcome == ADOPTED or outcome == SHADOW_REJECTED:  # noqa: SIM109
            _seat(state, event, hashed, bucket, row, owner_id, class_id, kind)
        return _count(state, class_id, outcome)

    if row != NONE:
        class_id = state.flows[row].class_id
        if event.op == RELEASE:
            vacate(state, bucket, row, True)
        else:
            leases.extend(state, row, owner_id)
        if holds_slot:
            return _count(state, class_id, RELEASED if event.op == RELEASE else RENEWED)
    pool.unknown_flows += 1
    return UNKNOWN_FLOW


@inline
def _count(state: State, class_id: int, outcome: int) -> int:
    state.classes[class_id].outcomes[outcome] += 1
    state.pool[0].last_class_id = class_id
    return outcome


@inline
def _judge(state: State, event: Record, class_id: int, allowed: bool) -> tuple[int, int]:
    """Decide on a flow that has no slot: its outcome, and its kind of log entry."""
    pool = state.pool[0]
    if event.op == ADOPT:
        return (ADOPTED if pool.occupancy < pool.most_flows else REJECTED_FULL), log.ADOPTED
    admitted = allowed and admits(state, class_id)
    retry = is_retry(state, event, admitted)
    pool.arrivals += not retry
    if admitted:
        return ADMITTED, (log.READMITTED if retry else log.ADMITTED)
    if not retry:
        log.append(state, log.REJECTED, class_id, 0, 0)
    if pool.shadow:
        return SHADOW_REJECTED, log.REJECTED
    return (REJECTED_FULL if pool.occupancy >= pool.capacity else REJECTED_RESERVED), log.REJECTED


@inline
def _seat(
    state: State,
    event: Record,
    hashed: int,
    bucket: int,
    row: int,
    owner_id: int,
    class_id: int,
    kind: int,
) -> None:
    """Give a forwarded flow a row (a shadowed one has its own), and a slot unless rejected."""
    pool = state.pool[0]
    if row != NONE:
        owner_id = leases.owner_after(state, row, owner_id)
        leases.end(state, row)
        pool.shadowed -= 1
    elif kind == log.REJECTED and pool.shadowed >= pool.most_flows:
        return
    else:
        row = table.insert(state, event, hashed, bucket)
    leases.begin(state, row, owner_id)
    flow = state.flows[row]
    flow.class_id, flow.started_us = class_id, pool.now_us
    if kind == log.REJECTED:
        flow.status = SHADOWED
        pool.shadowed += 1
        return
    flow.status = LIVE_ADOPTED if kind == log.ADOPTED else LIVE
    flow.log_index = log.append(state, kind, class_id, 0, 0)
    _occupy(state, class_id, 1)
    if kind != log.ADOPTED:
        state.classes[class_id].earned += state.classes[class_id].reward


@inline
def _occupy(state: State, class_id: int, slots: int) -> None:
    pool, tally = state.pool[0], state.classes[class_id]
    tally.earned += tally.reward_per_us * tally.live * (pool.now_us - tally.earned_at_us)
    tally.earned_at_us = pool.now_us
    tally.live += slots
    pool.occupancy += slots


@inline
def vacate(state: State, bucket: int, row: int, released: bool) -> None:
    """Forget a flow. Unless it was released, its end went unseen and is no measured duration."""
    pool, flow = state.pool[0], state.flows[row]
    if flow.status == SHADOWED:
        pool.shadowed -= 1
    else:
        kind = log.RELEASED if released else log.LOST
        held_us = (pool.now_us if released else flow.heard_us) - flow.started_us
        back = state.log_length[0] - flow.log_index
        adopted = flow.status == LIVE_ADOPTED
        log.append(state, log.ADOPTED_LEFT if adopted else kind, flow.class_id, held_us, back)
        _occupy(state, flow.class_id, -1)
    leases.end(state, row)
    table.remove(state, bucket, row)


@inline
def evict(state: State, row: int) -> bool:
    """Forget a flow that was never released, and say whether that freed a slot."""
    flow = state.flows[row]
    held_slot = flow.status != SHADOWED
    bucket, _ = table.find(state, flow, table.hash_of(state, flow))
    vacate(state, bucket, row, False)
    return held_slot
