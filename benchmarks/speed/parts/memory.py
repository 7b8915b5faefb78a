"""The most memory that the daemon and its learner hold while traffic fills the log."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, wait

from benchmarks.speed import daemon
from benchmarks.speed.figures import Figure
from benchmarks.speed.processes import wait_until
from benchmarks.speed.scale import QUICK, Scale

_LONGEST_LOG = 1 << 22


def measure(scale: Scale) -> Iterator[Figure]:
    _peak_mebibytes(1000, QUICK)  # a process that had to compile its kernels stays larger
    least = _peak_mebibytes(1000, scale)
    yield Figure("1,000 live", least, "MiB")
    # The largest pool has ten million slots, and must not be full.
    for live in map(scale.of, (1_000_000, 9_900_000)):
        peak = _peak_mebibytes(live, scale)
        note = f"{(peak - least) * 2**20 / live:,.0f} more bytes a flow"
        yield Figure(f"{live:,} live", peak, "MiB", at_most=700 * max(live / 1e6, 1), note=note)


def _peak_mebibytes(live: int, scale: Scale) -> float:
    with daemon.loaded(live) as ours, ThreadPoolExecutor() as threads:
        traffic = threads.submit(_fill_log_and_learn, ours, scale.of(_LONGEST_LOG))
        peak = ours.server.mebibytes()
        while not wait([traffic], timeout=0.05).done:
            peak = max(peak, ours.server.mebibytes())
        traffic.result()
        return max(peak, ours.server.mebibytes())


def _fill_log_and_learn(ours: daemon.Daemon, entries: int) -> None:
    ours.send(ours.workload.turnover(entries))
    steps = ours.status().learner.steps

    def has_stepped() -> bool:
        ours.send(ours.workload.turnover(entries // 16))
        return ours.status().learner.steps > steps

    wait_until(has_stepped, "a learner's step on the full log")
