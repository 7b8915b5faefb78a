"""The framing of netfilter's netlink messages, from linux/netlink.h and nfnetlink.h.

The libraries for this make objects of every attribute, which costs more than all else that is done
for a connection. So the few that matter are picked out in place.
"""

import os
import socket
import struct
from collections.abc import Iterator

REQUEST, ACKNOWLEDGE, DUMP = 0x1, 0x4, 0x300  # flags
DONE = 3  # the last kind of message that is netlink's own, and may hold an error
HEADER_BYTES = 20

_NETLINK_NETFILTER = 12
_SO_RCVBUFFORCE = 33
_HEADER = struct.Struct("=IHH8x2xH")  # length, kind, flags, resource
_HEADER_OR_ERROR = struct.Struct("=IH10xi")
_ATTRIBUTE = struct.Struct("=HH")  # length, type and flags
_TYPE_MASK = 0x3FFF
_attribute_at = _ATTRIBUTE.unpack_from


def new_socket() -> socket.socket:
    return socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, _NETLINK_NETFILTER)


def enlarge_buffer(sock: socket.socket, size: int) -> bool:
    """False if that was refused: a user namespace may not pass net.core.rmem_max."""
    try:
        sock.setsockopt(socket.SOL_SOCKET, _SO_RCVBUFFORCE, size // 2)  # the kernel doubles it
    except PermissionError:
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, size // 2)
    return sock.getsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF) >= size


def request(kind: int, attributes: dict[int, bytes], flags: int = 0, resource: int = 0) -> bytes:
    body = b"".join(
        _ATTRIBUTE.pack(_ATTRIBUTE.size + len(value), type_) + value + bytes(-len(value) % 4)
        for type_, value in attributes.items()
    )
    length = HEADER_BYTES + len(body)
    return _HEADER.pack(length, kind, REQUEST | flags, socket.htons(resource)) + body


def as_request(message: bytes, kind: int) -> bytes:
    """One of the kernel's messages, to be sent back to it."""
    return message[:4] + struct.pack("=HH", kind, REQUEST) + message[8:]


def messages(datagram: bytes) -> Iterator[tuple[int, int, int]]:
    """Each message's kind, and where its attributes start and end. Raises a netlink error."""
    start, size = 0, len(datagram)
    while start < size:
        length, kind, code = _HEADER_OR_ERROR.unpack_from(datagram, start)
        if kind <= DONE and code < 0:
            raise OSError(-code, os.strerror(-code))
        yield kind, start + HEADER_BYTES, start + length
        start += length + 3 & ~3


def after(data: bytes, attribute: int) -> int:
    """Where the next attribute begins."""
    return attribute + (_attribute_at(data, attribute)[0] + 3 & ~3)


def find(data: bytes, start: int, end: int, wanted: int) -> int:
    """Where the value of an attribute begins, or 0 if there is none."""
    while start < end:
        length, type_ = _attribute_at(data, start)
        if type_ & _TYPE_MASK == wanted:
            return start + 4
        start += length + 3 & ~3
    return 0
