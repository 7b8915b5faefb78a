"""`serve --front pyvoy` against the default front, both doing the whole job.

One core of Python cannot make calls as fast as pyvoy answers them, so the measure is calls for each
second of the server's CPU time. That understates pyvoy, which is cheaper still when kept busy.
"""

from collections.abc import Iterator

from benchmarks.speed import daemon
from benchmarks.speed.figures import Figure
from benchmarks.speed.scale import Scale
from benchmarks.speed.stopwatch import how_busy
from benchmarks.speed.unary_calls import ADMIT, RATE_LIMIT, Timings
from benchmarks.speed.workload import BURST

_LIVE = 1000


def measure(scale: Scale) -> Iterator[Figure]:
    with daemon.loaded(_LIVE, "--front", "pyvoy") as fast, daemon.loaded(_LIVE) as default:
        for call in (ADMIT, RATE_LIMIT):
            pyvoy, grpcio = Timings(fast.server), Timings(default.server)
            for _ in range(3 * scale.rounds):
                call.lap(fast, 2 * BURST, pyvoy)
                call.lap(default, 2 * BURST, grpcio)
            yield from _figures(f"pyvoy, {call.name}", pyvoy, grpcio)
        yield Figure(
            "pyvoy, memory", fast.server.mebibytes(), "MiB", "grpcio", default.server.mebibytes()
        )


def _figures(case: str, pyvoy: Timings, grpcio: Timings) -> Iterator[Figure]:
    fast, slow = pyvoy.crowded, grpcio.crowded
    crowd, busy = f"{case}, 64 at once", how_busy(fast, slow)
    yield Figure(crowd, fast.rate_per_core, "calls/CPU s", "grpcio", slow.rate_per_core, 4)
    yield Figure(crowd, fast.rate, "calls/s", "grpcio", slow.rate, note=busy)
    yield Figure(f"{case}, alone, p50", pyvoy.p50_us, "µs", "grpcio", grpcio.p50_us)
