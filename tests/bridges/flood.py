"""New UDP flows from the router's client, as fast as a core can send them, for a bounded time.

Frames go straight to the link, so that they may have any source. The server counts and drops them.
"""

import json
import multiprocessing
import re
import socket
import time
from collections import deque
from contextlib import contextmanager

import numpy as np

from admctl.bridges.netfilter.nft import Nft
from tests.bridges.router import Router

FIRST_PORT = 20_000
LONGEST_SECONDS = 120

_FIRST_SOURCE = int.from_bytes(socket.inet_aton("198.18.0.1"))
_PER_ROUND = 1 << 15
_FRAME = np.dtype(
    [
        ("to_mac", "S6"),
        ("from_mac", "S6"),
        ("kind", ">u2"),
        ("ip", ">u2", 10),
        ("src_port", ">u2"),
        ("dst_port", ">u2"),
        ("length", ">u2"),
        ("checksum", ">u2"),
    ]
)


class Flood:
    """From so many `sources`. Each round of frames goes to a port of its own."""

    def __init__(self, router, sources=1, dscp=0):
        router.run("ip route replace 198.18.0.0/15 via 192.0.2.2")
        with router.inside("server"):
            self._server = Nft()
        self._server.run(
            "add table inet sink; add counter inet sink passed",
            "add chain inet sink early { type filter hook prerouting priority raw; }",
            f"add rule inet sink early udp dport >= {FIRST_PORT} counter name passed drop",
        )
        # While the router looked for the server, it would keep only so many packets for it.
        router.run(f"ip neighbour replace {Router.SERVER} dev wan lladdr {_mac(router, 'server')}")
        mac = _mac(router, "router", "lan")
        self._frames = _frames(bytes.fromhex(mac.replace(":", "")), sources, dscp)
        self._each = [each.data for each in self._frames.view("u1").reshape(_PER_ROUND, -1)]
        with router.inside("client"):
            self._link = router.enter_context(socket.socket(socket.AF_PACKET, socket.SOCK_RAW))
        self._link.bind(("eth0", 0))
        self._sent = multiprocessing.RawValue("q")

    @property
    def sent(self):
        return self._sent.value

    def passed(self):
        return int(
            re.search(r"packets (\d+)", self._server.run("list counter inet sink passed"))[1]
        )

    def send(self, count):
        while count:
            round_, start = divmod(self.sent, _PER_ROUND)
            if self._frames["dst_port"][0] != FIRST_PORT + round_:
                self._frames["dst_port"] = FIRST_PORT + round_
            some = self._each[start : start + count]
            deque(map(self._link.send, some), 0)
            self._sent.value += len(some)
            count -= len(some)

    @contextmanager
    def raging(self):
        def rage():
            ends = time.monotonic() + LONGEST_SECONDS
            while time.monotonic() < ends and not stopped.is_set():
                self.send(1024)

        forking = multiprocessing.get_context("fork")
        stopped = forking.Event()
        (process := forking.Process(target=rage)).start()
        try:
            yield
            assert process.is_alive()
        finally:
            stopped.set()
            process.join()


def _mac(router, host, link="eth0"):
    return json.loads(router.run(f"ip -json link show {link}", host))[0]["address"]


def _frames(mac, sources, dscp):
    frames, numbers = np.zeros(_PER_ROUND, _FRAME), np.arange(_PER_ROUND)
    frames["to_mac"], frames["from_mac"], frames["kind"] = mac, b"\2", 0x0800
    frames["src_port"], frames["length"] = 1024 + numbers, 8
    ip, server = frames["ip"], np.frombuffer(socket.inet_aton(Router.SERVER), ">u2")
    ip[:] = [0x4500 | dscp << 2, 28, 0, 0, 64 << 8 | socket.IPPROTO_UDP, 0, 0, 0, *server]
    ip[:, 6], ip[:, 7] = divmod(_FIRST_SOURCE + numbers % sources, 1 << 16)
    ip[:, 5] = -ip.sum(axis=1, dtype=np.int64) % 0xFFFF
    return frames
