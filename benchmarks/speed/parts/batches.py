"""Decide against pipelined Redis, on the same flows. The two take turns, so noise hits both."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from admctl.core.jit import Array
from benchmarks.speed import calls, daemon
from benchmarks.speed.figures import Figure
from benchmarks.speed.peers import redis_limiter
from benchmarks.speed.scale import Scale
from benchmarks.speed.stopwatch import Stopwatch, how_busy


class _Case(NamedTuple):
    encoding: str
    encode: Callable[[Array, int], list[bytes]]
    size: int
    events: int
    times_redis: float


_CASES = [
    _Case("packed", calls.packed_requests, 256, 1_000_000, times_redis=15),
    _Case("packed", calls.packed_requests, 4096, 4_000_000, times_redis=30),
    _Case("messages", calls.message_requests, 256, 200_000, times_redis=2),
]
_REDIS_EVENTS = 100_000


def measure(scale: Scale) -> Iterator[Figure]:
    for live in scale.live_flows:
        with daemon.loaded(live) as ours, redis_limiter.loaded(live) as theirs:
            for case in _CASES:
                watch, peer = Stopwatch(ours.server), Stopwatch(theirs.server)
                for _ in range(scale.rounds):
                    _lap_admctl(ours, case, scale.of(case.events), watch)
                    _lap_redis(theirs, case, scale.of(_REDIS_EVENTS), peer)
                yield from _figures(case, live, watch, peer)


def _lap_admctl(ours: daemon.Daemon, case: _Case, count: int, watch: Stopwatch) -> None:
    events = ours.workload.turnover(count)
    requests = iter(case.encode(events, case.size))
    ours.workload.check(events, calls.decide(ours.server.port, requests, watch.lap(len(events))))


def _lap_redis(theirs: redis_limiter.Limiter, case: _Case, count: int, watch: Stopwatch) -> None:
    events = theirs.workload.turnover(count)
    theirs.workload.check(events, theirs.pipeline(events, case.size, watch.lap(len(events))))


def _figures(case: _Case, live: int, watch: Stopwatch, peer: Stopwatch) -> Iterator[Figure]:
    name, note = f"{case.encoding}, batches of {case.size:,}, {live:,} live", how_busy(watch, peer)
    yield Figure(name, watch.rate, "events/s", "Redis", peer.rate, case.times_redis, note=note)
