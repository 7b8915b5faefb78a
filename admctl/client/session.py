"""The client's logic: it remembers its flows, batches calls, renews, reconnects and reconciles.

A round of `work` sends whatever has queued and waits for the answer, so batches grow with the load
and need no timer. A call changes `claims` at the moment it joins the queue. The daemon therefore
sees events in the order in which the claims changed: a renewal can never overtake a release, and a
cancelled admission is undone by a release queued behind it.

Any gateway may release a flow, so a flow that the daemon does not know is either lost or over. The
daemon's notices tell which, and are always heeded before a flow is restored.
"""

import logging
import os
import random
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Generator, Iterable, Sequence
from itertools import islice, takewhile
from time import monotonic
from typing import Any, Generic, Protocol, TypeVar

from admctl.client.channel import NoAnswer, Silent
from admctl.client.claims import Claim, Terms
from admctl.client.link import MOST_PER_BATCH, Link, Notice, Route
from admctl.client.sockets import Timeout, Wait
from admctl.client.values import Decision, Reconciled, Unreachable
from admctl.config.names import hint
from admctl.errors import AdmctlError, BadRequest, LimitExceeded
from admctl.events import FORWARDED, Cause, Op, Outcome
from admctl.v1.admission_pb2 import GetStatusResponse

RENEWALS_PER_LEASE = 3

# An idle client sends an empty batch this often, to notice a restart or a shorter lease.
_HEARTBEAT_SECONDS = 1.0
_LONGEST_HANDOVER_SECONDS = 3.0  # with nothing listening for longer, the daemon is simply down
_LONGEST_SILENCE_SECONDS = 2.0  # before looking for another leader, if there may be one
_CONNECTIONS_PER_ROUND = 8
_FIRST_PAUSE_SECONDS = 0.002
_RETRY_SECONDS = 0.25
_RENEWALS_PER_BATCH = 1024
_MOST_LATE_RELEASES = 1 << 16
_DECISIONS = {
    int(outcome): [Decision(outcome in FORWARDED, outcome, cause=cause) for cause in Cause]
    for outcome in Outcome
}
_ADMIT, _RELEASE, _RENEW, _ADOPT = Op  # an enum's attributes are slow to look up

_log = logging.getLogger("admctl.client")


class Future(Protocol):
    """As much of `asyncio.Future` as a session needs."""

    def set_result(self, result: Any, /) -> None: ...

    def set_exception(self, error: BaseException, /) -> None: ...

    def done(self) -> bool: ...

    def __await__(self) -> Generator[Any, None, Any]: ...


A = TypeVar("A", bound=Future)


class Call:
    __slots__ = ("answer", "claim", "op", "restores", "terms")

    def __init__(self, op: Op, claim: Claim, terms: Terms, answer: Future | None) -> None:
        self.op, self.claim, self.terms, self.answer = op, claim, terms, answer
        self.restores = False  # it is our own adoption of a flow that the daemon has lost

    def is_asked_for(self) -> bool:
        return self.op in (_ADMIT, _ADOPT) and not self.restores

    def is_new(self) -> bool:
        return self.is_asked_for() and self.claim.granted_at is None

    def is_for_anothers_flow(self) -> bool:
        """It must then name no owner, or our next reconciling would drop the flow."""
        return self.op is _RENEW and self.claim.granted_at is None


class Session(ABC, Generic[A]):
    """It connects at the first call. A subclass runs `work` when it is due, one round at a time."""

    def __init__(self, route: Route, fail_open: bool, wait: Wait) -> None:
        self.link = Link(route, wait)
        self.fail_open = fail_open
        self.claims: dict[bytes, Claim] = {}
        self.problem: AdmctlError | None = None  # why calls are being answered without the daemon
        self.closed = False
        self._process = os.getpid()
        self._queue: deque[Call] = deque()  # those in flight stay at its head
        self._reconcilers: list[Future] = []
        self._to_renew: list[Claim] = []
        self._late_releases: dict[bytes, None] = {}  # of others' flows, made during an outage
        self._has_lost_touch = self._has_news = False
        self._renewed_at = self._retry_at = monotonic()

    @abstractmethod
    def _new_answer(self) -> A:
        """And see that `work` is run."""

    @abstractmethod
    async def close(self) -> None:
        """Send what has queued, and hang up."""

    @abstractmethod
    def abandon(self) -> None:
        """Close without waiting. Any thread may call it, at any moment."""

    @property
    def is_inherited(self) -> bool:
        return self._process != os.getpid()

    def require_usable(self) -> None:
        if self.is_inherited:
            raise RuntimeError("This process was forked after the client was made: make another.")
        if self.closed:
            raise RuntimeError("The client is closed.")

    # Calls. Each takes effect at once, whether or not its answer is awaited.

    def claim(self, identity: bytes, terms: Terms, hold: bool) -> Claim:
        """Note one more caller for a flow, who then `send`s an ADMIT or ADOPT."""
        claim = self.claims.get(identity)
        if claim is None or claim.has_lapsed(self._lease_horizon()):
            claim = self.claims[identity] = Claim(identity, terms)
            self._late_releases.pop(identity, None)
        claim.callers += 1
        claim.holders += hold
        claim.latest_holds = hold
        return claim

    def withdraw(self, claim: Claim, hold: bool, rejected: bool = False) -> A | None:
        """Undo `claim`. The last caller to leave gives back any slot that the flow may have."""
        claim.callers -= 1
        claim.holders -= hold
        if claim.callers > 0 or self.claims.get(claim.identity) is not claim:
            return None
        del self.claims[claim.identity]
        return None if rejected and claim.granted_at is None else self.send(_RELEASE, claim)

    def restate(self, identity: bytes, terms: Terms) -> Claim:
        """Hold a flow that is being forwarded. The daemon hears of it at the next `reconcile`."""
        claim = self.claim(identity, terms, hold=True)
        claim.granted_at = monotonic()
        return claim

    def release(self, identity: bytes) -> A:
        claim = self.claims.pop(identity, None)
        return self.send(_RELEASE, claim or _anothers(identity))

    def renew(self, identity: bytes) -> A:
        claim = self.claims.get(identity)
        is_ours = claim is not None and claim.is_live(self._lease_horizon())
        return self.send(_RENEW, claim if claim and is_ours else _anothers(identity))

    def send(self, op: Op, claim: Claim, terms: Terms | None = None) -> A:
        answer = self._new_answer()
        call = Call(op, claim, terms or claim.terms, answer)
        if self.problem:
            self._fall_back(call, self.problem)
        else:
            self._queue.append(call)
        return answer

    async def reconcile(self) -> Reconciled | None:
        if self.problem:
            return None
        self._reconcilers.append(answer := self._new_answer())
        return await answer

    async def status(self) -> GetStatusResponse:
        try:
            return await self.link.status(self._gap_seconds())
        except NoAnswer as error:
            raise self._as_problem(error) from None

    # Rounds of work

    def due_at(self) -> float:
        if self.problem:
            return self._retry_at
        if self._queue or self._reconcilers or self._to_renew:
            return 0.0
        return min(self.link.used_at + _HEARTBEAT_SECONDS, self._renewals_due_at())

    async def work(self) -> None:
        try:
            await self._serve()
        except Exception as error:  # of any kind, or all flows would pass unnoticed
            problem = self._as_problem(error)
            self._report(problem)
            self._fail(problem)
            self._retry_at = monotonic() + _RETRY_SECONDS * random.uniform(0.5, 1.5)
            if self._renewals_due_at() <= monotonic():
                self._begin_renewals()  # which forgets lapsed flows, even in a long outage

    def _has_nothing_to_say(self) -> bool:
        return not (self._queue or self._reconcilers or self._has_news)

    async def _finish(self) -> None:
        """The last rounds. An outage may have just ended, so the daemon is tried once more."""
        self._to_renew = []
        try:
            if self._has_news:
                await self.work()
            while self._queue or self._reconcilers:
                await self.work()
        finally:
            self._end()

    def _end(self) -> None:
        self.link.close()
        self._fail(Unreachable("The client is closed."))

    async def _serve(self) -> None:
        """Calls stay queued while a lost connection is replaced, since each is safe to repeat."""
        link, timeout = self.link, self.link.new_timeout()
        for attempt in range(1, _CONNECTIONS_PER_ROUND + 1):
            try:
                if not link.is_open:
                    await self._connect(timeout)
                self._queue_renewals()
                await self._exchange(MOST_PER_BATCH, self._patience(timeout, attempt))
                if self._reconcilers:
                    await self._reconcile(timeout)
                return
            except BaseException as error:
                was_open = link.is_open
                self._disconnect(error)
                # Once, a bad request may only mean that a reload has removed a class or the pool.
                is_stale = isinstance(error, BadRequest) and attempt == 1
                is_lost = isinstance(error, NoAnswer) and attempt < _CONNECTIONS_PER_ROUND
                if not (was_open and (is_stale or is_lost) and timeout.left > 0):
                    raise
            if attempt > 1:
                await timeout.sleep(_FIRST_PAUSE_SECONDS * 2**attempt)

    def _patience(self, timeout: Timeout, attempt: int) -> Timeout:
        if attempt == 1 and self.link.route.targets.are_several:
            return timeout.at_most(min(timeout.left / 2, _LONGEST_SILENCE_SECONDS))
        return timeout

    def _gap_seconds(self) -> float:
        return 0 if self.problem else _LONGEST_HANDOVER_SECONDS

    async def _connect(self, timeout: Timeout) -> None:
        await self.link.open(
            timeout, self._gap_seconds(), self._has_lost_touch and bool(self.claims)
        )
        if not self._has_lost_touch:
            return
        # From here on calls queue, behind the flows that they compete with.
        was_down, self.problem = self.problem, None
        await self._send_releases(timeout)
        adopted, dropped = await self._reconcile(timeout)
        self._has_news = False
        if was_down or adopted or dropped:
            target = self.link.route.targets.text
            _log.info("Reached admctl at %s: %d adopted, %d dropped.", target, adopted, dropped)

    def _disconnect(self, error: BaseException) -> None:
        if self.link.is_open and isinstance(error, Silent):
            self.link.route.targets.pass_over_latest()
        self.link.close()
        self._has_lost_touch = True
        self._heed(self.link.take_notices())

    async def _send_releases(self, timeout: Timeout) -> None:
        """Ahead of reconciling, which would take a released flow of ours for a lost one."""
        late = (_anothers(identity) for identity in self._late_releases)
        first = [Call(_RELEASE, claim, claim.terms, None) for claim in late]
        rest, earlier = list[Call](), set[bytes]()
        for call in self._queue:
            may_overtake = call.op is _RELEASE and call.claim.identity not in earlier
            (first if may_overtake else rest).append(call)
            earlier.add(call.claim.identity)
        self._queue, self._late_releases = deque(first + rest), {}
        for start in range(0, len(first) or 1, MOST_PER_BATCH):
            await self._exchange(min(len(first) - start, MOST_PER_BATCH), timeout)

    async def _exchange(self, most: int, timeout: Timeout) -> None:
        link = self.link
        calls = list(islice(self._queue, most))
        terms = [call.terms for call in calls]
        if any(map(self._objection, set(terms))) and await self._refuse_some(calls, timeout):
            return
        ops, owner = bytes([call.op for call in calls]), link.route.owner
        if _RENEW in ops:
            ownerless = calls[0].is_for_anothers_flow()
            calls = list(takewhile(lambda call: call.is_for_anothers_flow() == ownerless, calls))
            terms, ops, owner = terms[: len(calls)], ops[: len(calls)], "" if ownerless else owner
        sent_at = monotonic()
        response = await link.decide([call.claim for call in calls], terms, ops, owner, timeout)
        if link.notices:
            self._heed(link.take_notices(response.last_notice))
        causes = response.causes or bytes(len(calls))
        for outcome, cause in zip(response.outcomes, causes, strict=True):
            self._settle(self._queue.popleft(), _DECISIONS[outcome][cause], sent_at)
        if link.notices:
            self._heed(link.take_notices())

    def _objection(self, terms: Terms) -> str:
        _, name, size, tenant = terms
        if name and name not in (known := self.link.class_names):
            return f"There is no class {name[:128]!r}; {hint(name, sorted(known))}."
        if (size or tenant) and not self.link.api_revision:
            return "The daemon is too old to take a size or a tenant, and would ignore it."
        return ""

    async def _refuse_some(self, calls: Sequence[Call], timeout: Timeout) -> bool:
        """Whether any was refused. The daemon would refuse other callers' flows with it."""
        if not any(call.is_new() and self._objection(call.terms) for call in calls):
            return False
        await self.link.describe(timeout)  # a reload may have added the class
        queued, self._queue = self._queue, deque()
        for call in queued:
            if call.is_new() and (objection := self._objection(call.terms)):
                _refuse(call, BadRequest(objection))
            else:
                self._queue.append(call)
        return True

    def _settle(self, call: Call, decision: Decision, now: float) -> None:
        op, claim, outcome = call.op, call.claim, decision.outcome
        if op is _ADOPT or (op is _ADMIT and decision.admitted):
            if claim.granted_at is None:
                claim.terms = call.terms
            claim.granted_at, claim.is_lent = now, False
            if call.restores and outcome is Outcome.ADOPTED and claim.was_released:
                self._undo_restoring(claim)
        elif op is _RENEW and self.claims.get(claim.identity) is claim:
            if outcome is not Outcome.UNKNOWN_FLOW:
                claim.granted_at, claim.is_lent = now, claim.is_lent and decision.fallback
            elif claim.is_lent:
                self._heed([(claim.identity, _RELEASE)])
            else:
                call.op, call.restores = _ADOPT, True
                self._queue.append(call)
                return
        if call.answer and not call.answer.done():
            call.answer.set_result(decision)

    async def _reconcile(self, timeout: Timeout) -> Reconciled:
        waiting, horizon = len(self._reconcilers), self._lease_horizon()
        ours = [each for each in self.claims.values() if each.is_live(horizon) and not each.is_lent]
        result = await self.link.reconcile(ours)
        if result.adopted:  # one of them may have been released as the call went out
            await self._exchange(0, timeout)
            for claim in ours:
                if claim.was_released:
                    self._undo_restoring(claim)
        self._tell_reconcilers(waiting, result)
        return result

    def _tell_reconcilers(self, count: int, result: Reconciled | None) -> None:
        for answer in self._reconcilers[:count]:
            if not answer.done():
                answer.set_result(result)
        del self._reconcilers[:count]

    # Flows that another gateway has released or taken over

    def _heed(self, notices: Iterable[Notice]) -> None:
        asked_for = {call.claim for call in self._queue if call.is_asked_for()}
        for identity, op in notices:
            claim = self.claims.get(identity)
            if claim is None or claim.granted_at is None:
                continue
            if op != _RELEASE and (claim.holders or claim in asked_for):
                claim.is_lent = True
            elif claim in asked_for:
                claim.start_afresh()
            else:
                claim.was_released = op == _RELEASE
                del self.claims[identity]

    def _undo_restoring(self, claim: Claim) -> None:
        if claim.identity not in self.claims:
            self._queue.append(Call(_RELEASE, claim, claim.terms, None))

    # Leases

    def _lease_horizon(self) -> float:
        return monotonic() - self.link.lease_seconds

    def _renewals_due_at(self) -> float:
        return self._renewed_at + self.link.lease_seconds / RENEWALS_PER_LEASE

    def _begin_renewals(self) -> None:
        self._renewed_at, horizon = monotonic(), self._lease_horizon()
        for claim in [claim for claim in self.claims.values() if claim.has_lapsed(horizon)]:
            del self.claims[claim.identity]
        self._to_renew = [claim for claim in self.claims.values() if claim.holders]

    def _queue_renewals(self) -> None:
        """A few at a time, so that new flows never wait behind a million renewals."""
        if not self._to_renew:
            if self.closed or monotonic() < self._renewals_due_at():
                return
            self._begin_renewals()
        for _ in range(min(len(self._to_renew), _RENEWALS_PER_BATCH)):
            claim = self._to_renew.pop()
            if claim.granted_at is not None and self.claims.get(claim.identity) is claim:
                self._queue.append(Call(_RENEW, claim, claim.terms, None))

    # Without the daemon

    def _as_problem(self, error: Exception) -> AdmctlError:
        if isinstance(error, BadRequest) and not isinstance(error, LimitExceeded):
            return error
        if isinstance(error, NoAnswer | AdmctlError):
            why = str(error).rstrip(".")
            return Unreachable(f"Cannot reach admctl at {self.link.route.targets.text}: {why}.")
        return Unreachable(f"The client failed: {error!r}.")

    def _report(self, problem: AdmctlError) -> None:
        if not self.problem:
            choice = "admitted unchecked" if self.fail_open else "rejected"
            consequence = f" Meanwhile new flows are {choice}."
            _log.warning("%s%s", problem, consequence if isinstance(problem, Unreachable) else "")

    def _fail(self, problem: AdmctlError) -> None:
        self.problem = problem
        while self._queue:
            self._fall_back(self._queue.popleft(), problem)
        self._tell_reconcilers(len(self._reconcilers), None)

    def _fall_back(self, call: Call, problem: AdmctlError) -> None:
        if isinstance(problem, BadRequest) and call.is_new():
            _refuse(call, BadRequest(str(problem)))
            return
        self._has_news, claim, late = True, call.claim, self._late_releases
        # Reconciling drops our own flows. Another's must be released by name.
        is_anothers = call.op is _RELEASE and claim.is_lent and claim.identity not in self.claims
        if is_anothers and len(late) < _MOST_LATE_RELEASES:
            late[claim.identity] = None
        self._settle(call, Decision(self.fail_open, None, True, str(problem)), monotonic())


def _anothers(identity: bytes) -> Claim:
    claim = Claim(identity)
    claim.is_lent = True
    return claim


def _refuse(call: Call, error: BadRequest) -> None:
    if call.answer and not call.answer.done():
        call.answer.set_exception(error)
