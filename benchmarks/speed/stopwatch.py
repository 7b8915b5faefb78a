"""Timing a stretch of work, and how busy it kept the server."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from statistics import median
from typing import NamedTuple

from benchmarks.speed.processes import Server


class _Lap(NamedTuple):
    done: int
    seconds: float
    server_seconds: float


class Stopwatch:
    """Its readings are medians over the laps."""

    def __init__(self, server: Server) -> None:
        self._server = server
        self._laps: list[_Lap] = []

    @contextmanager
    def lap(self, done: int) -> Iterator[None]:
        cpu_before, started = self._server.cpu_seconds(), time.perf_counter()
        yield
        seconds = time.perf_counter() - started
        self._laps.append(_Lap(done, seconds, self._server.cpu_seconds() - cpu_before))

    @property
    def rate(self) -> float:
        return median(lap.done / lap.seconds for lap in self._laps)

    @property
    def rate_per_core(self) -> float:
        return median(lap.done / lap.server_seconds for lap in self._laps)

    @property
    def busy(self) -> float:
        """The server's utilisation. If well under 1, the load was the bottleneck."""
        return median(lap.server_seconds / lap.seconds for lap in self._laps)


def how_busy(ours: Stopwatch, peer: Stopwatch) -> str:
    return f"servers {ours.busy:.0%} and {peer.busy:.0%} busy"
