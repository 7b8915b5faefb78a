"""The client for threads: the asyncio client's calls, on a session that blocks."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Self

from admctl.addresses import DEFAULT_TARGET
from admctl.client.aio import AsyncClient
from admctl.client.leader import File
from admctl.client.threads import ThreadSession
from admctl.client.values import Decision, Flow, Reconciled
from admctl.events import Outcome
from admctl.v1.admission_pb2 import GetStatusResponse


class _BlockingCalls(AsyncClient):
    _new_session = ThreadSession
    _session: ThreadSession


class Client:
    """A connection to one pool, shared by any number of threads. See `AsyncClient` for details."""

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
        self._calls = _BlockingCalls(
            target,
            pool=pool,
            owner=owner,
            fail_open=fail_open,
            timeout_seconds=timeout_seconds,
            ca=ca,
            cert=cert,
            key=key,
        )
        self.owner = self._calls.owner
        self._session = self._calls._session
        self._run = self._session.run

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Finish the calls under way. Flows not yet released keep their slots for one lease."""
        if not self._session.is_inherited:
            self._run(self._calls.close())

    @contextmanager
    def flow(
        self,
        flow: Flow,
        *,
        dscp: int | str = 0,
        traffic_class: str = "",
        size: int = 0,
        tenant: str = "",
    ) -> Iterator[Decision]:
        """Ask for a slot, keep it for as long as the block runs, and release it."""
        held = self._calls.flow(
            flow, dscp=dscp, traffic_class=traffic_class, size=size, tenant=tenant
        )
        decision = self._run(held.__aenter__())
        try:
            yield decision
        finally:
            self._run(held.__aexit__(None, None, None))

    def admit(
        self,
        flow: Flow,
        *,
        dscp: int | str = 0,
        traffic_class: str = "",
        size: int = 0,
        tenant: str = "",
        hold: bool = False,
    ) -> Decision:
        """Ask for a slot: for one lease, or with `hold` until it is released."""
        return self._run(
            self._calls.admit(
                flow, dscp=dscp, traffic_class=traffic_class, size=size, tenant=tenant, hold=hold
            )
        )

    def adopt(
        self,
        flow: Flow,
        *,
        dscp: int | str = 0,
        traffic_class: str = "",
        size: int = 0,
        tenant: str = "",
        hold: bool = False,
    ) -> Outcome | None:
        """Have a flow counted that is already being forwarded. None: the daemon is unreachable."""
        return self._run(
            self._calls.adopt(
                flow, dscp=dscp, traffic_class=traffic_class, size=size, tenant=tenant, hold=hold
            )
        )

    def renew(self, flow: Flow) -> Outcome | None:
        """Start a flow's lease afresh. None: the daemon is unreachable."""
        return self._run(self._calls.renew(flow))

    def release(self, flow: Flow) -> Outcome | None:
        """Give a slot back. None: the daemon is unreachable, and is told when it returns."""
        return self._run(self._calls.release(flow))

    def reconcile(self) -> Reconciled | None:
        """Have the daemon drop this owner's flows, but for those that this client knows of."""
        return self._run(self._calls.reconcile())

    def status(self) -> GetStatusResponse:
        """The pool's capacity, occupancy, limits and counts. It may raise `Unreachable`."""
        return self._run(self._calls.status())
