"""The calls that list live flows and free stuck ones."""

from collections.abc import AsyncIterator
from typing import Any

import numpy as np

from admctl.core.errors import BadRequest
from admctl.core.jit import Array
from admctl.engine.engine import Engine
from admctl.engine.records import LIVE_ADOPTED
from admctl.events import MICROSECONDS
from admctl.server import logs, tenants
from admctl.server.calls.scan import ROWS_PER_SCAN, Scan, flow_message, require_understood
from admctl.server.pacing import pause
from admctl.server.pools.registry import Pools
from admctl.v1 import admission_pb2 as pb

_FLOWS_PER_PAGE = 128
_DROPS_PER_SLICE = 1024


async def list_flows(
    pools: Pools, request: pb.ListFlowsRequest
) -> AsyncIterator[pb.ListFlowsResponse]:
    require_understood(request)
    live = pools.named(request.pool)
    scan = Scan(live, request.filter)
    most, matched = request.most or np.inf, 0
    while scan.has_more():
        listing = matched < most
        rows = scan.take(int(min(most - matched, _FLOWS_PER_PAGE)) if listing else ROWS_PER_SCAN)
        matched += len(rows)
        if listing and len(rows):
            yield pb.ListFlowsResponse(flows=_messages(live.pool.engine, rows), matched=matched)
        await pause()
    yield pb.ListFlowsResponse(matched=matched)


async def free_flows(pools: Pools, request: pb.FreeFlowsRequest) -> pb.FreeFlowsResponse:
    require_understood(request)
    live, wanted = pools.named(request.pool), request.filter
    named = wanted.owner or wanted.traffic_class or wanted.tenant
    narrowed = named or wanted.idle_seconds or wanted.flow.ByteSize()
    if not (narrowed or request.all):
        raise BadRequest("Say which flows to free, or that you mean all of them.")
    scan, freed = Scan(live, wanted), 0
    while scan.has_more():
        freed += live.pool.engine.drop(scan.take(_DROPS_PER_SLICE))
        live.commit()
        await pause()
    logs.info("flows_freed", f"An operator freed {freed} flows.", pool=live.config.name)
    return pb.FreeFlowsResponse(freed=freed)


def _messages(engine: Engine, rows: Array) -> list[pb.LiveFlow]:
    flows, now_us = engine.state.flows[rows], engine.now_us
    return [
        pb.LiveFlow(
            flow=flow_message(row),
            traffic_class=engine.classes.names[row["class_id"]],
            owner=engine.owners.names[row["owner_id"]],
            age_seconds=(now_us - row["started_us"]) / MICROSECONDS,
            idle_seconds=(now_us - row["heard_us"]) / MICROSECONDS,
            adopted=row["status"] == LIVE_ADOPTED,
            size=row["size"],
            tenant_id=row["tenant"],
            tenant=tenants.name_of(row["tenant"]),
        )
        for row in _as_dicts(flows)
    ]


def _as_dicts(flows: Array) -> list[dict[str, Any]]:
    return [dict(zip(flows.dtype.names or (), row, strict=True)) for row in flows.tolist()]
