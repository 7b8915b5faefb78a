"""A daemon lends its listening sockets to standbys on the same state folder.

The sockets then outlive it. While a standby takes over, new connections wait in the kernel's queue
and are never refused, so even a gateway that does not retry loses nothing to them.
"""

import asyncio
import os
import socket
import struct
from collections.abc import Callable, Collection
from contextlib import suppress

from msgspec import json

from admctl.client.sockets import wait_in_loop
from admctl.net.addresses import Address, TcpAddress
from admctl.server.fronts.sockets import Sockets
from admctl.store.folder import StateFolder

UNNAMED = "another daemon"

_CREDENTIALS = struct.Struct("iII")  # process, user, group
_MOST_SOCKETS = 64
_PAGE = "page"  # the status port's socket is sent again under this name, for a standby to link to


class Lender:
    def __init__(
        self, sockets: Sockets, folder: StateFolder, page: Address, on_alone: Callable[[], None]
    ) -> None:
        """Make it once the daemon listens everywhere that it will.

        `on_alone` is called whenever the last standby leaves.
        """
        self._sockets, self._loop = sockets, asyncio.get_running_loop()
        self._page, self._on_alone = page, on_alone
        self._listener = _new_socket()
        with suppress(OSError):  # a standby can still bind the addresses once they are free
            self._listener.bind(_socket_name(folder))
            self._listener.listen()
            self._loop.add_reader(self._listener.fileno(), self._lend)

    def close(self) -> None:
        self._loop.remove_reader(self._listener.fileno())
        self._listener.close()
        for standby in list(self._sockets.borrowers):
            self._forget(standby)

    def _lend(self) -> None:
        with suppress(OSError):
            standby, _ = self._listener.accept()
            if not _is_our_user(standby):
                standby.close()
                return
            held = [(name, one) for name, each in self._sockets.held.items() for one in each]
            held += [(_PAGE, one) for name, one in held if name == str(self._page)][:1]
            names = json.encode([name for name, _ in held])
            socket.send_fds(standby, [names], [one.fileno() for _, one in held])
            self._sockets.borrowers.add(standby)
            self._loop.add_reader(standby.fileno(), self._on_standby_exit, standby)

    def _on_standby_exit(self, standby: socket.socket) -> None:
        self._forget(standby)
        if not self._sockets.borrowers:
            self._on_alone()

    def _forget(self, standby: socket.socket) -> None:
        self._loop.remove_reader(standby.fileno())
        self._sockets.borrowers.remove(standby)
        standby.close()


class Loan:
    """A standby's link to the daemon that has lent it sockets."""

    def __init__(self, link: socket.socket, page: str) -> None:
        self._link = link
        self.page = page  # the address of the lender's status page; empty if it did not say
        pid = _peer(link)[0]  # 0 if it is in another container
        self.lender = f"process {pid}" if pid else UNNAMED

    @classmethod
    async def ask(
        cls, sockets: Sockets, folder: StateFolder, wanted: Collection[str]
    ) -> "Loan | None":
        """Add the wanted addresses to `sockets`. None if no daemon lends, or it has gone."""
        link = _new_socket()
        with suppress(OSError):
            link.connect(_socket_name(folder))
            if _is_our_user(link):
                await _until_readable(link)
                names, descriptors, _, _ = socket.recv_fds(link, 1 << 16, _MOST_SOCKETS)
                if names:
                    lent = [socket.socket(fileno=each) for each in descriptors]
                    named = list(zip(json.decode(names), lent, strict=True))
                    loan = cls(link, _page_among(named))
                    _keep(sockets, wanted, named)
                    return loan
        link.close()
        return None

    async def wait_for_lender_exit(self) -> None:
        with self._link:
            await _until_readable(self._link)


def _page_among(lent: list[tuple[str, socket.socket]]) -> str:
    return next(
        (str(TcpAddress(*one.getsockname()[:2])) for name, one in lent if name == _PAGE), ""
    )


def _keep(sockets: Sockets, wanted: Collection[str], lent: list[tuple[str, socket.socket]]) -> None:
    missing = set(wanted) - sockets.held.keys()
    for name, one in lent:
        if name in missing:
            sockets.held.setdefault(name, []).append(one)
        else:
            one.close()


async def _until_readable(link: socket.socket) -> None:
    while not await wait_in_loop(link, False, 3600):
        pass


def _new_socket() -> socket.socket:
    return socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET | socket.SOCK_NONBLOCK)


def _socket_name(folder: StateFolder) -> str:
    """In the abstract namespace, so it leaves no file behind."""
    found = folder.path.stat()
    return f"\0admctl-{found.st_dev}-{found.st_ino}"


def _is_our_user(link: socket.socket) -> bool:
    """An abstract socket has no file permissions, so check the peer's user."""
    return _peer(link)[1] == os.geteuid()


def _peer(link: socket.socket) -> tuple[int, ...]:
    credentials = link.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size)
    return _CREDENTIALS.unpack(credentials)
