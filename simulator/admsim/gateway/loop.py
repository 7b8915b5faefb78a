"""A gateway and an engine in a closed loop, as steps that any kernel can be built from:

    while next_request(loop):
        decide(loop, allowed)

A rule or learner other than a stairway reads `asking_position`, `occupancy` and the like between
the two, and refuses the flow by passing `allowed` as false.
"""

from typing import NamedTuple

import numpy as np

from admctl.core.jit import Array, background_kernel, inline
from admctl.core.request import REQUEST_DTYPE
from admctl.engine import leases, queue, quiet, steps, table, waiting
from admctl.engine.classifier import Classifier
from admctl.engine.engine import Engine
from admctl.engine.intrinsics import rarely, signed
from admctl.engine.records import NEVER, NONE, State, as_plain, is_plain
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
    engine.memory.state = engine.state._replace(refusers=engine.state.refusers[:0])
    request, turn = np.zeros(1, REQUEST_DTYPE), np.zeros(1, _TURN)
    request["wait_seconds"] = np.inf  # as long as its class allows
    return Loop(engine.state, engine.classifier, source, request, turn)


@inline
def next_request(loop: Loop) -> bool:
    """Play on until a flow asks for a slot. False when the kernel must return to its caller."""
    source, pool, turn = loop.gateway, loop.state.pool[0], loop.turn[0]
    while True:
        if loop.state.uses.waits and pool.waiting | pool.ended:
            _follow_waits(loop)
        if rarely(pool.arrivals >= turn.pause_at_arrivals or not table.has_free_row(loop.state)):
            return False
        if rarely(turn.unanswered):
            turn.unanswered = False
            return True
        due_us = waiting.next_due_us(loop.state) if queue.has_any(loop.state) else NEVER
        number = visits.next_visit(source, due_us)
        if rarely(number == NONE):
            if due_us == NEVER or not visits.has_nothing_before(source, due_us):
                return False
            source.cursor[0].now_us = due_us
            continue
        visit, pool.now_us = source.visits[number], source.cursor[0].now_us
        if not visits.is_lost(source, visit):
            if rarely(leases.next_lapse_us(loop.state) <= pool.now_us):
                waiting.settle(loop.state, pool.now_us, signed(NEVER))
            if visit.op == steps.ADMIT:
                turn.asking, turn.unanswered = number, quiet.turns(loop.state)
                return not turn.unanswered
            _send(loop, number, True)
        visits.carry_on(source, number)


@inline
def decide(loop: Loop, allowed: bool) -> bool:
    """Answer the flow that is asking, and say whether it was admitted at once."""
    source, number = loop.gateway, loop.turn[0].asking
    visits.count_request(source, source.visits[number])
    answer = _send(loop, number, allowed)
    if answer.outcome != steps.WAITING:
        visits.act_on(source, number, source.cursor[0].now_us, answer.outcome, answer.cause)
    return answer.outcome == steps.ADMITTED


@inline
def _follow_waits(loop: Loop) -> None:
    """End the waits that can or must end now, and act on how they did."""
    pool, now_us = loop.state.pool[0], loop.gateway.cursor[0].now_us
    waiting.settle(loop.state, now_us, signed(NEVER))
    for index in range(pool.ended):
        ending = loop.state.endings[index]
        number, outcome = ending.request.time_us, signed(ending.result.outcome)
        visits.count_wait(loop.gateway, number, outcome, ending.waited_us)
        visits.act_on(loop.gateway, number, now_us, outcome, signed(ending.result.cause))
    pool.ended = 0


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
def _send(loop: Loop, number: int, allowed: bool) -> steps.Answer:
    request = loop.request[0]
    visits.write_request(loop.gateway, loop.gateway.visits[number], request)
    request.time_us = number  # the pool has the time already, so this can say whose wait has ended
    hashed = table.hash_of(loop.state, request)
    return steps.apply(loop.state, loop.classifier, request, hashed, allowed)


@background_kernel
def play_stairway(loop: Loop) -> None:
    if is_plain(loop.state):
        _play_stairway(Loop(as_plain(loop.state), *loop[1:]))
    else:
        _play_stairway(loop)


@inline
def _play_stairway(loop: Loop) -> None:
    while next_request(loop):
        decide(loop, True)
