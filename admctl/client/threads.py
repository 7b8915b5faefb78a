"""A session for threads, in which a waiting caller does the work itself.

One lock stands in for the event loop: whoever holds it may touch the session, and lets go of it
only to wait. A caller that finds a round under way waits for the next, so concurrent calls still
share batches. A background thread does the rounds that no caller is waiting for.
"""

import socket
import threading
from collections.abc import Coroutine, Generator
from contextlib import suppress
from math import inf
from queue import Empty, SimpleQueue
from time import monotonic
from typing import Any, TypeVar

from admctl.client.link import Route
from admctl.client.session import Session
from admctl.client.sockets import run_blocking, wait_in_thread
from admctl.client.values import Decision

T = TypeVar("T")

_LOOK_AGAIN_SECONDS = 0.05
_REENTERED = "The client was called in the middle of another call by the same thread."


class _Answer:
    __slots__ = ("_error", "_result", "_session", "is_done")

    def __init__(self, session: "ThreadSession") -> None:
        self._session, self.is_done = session, False
        self._error: BaseException | None = None

    def set_result(self, result: Any) -> None:
        self._result, self.is_done = result, True

    def set_exception(self, error: BaseException) -> None:
        self._error, self.is_done = error, True

    def done(self) -> bool:
        return self.is_done

    def __await__(self) -> Generator[Any, None, Any]:
        self._session.wait_for(self)
        if self._error:
            raise self._error
        return self._result
        yield  # never reached, but `await` takes only a generator


class ThreadSession(Session[_Answer]):
    def __init__(self, route: Route, fail_open: bool) -> None:
        super().__init__(route, fail_open, self._wait_unlocked)
        self._lock = threading.RLock()
        self._round_ended = threading.Condition(self._lock)
        self._worker: int | None = None  # the thread that is doing a round
        self._waiters = 0
        self._background: threading.Thread | None = None
        self._background_wakes_at = inf
        self._alarm: SimpleQueue[None] = SimpleQueue()  # unlike an Event, safe in a finalizer

    def run(self, call: Coroutine[Any, Any, T]) -> T:
        """Make any of the session's calls, from any thread."""
        if self.is_inherited:  # and so is the lock, perhaps held
            call.close()
            self.require_usable()
        with self._lock:
            try:
                return run_blocking(call)
            finally:
                if not self._waiters and self.due_at() < self._background_wakes_at:
                    self._wake_background()

    async def close(self) -> None:
        self.closed = True
        if self._worker == threading.get_ident():
            return
        while self._worker and not self._has_nothing_to_say():
            self._await_round()
        if not self._worker:
            self._take_round(self._finish())
        self._alarm.put(None)

    def abandon(self) -> None:
        self.closed = True
        self._alarm.put(None)

    def wait_for(self, answer: _Answer) -> None:
        while not answer.is_done:
            if not self._worker:
                self._take_round(self.work())
            elif self._worker != threading.get_ident():
                self._await_round()
            else:  # as from a signal handler. The call stays queued, for the next round.
                answer.set_result(Decision(self.fail_open, None, True, _REENTERED))

    def _new_answer(self) -> _Answer:
        return _Answer(self)

    def _take_round(self, work: Coroutine[Any, Any, None]) -> None:
        try:
            self._worker = threading.get_ident()
            run_blocking(work)
        finally:
            self._worker = None
            if self._waiters:
                self._round_ended.notify_all()

    def _await_round(self) -> None:
        try:
            self._waiters += 1
            self._round_ended.wait()
        finally:
            self._waiters -= 1

    async def _wait_unlocked(
        self, sock: socket.socket | None, writing: bool, seconds: float
    ) -> bool:
        try:
            self._lock.release()
            return await wait_in_thread(sock, writing, seconds)
        finally:
            self._lock.acquire()

    def _wake_background(self) -> None:
        if self._background:
            self._background_wakes_at = 0.0
            self._alarm.put(None)
        elif not self.closed and (self.link.used_at or self._has_lost_touch):
            self._background = threading.Thread(
                target=self._tend, name="admctl client", daemon=True
            )
            self._background.start()

    def _tend(self) -> None:
        while True:
            with self._lock:
                if self.closed and not self._worker:
                    self._take_round(self._finish())
                    return
                if not self._worker and self.due_at() <= monotonic():
                    self._take_round(self.work())
                earliest = monotonic() + _LOOK_AGAIN_SECONDS * bool(self._worker)
                wakes_at = self._background_wakes_at = max(self.due_at(), earliest)
            with suppress(Empty):
                self._alarm.get(timeout=max(wakes_at - monotonic(), 0))
