"""The calls whose flows are waiting for slots. There is no I/O here.

The daemon answers such a call with a ticket, and the call leaves the queue, so it holds up no
other. It is settled when a later response ends that ticket, or else it is asked again, for the time
that it has left. A call whose flow has been released is never asked again, since it would then
overtake the release.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import chain
from math import inf
from time import monotonic

from admctl.client.bookings import Booking
from admctl.client.ledger import A, Call, Ledger
from admctl.client.values import Decision
from admctl.core.errors import AdmctlError
from admctl.events import Op, Outcome

_RELEASED = Decision(False, Outcome.RELEASED)
_DAEMON_IS_LATE_SECONDS = 1.0  # after a deadline that it should have kept


@dataclass(slots=True)
class Wait:
    """One flow's wait. The daemon keeps only the deadline of the call that began it."""

    first: Call
    calls: list[Call] = field(default_factory=list)

    def overdue_at(self, call: Call) -> float:
        return call.deadline + _DAEMON_IS_LATE_SECONDS * (call is self.first)


class WaitingLedger(Ledger[A]):
    def __init__(self, fail_open: bool) -> None:
        super().__init__(fail_open)
        self._waits: dict[int, Wait] = {}  # by ticket
        self._cut_short: set[Booking] = set()  # flows whose waits the latest batch may have ended
        self._lost: list[Call] = []  # whose waits the daemon no longer has
        self._overdue_at = inf  # no call is overdue before this

    def _waiting_calls(self) -> Iterator[Call]:
        return chain(self._lost, *(wait.calls for wait in self._waits.values()))

    def _pending_calls(self) -> Iterator[Call]:
        return chain(self._waiting_calls(), self._queue)

    def _is_wanted(self, call: Call) -> bool:
        return self.bookings.get(call.booking.identity) is call.booking

    def _waits_for(self, calls: list[Call], now: float) -> list[float]:
        """The time that each of a batch's calls has left. Asking with none ends a flow's wait."""
        self._cut_short = {c.booking for c in calls if c.deadline <= now and c.op is not Op.RENEW}
        return [max(call.deadline - now, 0) for call in calls]

    def _begin_wait(self, call: Call, ticket: int) -> None:
        call.has_waited, booking = True, call.booking
        wait = self._waits.setdefault(ticket, Wait(call))
        wait.calls.append(call)
        self._overdue_at = min(self._overdue_at, wait.overdue_at(call))
        if not booking.holders:
            booking.granted_at = None  # or it could lapse while it waits

    def _end_wait(self, ticket: int, decision: Decision) -> None:
        """One caller's short time must not end another's longer wait for the same flow."""
        if not (wait := self._waits.pop(ticket, None)):
            return
        now, first = monotonic(), wait.first
        is_early = not decision.admitted and (
            first.booking in self._cut_short or first.deadline <= now
        )
        for call in wait.calls:
            if is_early and now < call.deadline and self._is_wanted(call):
                self._queue.append(call)
            else:
                self._settle(call, decision, now)

    def _ask_for_overdue(self) -> None:
        """Nor may a longer wait keep a caller past its time. It has none left, so is decided."""
        if (now := monotonic()) < self._overdue_at:
            return
        self._overdue_at = inf
        for wait in self._waits.values():
            for call in list(filter(self._is_wanted, wait.calls)):
                if wait.overdue_at(call) <= now:
                    wait.calls.remove(call)
                    self._queue.append(call)
                else:
                    self._overdue_at = min(self._overdue_at, wait.overdue_at(call))

    def _after_waiting(self, call: Call, decision: Decision) -> Decision:
        if decision.admitted and not self._is_wanted(call):
            decision = _RELEASED
        return replace(decision, waited_seconds=monotonic() - call.made_at)

    def _release_waiting(self) -> bool:
        """True if any flow was waiting."""
        flows = {call.booking.identity for call in self._waiting_calls() if self._is_wanted(call)}
        for identity in flows:
            self.release(identity)
        return bool(flows)

    # Waits are not stored, so they end with their connection

    def _lose_waits(self) -> None:
        self._lost = list(self._waiting_calls())
        self._waits, self._overdue_at = {}, inf

    def _ask_again(self) -> None:
        """Oldest first, and ahead of newer calls. No batch may be in flight."""
        lost, self._lost = sorted(self._lost, key=lambda call: call.made_at), []
        for call in reversed(lost):
            if self._is_wanted(call):
                self._queue.appendleft(call)
            else:
                self._settle(call, _RELEASED, monotonic())

    def _fall_back_all(self, problem: AdmctlError, may_wait_on: bool) -> None:
        """If `may_wait_on`, waiting flows that have time left are kept for `_ask_again`."""
        self._lose_waits()
        calls, self._lost, now = [*self._lost, *self._queue], [], monotonic()
        self._queue.clear()
        for call in calls:
            if may_wait_on and call.has_waited and now < call.deadline and self._is_wanted(call):
                self._lost.append(call)
            else:
                self._fall_back(call, problem)
