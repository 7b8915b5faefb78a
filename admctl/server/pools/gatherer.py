"""The one way in to a pool's engine, for every front.

Whatever is asked in one turn of the event loop is decided together at the end of it: one kernel
call and one journal write, and then the replies. There is no timer, so a call that comes alone
waits for nothing, and the busier the daemon is, the less each call costs.

A caller that has given up would never release a slot, so its admissions are left out. Its other
events still count.
"""

import asyncio
from collections.abc import Callable
from time import monotonic
from typing import NoReturn, Protocol

import numpy as np

from admctl.core.errors import BadRequest
from admctl.engine.engine import as_events, pack_details
from admctl.engine.records import DETAIL_DTYPE
from admctl.events import DETAIL, EVENT, RESULT, Op
from admctl.net.framing import DEADLINE_PASSED, Code, Refusal
from admctl.pool.pool import Pool
from admctl.server.maxima import MAX_BATCH_EVENTS
from admctl.server.pools.notices import Notices

Answer = Callable[[Pool, bytes], bytes]
"""Makes a call's response from the `RESULT` records of its events."""

_NO_DETAIL = DETAIL.pack(0, 0, 0)
_FAULT = 2  # its place in a result
_STALL_SECONDS = 0.01
_BACKLOG_SECONDS = 0.25  # after a stall, since new connections are taken a few in each turn
_MOST_HELD_BACK = 1024  # calls, meanwhile


class Call(Protocol):
    """Someone who waits for a response, and is told exactly one of these. Neither may raise.

    It may also have an attribute `is_abandoned`, which is true once the caller has cancelled, hung
    up or run out of time.
    """

    def reply(self, response: bytes) -> None: ...

    def refuse(self, error: Exception) -> None: ...


class AwaitedCall:
    """A call for a coroutine, which awaits the `response`."""

    def __init__(self) -> None:
        self.response: asyncio.Future[bytes] = asyncio.get_running_loop().create_future()

    @property
    def is_abandoned(self) -> bool:
        return self.response.cancelled()

    def reply(self, response: bytes) -> None:
        if not self.response.cancelled():
            self.response.set_result(response)

    def refuse(self, error: Exception) -> None:
        if not self.response.cancelled():
            self.response.set_exception(error)


class _NextTurnCall:
    def __init__(self, call: Call) -> None:
        self._call = call

    def reply(self, response: bytes) -> None:
        asyncio.get_running_loop().call_soon(self._call.reply, response)

    def refuse(self, error: Exception) -> None:
        self._call.refuse(error)


class Gatherer:
    def __init__(self, pool: Pool, decide: Callable[[bytes, bytes], bytes], timed: bool) -> None:
        """`decide` turns events and their details into results, and stores what changed.

        If `timed`, the events' own times count.
        """
        self.calls = 0
        self.notices = Notices(pool.engine.owners)
        self._pool, self._decide, self._timed = pool, decide, timed
        self._events: list[bytes] = []
        self._details: list[bytes] = []
        self._waiting: list[tuple[Call, Answer, int]] = []  # with the length of its results
        self._admitting: list[int] = []  # the places in `_waiting` of those that may take slots
        self._batched_events = 0
        self._turn_ended_at = self._stalled_at = 0.0

    def add(
        self,
        event: bytes,
        answer: Answer,
        call: Call,
        owner: str = "",
        size: int = 0,
        tenant: int = 0,
        needs_caller: bool = False,
    ) -> None:
        """Have one event record decided. If it is malformed, its call alone is refused.

        An admission that `needs_caller` is left out if its call is abandoned, as a batch's are.
        """
        detail = _NO_DETAIL
        if owner or size or tenant:
            detail = DETAIL.pack(tenant, size, self._pool.engine.owner_id(owner))
        if not self._waiting:
            asyncio.get_running_loop().call_soon(self._end_turn)
        if needs_caller:
            self._admitting.append(len(self._waiting))
        self._events.append(event)
        self._details.append(detail)
        self._waiting.append((call, answer, RESULT.size))

    def add_batch(
        self,
        packed: bytes,
        answer: Answer,
        call: Call,
        owner: str = "",
        sizes: bytes = b"",
        tenants: bytes = b"",
    ) -> None:
        """Have many decided, in order. If any is malformed, this raises and none is."""
        count = len(packed) // EVENT.size
        if self._batched_events + count > MAX_BATCH_EVENTS:
            self.flush()  # so that a turn's memory is bounded
        engine = self._pool.engine
        engine.check(as_events(packed), self._timed)
        details = pack_details(count, engine.owner_id(owner), sizes, tenants)
        if not (sizes or tenants):
            details *= count
        if not self._waiting:
            asyncio.get_running_loop().call_soon(self._end_turn)
        self._admitting.append(len(self._waiting))
        self._batched_events += count
        self._events.append(packed)
        self._details.append(details)
        self._waiting.append((call, answer, count * RESULT.size))

    async def decide(
        self, packed: bytes, owner: str = "", sizes: bytes = b"", tenants: bytes = b""
    ) -> bytes:
        """As `add_batch`, for a coroutine. Gives the outcomes, a byte each."""
        call = AwaitedCall()
        self.add_batch(packed, lambda _, results: outcomes(results), call, owner, sizes, tenants)
        return await call.response

    def flush(self) -> None:
        """Decide, store and answer all that waits. Do this before the pool's classes change."""
        waiting, pool = self._waiting, self._pool
        if not waiting:
            return
        for place in self._admitting:
            if getattr(waiting[place][0], "is_abandoned", False):
                self._leave_out_admissions(place)
        self._admitting = []
        events, details = b"".join(self._events), b"".join(self._details)
        self._events, self._details, self._waiting, self._batched_events = [], [], [], 0
        self.calls += len(waiting)
        try:
            results = self._decide(events, details)
        except Exception as error:
            for call, _, _ in waiting:
                call.refuse(error)
            return
        if self.notices.record(events, details, results):
            # Once a caller has its answer the daemon may die, so the notices must leave first.
            waiting = [(_NextTurnCall(call), answer, length) for call, answer, length in waiting]
        end = 0
        for call, answer, length in waiting:
            start, end = end, end + length
            try:
                if length and results[start + _FAULT]:
                    at = start // RESULT.size * EVENT.size
                    fault = pool.engine.fault_text(
                        events[at : at + EVENT.size], results[start + _FAULT]
                    )
                    raise BadRequest(f"The request {fault}.")
                response = answer(pool, results[start:end])
            except Exception as error:
                call.refuse(error)
            else:
                call.reply(response)

    def _end_turn(self, held_back: int = 0) -> None:
        """After a stall, callers may have hung up, which takes the loop one more turn to read."""
        now = monotonic()
        if now - self._turn_ended_at > _STALL_SECONDS:
            self._stalled_at = now
        self._turn_ended_at = now
        calls = len(self._waiting)
        if now - self._stalled_at < _BACKLOG_SECONDS and held_back < calls < _MOST_HELD_BACK:
            asyncio.get_running_loop().call_soon(self._end_turn, calls)
        else:
            self.flush()

    def _leave_out_admissions(self, place: int) -> None:
        events = as_events(self._events[place])
        kept = events["op"] != Op.ADMIT
        self._events[place] = events[kept].tobytes()
        self._details[place] = np.frombuffer(self._details[place], DETAIL_DTYPE)[kept].tobytes()
        self._waiting[place] = self._waiting[place][0], _too_late, int(kept.sum()) * RESULT.size


def _too_late(*_: object) -> NoReturn:
    raise Refusal(Code.DEADLINE_EXCEEDED, DEADLINE_PASSED)


def outcomes(results: bytes) -> bytes:
    return results[:: RESULT.size]
