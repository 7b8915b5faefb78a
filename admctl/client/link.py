"""The client's connection to one pool. Every wait is bounded, and every failure is a sentence."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import grpc

from admctl.addresses import parse_targets
from admctl.client.claims import Claim, pack
from admctl.client.values import Reconciled
from admctl.config import check_owner
from admctl.errors import AdmctlError, BadRequest
from admctl.events import Op
from admctl.tls import channel_credentials
from admctl.v1 import admission_pb2 as pb
from admctl.v1.admission_pb2_grpc import AdmissionStub

# Small enough that the daemon's other callers never wait long behind one batch.
MOST_PER_BATCH = 4096

_STEPS_PER_TIMEOUT = 10
_CHANNEL_OPTIONS = [
    ("grpc.use_local_subchannel_pool", 1),  # or a new channel inherits the last one's back-off
    ("grpc.enable_retries", 0),
    ("grpc.enable_http_proxy", 0),
]


class Unreachable(AdmctlError):
    """The daemon cannot be reached, or does not answer in time."""


@dataclass(frozen=True)
class Route:
    """Where a client's calls go, and in whose name."""

    target: str
    pool: str
    owner: str
    timeout_seconds: float
    ca: Path | None = None
    cert: Path | None = None
    key: Path | None = None

    def __post_init__(self) -> None:
        """Found only on connecting, these would pass for an outage and let every flow through."""
        for option in ("target", "pool", "owner"):
            if not isinstance(value := getattr(self, option), str):
                raise BadRequest(f"{option} must be text, not {value!r}.")
        check_owner(self.owner)
        parse_targets(self.target)

    def credentials(self) -> grpc.ChannelCredentials | None:
        """Read for each connection, so that renewed certificates are picked up."""
        return channel_credentials(self.ca, self.cert, self.key)


class Link:
    """One channel and one Decide stream. After an exception it must be opened again."""

    def __init__(self, route: Route) -> None:
        self.route = route
        self.pool = route.pool  # then as the daemon names it, since a reload may put another first
        self.lease_seconds = 3600.0  # until the daemon says
        self.class_names: set[str] = set()
        self._channel: grpc.aio.Channel | None = None
        self._stream: Any = None

    async def open(self) -> pb.GetStatusResponse:
        await self.close()
        try:
            credentials = self.route.credentials()
        except AdmctlError as error:
            raise Unreachable(str(error)) from None
        self._channel = (
            grpc.aio.secure_channel(self.route.target, credentials, _CHANNEL_OPTIONS)
            if credentials
            else grpc.aio.insecure_channel(self.route.target, _CHANNEL_OPTIONS)
        )
        self._stub: Any = AdmissionStub(self._channel)
        return await self.describe()

    async def finish(self) -> None:
        """End the stream in good order. Cut off, it would report to a loop that may be gone."""
        if self._stream:
            async with self._waiting():
                await self._stream.done_writing()
                await self._stream.code()

    async def close(self) -> None:
        channel, self._channel, self._stream = self._channel, None, None
        if channel:
            await channel.close()

    async def describe(self) -> pb.GetStatusResponse:
        try:
            status = await self._status_of(self.pool)
        except BadRequest:  # it is gone, so a route that names no pool moves on to the first
            status = await self._status_of(self.route.pool)
        self.pool, self.lease_seconds = status.pool, status.lease_seconds
        self.class_names = set(status.limits)
        return status

    async def _status_of(self, pool: str) -> pb.GetStatusResponse:
        async with self._waiting():
            return await self._stub.GetStatus(pb.GetStatusRequest(pool=pool))

    async def decide(self, claims: Sequence[Claim], ops: bytes) -> bytes:
        stream = self._stream = self._stream or self._stub.Decide()
        async with self._waiting():
            await _write(stream, pb.DecideRequest(**self._batch(claims, ops)))
            response = await stream.read()
        if response is grpc.aio.EOF:
            raise self._unreachable("it ended the stream")
        self.lease_seconds = response.lease_seconds
        return response.outcomes

    async def reconcile(self, claims: Sequence[Claim]) -> Reconciled:
        call = self._stub.Reconcile()
        for start in range(0, len(claims) or 1, MOST_PER_BATCH):
            some = claims[start : start + MOST_PER_BATCH]
            request = pb.ReconcileRequest(**self._batch(some, bytes([Op.ADOPT]) * len(some)))
            async with self._waiting():
                await _write(call, request)
        async with self._waiting():
            await call.done_writing()
            response = await call
        return Reconciled(response.adopted, response.dropped)

    def _batch(self, claims: Sequence[Claim], ops: bytes) -> dict[str, Any]:
        packed, names = pack(claims, ops, self.class_names)
        owner = self.route.owner
        return {"pool": self.pool, "owner": owner, "packed": packed, "class_names": names}

    @asynccontextmanager
    async def _waiting(self) -> AsyncIterator[None]:
        """Time runs out in steps, so that a stall of our own loop is not blamed on the daemon."""
        loop, seconds = asyncio.get_running_loop(), self.route.timeout_seconds
        timer: asyncio.TimerHandle

        def step(left: int) -> None:
            nonlocal timer
            if left:
                timer = loop.call_later(seconds / _STEPS_PER_TIMEOUT, step, left - 1)
            else:
                timeout.reschedule(loop.time())

        timer = loop.call_later(seconds / _STEPS_PER_TIMEOUT, step, _STEPS_PER_TIMEOUT - 1)
        try:
            async with asyncio.timeout(None) as timeout:
                yield
        except TimeoutError:
            raise self._unreachable(f"no answer within {seconds:g} s") from None
        except grpc.aio.AioRpcError as error:
            if error.code() == grpc.StatusCode.INVALID_ARGUMENT:
                raise BadRequest(error.details()) from None
            raise self._unreachable(error.details() or error.code().name) from None
        finally:
            timer.cancel()

    def _unreachable(self, why: str) -> Unreachable:
        return Unreachable(f"Cannot reach admctl at {self.route.target}: {why.rstrip('.')}.")


async def _write(call: Any, request: object) -> None:
    """A write to a call that has ended is dropped: the read that follows says why it ended."""
    with suppress(asyncio.InvalidStateError):
        await call.write(request)
