"""Single calls, beside the grpcio transport and Redis. They take turns, so noise hits all."""

from collections.abc import Iterator
from statistics import median

from benchmarks.speed import daemon
from benchmarks.speed.daemon import Daemon
from benchmarks.speed.figures import Figure
from benchmarks.speed.peers import redis_limiter
from benchmarks.speed.scale import Scale
from benchmarks.speed.stopwatch import Stopwatch, how_busy
from benchmarks.speed.unary_calls import ADMIT, CHECK, START_US, Form, h2load_rate, lap

_CALLS, _SLOW_CALLS = 40_000, 1500
_SHAPES = ((2, 32), (64, 1), (1, 1))  # connections, and calls in flight on each
_REFERENCE = "grpcio"


def measure(scale: Scale) -> Iterator[Figure]:
    for live in scale.live_flows:
        with (
            daemon.loaded(live, id_=START_US) as ours,
            daemon.loaded(live, "--transport", _REFERENCE, id_=START_US) as reference,
            redis_limiter.loaded(live) as redis,
        ):
            for form in (ADMIT, CHECK):
                yield from _figures(
                    f"{form.name}, {live:,} live", form, ours, reference, redis, scale
                )


def _figures(
    name: str,
    form: Form,
    ours: Daemon,
    reference: Daemon,
    redis: redis_limiter.Limiter,
    scale: Scale,
) -> Iterator[Figure]:
    calls, slow_calls = scale.of(_CALLS), max(scale.of(_SLOW_CALLS), 128)
    deep, wide, alone = (_Pair(ours, reference, form, *shape) for shape in _SHAPES)
    by_redis, by_h2load = [], []
    for _ in range(scale.rounds):
        by_redis.append(redis.benchmark_rate(calls, clients=64))
        by_h2load.append(h2load_rate(ours, form, calls, deep.connections, deep.depth))
        deep.lap(calls, slow_calls)
        wide.lap(calls, slow_calls)
        alone.lap(slow_calls, slow_calls)
    peer = ("calls/s", "Redis, 64 clients", median(by_redis))
    yield Figure(f"{name}, {deep}", deep.ours.rate, *peer, at_least=1)
    yield Figure(f"{name}, {deep}, one flow by h2load", median(by_h2load), *peer, at_least=1)
    yield deep.figure(name, at_least=25)
    yield Figure(f"{name}, {wide}", wide.ours.rate, *peer)
    yield wide.figure(name, at_least=15)
    wait_us, slow_wait_us = map(median, zip(*alone.gaps_us, strict=True))
    yield Figure(f"{name}, alone, p50", wait_us, "µs", _REFERENCE, slow_wait_us, at_most=0.5)


class _Pair:
    """One shape of load, on both transports."""

    def __init__(
        self, ours: Daemon, reference: Daemon, form: Form, connections: int, depth: int
    ) -> None:
        self.connections, self.depth = connections, depth
        self.ours, self.reference = Stopwatch(ours.server), Stopwatch(reference.server)
        self.gaps_us: list[tuple[float, float]] = []
        self._daemons, self._form = (ours, reference), form

    def __str__(self) -> str:
        return f"{self.connections} connections × {self.depth}"

    def lap(self, calls: int, slow_calls: int) -> None:
        (ours, reference), shape = self._daemons, (self.connections, self.depth)
        fast = lap(ours, self._form, calls, *shape, self.ours)
        self.gaps_us.append((fast, lap(reference, self._form, slow_calls, *shape, self.reference)))

    def figure(self, name: str, at_least: float) -> Figure:
        rates, note = (self.ours.rate, self.reference.rate), how_busy(self.ours, self.reference)
        return Figure(
            f"{name}, {self}", rates[0], "calls/s", _REFERENCE, rates[1], at_least, note=note
        )
