"""The method table on our own gRPC layer, which is the default transport."""

import asyncio

from admctl.core.errors import Unavailable
from admctl.net.addresses import Address
from admctl.net.framing import CONTENT_TYPE, RESPONSE_HEADERS, Headers
from admctl.server.calls.table import MethodTable
from admctl.server.fronts.budget import MemoryBudget
from admctl.server.fronts.grpc.calls import GatheredCall, QuickCall, TaskCall
from admctl.server.fronts.grpc.http2 import Http2Connection
from admctl.server.fronts.listener import NOTICE_SECONDS, Listener, Port
from admctl.server.maxima import most_connections

_NOT_GRPC: Headers = ((b":status", b"415"),)


class Server:
    def __init__(self, table: MethodTable) -> None:
        self._table = table
        self._methods = {path.encode(): method for path, method in table.by_path.items()}
        budget = MemoryBudget(table.problems.report)
        self._listener = Listener(
            lambda listener: Http2Connection(listener, budget, self._begin),
            "h2",
            most_connections(),
            table.problems.report,
        )

    @property
    def open_connections(self) -> int:
        return len(self._listener)

    async def start(self, port: Port) -> Address:
        return self._listener.start(port)

    async def stop(self) -> None:
        """Answer the calls that have been read. Callers learn that the rest were not begun."""
        stopping = Unavailable("The daemon is stopping.")
        loop = asyncio.get_running_loop()
        loop.call_later(NOTICE_SECONDS, self._table.streams.interrupt_all, stopping)
        await self._listener.stop()

    def _begin(self, connection: Http2Connection, stream_id: int, headers: Headers) -> None:
        table, metadata = self._table, dict(headers)
        content_type = metadata.get(b"content-type", b"")
        # The type may have a suffix, such as +proto.
        is_grpc = content_type == CONTENT_TYPE or content_type.startswith(CONTENT_TYPE)
        if not (is_grpc and metadata[b":method"] == b"POST"):
            _turn_away(connection, stream_id, _NOT_GRPC)
        elif not (method := self._methods.get(metadata[b":path"])):
            refusal = table.no_such_method(metadata[b":path"].decode(errors="replace"))
            _turn_away(connection, stream_id, RESPONSE_HEADERS + refusal.trailers())
        else:
            gathered = GatheredCall if method.streams_in else QuickCall
            kind = gathered if method.gathered else TaskCall
            connection.streams[stream_id] = kind(table, method, connection, stream_id, metadata)


def _turn_away(connection: Http2Connection, stream_id: int, headers: Headers) -> None:
    connection.send_headers(stream_id, headers, last=True)
    connection.stop_caller(stream_id)
