"""A load generator that costs less than any server it drives, and sends a different request each
time, which h2load cannot.

Requests are encoded beforehand and replies are read afterwards. In between, one compiled loop
moves bytes and counts replies, so that each connection always has so many calls in flight.
"""

import ctypes
import select
import socket
import struct
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from time import CLOCK_MONOTONIC
from typing import Any, NamedTuple

import numpy as np
from numba import njit

from admctl.core.jit import Array
from admctl.net.framing import PREFIX, frame
from benchmarks.speed.calls import Timing
from benchmarks.speed.figures import require

Request = tuple[str, bytes]  # a path and a body

_libc = ctypes.CDLL(None)
_poll = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_size_t, ctypes.c_ulong, ctypes.c_int)(
    ("poll", _libc)
)
_transfer = ctypes.CFUNCTYPE(ctypes.c_ssize_t, ctypes.c_int, ctypes.c_size_t, ctypes.c_size_t)
_clock = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_int, ctypes.c_size_t)(("clock_gettime", _libc))
_read, _write = _transfer(("read", _libc)), _transfer(("write", _libc))

_POLL_FD = np.dtype([("fd", "i4"), ("events", "i2"), ("revents", "i2")])
# One connection's progress: through the requests, and through its part of the replies' buffer.
_LANE = np.dtype([(name, "i8") for name in ("sent", "done", "stop", "counted", "filled", "full")])
_PATIENCE_MS = 30_000
_ROOM_PER_REPLY = 512


class Protocol(NamedTuple):
    greet: Callable[[socket.socket], None]
    encode: Callable[[Sequence[Request]], Iterator[bytes]]
    count: Any  # compiled: (bytes, start, end) -> (whole replies, where they end)
    decode: Callable[[bytes], list[bytes]]  # the bodies, in the order of their requests


class Replies(NamedTuple):
    by_lane: list[list[bytes]]
    median_gap_us: float  # with one call in flight, the median wait


def drive(
    port: int, protocol: Protocol, lanes: Sequence[Sequence[Request]], depth: int, timing: Timing
) -> Replies:
    """Send each lane on a connection of its own, `depth` calls at a time."""
    encoded = [each for lane in lanes for each in protocol.encode(lane)]
    requests = np.frombuffer(b"".join(encoded), np.uint8)
    offsets = np.cumsum([0, *map(len, encoded)])
    bounds = np.cumsum([0, *map(len, lanes)])
    rooms = (bounds + 8 * np.arange(len(bounds))) * _ROOM_PER_REPLY
    replies = np.ones(rooms[-1], np.uint8)  # not zeros, whose pages would be touched while timing
    progress, polled = np.zeros(len(lanes), _LANE), np.zeros(len(lanes), _POLL_FD)
    progress["sent"] = progress["done"] = bounds[:-1]
    progress["counted"] = progress["filled"] = rooms[:-1]
    progress["stop"], progress["full"] = bounds[1:], rooms[1:]
    times = np.ones((len(offsets), 2), np.int64)  # of each reply, in seconds and nanoseconds
    buffers = (requests, offsets, replies, times)
    _exchange(polled[:0], progress[:0], *buffers, depth, protocol.count)  # to compile it
    with ExitStack() as stack:
        for index in range(len(lanes)):
            connection = stack.enter_context(socket.create_connection(("127.0.0.1", port)))
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
            protocol.greet(connection)
            polled[index] = connection.fileno(), select.POLLIN, 0
        with timing:
            whole = _exchange(polled, progress, *buffers, depth, protocol.count)
    require(whole, "The server stopped answering.")
    spans = zip(rooms, progress["counted"], strict=False)
    by_lane = [protocol.decode(replies[start:end].tobytes()) for start, end in spans]
    return Replies(by_lane, float(np.median(np.diff(times @ [10**9, 1]))) / 1000)


@njit
def _exchange(
    polled: Array,
    lanes: Array,
    requests: Array,
    offsets: Array,
    replies: Array,
    times: Array,
    depth: int,
    count: Any,
) -> bool:
    while True:
        unanswered = 0
        for index in range(len(lanes)):
            lane, fd = lanes[index], polled[index].fd
            if polled[index].revents:
                got = _read(fd, replies[lane.filled :].ctypes.data, lane.full - lane.filled)
                if got <= 0:
                    return False
                lane.filled += got
                whole, lane.counted = count(replies, lane.counted, lane.filled)
                lane.done += whole
                _clock(CLOCK_MONOTONIC, times[lane.done].ctypes.data)
            start, lane.sent = offsets[lane.sent], min(lane.done + depth, lane.stop)
            size = offsets[lane.sent] - start
            if size and _write(fd, requests[start:].ctypes.data, size) != size:
                return False
            unanswered += lane.stop - lane.done
        if not unanswered:
            return True
        if _poll(polled.ctypes.data, len(polled), _PATIENCE_MS) <= 0:
            return False


# gRPC. A frame's header is its length (3 bytes), its type, its flags and its stream.

_FRAME_HEADER, _LARGEST_FRAME = 9, 1 << 14
_DATA, _HEADERS, _SETTINGS, _WINDOW_UPDATE = 0, 1, 4, 8
_END_STREAM = _ACK = 1
_END_HEADERS = 4
_METADATA = {
    b":authority": b"admctl",
    b"content-type": b"application/grpc",
    b"te": b"trailers",
    b"user-agent": b"admctl-benchmark",
    b"grpc-timeout": b"30S",
}


def _frame(kind: int, flags: int, stream: int, payload: bytes = b"") -> bytes:
    return struct.pack(">IBI", len(payload) << 8 | kind, flags, stream) + payload


def _greet_http2(connection: socket.socket) -> None:
    window = _frame(_WINDOW_UPDATE, 0, 0, (1 << 30).to_bytes(4))
    connection.sendall(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + _frame(_SETTINGS, 0, 0) + window)
    connection.recv(1, socket.MSG_PEEK)  # the server's settings come first
    connection.sendall(_frame(_SETTINGS, _ACK, 0))


def _encode_grpc(requests: Sequence[Request]) -> Iterator[bytes]:
    """As HPACK has it, the first request spells out the metadata, and the rest refer to it."""
    spelt = b"".join(b"\x40%c%s%c%s" % (len(k), k, len(v), v) for k, v in _METADATA.items())
    indexed = bytes(0x80 | 62 + age for age in reversed(range(len(_METADATA))))
    for number, (path, body) in enumerate(requests):
        post = b"\x83\x86\x04%c%s" % (len(path), path.encode())
        stream, metadata = 2 * number + 1, indexed if number else spelt
        message, frames = frame(body), [_frame(_HEADERS, _END_HEADERS, stream, post + metadata)]
        for start in range(0, len(message), _LARGEST_FRAME):
            is_last = (end := start + _LARGEST_FRAME) >= len(message)
            frames.append(_frame(_DATA, _END_STREAM * is_last, stream, message[start:end]))
        yield b"".join(frames)


@njit
def _count_grpc(data: Array, at: int, end: int) -> tuple[int, int]:
    ended = 0
    while at + _FRAME_HEADER <= end:
        after = at + _FRAME_HEADER + (data[at] << 16 | data[at + 1] << 8 | data[at + 2])
        if after > end:
            break
        ended += data[at + 3] == _HEADERS and data[at + 4] & _END_STREAM != 0
        at = after
    return ended, at


def _decode_grpc(data: bytes) -> list[bytes]:
    bodies, at = {}, 0
    while at < len(data):
        head, _, stream = struct.unpack_from(">IBI", data, at)
        start, at = at + _FRAME_HEADER, at + _FRAME_HEADER + (head >> 8)
        if head & 0xFF == _DATA:
            bodies[stream] = data[start + PREFIX.size : at]
    return [bodies[stream] for stream in sorted(bodies)]


GRPC = Protocol(_greet_http2, _encode_grpc, _count_grpc, _decode_grpc)


# JSON over HTTP/1.1. A reply's body is one flat object, and its headers have no braces.


def _encode_json(requests: Sequence[Request]) -> Iterator[bytes]:
    head = "POST {} HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Type: application/json\r\n"
    for path, body in requests:
        yield f"{head.format(path)}Content-Length: {len(body)}\r\n\r\n".encode() + body


@njit
def _count_json(data: Array, at: int, end: int) -> tuple[int, int]:
    return np.count_nonzero(data[at:end] == ord("}")), end


def _decode_json(data: bytes) -> list[bytes]:
    return [b"{" + each.partition(b"{")[2] + b"}" for each in data.split(b"}")[:-1]]


JSON = Protocol(lambda _: None, _encode_json, _count_json, _decode_json)
