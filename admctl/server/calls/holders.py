"""The call that says who holds the slots."""

import asyncio
from ipaddress import ip_address, ip_network

from admctl.core.errors import BadRequest
from admctl.engine import holders, sources
from admctl.engine.engine import Engine
from admctl.events import MICROSECONDS
from admctl.server import tenants
from admctl.server.calls.scan import ROWS_PER_SCAN, Scan, address_of, require_understood
from admctl.server.pacing import pause
from admctl.server.pools.registry import Pools
from admctl.v1 import admission_pb2 as pb

_MOST_HOLDERS = 1000
_HOLDERS_PER_SLICE = 128
_GROUPINGS = {
    pb.GROUPING_UNSPECIFIED: holders.BY_SOURCE,
    pb.GROUPING_SOURCE: holders.BY_SOURCE,
    pb.GROUPING_CLASS: holders.BY_CLASS,
    pb.GROUPING_OWNER: holders.BY_OWNER,
}


async def list_holders(pools: Pools, request: pb.ListHoldersRequest) -> pb.ListHoldersResponse:
    require_understood(request)
    if request.by not in _GROUPINGS:
        raise BadRequest("Flows can be grouped by source, class or owner.")
    live, by = pools.named(request.pool), _GROUPINGS[request.by]
    engine, scan = live.pool.engine, Scan(live, request.filter)
    copies = [holders.copy_rows(engine.state, scan.take(ROWS_PER_SCAN), by)]
    while scan.has_more():
        await pause()
        copies.append(holders.copy_rows(engine.state, scan.take(ROWS_PER_SCAN), by))
    most = min(request.most or _MOST_HOLDERS, _MOST_HOLDERS)
    ranking = await asyncio.to_thread(holders.rank, copies, most)
    response = pb.ListHoldersResponse(
        holder_count=ranking.holder_count,
        slots=ranking.slots,
        flows=sum(len(each.holder) for each in copies),
        capacity=live.config.capacity,
    )
    top = ranking.top
    for place, flows in enumerate(ranking.flows.tolist()):
        response.holders.add(
            name=_name(engine, by, top, place),
            is_tenant=by == holders.BY_SOURCE and bool(top.tenant[place]),
            slots=top.slots[place],
            flows=flows,
            share=top.slots[place] / ranking.slots,
            oldest_seconds=(engine.now_us - top.started_us[place]) / MICROSECONDS,
        )
        if (place + 1) % _HOLDERS_PER_SLICE == 0:
            await pause()
    return response


def _name(engine: Engine, by: int, top: holders.Holdings, place: int) -> str:
    if by != holders.BY_SOURCE:
        ids = engine.classes if by == holders.BY_CLASS else engine.owners
        return ids.names.get(top.holder[place], "")
    if top.tenant[place] or top.holder[place] == sources.NO_SOURCE:
        return tenants.name_of(int(top.tenant[place]))
    address = ip_address(address_of(top.src_head[place], top.src_tail[place]))
    bits = engine.config.source_prefixes[address.version == 6]
    return str(
        address if bits == address.max_prefixlen else ip_network((address, bits), strict=False)
    )
