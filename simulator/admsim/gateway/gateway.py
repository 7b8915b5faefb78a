"""The simulated gateway, which turns flows into events and reacts to the answers.

A flow under way is a visit, with one timer for the next thing it will do: ask again, renew its
lease or leave. This module owns the arrays, and `visits` has the steps that work on them.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from admctl.config import PoolConfig
from admctl.core.errors import LimitExceeded
from admctl.core.jit import Array
from admctl.engine.records import NEVER, NONE
from admctl.events import MICROSECONDS, Cause
from admsim.gateway.agenda import doubled, new_agenda
from admsim.traffic.flows import NO_FLOWS, Flows
from admsim.traffic.table import MAX_RETRIES, Traffic

VISIT = np.dtype(
    [
        ("serial", "i8"),  # how many flows arrived before it
        ("hold_us", "i8"),
        ("leaves_us", "i8"),  # once admitted
        ("next_free", "i8"),
        ("source", "u8"),
        ("size", "u4"),  # 0 is its class's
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
        ("refused", "i8", (len(Cause),)),  # flows that gave up, by the last cause
        ("oversized", "i8", (len(Cause),)),  # those of them that could never fit
        ("largest_sizes", "i8", (2,)),
        ("greedy_arrivals", "i8"),
        ("greedy_admitted", "i8"),
        ("waits", "i8"),
        ("admitted_after_us", "f8"),  # the waits of the flows that got in, summed
        ("refused_after_us", "f8"),  # and of those that did not
        ("slot_us", "f8"),  # each admitted flow's size times its stay
        ("size", "u4"),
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

# A ticket orders timers that are due at once. From its top bit down, it holds
# whether it is a retry, the flow's serial, the visit's number.
VISIT_BITS = 26
RETRY_BIT = 1 << 62

_COLUMNS = {"start_us": "i8", "hold_us": "i8", "position": "u1", "size": "u4", "source": "u8"}
_FIRST_VISITS = 2
_RENEWALS_PER_LEASE = 3


class Gateway(NamedTuple):
    cursor: Array  # one record
    classes: Array  # traffic settings and counts, in class order
    visits: Array
    agenda: Array  # a timer for each visit
    servers: Array  # in a queue, an agenda of when each server is next free; otherwise empty
    fates: Array  # by serial, for as many flows as are wanted
    start_us: Array  # the chunk of flows now arriving
    hold_us: Array
    position: Array
    size: Array  # this and the next may be empty
    source: Array


def new_gateway(pool: PoolConfig, traffic: Sequence[Traffic], seed: int, fates: int) -> Gateway:
    """A gateway that renews its flows often enough for the pool's leases."""
    cursor = np.zeros(1, _CURSOR)
    cursor["renew_us"] = round(pool.lease_seconds * MICROSECONDS) // _RENEWALS_PER_LEASE
    cursor["salt"] = (seed << 40) % 2**64 ^ 1 << 39
    classes = np.zeros(len(pool.classes), _CLASS)
    classes["size"], classes["largest_sizes"] = pool.sizes, pool.largest_sizes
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
        **_columns(NO_FLOWS),
    )


def with_chunk(gateway: Gateway, chunk: Flows | None) -> Gateway:
    """Move on to the next chunk of flows. With None, those under way can run their course."""
    cursor = gateway.cursor[0]
    cursor["chunk_serial"], cursor["no_more_chunks"] = cursor["arrivals"], chunk is None
    return gateway._replace(**_columns(chunk or NO_FLOWS))


def with_room(gateway: Gateway) -> Gateway:
    """Double the visits if the next arrival would find none free."""
    cursor, count = gateway.cursor[0], len(gateway.visits)
    if cursor["first_free"] != NONE:
        return gateway
    if count == 1 << VISIT_BITS:
        raise LimitExceeded(f"Over {count:,} flows are under way at once: shorten the retries.")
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
    return bool((gateway.agenda["ticket"] & RETRY_BIT).any())


def _columns(flows: Flows) -> dict[str, Array]:
    """As one numba type whatever their origin, so that kernels are compiled once."""
    given = {name: getattr(flows, name) for name in _COLUMNS}
    return {
        name: np.require([] if column is None else column, _COLUMNS[name], ["C", "A", "W"])
        for name, column in given.items()
    }


def _free_visits(start: int, stop: int) -> Array:
    visits = np.zeros(stop - start, VISIT)
    visits["next_free"] = np.append(np.arange(start + 1, stop), NONE)
    return visits
