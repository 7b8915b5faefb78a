"""Keeps the daemon's count equal to the kernel's open connections. It does no netfilter I/O."""

from collections import Counter, OrderedDict
from collections.abc import AsyncIterable, Mapping
from contextlib import suppress
from time import monotonic
from typing import NamedTuple

from admctl.bridges.netfilter.rules import Rules
from admctl.client.aio import LoopSession
from admctl.client.bookings import Terms
from admctl.client.values import Decision, Reconciled
from admctl.core.errors import AdmctlError
from admctl.events import MAX_DSCP, Op

# A packet that is dropped after its verdict leaves no connection, and so no event to release it.
CONFIRM_SECONDS = 3.0

_TERMS = [Terms(dscp) for dscp in range(MAX_DSCP + 1)]


class Connection(NamedTuple):
    """What conntrack says of one connection, in an event or a dump."""

    key: bytes
    mark: int
    is_open: bool


class Tracker:
    def __init__(self, session: LoopSession, rules: Rules) -> None:
        self._session, self._rules = session, rules
        self.counts: Counter[str] = Counter()
        self._deciding: Mapping[bytes, int] = {}
        self._unconfirmed: OrderedDict[bytes, float] = OrderedDict()
        self._fresher_than_dump: set[bytes] | None = None

    async def decide(self, arrivals: Mapping[bytes, int]) -> dict[bytes, Decision]:
        """Decide on new flows, given the DSCP of each key. One call must end before the next."""
        session, admit, bookings = self._session, Op.ADMIT, self._session.bookings
        asked = [
            bookings.get(key) or session.book(key, _TERMS[dscp], True)
            for key, dscp in arrivals.items()
        ]
        new = {booking for booking in asked if booking.granted_at is None}
        answers = [session.send(admit, booking) for booking in asked]
        if not answers:
            return {}
        self._deciding = arrivals
        with suppress(AdmctlError):
            await answers[-1]  # they are answered in order
        self._deciding = {}

        # An error, as when a reload has removed the pool, is as good as no daemon.
        fallback, now = Decision(session.fail_open, None, fallback=True), monotonic()
        decisions = [fallback if each.exception() else each.result() for each in answers]
        counts = self.counts
        for booking, decision in zip(asked, decisions, strict=True):
            if not decision.admitted:
                counts["dropped"] += 1
                self._unconfirmed.pop(booking.identity, None)
                session.withdraw(booking, hold=True)
            elif booking in new:
                counts["accepted"] += 1
                booking.granted_at = self._unconfirmed[booking.identity] = now
            if decision.fallback and booking in new:
                counts["fallbacks"] += 1
        return dict(zip(arrivals, decisions, strict=True))

    def observe(self, connection: Connection) -> None:
        """Apply a conntrack event."""
        key, mark, is_open = connection
        if self._fresher_than_dump is not None:
            self._fresher_than_dump.add(key)
        if key not in self._session.bookings:
            if is_open and (dscp := self._rules.dscp_of(mark)) is not None:
                self._session.send(Op.ADOPT, self._session.restate(key, _TERMS[dscp]))
                self.counts["unchecked"] += 1
        elif is_open:
            self._unconfirmed.pop(key, None)
        elif not self._is_starting(key):  # or the close is of an older connection between the ports
            self._session.release(key)

    def release_unconfirmed(self, now: float) -> None:
        waiting = self._unconfirmed
        while waiting and next(iter(waiting.values())) <= now - CONFIRM_SECONDS:
            key, _ = waiting.popitem(last=False)
            self._session.release(key)
            self.counts["unconfirmed"] += 1

    async def resync(self, table: AsyncIterable[Connection]) -> Reconciled | None:
        """Take a dump for the truth, but for connections that have had an event since it began."""
        session, missing = self._session, set(self._session.bookings)
        fresher = self._fresher_than_dump = set()
        try:
            async for key, mark, is_open in table:
                if not is_open or key in fresher:
                    continue
                missing.discard(key)
                if key in session.bookings:
                    self._unconfirmed.pop(key, None)
                elif (dscp := self._rules.dscp_of(mark)) is not None:
                    session.restate(key, _TERMS[dscp])
        finally:
            self._fresher_than_dump = None
        for key in missing - fresher:
            if not self._is_starting(key):
                session.bookings.pop(key, None)
        self.counts["resyncs"] += 1
        return await session.reconcile()

    def _is_starting(self, key: bytes) -> bool:
        return key in self._unconfirmed or key in self._deciding
