"""The kernel's connection table: its events, and dumps of it.

pyroute2 writes the requests. Its decoder takes over a millisecond for the six events of one TCP
connection, so the few attributes that matter are picked out here instead.
"""

import asyncio
import os
import socket
import struct
from collections.abc import AsyncIterator, Iterator
from pathlib import Path
from typing import Any

from pyroute2 import netlink
from pyroute2.netlink import nfnetlink
from pyroute2.netlink.nfnetlink import nfctsocket as ct

from admctl.bridges.netfilter.event_filter import discard_between
from admctl.bridges.netfilter.packets import GUARDED_PROTOCOLS
from admctl.bridges.netfilter.tracker import Connection
from admctl.events import IPV4_PREFIX, pack_identity

_SETTINGS = Path("/proc/sys/net/netfilter")
_SO_RCVBUFFORCE = 33
_EVENT_BUFFER_BYTES = 32 << 20  # some 40,000 events
_DATAGRAM_BYTES = 1 << 16
_EVENT_GROUPS = (
    nfnetlink.NFNLGRP_CONNTRACK_NEW,
    nfnetlink.NFNLGRP_CONNTRACK_UPDATE,
    nfnetlink.NFNLGRP_CONNTRACK_DESTROY,
)
_NEW_OR_CHANGED, _GET, _DELETE = (
    nfnetlink.NFNL_SUBSYS_CTNETLINK << 8 | kind
    for kind in (ct.IPCTNL_MSG_CT_NEW, ct.IPCTNL_MSG_CT_GET, ct.IPCTNL_MSG_CT_DELETE)
)
# The kernel keeps these for up to two minutes, but both ends are done with them.
_TCP_CLOSED = (ct.TCP_CONNTRACK_TIME_WAIT, ct.TCP_CONNTRACK_CLOSE)
_TCP_MIDWAY = (ct.TCP_CONNTRACK_SYN_RECV, ct.TCP_CONNTRACK_LAST_ACK)  # the first and the last

# From linux/netlink.h and linux/netfilter/nfnetlink_conntrack.h.
_MESSAGE = struct.Struct("=IH10xi")  # length, type; then an error code, or the nfnetlink header
_ATTRIBUTE = struct.Struct("=HH")  # length, type and flags
_TYPE_MASK = 0x3FFF
_TUPLE_ORIG, _TUPLE_REPLY, _PROTOINFO, _MARK = 1, 2, 4, 8
_TUPLE_IP, _TUPLE_PROTO = 1, 2
_V4_SRC, _V6_SRC = 1, 3
_PROTO_NUM, _SRC_PORT = 1, 2
_PROTOINFO_TCP = _TCP_STATE = 1


def setting(name: str) -> int:
    return int((_SETTINGS / f"nf_conntrack_{name}").read_text())


def subscribe() -> socket.socket:
    """A socket for `receive`."""
    events = _open()
    try:
        state = (_PROTOINFO, _PROTOINFO_TCP, _TCP_STATE)
        discard_between(events, _NEW_OR_CHANGED, state, *_TCP_MIDWAY)
        events.bind((0, sum(1 << group - 1 for group in _EVENT_GROUPS)))
        _enlarge_buffer(events)
    except OSError:
        events.close()
        raise
    events.setblocking(False)
    return events


def receive(events: socket.socket, most: int) -> Iterator[Connection]:
    """Events that are waiting. Raises `OSError` with ENOBUFS if the kernel has dropped some."""
    for _ in range(most):
        try:
            datagram = events.recv(_DATAGRAM_BYTES)
        except BlockingIOError:
            return
        yield from read_connections(datagram)


async def dump(**matching: int) -> AsyncIterator[Connection]:
    """The table's TCP and UDP connections. As it walks the table, the kernel ends expired ones."""
    request = ct.nfct_msg.create_from(**matching)
    with _open() as table:
        # The kernel walks inside these calls, for long if little matches.
        await asyncio.to_thread(table.send, encode(request, _GET, netlink.NLM_F_DUMP))
        while True:
            datagram = await asyncio.to_thread(table.recv, _DATAGRAM_BYTES)
            for connection in read_connections(datagram):
                yield connection
            if any(kind == netlink.NLMSG_DONE for kind, _ in _messages(datagram)):
                return


async def end_expired() -> None:
    """Left alone, the kernel takes up to a minute to notice that a connection has timed out."""
    async for _ in dump(mark=1, mark_mask=0):  # which nothing matches
        pass


def encode(request: Any, kind: int, flags: int = 0) -> bytes:
    request["header"].update(type=kind, flags=netlink.NLM_F_REQUEST | flags)
    request.encode()
    return bytes(request.data)


def read_connections(datagram: bytes) -> Iterator[Connection]:
    """A flow's key is its source before NAT and its destination after, as in the queued packet."""
    for kind, body in _messages(datagram):
        entry = _attributes(body)
        if _TUPLE_ORIG not in entry:
            continue
        protocol, src_ip, src_port = _sender(entry[_TUPLE_ORIG])
        if protocol in GUARDED_PROTOCOLS:
            _, dst_ip, dst_port = _sender(entry[_TUPLE_REPLY])
            key = pack_identity(src_ip, dst_ip, src_port, dst_port, protocol, 0)
            is_open = kind != _DELETE and _tcp_state(entry) not in _TCP_CLOSED
            yield Connection(key, int.from_bytes(entry.get(_MARK, b"")), is_open)


def _enlarge_buffer(events: socket.socket) -> None:
    """The kernel doubles what it is asked for."""
    try:
        events.setsockopt(socket.SOL_SOCKET, _SO_RCVBUFFORCE, _EVENT_BUFFER_BYTES // 2)
    except PermissionError:  # a user namespace may not pass net.core.rmem_max
        events.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, _EVENT_BUFFER_BYTES // 2)


def _open() -> socket.socket:
    return socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, netlink.NETLINK_NETFILTER)


def _messages(datagram: bytes) -> Iterator[tuple[int, bytes]]:
    offset = 0
    while offset < len(datagram):
        length, kind, code = _MESSAGE.unpack_from(datagram, offset)
        if kind in (netlink.NLMSG_ERROR, netlink.NLMSG_DONE) and code < 0:
            raise OSError(-code, os.strerror(-code))
        yield kind, datagram[offset + _MESSAGE.size : offset + length]
        offset += length + -length % 4


def _attributes(data: bytes) -> dict[int, bytes]:
    found, offset, end = {}, 0, len(data)
    while offset < end:
        length, kind = _ATTRIBUTE.unpack_from(data, offset)
        found[kind & _TYPE_MASK] = data[offset + _ATTRIBUTE.size : offset + length]
        offset += length + -length % 4
    return found


def _sender(direction: bytes) -> tuple[int, bytes, int]:
    """The protocol, source address and source port of one direction's tuple."""
    parts = _attributes(direction)
    ip, transport = _attributes(parts[_TUPLE_IP]), _attributes(parts[_TUPLE_PROTO])
    address = ip.get(_V6_SRC) or IPV4_PREFIX + ip[_V4_SRC]
    return transport[_PROTO_NUM][0], address, int.from_bytes(transport.get(_SRC_PORT, b""))


def _tcp_state(entry: dict[int, bytes]) -> int:
    tcp = _attributes(entry.get(_PROTOINFO, b"")).get(_PROTOINFO_TCP, b"")
    return int.from_bytes(_attributes(tcp).get(_TCP_STATE, b""))
