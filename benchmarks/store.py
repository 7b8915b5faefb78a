"""What the store costs, how fast a full pool restarts, and whether memory and speed hold up.

Run from the root of the checkout: python -m benchmarks.store cost | restart | memory | crafted
"""

import tempfile
import time
import tomllib
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from statistics import median

import msgspec
import numpy as np

from admctl.cli import terminal
from admctl.config import Config, PoolConfig
from admctl.core.jit import Array
from admctl.core.request import EVENT_WORDS
from admctl.events import Op, Outcome
from admctl.pool.pool import Pool
from admctl.store.folder import StateFolder
from admctl.store.journal import Journal
from admctl.store.recovery import Recovery
from admctl.v1 import admission_pb2 as pb
from tests.daemon import Daemon
from tests.engine.crafted import admits, patterns, probes
from tests.store.kills import decide

app = terminal.new_app(__doc__)

_LARGE_BATCH = 4096
_MIB = 1 << 20


def config_text(flows: int) -> str:
    return f"""
        [[pool]]
        name = "uplink"
        capacity = {flows + flows // 10}
        class = [{{ name = "gold", reward = 10 }}, {{ name = "bulk", reward = 1 }}]
    """


def pool_config(flows: int) -> PoolConfig:
    return msgspec.convert(tomllib.loads(config_text(flows)), Config).pool()


class Churn:
    """A steady number of flows: one chosen at random leaves, and one never seen before comes."""

    def __init__(self, flows: int) -> None:
        self._live = np.arange(1, flows + 1)
        self._next = flows + 1
        self._random = np.random.default_rng(0)

    def filling(self) -> Iterator[Array]:
        for start in range(0, len(self._live), _LARGE_BATCH):
            yield _events(self._live[start : start + _LARGE_BATCH], Op.ADMIT)

    def batches(self, size: int) -> Iterator[Array]:
        while True:
            places = self._random.choice(len(self._live), min(len(self._live), 2048), False)
            events = np.empty(2 * len(places), EVENT_WORDS)
            events[::2] = _events(self._live[places], Op.RELEASE)
            self._live[places] = np.arange(self._next, self._next + len(places))
            events[1::2] = _events(self._live[places], Op.ADMIT)
            self._next += len(places)
            yield from (events[start : start + size] for start in range(0, len(events), size))


def _events(flows: Array, op: Op) -> Array:
    events = np.zeros(len(flows), EVENT_WORDS)
    events["src_tail"], events["op"], events["class_number"] = flows, op, flows % 2 + 1
    return events


def _now_us() -> int:
    return time.monotonic_ns() // 1000


@contextmanager
def _full_journal(path: Path, churn: Churn, flows: int) -> Iterator[Journal]:
    """It is left as a kill would leave it."""
    with closing(StateFolder(path)) as folder:
        journal = Journal(Recovery(folder, Pool(pool_config(flows))))
        for batch in churn.filling():
            journal.pool.decide(batch, _now_us())
            journal.commit()
        yield journal


def _timed(function: Callable[..., object], *arguments: object) -> int:
    started = time.thread_time_ns()
    function(*arguments)
    return time.thread_time_ns() - started


@app.command()
def cost(events: int = 20_000_000) -> None:
    """CPU time of deciding and of storing, snapshots included, with no transport."""
    rows = []
    for flows in (1000, 1_000_000):
        for size in (1, 256, _LARGE_BATCH):
            count = min(events, 600_000 * size)
            with tempfile.TemporaryDirectory() as path:
                rows.append([f"{flows:,}", f"{size:,}", *_cost(Path(path), flows, size, count)])
    headers = ["Live flows", "Batch", "Decide ns/event", "Store ns/event", "Bytes/event"]
    headers += ["Snapshots", "p99.9 commit ms", "Largest MiB"]
    terminal.show(terminal.table(headers, rows, left=()))


def _cost(path: Path, flows: int, size: int, events: int) -> list[str]:
    churn, deciding, storing, done, largest = Churn(flows), 0, [], 0, 0
    clock_ns = median(_timed(int) for _ in range(1000))
    with _full_journal(path, churn, flows) as journal, closing(journal):
        before, tick_at = journal.health, 0.0
        for batch in churn.batches(size):
            deciding += _timed(journal.pool.decide, batch, _now_us()) - clock_ns
            storing.append(_timed(journal.commit) - clock_ns)
            if time.monotonic() > tick_at:
                storing.append(_timed(journal.maintain))
                tick_at, largest = time.monotonic() + 0.1, max(largest, journal.health.disk_bytes)
            if (done := done + len(batch)) >= events:
                break
        after = journal.health
        assert not after.write_failures and abs(journal.pool.engine.occupancy - flows) <= 1
    return [
        f"{deciding / done:,.0f}",
        f"{sum(storing) / done:,.0f}",
        f"{(after.bytes_written - before.bytes_written) / done:.0f}",
        str(after.snapshots - before.snapshots),
        f"{np.quantile(storing, 0.999) / 1e6:.2f}",
        f"{largest / _MIB:.0f}",
    ]


@app.command()
def restart(flows: int = 1_000_000) -> None:
    """From starting the process to its first answer, with the journal at its longest."""
    rows = []
    for size in (_LARGE_BATCH, 1):
        with tempfile.TemporaryDirectory() as path:
            daemon = Daemon(path, config_text(flows))
            _leave_late_in_a_snapshot(daemon.state_dir, flows, size)
            stored = sum(each.stat().st_size for each in daemon.state_dir.iterdir())
            with Daemon(Path(path, "warm-up"), config_text(1)):
                pass
            started = time.monotonic()
            with daemon:
                assert daemon.stub.Admit(pb.AdmitRequest(flow=pb.Flow(id=1))).admitted
                seconds, peak = time.monotonic() - started, _memory_mib(daemon.process.pid, "VmHWM")
                cpu_seconds = daemon.metric("process_cpu_seconds_total")
                assert daemon.status().occupancy in (flows, flows + 1)
        figures = (f"{stored / _MIB:.0f}", f"{seconds:.2f}", f"{cpu_seconds:.2f}", f"{peak:.0f}")
        rows.append([f"{size:,}", *figures])
    headers = ["Written in batches of", "Journal MiB", "Seconds", "CPU seconds", "Peak MiB"]
    terminal.show(terminal.table(headers, rows, left=()))


def _leave_late_in_a_snapshot(path: Path, flows: int, size: int) -> None:
    """Fill the log, count the batches between two snapshots, and stop just before the next ends."""
    churn = Churn(flows)
    with _full_journal(path, churn, flows) as journal:

        def send(batch: Array) -> None:
            journal.pool.decide(batch, _now_us())
            journal.commit()

        def until_next_snapshot(batches: Iterator[Array]) -> int:
            snapshots, count = journal.health.snapshots, 0
            while journal.health.snapshots == snapshots:
                send(next(batches))
                count += 1
            return count

        large = churn.batches(_LARGE_BATCH)
        while not journal.pool.engine.log.start:
            send(next(large))
        until_next_snapshot(large)
        batches = churn.batches(size)
        for _ in range(until_next_snapshot(batches) * 97 // 100):
            send(next(batches))


def _memory_mib(pid: int, field: str) -> float:
    return int(Path(f"/proc/{pid}/status").read_text().split(f"{field}:")[1].split()[0]) / 1024


@app.command()
def memory(events: int = 100_000_000, flows: int = 100_000) -> None:
    """Resident memory of a daemon and its learner, while ever new flows and owners pass through."""
    churn, rows = Churn(flows), []
    with tempfile.TemporaryDirectory() as path, Daemon(path, config_text(flows)) as daemon:
        for batch in churn.filling():
            decide(daemon, batch)
        batches, done = churn.batches(_LARGE_BATCH), 0
        for tenth in range(1, 11):
            requests = (
                pb.DecideRequest(
                    packed=next(batches).tobytes(), owner=f"gateway {tenth}.{each % 9}"
                )
                for each in range(-(-events // 10 // min(2 * flows, _LARGE_BATCH)))
            )
            done += sum(len(reply.outcomes) for reply in daemon.stub.Decide(requests))
            learner = sum(_memory_mib(pid, "VmRSS") for pid in daemon.children())
            disk = daemon.metric("admctl_state_size_bytes") / _MIB
            sizes = (_memory_mib(daemon.process.pid, "VmRSS"), learner, disk)
            steps = daemon.metric("admctl_learner_steps_total")
            rows.append([f"{done:,}", *(f"{size:.0f}" for size in sizes), f"{steps:.0f}"])
    headers = ["Events", "Daemon MiB", "Learner MiB", "Disk MiB", "Learner steps"]
    terminal.show(terminal.table(headers, rows, left=()))


@app.command()
def crafted(flows: int = 1_000_000) -> None:
    """CPU time to admit and release sets of flows that defeat common hashes."""
    rows = []
    for pattern, fields in patterns(flows).items():
        pool, arrivals = Pool(pool_config(flows)), admits(fields)
        releases = arrivals.copy()
        releases["op"] = Op.RELEASE
        assert (pool.decide(arrivals, 0) == Outcome.ADMITTED).all()
        extra = probes(pool.engine)
        both = np.concatenate([releases, arrivals])
        each_ns = min(_timed(pool.decide, both, 0) for _ in range(3)) / len(both)
        rows.append([pattern, f"{each_ns:.0f}", f"{extra.mean():.3f}", str(extra.max())])
    terminal.show(terminal.table(["Flows", "ns/event", "Mean extra probes", "Most"], rows))


if __name__ == "__main__":
    terminal.run(app)
