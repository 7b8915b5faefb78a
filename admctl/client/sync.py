"""The synchronous client: the asyncio one, run on a background thread."""

import asyncio
import os
import threading
from collections.abc import Coroutine, Iterator
from contextlib import AsyncExitStack, contextmanager
from functools import cache
from typing import Any, Self, TypeVar

import uvloop

from admctl.addresses import DEFAULT_TARGET
from admctl.client.aio import AsyncClient, File
from admctl.client.values import Decision, Flow, Reconciled
from admctl.events import Outcome
from admctl.v1.admission_pb2 import GetStatusResponse

T = TypeVar("T")


@cache
def _start_loop() -> tuple[asyncio.AbstractEventLoop, int]:
    loop = uvloop.new_event_loop()
    threading.Thread(target=loop.run_forever, name="admctl client", daemon=True).start()
    return loop, os.getpid()


def _background_loop() -> asyncio.AbstractEventLoop:
    """A fork leaves the loop's thread behind, and gRPC's too, so a new loop would not help."""
    loop, pid = _start_loop()
    if pid != os.getpid():
        raise RuntimeError(
            "This process was forked from one that had made a Client. Make none before the fork, "
            "or start processes with multiprocessing's spawn method."
        )
    return loop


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
        self._client = AsyncClient(
            target,
            pool=pool,
            owner=owner,
            fail_open=fail_open,
            timeout_seconds=timeout_seconds,
            ca=ca,
            cert=cert,
            key=key,
        )
        self.owner = self._client.owner
        _background_loop()  # started now, so that a later fork is noticed

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Finish the calls under way. Flows not yet released keep their slots for one lease."""
        self._run(self._client.close())

    @contextmanager
    def flow(
        self, flow: Flow, *, dscp: int | str = 0, traffic_class: str = ""
    ) -> Iterator[Decision]:
        """Ask for a slot, keep it for as long as the block runs, and release it."""
        held, stack = (
            self._client.flow(flow, dscp=dscp, traffic_class=traffic_class),
            AsyncExitStack(),
        )
        try:
            yield self._run(stack.enter_async_context(held))
        finally:
            # Never cancelled: a second Ctrl-C ends the wait, and the release goes out regardless.
            asyncio.run_coroutine_threadsafe(stack.aclose(), _background_loop()).result()

    def admit(
        self, flow: Flow, *, dscp: int | str = 0, traffic_class: str = "", hold: bool = False
    ) -> Decision:
        """Ask for a slot: for one lease, or with `hold` until it is released."""
        return self._run(
            self._client.admit(flow, dscp=dscp, traffic_class=traffic_class, hold=hold)
        )

    def adopt(
        self, flow: Flow, *, dscp: int | str = 0, traffic_class: str = "", hold: bool = False
    ) -> Outcome | None:
        """Have a flow counted that is already being forwarded. None: the daemon is unreachable."""
        return self._run(
            self._client.adopt(flow, dscp=dscp, traffic_class=traffic_class, hold=hold)
        )

    def renew(self, flow: Flow) -> Outcome | None:
        """Start a flow's lease afresh. None: the daemon is unreachable."""
        return self._run(self._client.renew(flow))

    def release(self, flow: Flow) -> Outcome | None:
        """Give a slot back. None: the daemon is unreachable, and is told when it returns."""
        return self._run(self._client.release(flow))

    def reconcile(self) -> Reconciled | None:
        """Have the daemon drop this owner's flows, but for those that this client knows of."""
        return self._run(self._client.reconcile())

    def status(self) -> GetStatusResponse:
        """The pool's capacity, occupancy, limits and counts. It may raise `Unreachable`."""
        return self._run(self._client.status())

    def _run(self, call: Coroutine[Any, Any, T]) -> T:
        result = asyncio.run_coroutine_threadsafe(call, _background_loop())
        try:
            return result.result()
        finally:
            result.cancel()  # does something only if the wait was interrupted, as by Ctrl-C
