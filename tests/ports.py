"""Ports for programs that must be told theirs in advance.

They lie below the kernel's own range, where any connection might take one before it is used, and
each test worker has its own.
"""

import itertools
import os
import socket
from contextlib import suppress

_FIRST = 12000 + 2000 * int(os.environ.get("PYTEST_XDIST_WORKER", "gw9")[2:])
_CANDIDATES = itertools.cycle(range(_FIRST, _FIRST + 2000))


def free_port():
    while True:
        with suppress(OSError), socket.create_server(("127.0.0.1", port := next(_CANDIDATES))):
            return port
