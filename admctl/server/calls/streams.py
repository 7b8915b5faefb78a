"""The streaming calls in progress, held to a limit without ever turning a new one away.

Streams get leaked, and refusing the next would let a leak lock out a gateway that works. So the
connection with the most streams gives up its idlest. A caller that still wants it opens another.
"""

from collections import OrderedDict
from collections.abc import Hashable
from typing import Protocol

from admctl.core.errors import Unavailable
from admctl.server.gateway_problems import GatewayProblems, Problem
from admctl.server.maxima import MAX_STREAMS


class StreamingCall(Protocol):
    @property
    def connection(self) -> Hashable: ...

    def interrupt(self, error: Exception) -> None:
        """End the stream with this error, though not before a decision in hand is answered."""


class OpenStreams:
    def __init__(self, problems: GatewayProblems) -> None:
        self._problems = problems
        self._count = 0
        # Both levels are in order of last use.
        self._by_connection: OrderedDict[Hashable, OrderedDict[StreamingCall, None]] = OrderedDict()

    def __len__(self) -> int:
        return self._count

    def add(self, stream: StreamingCall) -> None:
        if self._count >= MAX_STREAMS:
            most = max(self._by_connection.values(), key=len)
            idlest = next(iter(most))
            cause = f"{MAX_STREAMS} streams were open, the limit, so an idle one was closed."
            self._problems.report(Problem.OVER_LIMIT, cause)
            self.discard(idlest)
            idlest.interrupt(Unavailable(cause))
        self._by_connection.setdefault(stream.connection, OrderedDict())[stream] = None
        self._count += 1
        self.mark_used(stream)

    def mark_used(self, stream: StreamingCall) -> None:
        if (siblings := self._by_connection.get(stream.connection)) and stream in siblings:
            siblings.move_to_end(stream)
            self._by_connection.move_to_end(stream.connection)

    def discard(self, stream: StreamingCall) -> None:
        if (siblings := self._by_connection.get(stream.connection)) and stream in siblings:
            del siblings[stream]
            self._count -= 1
            if not siblings:
                del self._by_connection[stream.connection]

    def interrupt_all(self, error: Exception) -> None:
        for stream in [each for siblings in self._by_connection.values() for each in siblings]:
            stream.interrupt(error)
