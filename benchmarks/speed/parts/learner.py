"""The learner process's share of a core, while Poisson traffic overloads the pool in real time."""

import time
from collections.abc import Iterator

import numpy as np

from admctl.core.jit import Array
from admctl.events import Op, Outcome
from benchmarks.speed import calls, daemon
from benchmarks.speed.figures import Figure, require
from benchmarks.speed.processes import sleep_until
from benchmarks.speed.scale import Scale
from benchmarks.speed.workload import events_for

_LOAD = 1.5
_SHORTEST_HOLD_SECONDS = 0.05
_MOST_ARRIVALS_A_SECOND = 400_000
_TICK_SECONDS = 0.005


def measure(scale: Scale) -> Iterator[Figure]:
    for slots in sorted({2, scale.of(1000), scale.of(1_000_000)} - {1}):
        rate = min(_LOAD * slots / _SHORTEST_HOLD_SECONDS, _MOST_ARRIVALS_A_SECOND)
        ticks = _ticks(rate, _LOAD * slots / rate, seconds=max(scale.of(12), 2))
        with daemon.started(slots) as ours:
            _play(ours, ticks[: len(ticks) // 6])
            ours.await_learner()
            steps_before, cpu_before = (
                ours.status().learner.steps,
                ours.server.children_cpu_seconds(),
            )
            seconds = _play(ours, ticks[len(ticks) // 6 :])
            share = (ours.server.children_cpu_seconds() - cpu_before) / seconds
            learner = ours.status().learner
        require(not learner.failures, "The learner failed.")
        note = f"{learner.steps - steps_before} steps in {seconds:.0f} s, {rate:,.0f} arrivals/s"
        yield Figure(f"{slots:,} slots", 100 * share, "% of a core", at_most=10, note=note)


def _ticks(rate: float, mean_hold: float, seconds: float) -> list[Array]:
    """Each tick's events. Rejected flows are released too, which is harmless."""
    random, numbers = np.random.default_rng(0), np.arange(int(rate * seconds))
    starts = np.sort(random.uniform(0, seconds, len(numbers)))
    times = np.concatenate([starts, starts + random.exponential(mean_hold, len(numbers))])
    order = np.argsort(times, kind="stable")[: np.count_nonzero(times < seconds)]
    events = events_for(order % len(numbers), Op.ADMIT)
    events["op"][order >= len(numbers)] = Op.RELEASE
    edges = np.arange(_TICK_SECONDS, seconds, _TICK_SECONDS)
    return np.split(events, np.searchsorted(times[order], edges))


def _play(ours: daemon.Daemon, ticks: list[Array]) -> float:
    before, started = ours.status().occupancy, time.perf_counter()

    def paced() -> Iterator[bytes]:
        for index, events in enumerate(ticks):
            sleep_until(started + index * _TICK_SECONDS)
            yield from calls.packed_requests(events, 4096)

    outcomes = calls.decide(ours.server.port, paced())
    seconds = time.perf_counter() - started
    expected = before + outcomes.count(Outcome.ADMITTED) - outcomes.count(Outcome.RELEASED)
    require(ours.status().occupancy == expected, "The daemon miscounted the flows.")
    return seconds
