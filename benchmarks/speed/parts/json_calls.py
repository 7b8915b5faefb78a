"""The JSON calls, beside the same calls over gRPC. The two take turns, so noise hits both."""

from collections.abc import Iterator
from statistics import median

from benchmarks.speed import daemon
from benchmarks.speed.figures import Figure
from benchmarks.speed.scale import Scale
from benchmarks.speed.stopwatch import Stopwatch, how_busy
from benchmarks.speed.unary_calls import ADMIT, JSON, START_US, lap

_CALLS, _LONE_CALLS = 40_000, 3000


def measure(scale: Scale) -> Iterator[Figure]:
    for live in scale.live_flows:
        with daemon.loaded(live, id_=START_US) as ours:
            json, grpc, alone = (Stopwatch(ours.server) for _ in range(3))
            waits_us = []
            for _ in range(scale.rounds):
                lap(ours, JSON, scale.of(_CALLS), 64, 1, json)
                lap(ours, ADMIT, scale.of(_CALLS), 64, 1, grpc)
                waits_us.append(lap(ours, JSON, scale.of(_LONE_CALLS), 1, 1, alone))
        name, note = f"{JSON.name}, {live:,} live", how_busy(json, grpc)
        yield Figure(f"{name}, 64 connections", json.rate, "calls/s", at_least=30_000)
        yield Figure(f"{name}, 64 connections", json.rate, "calls/s", "gRPC", grpc.rate, note=note)
        yield Figure(f"{name}, alone, p50", median(waits_us), "µs")
