"""One gRPC call over ASGI. To a handler it is the servicer context.

Envoy does the HTTP/2. What gRPC adds is a five-byte prefix to each message, and a status trailer.
"""

import asyncio
import inspect
import struct
import traceback
import zlib
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import suppress
from typing import Any, NoReturn
from urllib.parse import quote

import grpc

from admctl.server import group_commit, logs
from admctl.server.limits import MAX_MESSAGE_BYTES

Message = dict[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]

_PREFIX = struct.Struct(">?I")  # whether compressed, and the length
_GZIP_OR_DEFLATE = 32 + zlib.MAX_WBITS
_HEAD = {
    "type": "http.response.start",
    "status": 200,
    "headers": [(b"content-type", b"application/grpc")],
    "trailers": True,
}
_OK = {"type": "http.response.trailers", "headers": [(b"grpc-status", b"0")]}


class _Aborted(Exception):
    """Ends the call with a status code and a sentence."""


class _ClientGone(Exception):
    """The stream broke, which a handler must never mistake for its end."""


class Call:
    def __init__(self, receive: Receive, send: Send) -> None:
        self._receive, self._send = receive, send
        self._unread = bytearray()
        self._more_to_receive = True
        self._head_sent = False

    async def serve(self, handler: Any) -> None:
        self._parse, self._serialize = handler.request_deserializer, handler.response_serializer
        try:
            if handler.unary_unary:
                answer = handler.unary_unary(await self._only_request(), self)
                await self._reply(await group_commit.shared(answer))
            elif handler.stream_unary:
                await self._reply(await handler.stream_unary(self._requests(), self))
            elif handler.stream_stream:
                await self._write_all(handler.stream_stream(self._requests(), self))
            else:
                await self._while_connected(handler.unary_stream(await self._only_request(), self))
        except _Aborted as aborted:
            await self.finish(*aborted.args)
        except _ClientGone:
            pass
        except asyncio.CancelledError:
            await self.finish(grpc.StatusCode.UNAVAILABLE, "The daemon is stopping.")
            raise
        except Exception:
            logs.warning("handler_failed", traceback.format_exc())
            await self.finish(grpc.StatusCode.UNKNOWN, "The handler failed.")

    async def finish(self, code: grpc.StatusCode, details: str) -> None:
        status = [
            (b"grpc-status", b"%d" % code.value[0]),
            (b"grpc-message", quote(details).encode()),
        ]
        with suppress(_ClientGone):
            await self._respond(b"", _OK | {"headers": status})

    # The servicer context

    async def read(self) -> Any:
        while (request := self._take_request()) is None:
            if not self._more_to_receive:
                return self._end_of_requests()
            event = await self._receive()
            if event["type"] == "http.disconnect":
                raise _ClientGone
            self._unread += event["body"]
            self._more_to_receive = event["more_body"]
        return self._parse(request) if self._parse else request

    async def write(self, response: Any) -> None:
        await self._respond(self._framed(response))

    async def send_initial_metadata(self, _: object) -> None:
        await self._respond(b"")

    async def abort(self, code: grpc.StatusCode, details: str = "") -> NoReturn:
        raise _Aborted(code, details)

    # Requests

    def _take_request(self) -> bytes | None:
        """The next message, if all of it has come."""
        unread = self._unread
        if len(unread) < _PREFIX.size:
            return None
        compressed, length = _PREFIX.unpack_from(unread)
        _require_within_limit(length)
        if len(unread) < (end := _PREFIX.size + length):
            return None
        request = bytes(unread[_PREFIX.size : end])
        del unread[:end]
        return _inflate(request) if compressed else request

    def _end_of_requests(self) -> object:
        if self._unread:
            raise _Aborted(grpc.StatusCode.INTERNAL, "A message was cut short.")
        return grpc.aio.EOF

    async def _only_request(self) -> Any:
        if (request := await self.read()) is grpc.aio.EOF:
            raise _Aborted(grpc.StatusCode.INTERNAL, "The call had no request.")
        return request

    async def _requests(self) -> AsyncIterator[Any]:
        while (request := await self.read()) is not grpc.aio.EOF:
            yield request

    # Responses

    def _framed(self, response: Any) -> bytes:
        encoded = self._serialize(response) if self._serialize else response
        return _PREFIX.pack(False, len(encoded)) + encoded

    def _reply(self, response: Any) -> Awaitable[None]:
        return self._respond(self._framed(response), _OK)

    async def _respond(self, body: bytes, trailers: Message | None = None) -> None:
        try:
            if not self._head_sent:
                self._head_sent = True
                await self._send(_HEAD)
            await self._send(
                {"type": "http.response.body", "body": body, "more_body": not trailers}
            )
            if trailers:
                await self._send(trailers)
        except OSError:
            raise _ClientGone from None

    async def _write_all(self, responses: Any) -> None:
        """A handler either yields its responses or writes them itself."""
        if inspect.isasyncgen(responses):
            async for response in responses:
                await self.write(response)
        else:
            await responses
        await self._respond(b"", _OK)

    async def _while_connected(self, responses: Any) -> None:
        """Such a handler reads nothing more, so it would never learn that its client had gone."""
        writing = asyncio.create_task(self._write_all(responses))
        gone = asyncio.create_task(self._disconnection())
        try:
            await asyncio.wait([writing, gone], return_when=asyncio.FIRST_COMPLETED)
            if writing.done():
                writing.result()
        finally:
            writing.cancel()
            gone.cancel()

    async def _disconnection(self) -> None:
        while (await self._receive())["type"] != "http.disconnect":
            pass


def _require_within_limit(length: int) -> None:
    if length > MAX_MESSAGE_BYTES:
        too_long = f"A message may have at most {MAX_MESSAGE_BYTES} bytes."
        raise _Aborted(grpc.StatusCode.RESOURCE_EXHAUSTED, too_long)


def _inflate(compressed: bytes) -> bytes:
    inflater = zlib.decompressobj(_GZIP_OR_DEFLATE)
    with suppress(zlib.error):
        request = inflater.decompress(compressed, MAX_MESSAGE_BYTES + 1)
        _require_within_limit(len(request))
        if inflater.eof:
            return request
    raise _Aborted(grpc.StatusCode.INTERNAL, "A message is not whole gzip or deflate.")
