"""How long callers wait for a standby, what a kill loses, and what a standby costs its leader."""

import itertools
import os
import signal
import time
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path
from statistics import median

import grpc

from admctl.v1 import admission_pb2 as pb
from benchmarks.speed import calls, daemon
from benchmarks.speed.figures import Figure, require
from benchmarks.speed.processes import LOAD_CORE, SERVER_CORE, scratch_folder, wait_until
from benchmarks.speed.scale import Scale
from benchmarks.speed.stopwatch import Stopwatch
from benchmarks.speed.unary_calls import ADMIT, START_US, lap
from benchmarks.speed.workload import capacity_for, pool_toml
from tests.daemon import Daemon
from tests.server.tools import pool_toml as fixed_pool
from tests.standby.tools import Etcd, Gateway, fill, leader_among, standby_for, wait_for_standbys

_LIVE, _SPARE = 100_000, 8


def measure(scale: Scale) -> Iterator[Figure]:
    live = scale.of(_LIVE)
    os.sched_setaffinity(0, {SERVER_CORE, LOAD_CORE})  # two daemons, etcd and the callers
    with scratch_folder() as folder, Etcd(folder) as etcd:
        numbers = itertools.count()
        for where, clustered in (("on one host", False), ("in a cluster", True)):
            waits = [
                _hand_over(folder / str(n), live, etcd.table(f"c{n}") if clustered else "")
                for n in itertools.islice(numbers, scale.rounds)
            ]
            name = f"Longest wait in a handover {where}, {live:,} live"
            yield Figure(name, 1000 * max(waits), "ms", at_most=250, note=_each(waits, 1000))
        kills = [
            _kill(folder / str(n), live, etcd.table(f"c{n}"))
            for n in itertools.islice(numbers, scale.rounds)
        ]
        gaps, lost, rates = zip(*kills, strict=True)
        yield Figure("Leader killed: no decisions for", max(gaps), "s", at_most=5, note=_each(gaps))
        note = f"{_each(lost)}, at {median(rates):,.0f} a second"
        yield Figure("Leader killed: admissions lost", max(lost), "flows", note=note)
        os.sched_setaffinity(0, {LOAD_CORE})
        yield from _cost(folder / "cost", live, etcd.table("cost"), scale)


def _pair(
    stack: ExitStack, folder: Path, live: int, spare: int, cluster: str
) -> tuple[Daemon, ...]:
    config = fixed_pool(capacity=live + spare) + cluster
    old = leader_among(stack.enter_context(Daemon(folder / "old", config)))
    fill(old, live)
    if not cluster:
        return old, stack.push(standby_for(old))
    new = stack.enter_context(Daemon(folder / "new", config))
    wait_for_standbys(old)
    return old, new


def _hand_over(folder: Path, live: int, cluster: str) -> float:
    with ExitStack() as stack:
        old, new = _pair(stack, folder, live, _SPARE, cluster)
        targets = ",".join(dict.fromkeys([old.address, new.address]))
        gateway = stack.enter_context(Gateway(targets, timeout_seconds=1.0))
        gateway.carry_more(1000)
        old.stop()
        gateway.carry_more(1000)
        gateway.finish()
        require(not gateway.unchecked, f"{gateway.unchecked} flows passed unchecked.")
        require(gateway.most_at_once <= _SPARE, "The pool was overfilled.")
        require(new.wait_to_serve().status().occupancy == live, "Flows were lost.")
        return gateway.longest_wait_seconds


def _kill(folder: Path, live: int, cluster: str) -> tuple[float, int, float]:
    """The gap in seconds, the admissions lost, and their rate. This caller does not reconcile."""

    def admit_until_it_dies() -> int:
        admitted = 0
        with suppress(grpc.RpcError):
            while old.stub.Admit(pb.AdmitRequest(flow={"id": live + 1 + admitted})).admitted:
                admitted += 1
        return admitted

    with ExitStack() as stack:
        old, new = _pair(stack, folder, live, 1_000_000, cluster)
        admitting = stack.enter_context(ThreadPoolExecutor(1)).submit(admit_until_it_dies)
        time.sleep(seconds := 2)
        old.process.send_signal(signal.SIGKILL)
        killed_at = time.perf_counter()
        occupancy = leader_among(new).status().occupancy
        gap_seconds, admitted = time.perf_counter() - killed_at, admitting.result()
        return gap_seconds, max(live + admitted - occupancy, 0), admitted / seconds


def _cost(folder: Path, live: int, cluster: str, scale: Scale) -> Iterator[Figure]:
    """By the leader's own CPU time, since the standby shares a core with the load."""
    with (
        daemon.loaded(live, id_=START_US, tables=cluster) as led,
        daemon.loaded(live, id_=START_US) as alone,
        Daemon(folder, pool_toml(capacity_for(live)) + cluster),
    ):
        for name, run in (("Admit, 64 in flight", _single), ("Packed, batches of 256", _packed)):
            ours, peer = Stopwatch(led.server), Stopwatch(alone.server)
            lags: list[float] = []
            for _ in range(2 * scale.rounds):
                wait_until(lambda: led.status().daemon.standbys, "the standby to catch up")
                run(led, ours, scale)
                lags.append(led.status().daemon.lag_seconds)
                run(alone, peer, scale)
            rates = (ours.rate_per_core, "a CPU second", "no cluster", peer.rate_per_core)
            yield Figure(
                f"{name}, with a standby", *rates, at_least=0.85, note=f"lag {max(lags):.2g} s"
            )


def _single(ours: daemon.Daemon, watch: Stopwatch, scale: Scale) -> None:
    lap(ours, ADMIT, scale.of(100_000), 2, 32, watch)


def _packed(ours: daemon.Daemon, watch: Stopwatch, scale: Scale) -> None:
    events = ours.workload.turnover(scale.of(1_000_000))
    requests = iter(calls.packed_requests(events, 256))
    ours.workload.check(events, calls.decide(ours.server.port, requests, watch.lap(len(events))))


def _each(values: Iterable[float], scale: float = 1) -> str:
    return ", ".join(f"{scale * value:.3g}" for value in values)
