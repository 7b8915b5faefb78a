"""gRPC calls whose requests are serialised beforehand and whose replies are read afterwards."""

import socket
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext

import ngh2

from admctl.core.jit import Array
from admctl.net.framing import CONTENT_TYPE, Inbox, frame
from admctl.v1 import admission_pb2 as pb
from benchmarks.speed.figures import require
from benchmarks.speed.workload import five_tuples, in_batches

DECIDE = "/admctl.v1.Admission/Decide"
IN_FLIGHT = 8  # batches, for gRPC and Redis alike

_WINDOW_BYTES = 1 << 24
_HEADERS = [
    (b":method", b"POST"),
    (b":scheme", b"http"),
    (b":path", DECIDE.encode()),
    (b":authority", b"admctl"),
    (b"content-type", CONTENT_TYPE),
    (b"te", b"trailers"),
]

Timing = AbstractContextManager[None]


def packed_requests(events: Array, size: int) -> list[bytes]:
    batches = in_batches(events, size)
    return [pb.DecideRequest(packed=batch.tobytes()).SerializeToString() for batch in batches]


def message_requests(events: Array, size: int) -> list[bytes]:
    return [_as_messages(batch).SerializeToString() for batch in in_batches(events, size)]


def decide(port: int, requests: Iterator[bytes], timing: Timing | None = None) -> bytes:
    """The outcomes of all the batches, sent on one stream. grpcio's client would set the pace."""
    h2, inbox, replies = ngh2.Connection(ngh2.Role.CLIENT), Inbox(1 << 20), list[bytes]()
    h2.initiate_connection({ngh2.Setting.INITIAL_WINDOW_SIZE: _WINDOW_BYTES})
    h2.set_local_window_size(_WINDOW_BYTES)
    stream = h2.send_request(_HEADERS)

    def receive_until(count: int) -> None:
        while len(replies) < count:
            h2.receive_data(received := connection.recv(1 << 16))
            require(received, "The daemon closed the connection.")
            for event in h2.events():
                if isinstance(event, ngh2.DataReceived):
                    inbox.feed(event.data)
                require(not getattr(event, "end_stream", False), "The daemon refused a batch.")
                require(not isinstance(event, ngh2.StreamClosed), "The daemon ended the stream.")
            replies.extend(iter(inbox.take, None))
            connection.sendall(h2.data_to_send())

    with socket.create_connection(("127.0.0.1", port)) as connection, timing or nullcontext():
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        sent = 0
        for sent, request in enumerate(requests, 1):
            h2.send_data(stream, frame(request))
            connection.sendall(h2.data_to_send())
            receive_until(sent + 1 - IN_FLIGHT)
        receive_until(sent)
    return b"".join(pb.DecideResponse.FromString(reply).outcomes for reply in replies)


def _as_messages(events: Array) -> pb.DecideRequest:
    request = pb.DecideRequest()
    for flow, (dscp, op) in zip(five_tuples(events), events[["dscp", "op"]].tolist(), strict=True):
        request.events.add(dscp=dscp, op=op, **flow)
    return request
