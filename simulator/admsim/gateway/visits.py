"""What the gateway's flows do, as steps for kernels.

At any one instant, departures and renewals come first, then retries, then new arrivals; within
each, the flow that arrived first.
"""

import numpy as np

from admctl.core.jit import Record, inline
from admctl.engine.records import NEVER, NONE
from admctl.engine.steps import ADMIT, ADMITTED, RELEASE, RENEW
from admctl.engine.table import uniform_from
from admctl.events import MAX_TIME_US
from admsim.gateway.agenda import earliest, set_timer, timer_of
from admsim.gateway.gateway import RETRY_BIT, VISIT_BITS, Gateway
from admsim.traffic.table import GREEDY_SOURCE

_GREEDY = np.uint64(GREEDY_SOURCE)
_VISIT_MASK = (1 << VISIT_BITS) - 1


@inline
def next_visit(gateway: Gateway, before_us: int) -> int:
    """Move time on to the next thing that a flow does, and return its visit.

    NONE if that is not before `before_us`, or needs another chunk or more room.
    """
    cursor, due = gateway.cursor[0], earliest(gateway.agenda)
    index = cursor.arrivals - cursor.chunk_serial
    if index < len(gateway.start_us):
        if gateway.start_us[index] < due.due_us:
            ready = gateway.start_us[index] < before_us and cursor.first_free != NONE
            return _arrive(gateway, index) if ready else NONE
    elif not cursor.no_more_chunks:
        return NONE
    if due.due_us >= before_us:
        return NONE
    cursor.now_us, number = due.due_us, due.ticket & _VISIT_MASK
    set_timer(gateway.agenda, number, NEVER, 0)
    return number


@inline
def has_nothing_before(gateway: Gateway, time_us: int) -> bool:
    """Whether it is known that no flow will do anything until then."""
    cursor = gateway.cursor[0]
    index = cursor.arrivals - cursor.chunk_serial
    if index == len(gateway.start_us):
        return cursor.no_more_chunks and earliest(gateway.agenda).due_us >= time_us
    return min(gateway.start_us[index], earliest(gateway.agenda).due_us) >= time_us


@inline
def _arrive(gateway: Gateway, index: int) -> int:
    cursor = gateway.cursor[0]
    number = cursor.first_free
    visit = gateway.visits[number]
    cursor.first_free = visit.next_free
    cursor.now_us = cursor.last_arrival_us = gateway.start_us[index]
    visit.serial, visit.op, visit.retries = cursor.arrivals, ADMIT, 0
    visit.hold_us, visit.position = gateway.hold_us[index], gateway.position[index]
    visit.size = gateway.size[index] if len(gateway.size) else np.uint32(0)
    visit.source = gateway.source[index] if len(gateway.source) else np.uint64(0)
    cursor.arrivals += 1
    return number


@inline
def write_request(gateway: Gateway, visit: Record, request: Record) -> None:
    request.op, request.time_us = visit.op, gateway.cursor[0].now_us
    request.id, request.class_number = visit.serial + 1, visit.position + 1
    request.size, request.tenant = visit.size, visit.source
    request.src_port = visit.retries * gateway.classes[visit.position].new_port


@inline
def is_lost(gateway: Gateway, visit: Record) -> bool:
    """Whether the visit's event never reaches the pool. A flow's luck is the same in every run."""
    chance = gateway.classes[visit.position].lost_releases
    if chance == 0 or visit.op != RELEASE:
        return False
    return uniform_from(gateway.cursor[0].salt + np.uint64(visit.serial)) < chance


@inline
def retry_wait_us(gateway: Gateway, visit: Record) -> int:
    """How long the flow would wait after a rejection, or 0 if it would give up."""
    return gateway.classes[visit.position].retry_after_us[visit.retries]


@inline
def is_queue(gateway: Gateway) -> bool:
    return len(gateway.servers) > 0


@inline
def leaving_time_us(gateway: Gateway, visit: Record, admitted_us: int) -> int:
    """If it is the next flow admitted. In a queue it first waits for a server."""
    if is_queue(gateway):
        admitted_us = max(admitted_us, earliest(gateway.servers).due_us)
    return min(admitted_us + visit.hold_us, MAX_TIME_US)


@inline
def act_on(gateway: Gateway, number: int, now_us: int, outcome: int, cause: int) -> None:
    if outcome == ADMITTED:
        enter(gateway, number, now_us)
        count_admission(gateway, gateway.visits[number], now_us)
    else:
        turn_away(gateway, number, now_us, cause)


@inline
def enter(gateway: Gateway, number: int, now_us: int) -> None:
    """The visit's flow was admitted."""
    visit = gateway.visits[number]
    visit.leaves_us = leaving_time_us(gateway, visit, now_us)
    if is_queue(gateway):
        server = earliest(gateway.servers).ticket
        set_timer(gateway.servers, server, visit.leaves_us, server)
    stay(gateway, number, now_us)


@inline
def turn_away(gateway: Gateway, number: int, now_us: int, cause: int) -> None:
    """The visit's flow was rejected."""
    visit = gateway.visits[number]
    wait_us = retry_wait_us(gateway, visit)
    if wait_us:
        visit.retries += 1
        set_timer(gateway.agenda, number, now_us + wait_us, RETRY_BIT | _ticket(visit, number))
    else:
        count_giving_up(gateway, visit, cause)
        _end(gateway, number)


@inline
def carry_on(gateway: Gateway, number: int) -> None:
    """The visit has just renewed or released its flow."""
    if gateway.visits[number].op == RENEW:
        stay(gateway, number, gateway.cursor[0].now_us)
    else:
        _end(gateway, number)


@inline
def call_back(gateway: Gateway, number: int, visit: Record) -> None:
    """End a stay that began before its flow was rejected, unless it is over already."""
    timer = timer_of(gateway.agenda, number)
    if timer.due_us != NEVER and timer.ticket == _ticket(visit, number):
        set_timer(gateway.agenda, number, NEVER, 0)
        _end(gateway, number)


@inline
def count_request(gateway: Gateway, visit: Record) -> None:
    tally = gateway.classes[visit.position]
    tally.arrivals += visit.retries == 0
    tally.retries += visit.retries != 0
    tally.greedy_arrivals += (visit.retries == 0) & (visit.source == _GREEDY)


@inline
def count_giving_up(gateway: Gateway, visit: Record, cause: int) -> None:
    tally = gateway.classes[visit.position]
    tally.refused[cause] += 1
    tally.oversized[cause] += visit.size > tally.largest_sizes[int(visit.source != 0)]


@inline
def count_wait(gateway: Gateway, number: int, outcome: int, waited_us: int) -> None:
    tally = gateway.classes[gateway.visits[number].position]
    tally.waits += 1
    tally.admitted_after_us += waited_us * (outcome == ADMITTED)
    tally.refused_after_us += waited_us * (outcome != ADMITTED)


@inline
def count_admission(gateway: Gateway, visit: Record, now_us: int) -> None:
    tally = gateway.classes[visit.position]
    tally.admitted += 1
    tally.greedy_admitted += visit.source == _GREEDY
    tally.slot_us += float(visit.leaves_us - now_us) * (visit.size if visit.size else tally.size)
    if visit.serial < len(gateway.fates):
        fate = gateway.fates[visit.serial]
        fate.entered_us, fate.left_us = now_us, visit.leaves_us


@inline
def stay(gateway: Gateway, number: int, now_us: int) -> None:
    """Set the visit to renew its lease or, if that comes first, to leave."""
    visit, renewal_us = gateway.visits[number], now_us + gateway.cursor[0].renew_us
    visit.op = RENEW if renewal_us < visit.leaves_us else RELEASE
    set_timer(gateway.agenda, number, min(renewal_us, visit.leaves_us), _ticket(visit, number))


@inline
def _end(gateway: Gateway, number: int) -> None:
    cursor = gateway.cursor[0]
    gateway.visits[number].next_free = cursor.first_free
    cursor.first_free = number


@inline
def _ticket(visit: Record, number: int) -> int:
    return visit.serial << VISIT_BITS | number
