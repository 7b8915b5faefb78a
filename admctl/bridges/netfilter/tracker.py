"""Keeps the daemon's count equal to the kernel's open connections. It does no netfilter I/O."""

from collections import Counter, OrderedDict
from collections.abc import AsyncIterable, Callable
from time import monotonic
from typing import NamedTuple

from admctl.bridges.netfilter.rules import Rules
from admctl.client.aio import Answer, LoopSession
from admctl.client.bookings import Terms
from admctl.client.values import Reconciled
from admctl.events import Op

# A packet that is dropped after its verdict leaves no connection, and so no event to release it.
CONFIRM_SECONDS = 3.0


class Connection(NamedTuple):
    """What conntrack says of one connection, in an event or a dump."""

    key: bytes
    mark: int
    is_open: bool


class Tracker:
    def __init__(self, session: LoopSession, rules: Rules) -> None:
        self._session, self._rules = session, rules
        self.counts: Counter[str] = Counter()
        self._deciding: dict[bytes, Answer] = {}
        self._unconfirmed: OrderedDict[bytes, float] = OrderedDict()
        self._fresher_than_dump: set[bytes] | None = None

    def arrive(self, key: bytes, dscp: int, verdict: Callable[[bool], None]) -> None:
        """Decide on a first packet. Any that follow while it waits share its verdict."""
        answer = self._deciding.get(key) or self._ask(key, dscp)
        answer.add_done_callback(lambda _: verdict(self._forwards(answer)))

    def observe(self, connection: Connection) -> None:
        """Apply a conntrack event."""
        key, mark, is_open = connection
        if self._fresher_than_dump is not None:
            self._fresher_than_dump.add(key)
        if key not in self._session.bookings:
            if is_open and (dscp := self._rules.dscp_of(mark)) is not None:
                self._session.send(Op.ADOPT, self._session.restate(key, Terms(dscp)))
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
                    session.restate(key, Terms(dscp))
        finally:
            self._fresher_than_dump = None
        for key in missing - fresher:
            if not self._is_starting(key):
                session.bookings.pop(key, None)
        self.counts["resyncs"] += 1
        return await session.reconcile()

    def _is_starting(self, key: bytes) -> bool:
        return key in self._unconfirmed or key in self._deciding

    def _ask(self, key: bytes, dscp: int) -> Answer:
        session = self._session
        booking = session.bookings.get(key) or session.book(key, Terms(dscp), hold=True)
        was_granted = booking.granted_at is not None

        def settle(answer: Answer) -> None:
            del self._deciding[key]
            forwards = self._forwards(answer)
            self.counts["accepted" if forwards else "dropped"] += 1
            self.counts["fallbacks"] += bool(answer.exception() or answer.result().fallback)
            if not forwards:
                self._unconfirmed.pop(key, None)
                session.withdraw(booking, hold=True, rejected=True)
            elif not was_granted:
                booking.granted_at = self._unconfirmed[key] = monotonic()

        answer = self._deciding[key] = session.send(Op.ADMIT, booking)
        answer.add_done_callback(settle)
        return answer

    def _forwards(self, answer: Answer) -> bool:
        """An error, as when a reload has removed the pool, is as good as no daemon."""
        return self._session.fail_open if answer.exception() else answer.result().admitted
