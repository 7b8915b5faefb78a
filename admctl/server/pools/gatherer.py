"""The one way in to a pool's engine, for every front.

Whatever is asked in one turn of the event loop is decided together at the end of it: one kernel
call and one journal write, and then the replies. There is no timer, so a call that comes alone
waits for nothing, and the busier the daemon is, the less each call costs.

A caller that has given up would never release a slot, so its admissions are left out. Its other
requests still count. For flows that wait, see `waits`.

A posted release has no caller waiting. It joins the front of the next turn, which it thus costs
almost nothing, or has a turn of its own within a few milliseconds.
"""

import asyncio
from collections.abc import Callable
from time import monotonic
from typing import Any, NoReturn, Protocol

import numpy as np

from admctl.core.errors import BadRequest
from admctl.core.jit import Array
from admctl.core.request import LEASED, REQUEST_DTYPE, RESULT, with_owner
from admctl.events import Op
from admctl.net.framing import DEADLINE_PASSED, Code, Refusal
from admctl.pool.pool import Pool
from admctl.server.connection import Connection
from admctl.server.maxima import MAX_BATCH_EVENTS
from admctl.server.pools.notices import Notices
from admctl.server.pools.waits import Line

Answer = Callable[[Pool, bytes], bytes]
"""Makes a call's response from the `RESULT` records of its requests."""

DEFERRED = b""
"""The response to a posted release. A stream may hold it back, to go with its next one."""

_POSTED_SECONDS = 0.002
_FAULT = 2  # its place in a result
_STALL_SECONDS = 0.01
_MOST_HELD_BACK = 1024  # calls, while hang-ups are read


class Call(Protocol):
    """A caller that waits for exactly one `reply` or `refuse`. Neither may raise."""

    @property
    def is_abandoned(self) -> bool:
        """True once the caller has cancelled, hung up or run out of time."""

    @property
    def line(self) -> Line: ...

    def reply(self, response: bytes) -> None: ...

    def refuse(self, error: Exception) -> None: ...


class FrontCall(Call, Protocol):
    """A call as it comes from a front."""

    @property
    def connection(self) -> Connection: ...


class AwaitedCall:
    """A call for a coroutine, which awaits the `response`."""

    def __init__(self, line: Line | None = None, connection: Connection | None = None) -> None:
        self.line, self.connection = line or Line(), connection or Connection()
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
        self._call, self.is_abandoned = call, call.is_abandoned

    @property
    def line(self) -> Line:
        return self._call.line

    def reply(self, response: bytes) -> None:
        asyncio.get_running_loop().call_soon(self._call.reply, response)

    def refuse(self, error: Exception) -> None:
        self._call.refuse(error)


class Gatherer:
    def __init__(self, pool: Pool, decide: Callable[[Array], bytes], timed: bool) -> None:
        """`decide` turns requests into results, and stores what changed.

        If `timed`, the requests' own times count.
        """
        self.calls = 0
        self.notices = Notices(pool.engine)
        self._pool, self._decide, self._timed = pool, decide, timed
        self._requests: list[Any] = []  # by call: one as bytes, or an array of them
        self._gathered: list[tuple[Call, Answer, int]] = []  # with the length of its results
        self._admitting: list[int] = []  # the places in `_gathered` of those that may take slots
        self._unwanted: list[bytes] = []  # the requests of flows whose callers have left
        self._posted: list[bytes] = []
        self._awaits_turn = False  # a timer is set for those
        self._batched = 0  # requests that came in batches
        self._turn_ended_at = 0.0

    def add(
        self,
        request: bytes,
        answer: Answer,
        call: Call,
        owner: str = "",
        needs_caller: bool = False,
        hold: int = LEASED,
    ) -> None:
        """Have one request decided. If it is malformed, its call alone is refused.

        An admission that `needs_caller` is left out if its call is abandoned, as a batch's are.
        """
        if owner:
            request = with_owner(request, self._pool.engine.owner_id(owner), hold)
        if not self._gathered:
            asyncio.get_running_loop().call_soon(self._end_turn)
        if needs_caller:
            self._admitting.append(len(self._gathered))
        self._requests.append(request)
        self._gathered.append((call, answer, RESULT.size))

    def add_batch(self, requests: Array, answer: Answer, call: Call, owner: str = "") -> None:
        """Have many decided, in order. If any is malformed, this raises and none is."""
        if self._batched + len(requests) > MAX_BATCH_EVENTS:
            self.flush()  # so that a turn's memory is bounded
        self._pool.engine.accept(requests, owner, self._timed)
        if not self._gathered:
            asyncio.get_running_loop().call_soon(self._end_turn)
        self._admitting.append(len(self._gathered))
        self._batched += len(requests)
        self._requests.append(requests)
        self._gathered.append((call, answer, len(requests) * RESULT.size))

    def release_first(self, request: bytes) -> None:
        """Release this request's flow ahead of all else in the turn, which might give it a slot."""
        if not (self._gathered or self._unwanted):
            asyncio.get_running_loop().call_soon(self._end_turn)
        self._unwanted.append(request)

    def post(self, release: bytes, owner: str) -> None:
        engine = self._pool.engine
        self._posted.append(with_owner(release, engine.owner_id(owner)))
        if engine.waiting_flows:
            asyncio.get_running_loop().call_soon(self._end_turn)
        elif not self._awaits_turn:
            self._await_turn()

    def flush_posted(self) -> None:
        """Do this before reading the pool's state."""
        if self._posted:
            self.flush()

    def _await_turn(self) -> None:
        self._awaits_turn = True
        asyncio.get_running_loop().call_later(_POSTED_SECONDS, self._flush_if_idle, self.calls)

    def _flush_if_idle(self, calls_before: int) -> None:
        self._awaits_turn = False
        if self._posted and self.calls == calls_before:
            self._end_turn()
        elif self._posted:
            self._await_turn()

    async def decide(self, requests: Array, owner: str = "") -> bytes:
        """As `add_batch`, for a coroutine. Gives the outcomes, a byte each."""
        call = AwaitedCall()
        self.add_batch(requests, lambda _, results: outcomes(results), call, owner)
        return await call.response

    def flush(self) -> None:
        """Decide, store and answer what is gathered. Do this before the pool's classes change."""
        while self._unwanted:
            releases = np.frombuffer(bytearray().join(self._unwanted), REQUEST_DTYPE)
            releases["op"], self._unwanted = Op.RELEASE, []
            self._decide(releases)
        gathered, posted, pool = self._gathered, self._posted, self._pool
        if not (gathered or posted):
            return
        for place in self._admitting:
            if gathered[place][0].is_abandoned:
                self._leave_out_admissions(place)
        self._admitting = []
        parts: list[Any] = posted + self._requests
        is_lone = self._batched and len(parts) == 1  # spare it a copy
        requests = parts[0] if is_lone else np.frombuffer(b"".join(parts), REQUEST_DTYPE)
        self._requests, self._gathered, self._posted, self._batched = [], [], [], 0
        self.calls += len(parts)
        try:
            pool.engine.forget_idle_owners()  # their requests are about to be applied
            results = self._decide(requests)
        except Exception as error:
            for call, _, _ in gathered:
                call.refuse(error)
            return
        if self.notices.record(requests, results):
            # Once a caller has its answer the daemon may die, so the notices must leave first.
            gathered = [(_NextTurnCall(call), answer, length) for call, answer, length in gathered]
        end = len(posted) * RESULT.size
        for call, answer, length in gathered:
            start, end = end, end + length
            try:
                if length and results[start + _FAULT]:
                    request, fault = requests[start // RESULT.size], results[start + _FAULT]
                    raise BadRequest(f"The request {pool.engine.fault_text(request, fault)}.")
                response = answer(pool, results[start:end])
            except Exception as error:
                call.refuse(error)
            else:
                call.reply(response)

    def _end_turn(self, held_back: int = 0) -> None:
        """Flush. If calls may be stale, first give the loop a turn to see who has hung up.

        They may be after a stall, or on a connection that has been waiting to be accepted.
        """
        last, self._turn_ended_at = self._turn_ended_at, monotonic()
        is_stale = self._turn_ended_at - last > _STALL_SECONDS or Connection.first_call_at > last
        calls = len(self._gathered)
        if (is_stale or held_back) and held_back < calls < _MOST_HELD_BACK:
            asyncio.get_running_loop().call_soon(self._end_turn, calls)
        else:
            self.flush()

    def _leave_out_admissions(self, place: int) -> None:
        requests = np.frombuffer(self._requests[place], REQUEST_DTYPE)
        self._requests[place] = kept = requests[requests["op"] != Op.ADMIT]
        self._gathered[place] = self._gathered[place][0], _too_late, len(kept) * RESULT.size


def _too_late(*_: object) -> NoReturn:
    raise Refusal(Code.DEADLINE_EXCEEDED, DEADLINE_PASSED)


def outcomes(results: bytes) -> bytes:
    return results[:: RESULT.size]
