"""A daemon lends its listening sockets to standbys on the same state folder.

The sockets then outlive it. While a standby takes over, new connections wait in the kernel's queue
and are never refused, so even a gateway that does not retry loses nothing to them.
"""

import asyncio
import os
import socket
import struct
from collections.abc import Collection
from contextlib import suppress

from msgspec import json

from admctl.client.sockets import wait_in_loop
from admctl.server.fronts.sockets import Sockets
from admctl.store.folder import StateFolder

_CREDENTIALS = struct.Struct("iII")  # process, user, group
_MOST_SOCKETS = 64


class Lender:
    def __init__(self, sockets: Sockets, folder: StateFolder) -> None:
        """Make it once the daemon listens everywhere that it will."""
        self._sockets, self._loop = sockets, asyncio.get_running_loop()
        self._door = _new_socket()
        with suppress(OSError):  # a standby can still bind the addresses once they are free
            self._door.bind(_meeting_place(folder))
            self._door.listen()
            self._loop.add_reader(self._door.fileno(), self._lend)

    def close(self) -> None:
        self._loop.remove_reader(self._door.fileno())
        self._door.close()
        for standby in list(self._sockets.borrowers):
            self._forget(standby)

    def _lend(self) -> None:
        with suppress(OSError):
            standby, _ = self._door.accept()
            if not _is_our_user(standby):
                standby.close()
                return
            held = [(name, one) for name, each in self._sockets.held.items() for one in each]
            names = json.encode([name for name, _ in held])
            socket.send_fds(standby, [names], [one.fileno() for _, one in held])
            self._sockets.borrowers.add(standby)
            self._loop.add_reader(standby.fileno(), self._forget, standby)

    def _forget(self, standby: socket.socket) -> None:
        self._loop.remove_reader(standby.fileno())
        self._sockets.borrowers.remove(standby)
        standby.close()


class Loan:
    """A standby's link to the daemon that has lent it sockets."""

    def __init__(self, link: socket.socket) -> None:
        self._link = link

    @classmethod
    async def ask(
        cls, sockets: Sockets, folder: StateFolder, wanted: Collection[str]
    ) -> "Loan | None":
        """Add the wanted addresses to `sockets`. None if no daemon lends, or it has gone."""
        link = _new_socket()
        with suppress(OSError):
            link.connect(_meeting_place(folder))
            if _is_our_user(link):
                await _until_readable(link)
                names, descriptors, _, _ = socket.recv_fds(link, 1 << 16, _MOST_SOCKETS)
                if names:
                    _keep(sockets, wanted, json.decode(names), descriptors)
                    return cls(link)
        link.close()
        return None

    async def outlive_lender(self) -> None:
        with self._link:
            await _until_readable(self._link)


def _keep(
    sockets: Sockets, wanted: Collection[str], names: list[str], descriptors: list[int]
) -> None:
    missing = set(wanted) - sockets.held.keys()
    for name, descriptor in zip(names, descriptors, strict=True):
        if name in missing:
            sockets.held.setdefault(name, []).append(socket.socket(fileno=descriptor))
        else:
            os.close(descriptor)


async def _until_readable(link: socket.socket) -> None:
    while not await wait_in_loop(link, False, 3600):
        pass


def _new_socket() -> socket.socket:
    return socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET | socket.SOCK_NONBLOCK)


def _meeting_place(folder: StateFolder) -> str:
    """An abstract name, which leaves no file behind."""
    found = folder.path.stat()
    return f"\0admctl-{found.st_dev}-{found.st_ino}"


def _is_our_user(link: socket.socket) -> bool:
    """Anyone may use an abstract name."""
    peer = link.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size)
    return bool(_CREDENTIALS.unpack(peer)[1] == os.geteuid())
