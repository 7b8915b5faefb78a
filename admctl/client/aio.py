"""The asyncio client."""

import asyncio
import os
import secrets
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import lru_cache
from pathlib import Path
from typing import Self

from admctl.addresses import DEFAULT_TARGET
from admctl.client.claims import Claim
from admctl.client.link import Link, Route
from admctl.client.session import Session
from admctl.client.values import Decision, Flow, Reconciled
from admctl.config.names import dscp_number
from admctl.errors import BadRequest
from admctl.events import Op, Outcome
from admctl.v1.admission_pb2 import GetStatusResponse

File = str | os.PathLike[str] | None

_dscp_number = lru_cache(maxsize=256)(dscp_number)


class AsyncClient:
    """A connection to one pool, shared by any number of tasks on one event loop."""

    def __init__(
        self,
        target: str = DEFAULT_TARGET,
        *,
        pool: str = "",
        owner: str = "",
        fail_open: bool = True,
        timeout_seconds: float = 1.0,
        ca: File = None,
        cert: File = None,
        key: File = None,
    ) -> None:
        """`target` is HOST:PORT or unix:PATH, and `pool` defaults to the daemon's first.

        `owner` names this gateway, and no two running clients of a pool may share one; the default
        is unique. While the daemon is unreachable, or takes over `timeout_seconds` to answer, new
        flows are admitted if `fail_open` and rejected if not. `ca`, `cert` and `key` are PEM files
        for mutual TLS.
        """
        if not timeout_seconds > 0:
            raise BadRequest(f"timeout_seconds must be above 0, not {timeout_seconds}.")
        self.owner = owner or f"{socket.gethostname()[:64]}-{os.getpid()}-{secrets.token_hex(4)}"
        files = (Path(file) if file else None for file in (ca, cert, key))
        self._route = Route(target, pool or "", self.owner, timeout_seconds, *files)
        self._route.credentials()  # an unusable file is an error now, not an outage later
        self._session = Session(self._route, fail_open)
        self._loop: asyncio.AbstractEventLoop | None = None

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        """Finish the calls under way. Flows not yet released keep their slots for one lease."""
        await self._session.close()

    @asynccontextmanager
    async def flow(
        self, flow: Flow, *, dscp: int | str = 0, traffic_class: str = ""
    ) -> AsyncIterator[Decision]:
        """Ask for a slot, keep it for as long as the block runs, and release it."""
        claim = self._claim(flow, dscp, traffic_class, hold=True)
        decision = await self._ask(Op.ADMIT, claim, hold=True)
        try:
            yield decision
        finally:
            if decision.admitted and (released := self._session.withdraw(claim, hold=True)):
                await released

    async def admit(
        self, flow: Flow, *, dscp: int | str = 0, traffic_class: str = "", hold: bool = False
    ) -> Decision:
        """Ask for a slot: for one lease, or with `hold` until it is released."""
        return await self._ask(Op.ADMIT, self._claim(flow, dscp, traffic_class, hold), hold)

    async def adopt(
        self, flow: Flow, *, dscp: int | str = 0, traffic_class: str = "", hold: bool = False
    ) -> Outcome | None:
        """Have a flow counted that is already being forwarded. None: the daemon is unreachable."""
        claim = self._claim(flow, dscp, traffic_class, hold)
        return (await self._ask(Op.ADOPT, claim, hold)).outcome

    async def renew(self, flow: Flow) -> Outcome | None:
        """Start a flow's lease afresh. None: the daemon is unreachable."""
        return (await self._open_session().renew(flow.key())).outcome

    async def release(self, flow: Flow) -> Outcome | None:
        """Give a slot back. None: the daemon is unreachable, and is told when it returns."""
        return (await self._open_session().release(flow.key())).outcome

    async def reconcile(self) -> Reconciled | None:
        """Have the daemon drop this owner's flows, but for those that this client knows of.

        None: the daemon is unreachable. Every reconnection reconciles anyway.
        """
        return await self._open_session().reconcile()

    async def status(self) -> GetStatusResponse:
        """The pool's capacity, occupancy, limits and counts. It may raise `Unreachable`."""
        link = Link(self._route)
        link.pool = self._session.link.pool
        try:
            return await link.open()
        finally:
            await link.close()

    def _open_session(self) -> Session:
        if self._session.closed:
            raise RuntimeError("The client is closed.")
        self._loop = self._loop or asyncio.get_running_loop()
        if self._loop is not asyncio.get_running_loop():
            raise RuntimeError("The client belongs to another event loop: make one for each loop.")
        return self._session

    def _claim(self, flow: Flow, dscp: int | str, traffic_class: str, hold: bool) -> Claim:
        if not isinstance(traffic_class, str):
            raise BadRequest(f"traffic_class is a class's name, not {traffic_class!r}.")
        return self._open_session().claim(flow.key(), _dscp_number(dscp), traffic_class, hold)

    async def _ask(self, op: Op, claim: Claim, hold: bool) -> Decision:
        try:
            decision = await self._session.send(op, claim)
        except BaseException as error:  # cancellation too: the slot may have been granted
            self._session.withdraw(claim, hold, rejected=isinstance(error, BadRequest))
            raise
        if op is Op.ADMIT and not decision.admitted:
            self._session.withdraw(claim, hold, rejected=True)
        return decision
