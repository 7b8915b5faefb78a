"""A thread's claim to a slot, which is given up wherever a signal handler's exception lands.

Python runs a handler as a function begins, after C code returns, and as a loop goes round: never
between plain assignments, nor as a Python function returns. So each step here is done whole or not
at all, and giving up a claim may be repeated.
"""

import weakref
from collections.abc import Callable
from functools import partial

from admctl.client.bookings import Booking, Terms
from admctl.client.threads import Answer, ThreadSession
from admctl.client.values import Decision
from admctl.events import Op


class Claim:
    def __init__(
        self,
        session: ThreadSession,
        op: Op,
        identity: bytes,
        terms: Terms,
        hold: bool,
        wait_seconds: float,
    ) -> None:
        self._session, self._wait_seconds = session, wait_seconds
        self._op, self._identity, self._terms, self._hold = op, identity, terms, hold
        self._booking: Booking | None = None
        self._is_counted = False  # among the booking's callers

    def make(self) -> Decision:
        try:
            decision = self._session.ask(self._join)
            if not decision.admitted and self._op is Op.ADMIT:
                self._session.ask(self._leave)
            return decision
        except BaseException:  # the slot may have been granted
            self._session.defer(self._leave)
            self._session.wake()
            raise

    def give_up(self) -> None:
        try:
            self._session.ask(self._leave)
        except BaseException:
            self._session.defer(self._leave)
            self._session.wake()
            raise

    def last_no_longer_than(self, watched: object) -> None:
        """The callback is C code, since an exception in a finalizer would be swallowed."""
        callback = partial(self._session.defer, self._leave)
        self._session.watches[self] = weakref.ref(watched, callback)

    def _join(self) -> Answer:
        self._booking = self._session.book(self._identity, self._terms, self._hold)
        self._is_counted = True
        return self._session.send(self._op, self._booking, self._terms, self._wait_seconds)

    def _leave(self) -> Answer | None:
        session, booking, released = self._session, self._booking, None
        if booking:
            if self._is_counted:  # not by `withdraw`, which could be interrupted as it begins
                self._is_counted = False
                booking.callers -= 1
                booking.holders -= self._hold
            session.reopen()
            released = session.end_if_unwanted(booking)
        session.watches.pop(self, None)
        return released


class _WatchedExit:
    """An interrupt can stop `__exit__` before its first line, and the traceback keeps the block.

    So each `with` statement gets an exit function of its own, which dies when the statement ends.
    """

    def __get__(self, block: "Block | None", _: type) -> Callable[..., None]:
        if block is None:  # as `ExitStack` looks it up
            return Block.end
        end = partial(block.end)
        block.exit_function = weakref.ref(end)
        return end


class Block:
    """What `Client.flow` gives."""

    def __init__(self, new_claim: Callable[[], Claim]) -> None:
        self.exit_function: Callable[[], object] = lambda: None
        self._new_claim = new_claim
        self._claim: Claim | None = None

    def __enter__(self) -> Decision:
        if self._claim:
            raise RuntimeError("Each `with` needs its own call of `flow`.")
        self._claim = self._new_claim()
        self._claim.last_no_longer_than(self.exit_function() or self)
        self._decision = self._claim.make()
        return self._decision

    def end(self, *_: object) -> None:
        if self._claim and self._decision.admitted:
            self._claim.give_up()

    __exit__ = _WatchedExit()
