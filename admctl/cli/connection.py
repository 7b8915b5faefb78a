"""A command's connection to the daemon that leads."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from typing import Any

from admctl.cli.options import ConnectionOptions
from admctl.client.channel import Channel, NoAnswer, NotLeading, NotListening, Silent
from admctl.client.leader import ELECTION_SECONDS, Targets
from admctl.client.sockets import Timeout, run_blocking, wait_in_thread
from admctl.core.errors import AdmctlError
from admctl.v1.admission_pb2_grpc import AdmissionStub

TIMEOUT_SECONDS = 30

_LONG_CALL_SECONDS = 300  # for each message of a call that is given no timeout
_HANDOVER_SECONDS = 1.0
_CONNECTIONS_PER_CALL = 3

Serializer = Callable[[Any], bytes]
Parser = Callable[[bytes], Any]


class LeaderChannel:
    """As much of `grpc.Channel` as a generated stub needs.

    A call that a handover cuts off before any of its answer is made again, to the new leader.
    """

    def __init__(self, targets: Targets) -> None:
        self._targets = targets
        self.channel = self._find_leader()

    def close(self) -> None:
        self.channel.close()

    def find_successor(self, error: NoAnswer) -> None:
        """For a call that can sit out a restart. It raises `error` if the only daemon is hung."""
        self.close()
        if isinstance(error, Silent):
            if not self._targets.are_several:
                raise error
            self._targets.pass_over_latest()
        timeout = Timeout(wait_in_thread, ELECTION_SECONDS)
        self.channel, _ = run_blocking(self._targets.find_leader(timeout, ELECTION_SECONDS))

    def stream_stream(
        self, path: str, request_serializer: Serializer, response_deserializer: Parser, **_: Any
    ) -> Callable[..., Iterator[Any]]:
        def call(requests: Iterable[Any], timeout: float = _LONG_CALL_SECONDS) -> Iterator[Any]:
            messages = [request_serializer(request) for request in requests]
            return map(response_deserializer, self._responses(path, messages, timeout))

        return call

    def unary_stream(self, *method: Any, **codecs: Any) -> Callable[..., Iterator[Any]]:
        call = self.stream_stream(*method, **codecs)
        return lambda request, *limit, **named: call([request], *limit, **named)

    def stream_unary(self, *method: Any, **codecs: Any) -> Callable[..., Any]:
        call = self.stream_stream(*method, **codecs)
        return lambda requests, *limit, **named: next(call(requests, *limit, **named))

    def unary_unary(self, *method: Any, **codecs: Any) -> Callable[..., Any]:
        call = self.stream_unary(*method, **codecs)
        return lambda request, *limit, **named: call([request], *limit, **named)

    def _find_leader(self) -> Channel:
        timeout = Timeout(wait_in_thread, TIMEOUT_SECONDS)
        election = ELECTION_SECONDS if self._targets.are_several else _HANDOVER_SECONDS
        channel, _ = run_blocking(self._targets.find_leader(timeout, _HANDOVER_SECONDS, election))
        return channel

    def _responses(self, path: str, requests: list[bytes], seconds: float) -> Iterator[bytes]:
        for attempt in range(1, _CONNECTIONS_PER_CALL + 1):
            channel, is_answered = self.channel, False
            try:
                stream = channel.start(path)
                for number, request in enumerate(requests, 1):
                    channel.write(stream, request, last=number == len(requests))
                while run_blocking(channel.has_more(stream, Timeout(wait_in_thread, seconds))):
                    is_answered = True
                    yield stream.messages.popleft()
                return
            except NoAnswer as error:
                if is_answered or isinstance(error, Silent) or attempt == _CONNECTIONS_PER_CALL:
                    raise
            channel.close()
            self.channel = self._find_leader()


@contextmanager
def open_channel(connection: ConnectionOptions) -> Iterator[LeaderChannel]:
    """A call that goes unanswered inside the block becomes a sentence."""
    targets = Targets(*connection)
    try:
        with closing(LeaderChannel(targets)) as channel:
            yield channel
    except NoAnswer as error:
        raise AdmctlError(_explain(error, targets)) from None


@contextmanager
def connect(connection: ConnectionOptions) -> Iterator[AdmissionStub]:
    with open_channel(connection) as channel:
        yield AdmissionStub(channel)


def _explain(error: NoAnswer, targets: Targets) -> str:
    if isinstance(error, NotListening):
        return f"No daemon is listening at {targets.text}. Start `admctl serve`, or give --target."
    if isinstance(error, NotLeading):
        hint = " Give --target the address of every daemon, with commas between them."
    elif isinstance(error, Silent):
        hint = ""
    elif targets.has_tls:
        hint = " Check that each end's certificate is in date and signed by the other's CA."
    else:
        hint = " If it uses mutual TLS, give --ca, --cert and --key."
    return f"Cannot reach the daemon at {targets.text}: {error}.{hint}"
