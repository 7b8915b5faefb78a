"""The kernel's connection table: its events, and dumps of it."""

import asyncio
import socket
import struct
from collections.abc import AsyncIterator, Iterator
from pathlib import Path

from admctl.bridges.netfilter import netlink
from admctl.bridges.netfilter.datagrams import DatagramReader
from admctl.bridges.netfilter.event_filter import discard_between
from admctl.bridges.netfilter.packets import GUARDED_PROTOCOLS
from admctl.bridges.netfilter.tracker import Connection
from admctl.events import IPV4_PREFIX, pack_identity

_SETTINGS = Path("/proc/sys/net/netfilter")
_EVENT_BUFFER_BYTES = 32 << 20  # some 40,000 events
_DATAGRAM_BYTES = 1 << 16
_reader = DatagramReader(512)  # events at a time

# From linux/netfilter/nfnetlink_conntrack.h and nf_conntrack_tcp.h.
_EVENT_GROUPS = 0b111  # new, changed and destroyed
_NEW_OR_CHANGED, _GET, _DELETE = 0x100, 0x101, 0x102
_STATUS, _PROTOINFO, _MARK, _MARK_MASK = 3, 4, 8, 21
_SEEN_REPLY = 2
_TCP = socket.IPPROTO_TCP
_PROTOINFO_TCP = _TCP_STATE = 1
_TCP_MIDWAY = 2, 6  # from SYN_RECV to LAST_ACK
_TCP_CLOSED = 7, 8  # TIME_WAIT and CLOSE: the kernel keeps these, but both ends are done with them
_TCP_STATE_OFFSET = 8  # in PROTOINFO, where it comes first in the first nested attribute

# An entry begins with a tuple for each direction. These read the protocol and the sender's address
# and port from one, by the entry's address family.
_TUPLES: dict[int, tuple[struct.Struct, bytes]] = {
    socket.AF_INET: (struct.Struct("!12x4s16xB7xH"), IPV4_PREFIX),
    socket.AF_INET6: (struct.Struct("!12x16s28xB7xH"), b""),
}
_FAMILY_OFFSET = -4  # from the attributes


def setting(name: str) -> int:
    return int((_SETTINGS / f"nf_conntrack_{name}").read_text())


def subscribe() -> socket.socket:
    """A socket for `receive`."""
    events = netlink.new_socket()
    try:
        state = (_PROTOINFO, _PROTOINFO_TCP, _TCP_STATE)
        discard_between(events, _NEW_OR_CHANGED, state, *_TCP_MIDWAY)
        events.bind((0, _EVENT_GROUPS))
        netlink.enlarge_buffer(events, _EVENT_BUFFER_BYTES)
    except OSError:
        events.close()
        raise
    events.setblocking(False)
    return events


def receive(events: socket.socket) -> Iterator[Connection]:
    """Events that are waiting. Raises `OSError` with ENOBUFS if the kernel has dropped some."""
    return read_connections(b"".join(_reader.read(events)))


async def dump() -> AsyncIterator[Connection]:
    """The table's TCP and UDP connections."""
    async for datagram in _walk({}):
        for connection in read_connections(datagram):
            yield connection


async def end_expired() -> None:
    """Left alone, the kernel takes up to a minute to notice that a connection has timed out."""
    async for _ in _walk({_MARK: (1).to_bytes(4), _MARK_MASK: bytes(4)}):  # which nothing matches
        pass


async def evict_unanswered(mark: int) -> int:
    """Delete the entries with these mark bits that have had no reply, and count them."""
    count = 0
    with netlink.new_socket() as table:
        async for datagram in _walk(dict.fromkeys((_MARK, _MARK_MASK), mark.to_bytes(4))):
            if deletions := list(_deletions(datagram)):
                count += len(deletions)
                await asyncio.to_thread(table.send, b"".join(deletions))
    return count


async def _walk(matching: dict[int, bytes]) -> AsyncIterator[bytes]:
    """Datagrams of the entries that match. As it walks the table, the kernel ends expired ones."""
    with netlink.new_socket() as table:
        # The kernel walks inside these calls, for long if little matches.
        await asyncio.to_thread(table.send, netlink.request(_GET, matching, netlink.DUMP))
        while True:
            yield (datagram := await asyncio.to_thread(table.recv, _DATAGRAM_BYTES))
            if any(kind == netlink.DONE for kind, _, _ in netlink.messages(datagram)):
                return


def _deletions(data: bytes) -> Iterator[bytes]:
    """A request to delete each unanswered entry, made by sending its dump message back."""
    for kind, start, end in netlink.messages(data):
        if kind == _NEW_OR_CHANGED and not _word(data, start, end, _STATUS) & _SEEN_REPLY:
            yield netlink.as_request(data[start - netlink.HEADER_BYTES : end], _DELETE)


def _word(data: bytes, start: int, end: int, attribute: int) -> int:
    at = netlink.find(data, start, end, attribute)
    return at and int.from_bytes(data[at : at + 4])


def read_connections(data: bytes) -> Iterator[Connection]:
    """A flow's key is its source before NAT and its destination after, as in the queued packet."""
    for kind, start, end in netlink.messages(data):
        if kind < _NEW_OR_CHANGED:
            continue
        layout, prefix = _TUPLES[data[start + _FAMILY_OFFSET]]
        src_ip, protocol, src_port = layout.unpack_from(data, start)
        if protocol not in GUARDED_PROTOCOLS:
            continue
        reply = netlink.after(data, start)
        dst_ip, _, dst_port = layout.unpack_from(data, reply)
        key = pack_identity(prefix + src_ip, prefix + dst_ip, src_port, dst_port, protocol, 0)
        start = netlink.after(data, reply)
        info = protocol == _TCP and netlink.find(data, start, end, _PROTOINFO)
        if kind == _DELETE or (info and data[info + _TCP_STATE_OFFSET] in _TCP_CLOSED):
            yield Connection(key, 0, False)
        else:
            yield Connection(key, _word(data, start, end, _MARK), True)
