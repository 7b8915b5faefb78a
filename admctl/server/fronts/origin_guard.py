"""Blocks other sites' pages, which an operator's browser runs from inside the firewall.

Such a page has two ways in. It can send a cross-site request (CSRF), which the browser marks.
Or it can point its own name at our address (DNS rebinding), which shows as a foreign `Host`.
"""

import ipaddress
import socket
from collections.abc import Iterable
from functools import lru_cache

from admctl.core.errors import BadRequest
from admctl.net.addresses import TcpAddress, split_endpoint
from admctl.server.fronts.http import Request
from admctl.server.fronts.listener import Port

_PRIVATE_DOMAINS = (".localhost", ".local", ".internal", ".home.arpa", ".svc")  # not for sale
_OWN_SITE = (b"same-origin", b"none")


class BrowserGuard:
    """Each check gives the reason to refuse a request, or nothing."""

    def __init__(self, port: Port, names: Iterable[str]) -> None:
        """`names` are this host's, from the setting `http_names`."""
        address = port.address
        own = [*names, socket.gethostname()]
        if isinstance(address, TcpAddress):
            own.append(address.host)
        self._names = frozenset(name.lower().rstrip(".") for name in own)
        # No page can reach a unix socket, or pass for us under TLS.
        self._can_be_rebound = isinstance(address, TcpAddress) and not port.tls
        self._is_public = not address.is_local()

    def against_call(self, request: Request) -> str:
        """No page makes calls, not even our own."""
        headers = request.headers
        if b"origin" in headers or b"sec-fetch-site" in headers:
            return "A web page may not make these calls."
        return self._against_name(headers)

    def against_reading(self, request: Request) -> str:
        """Another site may link to the status page, and that is all."""
        headers = request.headers
        if site := headers.get(b"sec-fetch-site"):
            is_foreign = site not in _OWN_SITE and headers.get(b"sec-fetch-dest") != b"document"
        else:
            origin = headers.get(b"origin", b"").rpartition(b"/")[2]
            is_ours = origin == headers.get(b"host") or _name_in(origin) in self._names
            is_foreign = bool(origin) and not is_ours
        return (
            "Another site's page may not read this." if is_foreign else self._against_name(headers)
        )

    def _against_name(self, headers: dict[bytes, bytes]) -> str:
        if not self._can_be_rebound or _is_safe(headers.get(b"host", b""), self._names):
            return ""
        # Off loopback, programs use all sorts of host names. Only browsers need checking.
        is_browser = b"accept-language" in headers or b"Mozilla" in headers.get(b"user-agent", b"")
        if self._is_public and not is_browser:
            return ""
        return "The Host header names another site. Use an IP address, or add it to http_names."


@lru_cache(maxsize=64)
def _is_safe(host: bytes, own_names: frozenset[str]) -> bool:
    """Whether no stranger could have made this name stand for our address."""
    name = _name_in(host)
    if name is None:
        return False
    try:
        ipaddress.ip_address(name)
    except ValueError:
        return "." not in name or name in own_names or name.endswith(_PRIVATE_DOMAINS)
    return True


def _name_in(host: bytes) -> str | None:
    try:
        return split_endpoint(host.decode("latin-1"))[0].lower().rstrip(".")
    except BadRequest:
        return None
