"""The read-only port: metrics, health and the status page, each from a table of routes."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable, Iterable, Mapping
from http import HTTPStatus
from urllib.parse import parse_qsl

from admctl.core.errors import AdmctlError, Unavailable
from admctl.net.addresses import Address
from admctl.server import logs
from admctl.server.fronts.http import HttpServer, Request, Response, text
from admctl.server.fronts.listener import Port
from admctl.server.fronts.origin_guard import BrowserGuard
from admctl.server.maxima import MAX_HTTP_CONNECTIONS

Route = Callable[[Mapping[str, str]], Response | Awaitable[Response]]  # given the query

_ASSETS = (".css", ".js", ".svg")
_HEADERS = (
    "Allow: GET, HEAD\r\n"
    "Cache-Control: no-store\r\n"
    "Content-Security-Policy: default-src 'self'; base-uri 'none'; frame-ancestors 'none'\r\n"
    "Cross-Origin-Resource-Policy: same-origin\r\n"
    "X-Content-Type-Options: nosniff\r\n"
)


class StatusPort:
    def __init__(self, routes: Mapping[str, Route], names: Iterable[str] = ()) -> None:
        """`names` are those by which a browser may ask for this host."""
        self._routes, self._names = routes, names
        self._answering: set[asyncio.Task[None]] = set()  # the loop keeps no task alive
        self._server = HttpServer(self._handle, _HEADERS, MAX_HTTP_CONNECTIONS, lambda *_: None)

    async def start(self, port: Port) -> Address:
        self._guard = BrowserGuard(port, self._names)
        return self._server.start(port)

    async def stop(self) -> None:
        await self._server.stop()

    def _handle(self, request: Request, respond: Callable[[Response], None]) -> None:
        async def answer() -> None:
            respond(await self._response(request))

        self._answering.add(task := asyncio.create_task(answer()))
        task.add_done_callback(self._answering.discard)

    async def _response(self, request: Request) -> Response:
        path, _, query = request.target.decode(errors="replace").partition("?")
        if request.method not in (b"GET", b"HEAD"):
            return text("This port is read-only.", HTTPStatus.METHOD_NOT_ALLOWED)
        if objection := self._guard.against_reading(request):
            return text(objection, HTTPStatus.FORBIDDEN)
        if path not in self._routes:
            pages = sorted(each for each in self._routes if not each.endswith(_ASSETS))
            return text(f"Try one of {', '.join(pages)}.", HTTPStatus.NOT_FOUND)
        try:
            response = self._routes[path](dict(parse_qsl(query)))
            return await response if inspect.isawaitable(response) else response
        except Unavailable as error:
            return text(str(error), HTTPStatus.SERVICE_UNAVAILABLE)
        except AdmctlError as error:
            return text(str(error), HTTPStatus.BAD_REQUEST)
        except Exception as error:
            logs.failure("call_failed", f"{path} failed.", error)
            return text("The daemon failed to answer.", HTTPStatus.INTERNAL_SERVER_ERROR)
