"""What an operator waits for: the daemon's start, and the commands that ask it something."""

import time
from collections.abc import Iterator
from statistics import median

from benchmarks.speed import daemon
from benchmarks.speed.figures import Figure, require
from benchmarks.speed.processes import scratch_folder, timed_command
from benchmarks.speed.scale import Scale
from benchmarks.speed.workload import capacity_for


def measure(scale: Scale) -> Iterator[Figure]:
    with scratch_folder() as empty_cache:
        environment = {"NUMBA_CACHE_DIR": str(empty_cache)}
        yield Figure("first start, compiling", _start_seconds(1000, environment), "s")
        for live in scale.live_flows:
            seconds = median(_start_seconds(live, environment) for _ in range(scale.rounds))
            yield Figure(f"later start, room for {live:,}", seconds, "s")
    for live in scale.live_flows:
        with daemon.loaded(live) as ours:
            for command, count in [("status", "occupancy"), ("flows", "matched")]:
                seconds = median(_ask_seconds(ours, command, count) for _ in range(scale.rounds))
                yield Figure(f"admctl {command}, {live:,} live", seconds, "s")


def _start_seconds(live: int, environment: dict[str, str]) -> float:
    """Until the first answer."""
    started = time.perf_counter()
    with daemon.started(capacity_for(live), environment=environment):
        return time.perf_counter() - started


def _ask_seconds(ours: daemon.Daemon, command: str, count: str) -> float:
    seconds, answer = timed_command("admctl", command, "--target", ours.server.address, "--json")
    require(answer[count] == ours.workload.occupancy, f"admctl {command} miscounted the flows.")
    return seconds
