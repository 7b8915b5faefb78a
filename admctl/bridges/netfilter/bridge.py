"""The bridge's main loop, which connects the NFQUEUEs and conntrack to the daemon."""

import asyncio
import errno
import gc
import signal
from contextlib import suppress
from time import monotonic

from admctl.bridges.netfilter import checks, conntrack
from admctl.bridges.netfilter.queues import Queues
from admctl.bridges.netfilter.rules import Rules
from admctl.bridges.netfilter.shedder import Shedder
from admctl.bridges.netfilter.tracker import Tracker
from admctl.client.aio import LoopSession
from admctl.client.ledger import RENEWALS_PER_LEASE
from admctl.client.link import Route
from admctl.core.errors import AdmctlError, BadRequest
from admctl.server import logs
from admctl.v1.admission_pb2 import GetStatusResponse

_OBJECTS_PER_COLLECTION = 20_000  # more than a batch allocates, so none of its objects is scanned
_TICK_SECONDS = 0.25
_SECONDS_BETWEEN_SWEEPS = 1.0
_SECONDS_BETWEEN_RESYNCS = 60.0
_DUTY_CYCLE = 0.01  # the share of time that sweeps, or resyncs, may take on a large table
_SECONDS_BETWEEN_WARNINGS = 5.0
_OVERRUN_CONNECTIONS = 256  # that passed without a decision
_UNDECIDED = {
    "fallbacks": "Connections were passed or dropped without the daemon's decision.",
    "unchecked": "Connections passed unchecked: the bridge or the daemon had stalled, another rule "
    "took their first packets, or they are older than the rules.",
    "shed": "The kernel dropped first packets without asking: they were part of a flood that the "
    "daemon is refusing, or their class's queue was full.",
}


class Bridge:
    def __init__(self, route: Route, rules: Rules) -> None:
        self._rules = rules
        self.session = LoopSession(route, rules.fail_open)
        self.tracker = Tracker(self.session, rules)
        self._queues = Queues(rules)
        self._shedder = Shedder(self.session, rules, self._queues, self.tracker.counts)
        self._resync_due = False
        self._capacity_checked = self._undecided_checked = 0
        self._resync_began = self._resync_seconds = 0.0

    async def run(self) -> None:
        """Guard new connections until SIGTERM or SIGINT. Live ones stay counted for a lease."""
        gc.set_threshold(_OBJECTS_PER_COLLECTION)
        loop, task = asyncio.get_running_loop(), asyncio.create_task(self._guard())
        for stop in (signal.SIGTERM, signal.SIGINT):
            loop.add_signal_handler(stop, task.cancel)
        loop.add_signal_handler(signal.SIGHUP, self._check_again)
        with suppress(asyncio.CancelledError):
            await task

    def _check_again(self) -> None:
        def check() -> None:
            try:
                checks.check_kernel()
                checks.check_firewall(self._rules)
            except AdmctlError as error:
                logs.warning("rules_wrong", str(error))

        self._resync_due, self._capacity_checked = True, 0
        asyncio.get_running_loop().run_in_executor(None, check)

    async def _guard(self) -> None:
        self._subscribe()
        try:
            await self._shedder.start()  # first, or a flood would pass while the table is read
            async with asyncio.TaskGroup() as tasks:
                for work in (
                    self._keep_deciding,
                    self._shedder.keep_updating_kernel,
                    self._shedder.keep_polling_daemon,
                    self._keep_resyncing,
                    self._keep_sweeping,
                    self._keep_warning,
                ):
                    tasks.create_task(work())
        except* AdmctlError as errors:
            raise errors.exceptions[0] from None
        finally:
            self._shedder.stop()
            self._queues.close()
            self._unsubscribe()
            await self.session.close()

    async def _keep_deciding(self) -> None:
        """Ask the daemon about each batch. Packets of one flow in it share a verdict."""
        while True:
            batch = await self._queues.next_batch()
            arrivals = dict([flow for packets in batch.values() for _, flow in packets])
            decisions = await self.tracker.decide(arrivals)
            for position, packets in batch.items():
                verdicts = [(id_, decisions[key].admitted) for id_, (key, _) in packets]
                self._queues.each[position].answer(verdicts)
                self._shedder.note(position, [(key, decisions[key]) for _, (key, _) in packets])

    def _subscribe(self) -> None:
        self._events = conntrack.subscribe()
        asyncio.get_running_loop().add_reader(self._events.fileno(), self._read_events)

    def _unsubscribe(self) -> None:
        asyncio.get_running_loop().remove_reader(self._events.fileno())
        self._events.close()

    def _read_events(self) -> None:
        try:
            for connection in conntrack.receive(self._events):
                self.tracker.observe(connection)
        except OSError as error:
            if error.errno != errno.ENOBUFS:
                raise
            # Drop the buffered events: they predate the lost ones, and would contradict the dump.
            self._unsubscribe()
            self._subscribe()
            self._resync_due = True
            self.tracker.counts["overruns"] += 1
            logs.warning("events_lost", "The kernel dropped conntrack events. Reading its table.")

    async def _resync(self) -> None:
        self._resync_due, self._resync_began = False, monotonic()
        result = await self.tracker.resync(conntrack.dump())
        self._resync_seconds = monotonic() - self._resync_began
        if result and any(result):
            logs.info("reconciled", "Corrected the daemon's count.", **result._asdict())
        if result is not None:
            self.tracker.counts["found"] += result.adopted
            with suppress(AdmctlError):  # the session logs an outage
                await self._check_pool(await self.session.status())

    async def _check_pool(self, pool: GetStatusResponse) -> None:
        if pool.capacity != self._capacity_checked:
            self._capacity_checked = pool.capacity
            checks.check_capacity(pool)
        was_overrun, self._undecided_checked = self._was_overrun(), self._undecided()
        if was_overrun and pool.occupancy > pool.capacity and not pool.shadow:
            # A flood that passed unchecked would keep every class out until it timed out.
            evicted = await conntrack.evict_unanswered(self._rules.guarded_bit)
            sentence = "The pool was overrun, so connections that had no reply must ask again."
            logs.warning("evicted", sentence, connections=evicted)

    def _undecided(self) -> int:
        return sum(self.tracker.counts[each] for each in ("unchecked", "fallbacks", "found"))

    def _was_overrun(self) -> bool:
        return self._undecided() - self._undecided_checked >= _OVERRUN_CONNECTIONS

    def _seconds_between_resyncs(self) -> float:
        """More often than leases need, if cheap: earlier connections send no conntrack events."""
        cheap_seconds = max(self._resync_seconds / _DUTY_CYCLE, _SECONDS_BETWEEN_RESYNCS)
        return min(self.session.link.lease_seconds / RENEWALS_PER_LEASE, cheap_seconds)

    async def _keep_resyncing(self) -> None:
        await self._resync()
        if isinstance(self.session.problem, BadRequest):
            raise self.session.problem
        logs.info("guarding", "Guarding new connections.", queue=self._rules.queue)
        while True:
            period_seconds = self._seconds_between_resyncs()
            await asyncio.sleep(min(_TICK_SECONDS, period_seconds))
            self._resync_due |= self._was_overrun() and not self.session.problem
            if self._resync_due or monotonic() - self._resync_began >= period_seconds:
                await self._resync()
            self.tracker.release_unconfirmed(monotonic())

    async def _keep_sweeping(self) -> None:
        """Free the slots of timed-out UDP flows, which the kernel is slow to collect."""
        while True:
            began = monotonic()
            await conntrack.end_expired()
            await asyncio.sleep(max((monotonic() - began) / _DUTY_CYCLE, _SECONDS_BETWEEN_SWEEPS))

    async def _keep_warning(self) -> None:
        """Log how many connections went without a decision since the last warning."""
        counts, said = self.tracker.counts, dict.fromkeys(_UNDECIDED, 0)
        while True:
            await asyncio.sleep(_SECONDS_BETWEEN_WARNINGS)
            for name, sentence in _UNDECIDED.items():
                if more := counts[name] - said[name]:
                    logs.warning(name, sentence, connections=more)
                    said[name] = counts[name]
