"""The gateway's events in batches, for a pool whose answers come later.

A flow that will neither retry nor wait leaves at a time that is known before it is admitted.
So it is admitted speculatively (`on_trust`), and undone if it is refused: at worst a harmless
release has been sent for it. Any other flow ends the batch before the first event that depends on
its answer. Either way, the pool decides exactly as it would have event by event.
"""

from typing import NamedTuple

import numpy as np

from admctl.core.jit import Array, Record, inline, lean_kernel
from admctl.core.request import REQUEST_DTYPE
from admctl.engine.records import NEVER, NONE
from admctl.engine.steps import ADMIT, ADMITTED, RENEWED, SHADOW_REJECTED, WAITING
from admsim.gateway import visits
from admsim.gateway.gateway import VISIT, Gateway

_SENT = np.dtype([("number", "i8"), ("time_us", "i8"), ("on_trust", "?")], align=True)


class Outbox(NamedTuple):
    requests: Array
    visits: Array  # for each request, its visit as it then stood
    sent: Array


def new_batch(size: int) -> Outbox:
    return Outbox(np.zeros(size, REQUEST_DTYPE), np.zeros(size, VISIT), np.zeros(size, _SENT))


@lean_kernel
def fill(source: Gateway, batch: Outbox, before_us: int, trusting: bool) -> int:
    """Write the events that come before a time and depend on no answer. Returns how many."""
    count = 0
    while count < len(batch.requests):
        number = visits.next_visit(source, before_us)
        if number == NONE:
            break
        visit, sent, now_us = source.visits[number], batch.sent[count], source.cursor[0].now_us
        visits.write_request(source, visit, batch.requests[count])
        if visit.op != ADMIT:
            count += not visits.is_lost(source, visit)
            visits.carry_on(source, number)
            continue
        visit.leaves_us = visits.leaving_time_us(source, visit, now_us)
        batch.visits[count] = visit
        sent.number, sent.time_us = number, now_us
        needs_answer = visits.is_queue(source) or visits.retry_wait_us(source, visit) > 0
        sent.on_trust = trusting and not needs_answer
        if sent.on_trust:
            visits.stay(source, number, now_us)
        else:
            before_us = min(before_us, _first_consequence_us(source, visit, now_us))
        count += 1
    return count


@inline
def _first_consequence_us(source: Gateway, visit: Record, now_us: int) -> int:
    wait_us = visits.retry_wait_us(source, visit)
    retry_us = now_us + wait_us if wait_us else NEVER
    return min(visit.leaves_us, now_us + source.cursor[0].renew_us, retry_us)


@lean_kernel
def settle(source: Gateway, batch: Outbox, outcomes: Array, causes: Array) -> None:
    """Act on the answers. A flow that shadow mode lets through stays, but counts as rejected."""
    for index in range(len(outcomes)):
        if batch.requests[index].op != ADMIT:
            continue
        visit, sent, outcome = batch.visits[index], batch.sent[index], outcomes[index]
        if outcome == RENEWED:  # the batch was sent twice, across a handover
            outcome = np.uint8(ADMITTED)
        if sent.on_trust:
            if outcome != ADMITTED and outcome != SHADOW_REJECTED:
                visits.call_back(source, sent.number, visit)
        elif outcome == ADMITTED:
            visits.enter(source, sent.number, sent.time_us)
            visit.leaves_us = source.visits[sent.number].leaves_us
        elif outcome == SHADOW_REJECTED:
            visits.stay(source, sent.number, sent.time_us)
        elif outcome != WAITING:
            visits.turn_away(source, sent.number, sent.time_us, causes[index])
        visits.count_request(source, visit)
        if outcome == ADMITTED:
            visits.count_admission(source, visit, sent.time_us)
        elif sent.on_trust or outcome == SHADOW_REJECTED:
            visits.count_giving_up(source, visit, causes[index])


@lean_kernel
def end_wait(
    source: Gateway, number: int, since_us: int, now_us: int, outcome: int, cause: int
) -> None:
    visits.count_wait(source, number, outcome, now_us - since_us)
    visits.act_on(source, number, now_us, outcome, cause)
