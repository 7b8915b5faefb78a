"""Who is waiting for which flow, so that each hears when its wait ends.

A single call is simply held until then. A batch is answered at once, with a ticket for each flow
that waits, and the ends come in later responses on the same `Line`.

A caller that has left would never release a slot. So when its line closes, its flows are released,
whether they are still waiting or were admitted without its hearing so.
"""

import asyncio
from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from admctl.core.errors import Unavailable
from admctl.core.jit import Array
from admctl.core.request import RESULT, RESULT_DTYPE
from admctl.engine.engine import Engine
from admctl.events import MICROSECONDS, Outcome

_TICKET_BITS = 0xFFFF_FFFF  # that a result has room for
_ASK_AGAIN = "The pool has closed while the flow was waiting. Ask again."


class Ending(NamedTuple):
    ticket: int
    result: bytes  # a `RESULT` record
    waited_seconds: float
    request: bytes


class Listener(Protocol):
    def hear(self, ending: Ending) -> None: ...

    def give_up(self, error: Exception) -> None:
        """No ending will come."""


class Waits:
    def __init__(self, engine: Engine, release: Callable[[bytes], None]) -> None:
        """`release` is given the request of a flow that nobody wants any more."""
        self._engine, self.release = engine, release
        self._awaited: dict[int, tuple[bytes, list[Listener]]] = {}  # with its request, by ticket
        self._latest: dict[int, Ending] = {}  # a wait may end in the batch that began it
        self._is_closed = False

    def listen(self, ticket: int, request: bytes, listener: Listener) -> None:
        if ending := self._latest.get(ticket):
            listener.hear(ending)
        elif self._is_closed:
            listener.give_up(Unavailable(_ASK_AGAIN))
        else:
            self._awaited.setdefault(ticket, (request, []))[1].append(listener)

    def leave(self, ticket: int, listener: Listener) -> None:
        request, listeners = self._awaited.get(ticket, (b"", []))
        if listener in listeners:
            listeners.remove(listener)
            if not listeners:
                del self._awaited[ticket]
                self.release(request)

    def announce(self) -> None:
        """Tell of the waits that have ended. The slots that they got must be stored first."""
        endings = self._engine.take_endings()
        self._latest = {
            ticket: Ending(ticket, result, waited_us / MICROSECONDS, request)
            for ticket, result, waited_us, request in zip(
                (endings["ticket"] & _TICKET_BITS).tolist(),
                _each_as_bytes(endings["result"]),
                endings["waited_us"].tolist(),
                _each_as_bytes(endings["request"]),
                strict=True,
            )
        }
        for ticket, ending in self._latest.items():
            for listener in self._awaited.pop(ticket, (b"", []))[1]:
                listener.hear(ending)

    def close(self) -> None:
        """Waits are not stored, so their callers must ask whoever decides next."""
        awaited, self._awaited, self._is_closed = self._awaited, {}, True
        for _, listeners in awaited.values():
            for listener in listeners:
                listener.give_up(Unavailable(_ASK_AGAIN))


def _each_as_bytes(records: Array) -> list[bytes]:
    return records.view(f"V{records.itemsize}").tolist()


def ticket_in(result: bytes) -> int:
    return int(RESULT.unpack(result)[4])


class Line:
    """What a caller's waits last no longer than: its gRPC stream, or its HTTP connection."""

    def __init__(self) -> None:
        self.is_closed = False
        self.on_close: set[Callable[[], None]] = set()
        self.mailboxes: dict[Waits, Mailbox] = {}
        self._paused: tuple[asyncio.TimerHandle, Callable[[], None]] | None = None

    def pause(self, seconds: float, go_on: Callable[[], None]) -> None:
        """Call `go_on` after so long, or at the next `wake`."""
        self._paused = asyncio.get_running_loop().call_later(seconds, self.wake), go_on

    @property
    def is_paused(self) -> bool:
        return bool(self._paused)

    def wake(self) -> None:
        if self._paused:
            (timer, go_on), self._paused = self._paused, None
            timer.cancel()
            go_on()

    def close(self) -> None:
        self.is_closed = True
        while self.on_close:
            self.on_close.pop()()
        self.wake()


class Mailbox:
    """The waits that a line's batches began in one pool, and the endings it has yet to be sent."""

    def __init__(self, waits: Waits, line: Line) -> None:
        self.tickets: set[int] = set()
        self.endings: list[Ending] = []
        self._waits, self._line = waits, line
        line.mailboxes[waits] = self

    def expect(self, requests: Array, results: bytes) -> list[int]:
        """Listen for those of a batch's flows that are waiting, and return their tickets."""
        each = np.frombuffer(results, RESULT_DTYPE)
        waiting = np.flatnonzero(each["outcome"] == Outcome.WAITING.value)
        tickets: list[int] = each["occupancy"][waiting].tolist()
        for ticket, request in zip(tickets, _each_as_bytes(requests[waiting]), strict=True):
            if ticket not in self.tickets:
                self.tickets.add(ticket)
                self._waits.listen(ticket, request, self)
        if self._line.is_closed:
            self._abandon()
        else:
            self._line.on_close.add(self._abandon)
        return tickets

    def take(self) -> list[Ending]:
        endings, self.endings = self.endings, []
        return endings

    def hear(self, ending: Ending) -> None:
        self.tickets.discard(ending.ticket)
        self.endings.append(ending)
        self._line.wake()

    def give_up(self, error: Exception) -> None:
        self.tickets.clear()
        self._line.wake()

    def _abandon(self) -> None:
        while self.tickets:
            self._waits.leave(self.tickets.pop(), self)
        for ending in self.take():
            if ending.result[0] == Outcome.ADMITTED:
                self._waits.release(ending.request)
