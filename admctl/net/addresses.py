"""Addresses as people write them: where a daemon listens, and the two ends of a flow."""

import errno
import ipaddress
import os
import re
import socket
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from admctl.core.errors import BadRequest, ConfigError
from admctl.events import MAX_PORT

DEFAULT_TARGET = "127.0.0.1:50051"

_LONGEST_SOCKET_PATH = 103  # bytes, on the strictest platform
_HOST = re.compile(r"[\w.-]+|[\w.]*:[\w:.%-]*", re.ASCII)


class TcpAddress(NamedTuple):
    host: str
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    def is_local(self) -> bool:
        return all(ipaddress.ip_address(place[0]).is_loopback for _, place in self._resolved())

    def require_free(self) -> None:
        for listening in self.listen():
            listening.close()

    def listen(self) -> list[socket.socket]:
        """A socket for each of the name's addresses that this host has. [::] takes IPv4 too."""
        everywhere = self.host == "::"
        if everywhere and not socket.has_dualstack_ipv6():
            return self._replace(host="0.0.0.0").listen()
        sockets: list[socket.socket] = []
        errors = []
        for family, (host, port, *scope) in dict.fromkeys(self._resolved()):
            place = (host, sockets[0].getsockname()[1] if sockets else port, *scope)
            try:
                sockets.append(
                    socket.create_server(
                        place, family=family, backlog=socket.SOMAXCONN, dualstack_ipv6=everywhere
                    )
                )
            except OSError as error:
                errors.append(error)
        in_use = [error for error in errors if error.errno == errno.EADDRINUSE]
        if in_use or not sockets:
            for listening in sockets:
                listening.close()
            raise cannot_listen(self, (in_use or errors)[0])
        return sockets

    def _resolved(self) -> list[tuple[int, Any]]:
        try:
            found = socket.getaddrinfo(self.host, self.port, type=socket.SOCK_STREAM)
        except (OSError, ValueError):
            raise ConfigError(f"Cannot listen on {self}: there is no such host.") from None
        return [(family, place) for family, *_, place in found]


class UnixAddress(NamedTuple):
    path: Path

    def __str__(self) -> str:
        return f"unix:{self.path}"

    def is_local(self) -> bool:
        return True

    def require_free(self) -> None:
        """A socket that a killed daemon left behind counts as free."""
        if self.path.exists() and not self.path.is_socket():
            raise ConfigError(f"Cannot listen on {self}: that file exists, and is no socket.")
        with socket.socket(socket.AF_UNIX) as probe:
            probe.settimeout(1)
            refusal = probe.connect_ex(str(self.path))
        if refusal not in (errno.ECONNREFUSED, errno.ENOENT):
            raise cannot_listen(self, OSError(refusal or errno.EADDRINUSE, ""))
        if not os.access(self.path.parent, os.W_OK):
            raise ConfigError(f"Cannot listen on {self}: its folder is missing or read-only.")

    def listen(self, mode: int) -> socket.socket:
        self.require_free()
        listening = socket.socket(socket.AF_UNIX)
        try:
            self.path.unlink(missing_ok=True)
            listening.bind(str(self.path))
            self.path.chmod(mode)  # nobody can connect until it listens
            listening.listen(socket.SOMAXCONN)
        except OSError as error:
            listening.close()
            raise cannot_listen(self, error) from None
        return listening


Address = TcpAddress | UnixAddress


def split_endpoint(text: str, needs_port: bool = False) -> tuple[str, int]:
    """HOST, HOST:PORT or [IPV6]:PORT. A missing port is 0, and the host is not checked."""
    host, colon, port = (text := text.strip()).rpartition(":")
    if not colon or (":" in host and not host.endswith("]")):  # a bare host, IPv6 or not
        host, port = text, ""
    if host.startswith("[") and host.endswith("]"):
        host = host[1:-1]
    if port.isdecimal() and port.isascii() and len(port) <= 5 and (number := int(port)) <= MAX_PORT:
        return host, number
    if not (port or needs_port):
        return host, 0
    raise BadRequest(f"{port[:20]!r} in {text[:200]!r} is not a port: use 0 to {MAX_PORT}.")


def parse_tcp(text: str, key: str, forms: str = "HOST:PORT") -> TcpAddress:
    """`key` names the setting, for the error."""
    with suppress(BadRequest):
        if _HOST.fullmatch((address := TcpAddress(*split_endpoint(text, needs_port=True))).host):
            return address
    raise ConfigError(f"{key} is {text[:200]!r}, which is not {forms}.")


def parse(text: str, key: str) -> Address:
    found = re.fullmatch(r"unix:(?://)?([^\0]+)", text.strip())
    if not found:
        return parse_tcp(text, key, "HOST:PORT or unix:PATH")
    path = Path(found[1]).absolute()
    if len(bytes(path)) > _LONGEST_SOCKET_PATH:
        raise ConfigError(f"{key} has a socket path of over {_LONGEST_SOCKET_PATH} bytes.")
    return UnixAddress(path)


def parse_targets(text: str) -> list[Address]:
    """The daemons that a caller may ask, with commas between them."""
    try:
        targets = [parse(each, "The target") for each in text.split(",")]
    except ConfigError as error:
        raise BadRequest(str(error)) from None
    if any(isinstance(each, TcpAddress) and not each.port for each in targets):
        raise BadRequest(f"The target is {text[:200]!r}, but no daemon listens on port 0.")
    return targets


def cannot_listen(address: Address, error: OSError) -> ConfigError:
    hint = " Is another daemon running?" if error.errno == errno.EADDRINUSE else ""
    return ConfigError(
        f"Cannot listen on {address}: {os.strerror(error.errno or 0).lower()}.{hint}"
    )
