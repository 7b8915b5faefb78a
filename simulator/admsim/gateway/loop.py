"""A gateway and an engine in a closed loop, as steps that any kernel can be built from:

    while next_request(loop):
        decide(loop, allowed)

A rule or learner other than a stairway reads `asking_position`, `occupancy` and the like between
the two, and refuses the flow by passing `allowed` as false.
"""

from typing import NamedTuple

import numpy as np

from admctl.core.jit import Array, Record, background_kernel, inline
from admctl.core.request import REQUEST_DTYPE
from admctl.engine import batch, leases, quiet, steps, table
from admctl.engine.classifier import Classifier
from admctl.engine.engine import Engine
from admctl.engine.intrinsics import signed
from admctl.engine.records import NEVER, NONE, State
from admsim.gateway import visits
from admsim.gateway.gateway import Gateway

_TURN = np.dtype(
    [
        ("asking", "i8"),
        ("pause_at_arrivals", "i8"),
        ("unanswered", "?"),  # the kernel stopped as the pool turned quiet or busy
    ],
    align=True,
)


class Loop(NamedTuple):
    state: State  # of a new engine, whose class ids are positions
    classifier: Classifier
    gateway: Gateway
    request: Array  # one record, written afresh each time
    turn: Array  # one record


def new_loop(engine: Engine, source: Gateway) -> Loop:
    if not source.classes["retry_after_us"].any():
        # No flow will ask twice, and remembering rejections is a fifth of the loop's work.
        engine.memory.state = engine.state._replace(rejections=engine.state.rejections[:0])
    request, turn = np.zeros(1, REQUEST_DTYPE), np.zeros(1, _TURN)
    return Loop(engine.state, engine.classifier, source, request, turn)


@inline
def next_request(loop: Loop) -> bool:
    """Play on until a flow asks for a slot. False when the kernel must return to its caller."""
    source, pool, turn = loop.gateway, loop.state.pool[0], loop.turn[0]
    if turn.unanswered:
        turn.unanswered = False
        return True
    while pool.arrivals < turn.pause_at_arrivals and table.has_free_row(loop.state):
        number = visits.next_visit(source, NEVER)
        if number == NONE:
            break
        visit = source.visits[number]
        pool.now_us = source.cursor[0].now_us
        if not visits.is_lost(source, visit):
            if leases.oldest_has_lapsed(loop.state):
                batch.expire(loop.state, NEVER)
            if visit.op == steps.ADMIT:
                turn.asking, turn.unanswered = number, quiet.turns(loop.state)
                return not turn.unanswered
            _send(loop, visit, True)
        visits.carry_on(source, number)
    return False


@inline
def decide(loop: Loop, allowed: bool) -> bool:
    """Answer the flow that is asking, and say whether it was admitted."""
    source, number, now_us = loop.gateway, loop.turn[0].asking, loop.state.pool[0].now_us
    visit = source.visits[number]
    visits.count_request(source, visit)
    answer = _send(loop, visit, allowed)
    if answer.outcome != steps.ADMITTED:
        visits.turn_away(source, number, now_us, answer.cause)
        return False
    visits.enter(source, number, now_us)
    visits.count_admission(source, visit, now_us)
    return True


@inline
def asking_position(loop: Loop) -> int:
    return np.int64(loop.gateway.visits[loop.turn[0].asking].position)  # type: ignore[return-value]


@inline
def asking_size(loop: Loop) -> int:
    visit = loop.gateway.visits[loop.turn[0].asking]
    return signed(visit.size) if visit.size else loop.state.classes[visit.position].size


@inline
def occupancy(loop: Loop) -> int:
    return loop.state.pool[0].occupancy


@inline
def class_slots(loop: Loop, position: int) -> int:
    return loop.state.classes[position].slots


@inline
def _send(loop: Loop, visit: Record, allowed: bool) -> steps.Answer:
    request = loop.request[0]
    visits.write_request(loop.gateway, visit, request)
    hashed = table.hash_of(loop.state, request)
    return steps.apply(loop.state, loop.classifier, request, hashed, allowed)


@background_kernel
def play_stairway(loop: Loop) -> None:
    while next_request(loop):
        decide(loop, True)
