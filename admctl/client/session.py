"""The client's logic: it remembers its flows, batches calls, renews, reconnects and reconciles.

One task sends whatever has queued, waits for the answer, and repeats, so batches grow with the
load and need no timer. A call changes `claims` at the moment it joins the queue. The daemon
therefore sees events in the order in which the claims changed: a renewal can never overtake a
release, and a cancelled admission is undone by a release queued behind it.
"""

import asyncio
import logging
import random
from collections import deque
from contextlib import suppress
from itertools import islice
from time import monotonic

from admctl.client.claims import Claim
from admctl.client.link import MOST_PER_BATCH, Link, Route, Unreachable
from admctl.client.values import Decision, Reconciled
from admctl.config.names import nearest
from admctl.errors import AdmctlError, BadRequest
from admctl.events import FORWARDED, Op, Outcome

Answer = asyncio.Future[Decision]
Call = tuple[Op, Claim, Answer]

RENEWALS_PER_LEASE = 3

# An idle client sends an empty batch this often, to notice a restart or a shorter lease.
_HEARTBEAT_SECONDS = 1.0
_FIRST_RETRY_SECONDS, _LAST_RETRY_SECONDS = 0.05, 1.0
_RENEWALS_PER_BATCH = 1024
_DECISIONS = {int(outcome): Decision(outcome in FORWARDED, outcome) for outcome in Outcome}

_log = logging.getLogger("admctl.client")


class Session:
    """Use it from one event loop. It connects at the first call."""

    def __init__(self, route: Route, fail_open: bool) -> None:
        self.link = Link(route)
        self.fail_open = fail_open
        self.claims: dict[bytes, Claim] = {}
        self.problem: AdmctlError | None = None  # why calls are being answered without the daemon
        self._queue: deque[Call] = deque()  # those in flight stay at its head
        self._reconcilers: list[asyncio.Future[Reconciled | None]] = []
        self._to_renew: list[Claim] = []
        self._renewed_at = monotonic()
        self._work = asyncio.Event()
        self._sender: asyncio.Task[None] | None = None
        self.closed = False

    # Calls. Each takes effect at once, whether or not its answer is awaited.

    def claim(self, key: bytes, dscp: int, traffic_class: str, hold: bool) -> Claim:
        """Note one more caller for a flow, who then `send`s an ADMIT or ADOPT."""
        claim = self.claims.get(key)
        if claim is None or claim.has_lapsed(self._lease_horizon()):
            claim = self.claims[key] = Claim(key, dscp, traffic_class)
        claim.callers += 1
        claim.holders += hold
        return claim

    def withdraw(self, claim: Claim, hold: bool, rejected: bool = False) -> Answer | None:
        """Undo `claim`. The last caller to leave gives back any slot that the flow may have."""
        claim.callers -= 1
        claim.holders -= hold
        if claim.callers or self.claims.get(claim.key) is not claim:
            return None
        del self.claims[claim.key]
        return None if rejected and claim.granted_at is None else self.send(Op.RELEASE, claim)

    def restate(self, key: bytes, dscp: int) -> Claim:
        """Hold a flow that is being forwarded. The daemon hears of it at the next `reconcile`."""
        claim = self.claim(key, dscp, "", hold=True)
        claim.granted_at = monotonic()
        return claim

    def release(self, key: bytes) -> Answer:
        return self.send(Op.RELEASE, self.claims.pop(key) if key in self.claims else Claim(key))

    def renew(self, key: bytes) -> Answer:
        claim = self.claims.get(key)
        if claim and claim.granted_at is not None and not claim.has_lapsed(self._lease_horizon()):
            # To the daemon this is a renewal if it knows the flow, and an adoption if not.
            return self.send(Op.ADOPT, claim)
        return self.send(Op.RENEW, Claim(key))

    def send(self, op: Op, claim: Claim) -> Answer:
        answer: Answer = asyncio.get_running_loop().create_future()
        if self.problem:
            self._fall_back((op, claim, answer), self.problem)
            return answer
        if not self._queue:
            self._wake()
        self._queue.append((op, claim, answer))
        return answer

    async def reconcile(self) -> Reconciled | None:
        if self.problem:
            return None
        self._reconcilers.append(done := asyncio.get_running_loop().create_future())
        self._wake()
        return await done

    async def close(self) -> None:
        """Send what has queued, and hang up."""
        self.closed = True
        if not self._sender:
            return
        self._work.set()
        if self.problem:
            self._sender.cancel()
        await asyncio.wait([self._sender])

    # The sender

    def _wake(self) -> None:
        self._sender = self._sender or asyncio.create_task(self._run(), name="admctl client")
        self._work.set()

    async def _run(self) -> None:
        retry_seconds = _FIRST_RETRY_SECONDS
        try:
            while True:
                try:
                    await self._connect()
                    retry_seconds = _FIRST_RETRY_SECONDS
                    await self._serve()
                    await self.link.finish()
                except Exception as error:  # or this task would end, and all flows pass unnoticed
                    problem = _as_problem(error)
                    self._report(problem)
                    self._fail(problem)
                if self.closed:
                    return
                await self.link.close()
                await asyncio.sleep(retry_seconds * random.uniform(0.5, 1))
                retry_seconds = min(2 * retry_seconds, _LAST_RETRY_SECONDS)
                if self._seconds_to_renewal() <= 0:
                    self._begin_renewals()  # which forgets lapsed flows, even in a long outage
        finally:
            self._fail(Unreachable("The client is closed."))
            await self.link.close()

    async def _connect(self) -> None:
        await self.link.open()
        if self.problem:
            self.problem = None  # from here on calls queue, behind the flows they compete with
            adopted, dropped = await self._reconcile()
            target = self.link.route.target
            _log.info("Reached admctl at %s: %d adopted, %d dropped.", target, adopted, dropped)

    async def _serve(self) -> None:
        while self._queue or not self.closed:
            if not (self._queue or self._to_renew or self._reconcilers):
                await self._rest()
            self._queue_renewals()
            try:
                await self._exchange()
            except BadRequest:  # nothing was changed; a reload may have removed a class
                await self.link.open()
                await self._exchange()
            if self._reconcilers:
                await self._reconcile()

    async def _rest(self) -> None:
        self._work.clear()
        seconds = min(self._seconds_to_renewal(), _HEARTBEAT_SECONDS)
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._work.wait()

    async def _exchange(self) -> None:
        await self._refuse_unknown_classes()
        calls = list(islice(self._queue, MOST_PER_BATCH))
        sent_at = monotonic()
        outcomes = await self.link.decide(
            [claim for _, claim, _ in calls], bytes([op for op, _, _ in calls])
        )
        for outcome in outcomes:
            _settle(self._queue.popleft(), _DECISIONS[outcome], sent_at)

    async def _refuse_unknown_classes(self) -> None:
        """The daemon would refuse the whole batch, and with it other callers' flows."""
        link = self.link

        def is_unknown(call: Call) -> bool:
            name = call[1].traffic_class
            return name != "" and name not in link.class_names and _is_new(call)

        if not any(map(is_unknown, islice(self._queue, MOST_PER_BATCH))):
            return
        await link.describe()  # a reload may have added it
        calls, self._queue = self._queue, deque()
        for call in calls:
            if is_unknown(call):
                name = call[1].traffic_class
                hint = f"the nearest is {nearest(name, link.class_names)!r}"
                _refuse(call, BadRequest(f"There is no class {name[:128]!r}; {hint}."))
            else:
                self._queue.append(call)

    async def _reconcile(self) -> Reconciled:
        waiting, horizon = len(self._reconcilers), self._lease_horizon()
        live = [
            claim
            for claim in self.claims.values()
            if claim.granted_at is not None and not claim.has_lapsed(horizon)
        ]
        result = await self.link.reconcile(live)
        self._tell_reconcilers(waiting, result)
        return result

    def _tell_reconcilers(self, count: int, result: Reconciled | None) -> None:
        for done in self._reconcilers[:count]:
            if not done.cancelled():
                done.set_result(result)
        del self._reconcilers[:count]

    # Leases

    def _lease_horizon(self) -> float:
        return monotonic() - self.link.lease_seconds

    def _seconds_to_renewal(self) -> float:
        return self._renewed_at + self.link.lease_seconds / RENEWALS_PER_LEASE - monotonic()

    def _begin_renewals(self) -> None:
        self._renewed_at, horizon = monotonic(), self._lease_horizon()
        for key in [key for key, claim in self.claims.items() if claim.has_lapsed(horizon)]:
            del self.claims[key]
        self._to_renew = [claim for claim in self.claims.values() if claim.holders]

    def _queue_renewals(self) -> None:
        """A few at a time, so that new flows never wait behind a million renewals."""
        if not self._to_renew and self._seconds_to_renewal() <= 0:
            self._begin_renewals()
        for _ in range(min(len(self._to_renew), _RENEWALS_PER_BATCH)):
            claim = self._to_renew.pop()
            if claim.granted_at is not None and self.claims.get(claim.key) is claim:
                self.send(Op.ADOPT, claim)

    # Without the daemon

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
        if isinstance(problem, BadRequest) and _is_new(call):
            _refuse(call, BadRequest(str(problem)))
        else:
            _settle(call, Decision(self.fail_open, None, True, str(problem)), monotonic())


def _as_problem(error: Exception) -> AdmctlError:
    if isinstance(error, AdmctlError):
        return error
    return Unreachable(f"The client failed: {error!r}.")


def _is_new(call: Call) -> bool:
    op, claim, _ = call
    return op in (Op.ADMIT, Op.ADOPT) and claim.granted_at is None


def _settle(call: Call, decision: Decision, now: float) -> None:
    op, claim, answer = call
    if op is Op.ADOPT or (op is Op.ADMIT and decision.admitted):
        claim.granted_at = now
    if not answer.cancelled():
        answer.set_result(decision)


def _refuse(call: Call, error: BadRequest) -> None:
    _, _, answer = call
    if not answer.cancelled():
        answer.set_exception(error)
