"""As much of `grpc.aio.Server` as the daemon uses, for requests that arrive through ASGI."""

import asyncio
import socket
from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

import grpc

from admctl.server.pyvoy_front.call import Call, Message, Receive, Send

_POLL_SECONDS = 0.005


class _Details(NamedTuple):
    method: str
    invocation_metadata: tuple[()] = ()


class AsgiServer(grpc.aio.Server):
    """Envoy owns the listener, at `bound`, and opens it once `open_listener` has been awaited."""

    open_listener: Callable[[], Awaitable[None]]

    def __init__(self, bound: tuple[str, int] | str) -> None:
        self._bound = bound
        self._services: list[Any] = []
        self._handlers: dict[str, Any] = {}  # by path, as they are found
        self._streams: set[asyncio.Task[Any]] = set()
        self._stopping = False

    async def handle(self, scope: Message, receive: Receive, send: Send) -> None:
        call, path = Call(receive, send), scope["path"]
        handler = self._handlers.get(path) or self._look_up(path)
        if self._stopping:
            await call.finish(grpc.StatusCode.UNAVAILABLE, "The daemon is stopping.")
        elif not handler:
            await call.finish(grpc.StatusCode.UNIMPLEMENTED, "There is no such method.")
        elif handler.unary_unary:
            await call.serve(handler)
        else:
            await self._serve_stream(call, handler)

    def add_generic_rpc_handlers(self, generic_rpc_handlers: Sequence[Any]) -> None:  # type: ignore[override]
        self._services.extend(generic_rpc_handlers)

    def add_insecure_port(self, address: str) -> int:
        return 0 if isinstance(self._bound, str) else self._bound[1]

    def add_secure_port(self, address: str, server_credentials: object) -> NoReturn:
        raise NotImplementedError("`launch` refuses TLS")

    async def start(self) -> None:
        await self.open_listener()
        while not _accepts(self._bound):
            await asyncio.sleep(_POLL_SECONDS)

    async def stop(self, grace: float | None) -> None:
        self._stopping = True
        if self._streams:
            _, unfinished = await asyncio.wait(self._streams, timeout=grace)
            for stream in unfinished:
                stream.cancel()
        await asyncio.sleep(_POLL_SECONDS)  # for Envoy's thread to write the last replies
        if isinstance(self._bound, str):
            Path(self._bound).unlink(missing_ok=True)

    async def wait_for_termination(self, timeout: float | None = None) -> NoReturn:
        raise NotImplementedError("the daemon waits for signals")

    def _look_up(self, path: str) -> Any:
        for service in self._services:
            if handler := service.service(_Details(path)):
                return self._handlers.setdefault(path, handler)
        return None

    async def _serve_stream(self, call: Call, handler: Any) -> None:
        stream = asyncio.create_task(call.serve(handler))
        self._streams.add(stream)
        stream.add_done_callback(self._streams.discard)
        await asyncio.wait([stream])


def _accepts(bound: tuple[str, int] | str) -> bool:
    if isinstance(bound, str):
        family = socket.AF_UNIX
    else:
        family = socket.AF_INET6 if ":" in bound[0] else socket.AF_INET
    with socket.socket(family) as probe:
        return probe.connect_ex(bound) == 0
