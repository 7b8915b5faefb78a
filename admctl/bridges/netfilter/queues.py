"""The NFQUEUEs in which first packets wait for their verdicts.

Each class has its own, and a batch takes a bounded number of packets from each. So a flood in one
class delays another's packets by about one batch.
"""

import asyncio
import select
import socket
import struct
from collections.abc import Iterable

from admctl.bridges.netfilter import netlink
from admctl.bridges.netfilter.datagrams import DatagramReader
from admctl.bridges.netfilter.packets import read_packet
from admctl.bridges.netfilter.rules import Rules
from admctl.core.errors import AdmctlError
from admctl.server import logs

BUFFER_BYTES = 32 << 20  # of each queue's socket: some 40,000 small packets

_reader = DatagramReader(256)  # packets of a class in one batch
_COPIED_BYTES = 1280  # IPv6 must fit all of a packet's headers in this

# From linux/netfilter/nfnetlink_queue.h.
_PACKET, _VERDICT, _CONFIGURE = 0x300, 0x301, 0x302
_PACKET_KIND = struct.pack("=H", _PACKET)
_KIND = slice(4, 6)
_COMMAND, _COPYING, _MOST_WAITING, _FLAG_MASK, _FLAGS = range(1, 6)
_BIND, _COPY_PACKETS = b"\1\0\0\0", b"\2"
_VERDICT_AND_ID, _PAYLOAD = 2, 10
_DROP, _ACCEPT = 0, 1
_PASS_OVERFLOW = 1
# Without this flag the kernel splits an offloaded packet before it queues it. The pieces then share
# an unconfirmed conntrack entry, and some kernels drop them for that.
_WHOLE_PACKETS = 4
_ID = slice(netlink.HEADER_BYTES + 4, netlink.HEADER_BYTES + 8)  # in the first attribute

_SOL_NETLINK, _NO_ENOBUFS, _SO_MEMINFO = 270, 5, 55
_DROPS_IN_MEMINFO = struct.Struct("32xI")

Packet = tuple[bytes, tuple[bytes, int]]  # its id, and its flow's key and DSCP


class Queue:
    def __init__(self, number: int) -> None:
        self._number, self._socket = number, netlink.new_socket()
        self._passes_overflow, self._overflowed = False, 0
        try:
            self._bind()
        except OSError:
            self._socket.close()
            raise AdmctlError(
                f"Cannot listen on netfilter queue {number}: another program has it, or the "
                "kernel lacks nfnetlink_queue. Choose another with --queue."
            ) from None
        self._drop, self._accept = self._verdict(_DROP), self._verdict(_ACCEPT)

    def _verdict(self, code: int) -> bytes:
        """The message, without the packet's id that ends it."""
        verdict = {_VERDICT_AND_ID: code.to_bytes(4) + bytes(4)}
        return netlink.request(_VERDICT, verdict, 0, self._number)[:-4]

    def _bind(self) -> None:
        self._socket.setsockopt(_SOL_NETLINK, _NO_ENOBUFS, 1)
        if not netlink.enlarge_buffer(self._socket, BUFFER_BYTES):
            logs.warning(
                "buffer_small",
                "A burst may overflow the queue. In a user namespace its buffer is limited by the "
                f"host's net.core.rmem_max: raise that to {BUFFER_BYTES // 2}.",
            )
        self._socket.setblocking(False)
        settings = {
            _COMMAND: _BIND,
            _COPYING: _COPIED_BYTES.to_bytes(4) + _COPY_PACKETS,
            _MOST_WAITING: BUFFER_BYTES.to_bytes(4),  # the socket fills first, and counts drops
            _FLAG_MASK: _WHOLE_PACKETS.to_bytes(4),
            _FLAGS: _WHOLE_PACKETS.to_bytes(4),
        }
        self._socket.send(netlink.request(_CONFIGURE, settings, netlink.ACKNOWLEDGE, self._number))
        next(netlink.messages(self._socket.recv(1024, socket.MSG_PEEK)))  # raises if it failed

    def fileno(self) -> int:
        return self._socket.fileno()

    def close(self) -> None:
        self._socket.close()

    def read(self) -> list[Packet]:
        packets = []
        for message in _reader.read(self._socket):
            if message[_KIND] == _PACKET_KIND:  # and no acknowledgement
                payload = netlink.find(message, netlink.HEADER_BYTES, len(message), _PAYLOAD)
                if flow := read_packet(message[payload:]):
                    packets.append((message[_ID], flow))
                else:  # its headers are too long to be valid
                    self.answer([(message[_ID], False)])
        return packets

    def answer(self, verdicts: Iterable[tuple[bytes, bool]]) -> None:
        """Accept or drop each packet, by its id."""
        accept, drop = self._accept, self._drop
        self._socket.send(b"".join([(accept if ok else drop) + id_ for id_, ok in verdicts]))

    def take_drops(self) -> int:
        """The packets that found it full and were dropped, since last time."""
        memory = self._socket.getsockopt(socket.SOL_SOCKET, _SO_MEMINFO, _DROPS_IN_MEMINFO.size)
        before, (self._overflowed,) = self._overflowed, _DROPS_IN_MEMINFO.unpack(memory)
        return 0 if self._passes_overflow else (self._overflowed - before) % 2**32

    def pass_overflow(self, passes: bool) -> None:
        """Whether a packet that finds it full is let through."""
        if passes != self._passes_overflow:
            self._passes_overflow = passes
            flags = {_FLAG_MASK: _PASS_OVERFLOW.to_bytes(4), _FLAGS: int(passes).to_bytes(4)}
            self._socket.send(netlink.request(_CONFIGURE, flags, 0, self._number))


class Queues:
    """A queue for each class, in class order."""

    def __init__(self, rules: Rules) -> None:
        self.each: list[Queue] = []
        self._rules, self._poll = rules, select.epoll()

    def grow_to(self, count: int) -> None:
        for position in range(len(self.each), count):
            self.each.append(queue := Queue(self._rules.queue_of(position)))
            self._poll.register(queue, select.EPOLLIN)

    def close(self) -> None:
        self._poll.close()
        for queue in self.each:
            queue.close()

    async def next_batch(self) -> dict[int, list[Packet]]:
        """Some packets of each class that has any, in the order of the classes."""
        loop, ready = asyncio.get_running_loop(), asyncio.Event()
        loop.add_reader(self._poll.fileno(), ready.set)
        try:
            await ready.wait()
        finally:
            loop.remove_reader(self._poll.fileno())
        readable = dict(self._poll.poll(0))
        return {
            position: packets
            for position, queue in enumerate(self.each)
            if queue.fileno() in readable and (packets := queue.read())
        }
