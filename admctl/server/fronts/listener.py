"""Accepts connections for any front, over TLS or not, and holds them to a limit.

Idle connections must not lock anyone out, so at the limit a new one is still taken and an old one
is cut. Those that have made no call are counted apart from those that have, and the larger group
gives up its idlest: neither a flood nor a leak can push out the other kind.
"""

import asyncio
import errno
import socket
import ssl
from collections import OrderedDict
from collections.abc import Callable
from time import monotonic
from typing import Any, NamedTuple, Protocol, cast

import grpc

from admctl.net.addresses import Address, TcpAddress
from admctl.server.connection import Connection
from admctl.server.fronts.sockets import Sockets
from admctl.server.gateway_problems import Problem
from admctl.server.maxima import GRACE_SECONDS, VANISHED_SECONDS
from admctl.server.pacing import pause

NOTICE_SECONDS = 0.02

_ACCEPTS_PER_TURN = 16
_HANDSHAKE_SECONDS = 10
_LINGER_SECONDS = 0.1
_ACCEPT_BACKOFF_SECONDS = 0.1
# TCP's probes, unlike pings, are answered for a process that is only stalled.
_KEEPALIVE = (
    (socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1),
    (socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, VANISHED_SECONDS // 3),
    (socket.IPPROTO_TCP, socket.TCP_KEEPINTVL, VANISHED_SECONDS // 6),
    (socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, VANISHED_SECONDS * 1000),
)

Report = Callable[[Problem, str], None]


class Tls(Protocol):
    """The certificates as they now stand."""

    credentials: grpc.ServerCredentials

    def context(self, protocol: str) -> ssl.SSLContext: ...


class Port(NamedTuple):
    """Where to listen, and what guards it."""

    address: Address
    tls: Tls | None = None
    socket_mode: int = 0o660
    sockets: Sockets | None = None  # the daemon's, if they are to be shared


class Peer(Connection, asyncio.Protocol):
    """One connection. A front's subclass calls `listener.note_call` whenever it reads a call."""

    transport: asyncio.Transport

    def __init__(self, listener: "Listener") -> None:
        super().__init__()
        self.listener = listener
        self.opening: asyncio.Task[None] | None = None
        self.called_at = 0.0

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport, self.opening = cast(asyncio.Transport, transport), None

    def connection_lost(self, exc: Exception | None) -> None:
        self.is_gone = True
        self.listener.forget(self)

    def give_notice(self) -> None:
        """Ask the peer to make its next calls on a new connection, and go on answering."""
        raise NotImplementedError

    def go_away(self) -> None:
        """The daemon is stopping: answer the calls that have been read, and then `hang_up`."""
        raise NotImplementedError

    def hang_up(self) -> None:
        """Close once the peer has read all. Closing over unread input would reset the connection,
        and could take our last replies with it."""
        was_gone, self.is_gone = self.is_gone, True
        if was_gone or self.transport.is_closing():
            return
        self.transport.set_protocol(_Departing(self))
        self.transport.resume_reading()
        if self.transport.can_write_eof():
            self.transport.write_eof()
        else:
            self.transport.close()
        asyncio.get_running_loop().call_later(_LINGER_SECONDS, self.transport.close)

    def cut(self) -> None:
        self.is_gone = True
        self.listener.forget(self)
        if self.opening:
            self.opening.cancel()
        else:
            self.transport.abort()


class _Departing(asyncio.Protocol):
    """Discards what a peer still sends."""

    def __init__(self, peer: Peer) -> None:
        self._peer = peer

    def connection_lost(self, exc: Exception | None) -> None:
        self._peer.connection_lost(exc)


class Listener:
    def __init__(
        self,
        new_peer: Callable[["Listener"], Peer],
        protocol: str,
        limit: int,
        report: Report,
    ) -> None:
        """`protocol` is the name to agree on in a TLS handshake."""
        self._new_peer, self._protocol, self._limit = new_peer, protocol, limit
        self.report = report
        self._sockets: list[socket.socket] = []
        # Those that have made no call, and those that have. Each is in order of last use.
        self._silent: OrderedDict[Peer, None] = OrderedDict()
        self._callers: OrderedDict[Peer, None] = OrderedDict()

    def __len__(self) -> int:
        return len(self._silent) + len(self._callers)

    def peers(self) -> list[Peer]:
        """Those past their handshake."""
        return [peer for peer in (*self._silent, *self._callers) if not peer.opening]

    def start(self, port: Port) -> Address:
        """Begin to accept, and say where: port 0 is replaced by the one that was bound."""
        self._port, self._loop = port, asyncio.get_running_loop()
        self._shared = port.sockets or Sockets()
        self._address = address = self._shared.listen(port.address, port.socket_mode)
        self._sockets = self._shared.held[str(address)].copy()
        for listening in self._sockets:
            listening.setblocking(False)
            self._watch(listening)
        return address

    async def stop(self) -> None:
        """Free the address for a successor at once. Then drain the connections."""
        while self._sockets:
            self._loop.remove_reader(self._sockets.pop().fileno())
        self._shared.close(self._address)
        if self._shared.borrowers:  # so that calls on their way here are not lost
            for peer in self.peers():
                peer.give_notice()
            await asyncio.sleep(NOTICE_SECONDS)
        for peer in [*self._silent, *self._callers]:
            (peer.cut if peer.opening else peer.go_away)()
        # Only one that called lately can still have replies to read.
        lately, deadline = monotonic() - _LINGER_SECONDS, monotonic() + GRACE_SECONDS
        while staying := [p for p in self.peers() if not p.is_gone or p.called_at > lately]:
            if monotonic() > deadline:
                for peer in staying:
                    peer.cut()
            await pause()

    def note_call(self, peer: Peer) -> None:
        peer.called_at = monotonic()
        if peer in self._callers:
            self._callers.move_to_end(peer)
        elif peer in self._silent:
            self._callers[peer] = self._silent.pop(peer)
            Connection.first_call_at = peer.called_at

    def forget(self, peer: Peer) -> None:
        self._silent.pop(peer, None)
        self._callers.pop(peer, None)

    def _watch(self, listening: socket.socket) -> None:
        if listening in self._sockets:
            self._loop.add_reader(listening.fileno(), self._accept, listening)

    def _accept(self, listening: socket.socket) -> None:
        for _ in range(_ACCEPTS_PER_TURN):
            try:
                accepted, address = listening.accept()
            except OSError as error:
                if error.errno not in (errno.EAGAIN, errno.ECONNABORTED):
                    # Out of descriptors or memory. Asking again at once would spin.
                    self._loop.remove_reader(listening.fileno())
                    self._loop.call_later(_ACCEPT_BACKOFF_SECONDS, self._watch, listening)
                return
            if len(self) >= self._limit:
                larger = max(self._silent, self._callers, key=len)
                next(iter(larger)).cut()
                cause = f"{self._limit} connections were open, the limit, so an idle one was cut."
                self.report(Problem.OVER_LIMIT, cause)
            self._add_peer(accepted, address)

    def _add_peer(self, accepted: socket.socket, address: Any) -> None:
        def ended(opening: asyncio.Task[None]) -> None:
            if peer.opening:
                self.forget(peer)
                accepted.close()

        peer = self._new_peer(self)
        if accepted.family != socket.AF_UNIX:
            peer.address = str(TcpAddress(*address[:2]))
            for option in _KEEPALIVE:
                accepted.setsockopt(*option)
        self._silent[peer] = None
        peer.opening = self._loop.create_task(self._open(peer, accepted))
        peer.opening.add_done_callback(ended)

    async def _open(self, peer: Peer, accepted: socket.socket) -> None:
        tls = self._port.tls
        try:
            await self._loop.connect_accepted_socket(
                lambda: peer,
                accepted,
                ssl=tls.context(self._protocol) if tls else None,
                ssl_handshake_timeout=_HANDSHAKE_SECONDS if tls else None,
            )
        except ssl.SSLError as error:
            reason = getattr(error, "verify_message", None) or error.reason or "unknown cause"
            self.report(Problem.TLS_HANDSHAKE, f"OpenSSL says: {reason.lower().replace('_', ' ')}.")
        except OSError:
            pass  # it hung up or never spoke, as a probe of the port does
