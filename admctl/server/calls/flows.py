"""The calls that list live flows and free stuck ones."""

from collections.abc import AsyncIterator
from typing import Any

import numpy as np

from admctl.engine.engine import Engine, as_events
from admctl.engine.records import LIVE, LIVE_ADOPTED, NONE
from admctl.errors import BadRequest
from admctl.events import MICROSECONDS, tenant_id, unpack_address
from admctl.jit import Array
from admctl.server import batches, logs
from admctl.server.pacing import pause
from admctl.server.pools.live_pool import LivePool
from admctl.server.pools.registry import Pools
from admctl.v1 import admission_pb2 as pb

_ROWS_PER_SCAN = 1 << 14
_FLOWS_PER_PAGE = 128
_DROPS_PER_SLICE = 1024
_NUMBERS = ("src_port", "dst_port", "protocol", "id")
_COLUMNS = {
    "src_ip": ("src_head", "src_tail"),
    "dst_ip": ("dst_head", "dst_tail"),
    "key": ("id",),
    **{name: (name,) for name in _NUMBERS},
}


async def list_flows(
    pools: Pools, request: pb.ListFlowsRequest
) -> AsyncIterator[pb.ListFlowsResponse]:
    _require_understood(request)
    live = pools.named(request.pool)
    scan = _Scan(live, request.filter)
    most, matched = request.most or np.inf, 0
    while scan.has_more():
        listing = matched < most
        rows = scan.take(int(min(most - matched, _FLOWS_PER_PAGE)) if listing else _ROWS_PER_SCAN)
        matched += len(rows)
        if listing and len(rows):
            yield pb.ListFlowsResponse(flows=_messages(live.pool.engine, rows), matched=matched)
        await pause()
    yield pb.ListFlowsResponse(matched=matched)


async def free_flows(pools: Pools, request: pb.FreeFlowsRequest) -> pb.FreeFlowsResponse:
    _require_understood(request)
    live, wanted = pools.named(request.pool), request.filter
    named = wanted.owner or wanted.traffic_class or wanted.tenant
    narrowed = named or wanted.idle_seconds or wanted.flow.ByteSize()
    if not (narrowed or request.all):
        raise BadRequest("Say which flows to free, or that you mean all of them.")
    scan, freed = _Scan(live, wanted), 0
    while scan.has_more():
        freed += live.pool.engine.drop(scan.take(_DROPS_PER_SLICE))
        live.commit()
        await pause()
    logs.info("flows_freed", f"An operator freed {freed} flows.", pool=live.config.name)
    return pb.FreeFlowsResponse(freed=freed)


def _require_understood(request: pb.ListFlowsRequest | pb.FreeFlowsRequest) -> None:
    """A newer client's field, at any depth, would be ignored, and too many flows would match."""
    size = request.ByteSize()
    request.DiscardUnknownFields()
    if request.ByteSize() != size:
        raise BadRequest("The request has a field that this daemon does not know. Upgrade it.")


class _Scan:
    """Walks the table for matching rows. A row is good only until the loop next runs."""

    def __init__(self, live: LivePool, wanted: pb.FlowFilter) -> None:
        live.catch_up()
        self._engine = engine = live.pool.engine
        if not wanted.idle_seconds >= 0:
            raise BadRequest(f"The idle time is {wanted.idle_seconds}; it must be 0 or more.")
        # Fixed now, so that flows which arrive during the scan are left alone.
        self._heard_by_us = engine.now_us - wanted.idle_seconds * MICROSECONDS
        self._next_row = 0
        event = as_events(batches.from_flow(wanted.flow, 0, 0))[0]
        self._equal = {
            column: event[column]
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
        flows = self._engine.state.flows[start : start + _ROWS_PER_SCAN]
        matches = (flows["status"] == LIVE) | (flows["status"] == LIVE_ADOPTED)
        matches &= flows["heard_us"] <= self._heard_by_us
        for column, value in self._equal.items():
            matches &= flows[column] == value
        rows = start + np.flatnonzero(matches)
        self._next_row = int(rows[most]) if len(rows) > most else start + len(flows)
        return rows[:most]


def _messages(engine: Engine, rows: Array) -> list[pb.LiveFlow]:
    flows, now_us = engine.state.flows[rows], engine.now_us
    ends = zip(_addresses(flows, "src_ip"), _addresses(flows, "dst_ip"), strict=True)
    return [
        pb.LiveFlow(
            flow=pb.Flow(src_ip=source, dst_ip=destination, **{key: row[key] for key in _NUMBERS}),
            traffic_class=engine.classes.names[row["class_id"]],
            owner=engine.owners.names[row["owner_id"]],
            age_seconds=(now_us - row["started_us"]) / MICROSECONDS,
            idle_seconds=(now_us - row["heard_us"]) / MICROSECONDS,
            adopted=row["status"] == LIVE_ADOPTED,
            size=row["size"],
            tenant_id=row["tenant"],
        )
        for (source, destination), row in zip(ends, _as_dicts(flows), strict=True)
    ]


def _as_dicts(flows: Array) -> list[dict[str, Any]]:
    return [dict(zip(flows.dtype.names or (), row, strict=True)) for row in flows.tolist()]


def _addresses(flows: Array, field: str) -> list[str]:
    words = np.column_stack([flows[column] for column in _COLUMNS[field]])
    return [unpack_address(address.tobytes()) for address in words]
