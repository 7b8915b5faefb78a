"""The asyncio client against redis-py's. Each of 256 callers admits a flow, then releases it."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from typing import Any

import numpy as np
import redis.asyncio
import uvloop

from admctl.client import AsyncClient, Flow
from admctl.events import Outcome
from admctl.jit import Array
from benchmarks.speed import daemon
from benchmarks.speed.figures import Figure
from benchmarks.speed.peers import redis_limiter
from benchmarks.speed.scale import Scale
from benchmarks.speed.stopwatch import Stopwatch, how_busy
from benchmarks.speed.workload import Workload, departures, five_tuples

_CALLERS = 256

# Given a flow's fields and its DSCP, the outcomes of admitting and of releasing it.
Carry = Callable[[dict[str, Any], int], Awaitable[tuple[int | None, int | None]]]


def measure(scale: Scale) -> Iterator[Figure]:
    for live in scale.live_flows:
        with daemon.loaded(live) as ours, redis_limiter.loaded(live) as theirs:
            watch, peer = Stopwatch(ours.server), Stopwatch(theirs.server)
            for _ in range(scale.rounds):
                uvloop.run(_lap_admctl(ours, scale.of(30_000), watch))
                uvloop.run(_lap_redis(theirs, scale.of(8000), peer))
            case, note = f"{_CALLERS} callers, {live:,} live", how_busy(watch, peer)
            yield Figure(case, watch.rate, "flows/s", "redis-py", peer.rate, 2, note=note)


async def _lap_admctl(ours: daemon.Daemon, count: int, watch: Stopwatch) -> None:
    async with AsyncClient(ours.server.address, timeout_seconds=60) as client:

        async def carry(fields: dict[str, Any], dscp: int) -> tuple[int | None, int | None]:
            flow = Flow(**fields)
            return (await client.admit(flow, dscp=dscp)).outcome, await client.release(flow)

        await _lap(carry, ours.workload, count, watch)


async def _lap_redis(theirs: redis_limiter.Limiter, count: int, watch: Stopwatch) -> None:
    port = theirs.server.port
    async with redis.asyncio.Redis(host="127.0.0.1", port=port, max_connections=_CALLERS) as client:

        async def carry(fields: dict[str, Any], _: int) -> tuple[int | None, int | None]:
            flow = "{src_ip} {dst_ip} {src_port} {dst_port} {protocol}".format_map(fields)
            outcome = await client.evalsha(*theirs.admit_command(flow)[1:])
            removed = await client.zrem(redis_limiter.POOL, flow)
            return outcome, Outcome.RELEASED if removed else Outcome.UNKNOWN_FLOW

        await _lap(carry, theirs.workload, count, watch)


async def _lap(carry: Carry, workload: Workload, count: int, watch: Stopwatch) -> None:
    await _run(carry, _flows(workload.arrivals(_CALLERS)))  # opens the connections
    arrivals = workload.arrivals(count)
    flows = _flows(arrivals)
    with watch.lap(count):
        outcomes = await _run(carry, flows)
    admits, releases = np.array(outcomes, np.uint8).T.copy()
    workload.check(arrivals, admits)
    workload.check(departures(arrivals), releases)


def _flows(arrivals: Array) -> list[tuple[dict[str, Any], int]]:
    return list(zip(five_tuples(arrivals), arrivals["dscp"].tolist(), strict=True))


async def _run(carry: Carry, flows: list[tuple[dict[str, Any], int]]) -> list[object]:
    waiting, outcomes = enumerate(flows), list[object]([None] * len(flows))

    async def caller() -> None:
        for index, flow in waiting:
            outcomes[index] = await carry(*flow)

    await asyncio.gather(*(caller() for _ in range(_CALLERS)))
    return outcomes
