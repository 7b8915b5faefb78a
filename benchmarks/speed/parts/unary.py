"""Unary calls against an empty grpcio handler. The two take turns, so noise hits both."""

from collections.abc import Iterator

from benchmarks.speed import daemon
from benchmarks.speed.figures import Figure
from benchmarks.speed.peers import empty_handler
from benchmarks.speed.scale import Scale
from benchmarks.speed.stopwatch import how_busy
from benchmarks.speed.unary_calls import ADMIT, EMPTY, RATE_LIMIT, Timings

_PEER = EMPTY.name


def measure(scale: Scale) -> Iterator[Figure]:
    for live in scale.live_flows:
        with daemon.loaded(live) as ours, empty_handler.started() as empty:
            for call in (ADMIT, RATE_LIMIT):
                timings, floor = Timings(ours.server, call), Timings(empty, EMPTY)
                for _ in range(3 * scale.rounds):
                    timings.lap()
                    floor.lap()
                yield from _figures(f"{call.name}, {live:,} live", timings, floor)


def _figures(case: str, ours: Timings, floor: Timings) -> Iterator[Figure]:
    rates, note = (ours.crowded.rate, floor.crowded.rate), how_busy(ours.crowded, floor.crowded)
    yield Figure(f"{case}, 64 at once", rates[0], "calls/s", _PEER, rates[1], 0.85, note=note)
    yield Figure(f"{case}, alone, p50", ours.p50_us, "µs", _PEER, floor.p50_us, at_most=1.15)
