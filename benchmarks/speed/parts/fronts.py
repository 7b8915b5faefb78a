"""What pyvoy would gain over grpcio as a front to the same handlers, by the server's CPU time.

admctl ships no such front. These figures say whether it has come to deserve one: that takes 4x.
"""

from collections.abc import Iterator

from benchmarks.speed import daemon
from benchmarks.speed.figures import Figure
from benchmarks.speed.peers import empty_handler, pyvoy_front
from benchmarks.speed.scale import Scale
from benchmarks.speed.stopwatch import how_busy
from benchmarks.speed.unary_calls import ADMIT, EMPTY, RATE_LIMIT, Timings
from benchmarks.speed.workload import BURST, pool_toml

_NO_LEARNER = 'learner = "fixed"'  # its process would cost both the same


def measure(scale: Scale) -> Iterator[Figure]:
    with (
        pyvoy_front.started(pool_toml(BURST, _NO_LEARNER)) as fast,
        daemon.started(BURST, _NO_LEARNER) as default,
        empty_handler.started() as empty,
    ):
        for call, slow in [(EMPTY, empty), (ADMIT, default.server), (RATE_LIMIT, default.server)]:
            pyvoy, grpcio = Timings(fast, call), Timings(slow, call)
            for _ in range(3 * scale.rounds):
                pyvoy.lap()
                grpcio.lap()
            case, note = f"pyvoy, {call.name}", how_busy(pyvoy.crowded, grpcio.crowded)
            ours, theirs = pyvoy.crowded.rate_per_core, grpcio.crowded.rate_per_core
            yield Figure(f"{case}, 64 at once", ours, "calls/CPU s", "grpcio", theirs, note=note)
            yield Figure(f"{case}, alone, p50", pyvoy.p50_us, "µs", "grpcio", grpcio.p50_us)
