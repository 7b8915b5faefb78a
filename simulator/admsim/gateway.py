"""The simulated gateway: turns flows into events, and reacts to the answers.

A flow under way is a visit, with one timer for the next thing it will do: ask again, renew its
lease or leave. At any one instant, departures and renewals come first, then retries, then new
arrivals; within each, the flow that arrived first.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from admctl.config import PoolConfig
from admctl.engine.records import NEVER, NONE
from admctl.engine.steps import ADMIT, RELEASE, RENEW
from admctl.engine.table import scramble
from admctl.events import MAX_TIME_US, MICROSECONDS
from admctl.jit import Array, Record, inline
from admsim.agenda import doubled, earliest, new_agenda, set_timer, timer_of
from admsim.flows import NO_FLOWS, Flows
from admsim.traffic import MAX_RETRIES, Traffic

VISIT = np.dtype(
    [
        ("serial", "i8"),  # how many flows arrived before it
        ("hold_us", "i8"),
        ("leaves_us", "i8"),  # once admitted
        ("next_free", "i8"),
        ("position", "u1"),
        ("retries", "u1"),
        ("op", "u1"),  # what it does next
    ],
    align=True,
)
FATE = np.dtype([("entered_us", "i8"), ("left_us", "i8")], align=True)  # NONE if rejected
_CLASS = np.dtype(
    [
        ("arrivals", "i8"),
        ("admitted", "i8"),
        ("retries", "i8"),
        ("stayed_us", "f8"),
        ("lost_releases", "f8"),
        ("new_port", "?"),
        ("retry_after_us", "i8", (MAX_RETRIES + 1,)),  # 0 where it gives up
    ],
    align=True,
)
_CURSOR = np.dtype(
    [
        ("now_us", "i8"),
        ("last_arrival_us", "i8"),
        ("arrivals", "i8"),
        ("chunk_serial", "i8"),  # of the chunk's first flow
        ("no_more_chunks", "?"),
        ("first_free", "i8"),
        ("renew_us", "i8"),
        ("salt", "u8"),
    ],
    align=True,
)

# A ticket is, from the top: whether it is a retry, the flow's serial, the visit's number.
_VISIT_BITS = 26
_VISIT_MASK = (1 << _VISIT_BITS) - 1
_RETRY_BIT = 1 << 62

_FIRST_VISITS = 2
_RENEWALS_PER_LEASE = 3


class Gateway(NamedTuple):
    cursor: Array  # one record
    classes: Array  # habits and tallies, in class order
    visits: Array
    agenda: Array  # a timer for each visit
    servers: Array  # in a queue, an agenda of when each server is next free; otherwise empty
    fates: Array  # by serial, for as many flows as are wanted
    start_us: Array  # the chunk of flows now arriving
    hold_us: Array
    position: Array


def new_gateway(pool: PoolConfig, traffic: Sequence[Traffic], seed: int, fates: int) -> Gateway:
    """A gateway that renews its flows often enough for the pool's leases."""
    cursor = np.zeros(1, _CURSOR)
    cursor["renew_us"] = round(pool.lease_seconds * MICROSECONDS) // _RENEWALS_PER_LEASE
    cursor["salt"] = (seed << 40) % 2**64 ^ 1 << 39
    classes = np.zeros(len(pool.classes), _CLASS)
    for habits, each in zip(classes, traffic, strict=False):
        habits["lost_releases"], habits["new_port"] = each.lost_releases, each.retry_from_new_port
        waits_us = np.rint(np.multiply(each.retry_after, MICROSECONDS))
        habits["retry_after_us"][: len(waits_us)] = waits_us
    nobody = np.zeros(0, np.int64)
    agenda = new_agenda(nobody, nobody, _FIRST_VISITS)
    servers = agenda[:0]
    if pool.servers and pool.servers < pool.capacity:
        servers = new_agenda(np.zeros(pool.servers), np.arange(pool.servers), pool.servers)
    return Gateway(
        cursor,
        classes,
        _free_visits(0, _FIRST_VISITS),
        agenda,
        servers,
        np.full(2 * fates, NONE).view(FATE),
        *_columns(NO_FLOWS),
    )


def with_chunk(gateway: Gateway, chunk: Flows | None) -> Gateway:
    """Move on to the next chunk of flows. With None, those under way can run their course."""
    cursor = gateway.cursor[0]
    cursor["chunk_serial"], cursor["no_more_chunks"] = cursor["arrivals"], chunk is None
    start_us, hold_us, position = _columns(chunk or NO_FLOWS)
    return gateway._replace(start_us=start_us, hold_us=hold_us, position=position)


def with_room(gateway: Gateway) -> Gateway:
    """Double the visits if the next arrival would find none free."""
    cursor, count = gateway.cursor[0], len(gateway.visits)
    if cursor["first_free"] != NONE:
        return gateway
    cursor["first_free"] = count
    visits = np.concatenate([gateway.visits, _free_visits(count, 2 * count)], dtype=VISIT)
    return gateway._replace(visits=visits, agenda=doubled(gateway.agenda))


def is_done(gateway: Gateway) -> bool:
    """Whether the chunk is used up and, after the last, every flow has left."""
    cursor = gateway.cursor[0]
    if cursor["no_more_chunks"]:
        return gateway.agenda[1]["due_us"] == NEVER
    return cursor["arrivals"] == cursor["chunk_serial"] + len(gateway.start_us)


def next_time_us(gateway: Gateway) -> int:
    cursor = gateway.cursor[0]
    arrival_us = gateway.start_us[cursor["arrivals"] - cursor["chunk_serial"] :][:1]
    return int(min([gateway.agenda[1]["due_us"], *arrival_us]))


def has_retries_waiting(gateway: Gateway) -> bool:
    return bool((gateway.agenda["ticket"] & _RETRY_BIT).any())


def _columns(flows: Flows) -> tuple[Array, Array, Array]:
    """As one numba type whatever their origin, so that kernels are compiled once."""
    return (
        np.require(flows.start_us, np.int64, "CAW"),
        np.require(flows.hold_us, np.int64, "CAW"),
        np.require(flows.position, np.uint8, "CAW"),
    )


def _free_visits(start: int, stop: int) -> Array:
    visits = np.zeros(stop - start, VISIT)
    visits["next_free"] = np.append(np.arange(start + 1, stop), NONE)
    return visits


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
def _arrive(gateway: Gateway, index: int) -> int:
    cursor = gateway.cursor[0]
    number = cursor.first_free
    visit = gateway.visits[number]
    cursor.first_free = visit.next_free
    cursor.now_us = cursor.last_arrival_us = gateway.start_us[index]
    visit.serial, visit.op, visit.retries = cursor.arrivals, ADMIT, 0
    visit.hold_us, visit.position = gateway.hold_us[index], gateway.position[index]
    cursor.arrivals += 1
    return number


@inline
def write_event(gateway: Gateway, visit: Record, event: Record) -> None:
    event.op, event.time_us = visit.op, gateway.cursor[0].now_us
    event.id, event.class_number = visit.serial + 1, visit.position + 1
    event.src_port = visit.retries * gateway.classes[visit.position].new_port


@inline
def is_lost(gateway: Gateway, visit: Record) -> bool:
    """Whether the visit's event never reaches the pool. A flow's luck is the same in every run."""
    chance = gateway.classes[visit.position].lost_releases
    if chance == 0 or visit.op != RELEASE:
        return False
    draw = scramble(gateway.cursor[0].salt + np.uint64(visit.serial))
    return (draw >> np.uint64(11)) * 2.0**-53 < chance


@inline
def retry_wait_us(gateway: Gateway, visit: Record) -> int:
    """How long the flow would wait after a rejection, or 0 if it would give up."""
    return gateway.classes[visit.position].retry_after_us[visit.retries]


@inline
def leaving_time_us(gateway: Gateway, visit: Record, admitted_us: int) -> int:
    """If it is the next flow admitted. In a queue it first waits for a server."""
    if len(gateway.servers):
        admitted_us = max(admitted_us, earliest(gateway.servers).due_us)
    return min(admitted_us + visit.hold_us, MAX_TIME_US)


@inline
def enter(gateway: Gateway, number: int, now_us: int) -> None:
    """The visit's flow was admitted."""
    visit = gateway.visits[number]
    visit.leaves_us = leaving_time_us(gateway, visit, now_us)
    if len(gateway.servers):
        server = earliest(gateway.servers).ticket
        set_timer(gateway.servers, server, visit.leaves_us, server)
    stay(gateway, number, now_us)


@inline
def turn_away(gateway: Gateway, number: int, now_us: int) -> None:
    """The visit's flow was rejected."""
    visit = gateway.visits[number]
    wait_us = retry_wait_us(gateway, visit)
    if wait_us:
        visit.retries += 1
        set_timer(gateway.agenda, number, now_us + wait_us, _RETRY_BIT | _ticket(visit, number))
    else:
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


@inline
def count_admission(gateway: Gateway, visit: Record, now_us: int) -> None:
    tally = gateway.classes[visit.position]
    tally.admitted += 1
    tally.stayed_us += visit.leaves_us - now_us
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
    return visit.serial << _VISIT_BITS | number
