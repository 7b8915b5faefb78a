"""A gRPC client that leaves every frame, and whether to read, to the test."""

import socket
from collections import defaultdict
from dataclasses import dataclass, field
from urllib.parse import unquote

import ngh2

from admctl.net.framing import Inbox, frame
from admctl.v1 import admission_pb2 as pb
from tests.daemon import PATIENCE_SECONDS

ADMIT, DECIDE, STATUS, WATCH = (
    f"/admctl.v1.Admission/{name}" for name in ("Admit", "Decide", "GetStatus", "WatchPolicy")
)


def admit(id_, **fields):
    return frame(pb.AdmitRequest(flow={"id": id_}, **fields).SerializeToString())


def batch(records):
    return frame(pb.DecideRequest(packed=records.tobytes()).SerializeToString())


def connect(address):
    host, port = address.rsplit(":", 1)
    connection = socket.create_connection((host, port), PATIENCE_SECONDS)
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
    return connection


@dataclass
class Answer:
    headers: dict = field(default_factory=dict)  # and trailers
    inbox: Inbox = field(default_factory=lambda: Inbox(1 << 30))
    closed_with: int | None = None  # HTTP/2's error code

    @property
    def status(self):
        return int(self.headers.get(b"grpc-status", -1))

    @property
    def cause(self):
        return unquote(self.headers[b"grpc-message"])

    def messages(self, kind):
        return [kind.FromString(each) for each in iter(self.inbox.take, None)]


class RawClient:
    def __init__(self, address, window=65_535):
        """With a `window` of 0, no response can be sent to it."""
        self.socket = connect(address)
        self.h2 = ngh2.Connection(ngh2.Role.CLIENT)
        self.h2.initiate_connection({ngh2.Setting.INITIAL_WINDOW_SIZE: window})
        self.answers = defaultdict(Answer)
        self.seen = []  # events of the whole connection
        self.is_closed = False
        self.until(lambda: self.saw(ngh2.SettingsAcknowledged))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.socket.close()

    def begin(self, path, *pieces, end=True, **metadata):
        """Queue a call, and give its stream's id."""
        headers = {":method": "POST", ":scheme": "http", ":path": path, ":authority": "test"}
        headers |= {"content-type": "application/grpc", "te": "trailers"}
        headers |= {name.replace("_", "-"): value for name, value in metadata.items()}
        stream = self.h2.send_request([(k.encode(), v.encode()) for k, v in headers.items()])
        for piece in pieces:
            self.h2.send_data(stream, piece)
        if end:
            self.h2.end_stream(stream)
        return stream

    def call(self, *args, **metadata):
        return self.answer(self.begin(*args, **metadata))

    def answer(self, stream):
        self.until(lambda: self.answers[stream].closed_with is not None)
        return self.answers[stream]

    def saw(self, kind):
        return [event for event in self.seen if isinstance(event, kind)]

    def flush(self):
        self.socket.sendall(self.h2.data_to_send())
        self._take_events()

    def round_trip(self):
        """Wait until the daemon has read all that was sent."""
        self.flush()
        pongs = len(self.saw(ngh2.PingAcknowledged))
        self.h2.ping()
        self.until(lambda: len(self.saw(ngh2.PingAcknowledged)) > pongs)

    def until(self, condition):
        """Exchange frames until the condition holds or the connection ends."""
        try:
            while not self.is_closed and (self.flush() or not condition()):
                received = self.socket.recv(1 << 16)
                self.is_closed = not received
                self.h2.receive_data(received)
                self._take_events()
        except (ConnectionError, ngh2.ConnectionStateError):
            self.is_closed = True

    def _take_events(self):
        for event in self.h2.events():
            match event:
                case ngh2.ResponseReceived() | ngh2.TrailersReceived():
                    self.answers[event.stream_id].headers |= dict(event.headers)
                case ngh2.DataReceived():
                    self.answers[event.stream_id].inbox.feed(event.data)
                case ngh2.StreamClosed():
                    self.answers[event.stream_id].closed_with = event.error_code
                case _:
                    self.seen.append(event)
