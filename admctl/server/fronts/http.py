"""A small read-only HTTP server: one GET a connection, answered from a table of routes."""

import asyncio
import contextlib
import inspect
from collections.abc import Awaitable, Callable, Mapping
from http import HTTPStatus
from typing import NamedTuple
from urllib.parse import parse_qsl

import h11

from admctl.addresses import TcpAddress, cannot_listen
from admctl.errors import AdmctlError
from admctl.server.limits import MAX_HTTP_CONNECTIONS

_PATIENCE_SECONDS = 30
_ASSETS = (".css", ".js", ".svg")
_HEADERS = [
    ("Allow", "GET, HEAD"),
    ("Cache-Control", "no-store"),
    ("Connection", "close"),
    ("Content-Security-Policy", "default-src 'self'; base-uri 'none'; frame-ancestors 'none'"),
    ("X-Content-Type-Options", "nosniff"),
]


class Response(NamedTuple):
    body: bytes
    content_type: str
    status: int = HTTPStatus.OK


Route = Callable[[Mapping[str, str]], Response | Awaitable[Response]]  # given the query


def text(sentence: str, status: int = HTTPStatus.OK) -> Response:
    return Response(f"{sentence}\n".encode(), "text/plain; charset=utf-8", status)


class HttpServer:
    def __init__(self, routes: Mapping[str, Route]) -> None:
        self._routes = routes
        self._open: list[asyncio.StreamWriter] = []

    async def start(self, address: TcpAddress) -> TcpAddress:
        try:
            self._server = await asyncio.start_server(self._converse, *address)
        except OSError as error:
            raise cannot_listen(address, error) from None
        return TcpAddress(*self._server.sockets[0].getsockname()[:2])

    def stop(self) -> None:
        self._server.close()
        for writer in self._open:
            writer.transport.abort()

    async def _converse(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        # The oldest gives way, so that idle connections cannot lock out a health probe.
        if len(self._open) >= MAX_HTTP_CONNECTIONS:
            self._open.pop(0).transport.abort()
        self._open.append(writer)
        try:
            with contextlib.suppress(OSError, RuntimeError):
                async with asyncio.timeout(_PATIENCE_SECONDS):
                    writer.writelines(await self._exchange(reader))
                    writer.close()
                    await writer.wait_closed()
        finally:
            writer.transport.abort()
            if writer in self._open:
                self._open.remove(writer)

    async def _exchange(self, reader: asyncio.StreamReader) -> list[bytes]:
        connection = h11.Connection(h11.SERVER)
        try:
            while (request := connection.next_event()) is h11.NEED_DATA:
                connection.receive_data(await reader.read(4096))
        except h11.RemoteProtocolError as error:
            return _encode(connection, text("That is not HTTP.", error.error_status_hint), True)
        if not isinstance(request, h11.Request):
            return []
        return _encode(connection, await self._respond(request), request.method != b"HEAD")

    async def _respond(self, request: h11.Request) -> Response:
        path, _, query = request.target.decode(errors="replace").partition("?")
        if request.method not in (b"GET", b"HEAD"):
            return text("This port is read-only.", HTTPStatus.METHOD_NOT_ALLOWED)
        if path not in self._routes:
            pages = sorted(each for each in self._routes if not each.endswith(_ASSETS))
            return text(f"Try one of {', '.join(pages)}.", HTTPStatus.NOT_FOUND)
        try:
            response = self._routes[path](dict(parse_qsl(query)))
            return await response if inspect.isawaitable(response) else response
        except AdmctlError as error:
            return text(str(error), HTTPStatus.BAD_REQUEST)


def _encode(connection: h11.Connection, response: Response, with_body: bool) -> list[bytes]:
    sized = [("Content-Type", response.content_type), ("Content-Length", str(len(response.body)))]
    head = h11.Response(
        status_code=response.status,
        reason=HTTPStatus(response.status).phrase,
        headers=[*sized, *_HEADERS],
    )
    return [connection.send(head), response.body if with_body else b""]
