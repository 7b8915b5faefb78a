"""Walking the flow table a slice at a time, for the calls that list, free, add up and explain."""

import struct
from collections.abc import Callable

import numpy as np
from google.protobuf.message import Message

from admctl.core.errors import BadRequest
from admctl.core.jit import Array, Record
from admctl.core.request import REQUEST_DTYPE
from admctl.engine.records import LIVE, LIVE_ADOPTED, NONE
from admctl.events import MICROSECONDS, tenant_id, unpack_address
from admctl.server import batches
from admctl.server.pools.live_pool import LivePool
from admctl.v1 import admission_pb2 as pb

ROWS_PER_SCAN = 1 << 14

_NUMBERS = ("src_port", "dst_port", "protocol", "id")
_COLUMNS = {
    "src_ip": ("src_head", "src_tail"),
    "dst_ip": ("dst_head", "dst_tail"),
    "key": ("id",),
    **{name: (name,) for name in _NUMBERS},
}


def require_understood(request: Message) -> None:
    """A newer client's field, at any depth, would be ignored, and too many flows would match."""
    size = request.ByteSize()
    request.DiscardUnknownFields()
    if request.ByteSize() != size:
        raise BadRequest("The request has a field that this daemon does not know. Upgrade it.")


class Scan:
    """Walks the table for matching rows. A row is good only until the loop next runs."""

    def __init__(
        self, live: LivePool, wanted: pb.FlowFilter, test: Callable[[Array], Array] | None = None
    ) -> None:
        """`test` says, of some rows, which match in ways that a filter cannot state."""
        live.catch_up()
        self._test = test
        self._engine = engine = live.pool.engine
        if not wanted.idle_seconds >= 0:
            raise BadRequest(f"The idle time is {wanted.idle_seconds}; it must be 0 or more.")
        # Fixed now, so that flows which arrive during the scan are left alone.
        self._heard_by_us = engine.now_us - wanted.idle_seconds * MICROSECONDS
        self._next_row = 0
        request = np.frombuffer(batches.from_flow(wanted.flow, 0, 0), REQUEST_DTYPE)[0]
        self._equal = {
            column: request[column]
            for field, _ in wanted.flow.ListFields()
            for column in _COLUMNS[field.name]
        }
        if wanted.owner:
            self._equal["owner_id"] = engine.owners.by_name.get(wanted.owner, NONE)
        if wanted.tenant:
            self._equal["tenant"] = tenant_id(wanted.tenant)
        if wanted.traffic_class:
            if wanted.traffic_class not in engine.classes.by_name:
                live.config.position(wanted.traffic_class)  # raises, naming the nearest
            self._equal["class_id"] = engine.classes.by_name[wanted.traffic_class]

    def has_more(self) -> bool:
        return self._next_row < self._engine.rows_used

    def take(self, most: int) -> Array:
        start = self._next_row
        flows = self._engine.state.flows[start : start + ROWS_PER_SCAN]
        matches = (flows["status"] == LIVE) | (flows["status"] == LIVE_ADOPTED)
        matches &= flows["heard_us"] <= self._heard_by_us
        for column, value in self._equal.items():
            matches &= flows[column] == value
        if self._test:
            matches &= self._test(flows)
        rows = start + np.flatnonzero(matches)
        self._next_row = int(rows[most]) if len(rows) > most else start + len(flows)
        return rows[:most]


def flow_message(flow: Record) -> pb.Flow:
    """The identity of a row or a request."""
    return pb.Flow(
        src_ip=address_of(flow["src_head"], flow["src_tail"]),
        dst_ip=address_of(flow["dst_head"], flow["dst_tail"]),
        **{name: flow[name] for name in _NUMBERS},
    )


def address_of(head: int, tail: int) -> str:
    return unpack_address(struct.pack("<QQ", head, tail))
