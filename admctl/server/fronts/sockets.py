"""The daemon's listening sockets, which it may have borrowed, or may lend to a standby."""

import socket
from contextlib import suppress

from admctl.net.addresses import Address, TcpAddress, UnixAddress


class Sockets:
    def __init__(self) -> None:
        self.held: dict[str, list[socket.socket]] = {}  # by address
        self.borrowers: set[socket.socket] = set()  # a link to each standby

    def listen(self, address: Address, mode: int) -> Address:
        """Bind it unless it is held, and say where: port 0 is replaced by the one it got."""
        if str(address) in self.held:
            return address
        if isinstance(address, TcpAddress):
            sockets = address.listen()
            address = address._replace(port=sockets[0].getsockname()[1])
        else:
            sockets = [address.listen(mode)]
        self.held[str(address)] = sockets
        return address

    def close(self, address: Address) -> None:
        if isinstance(address, UnixAddress) and not self.borrowers:
            with suppress(OSError):
                address.path.unlink()
        for listening in self.held.pop(str(address)):
            listening.close()
