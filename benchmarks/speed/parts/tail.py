"""The p99 of single decisions, while the daemon is busy with each of its other jobs."""

import time
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from admctl.core.jit import Array
from admctl.v1 import admission_pb2 as pb
from admctl.v1.admission_pb2_grpc import AdmissionStub
from benchmarks.speed import calls, daemon
from benchmarks.speed.daemon import Daemon
from benchmarks.speed.figures import Figure, require
from benchmarks.speed.prober import CALLS_A_SECOND, waits_during
from benchmarks.speed.processes import sleep_until, wait_until
from benchmarks.speed.scale import Scale
from benchmarks.speed.workload import capacity_for, pool_toml

_QUARTER_OF_ENVOYS_TIMEOUT_MS = 5
_BATCH = 256
_EVENTS_A_SECOND = 200_000


def measure(scale: Scale) -> Iterator[Figure]:
    seconds = max(scale.of(4), 2)
    for live in scale.live_flows:
        jobs: dict[str, Callable[[Daemon, int], None]] = {
            "at rest": _rest,
            "being scraped": _scrape,
            "reloading": partial(_reload, live=live),
            "ranking sources": _rank,
            "learning": _learn,
            "snapshotting": _snapshot,
            "expiring every lease": _expire,
        }
        with daemon.loaded(live) as ours:
            for name, job in jobs.items():
                waits = waits_during(ours.server.address, partial(job, ours, seconds))
                # A job may run long, until a snapshot comes, say. Only its last seconds count.
                yield _figure(f"{name}, {live:,} live", waits[-seconds * CALLS_A_SECOND :])
    live = scale.of(1_200_000)  # past a doubling of the index
    with daemon.started(capacity_for(live), live=live) as ours:
        first, rest = np.split(ours.workload.opening(), [8192])
        ours.send(first)
        ours.await_learner()
        waits = waits_during(ours.server.address, partial(_send_paced, ours, rest))
        yield _figure(f"growing the table to {live:,}", waits)


def _figure(case: str, waits: list[float]) -> Figure:
    p50, p99, worst = (1e3 * np.percentile(waits, [50, 99, 100])).tolist()
    note = f"p50 {p50:.2f}, worst {worst:.1f}, of {len(waits):,} calls"
    return Figure(case, p99, "ms at p99", at_most=_QUARTER_OF_ENVOYS_TIMEOUT_MS, note=note)


def _rest(_: Daemon, seconds: int) -> None:
    time.sleep(seconds / 2)


def _scrape(ours: Daemon, seconds: int) -> None:
    for _ in _every(0.1, seconds):
        for path in ("/metrics", "/status.json?last=6", "/timeline.json"):
            ours.get(path)


def _reload(ours: Daemon, seconds: int, live: int) -> None:
    before = ours.metric("admctl_reloads_total")
    for turn in _every(0.5, seconds):
        ours.reload(pool_toml(capacity_for(live) + 1 + turn))
    require(ours.metric("admctl_reloads_total") > before, "The daemon did not reload.")
    require(not ours.status().problems, "The daemon refused a reload.")


def _rank(ours: Daemon, seconds: int) -> None:
    for _ in _every(1, seconds):
        AdmissionStub(ours.channel).ListHolders(pb.ListHoldersRequest(most=20))


def _learn(ours: Daemon, seconds: int) -> None:
    _traffic_until_rise(ours, "admctl_learner_steps_total", seconds)


def _snapshot(ours: Daemon, seconds: int) -> None:
    _traffic_until_rise(ours, "admctl_state_snapshots_total", seconds)


def _traffic_until_rise(ours: Daemon, counter: str, least_seconds: int) -> None:
    """The rise comes within the last `least_seconds`, which is the stretch that is reported."""
    before = ours.metric(counter)

    def has_risen() -> bool:
        _traffic(ours, 1)
        return ours.metric(counter) > before

    _traffic(ours, least_seconds - 1)
    wait_until(has_risen, f"{counter} to rise")


def _expire(ours: Daemon, _: int) -> None:
    time.sleep(1)  # so that every lease lapses at the same moment
    ours.reload(pool_toml(ours.status().capacity, "lease_seconds = 1"))
    wait_until(lambda: ours.status().expired >= ours.workload.occupancy, "the leases to end")


def _traffic(ours: Daemon, seconds: float) -> None:
    """Batches on a stream beside the single decisions, as only traffic makes work for the rest."""
    _send_paced(ours, ours.workload.turnover(int(seconds * _EVENTS_A_SECOND)))


def _send_paced(ours: Daemon, events: Array) -> None:
    seconds = len(events) / _EVENTS_A_SECOND
    requests = calls.packed_requests(events, _BATCH)
    paced = zip(requests, _every(_BATCH / _EVENTS_A_SECOND, 2 * seconds), strict=False)
    ours.workload.check(events, calls.decide(ours.server.port, (request for request, _ in paced)))


def _every(interval: float, seconds: float) -> Iterator[int]:
    started = time.perf_counter()
    for turn in range(round(seconds / interval)):
        yield turn
        sleep_until(started + (turn + 1) * interval)
