"""TCP connections through Envoy and through a Linux router, with admctl and without.

The router needs root. Its traffic stays in network namespaces of its own.
"""

import os
import socket
import time
from collections.abc import Iterator
from contextlib import nullcontext
from statistics import median

from admctl.cli import terminal
from benchmarks.speed import gateways
from benchmarks.speed.figures import Figure, require
from benchmarks.speed.processes import wait_until
from benchmarks.speed.scale import Scale
from tests.bridges.flood import Flood
from tests.bridges.gateways import Gateway, end
from tests.bridges.proxies import EnvoyTcp
from tests.bridges.router import Router

_AT_ONCE = 64
_UDP_AT_ONCE = 1000
_PORTS_PER_SOCKET = 1000


def measure(scale: Scale) -> Iterator[Figure]:
    yield from _figures("Envoy", EnvoyTcp, scale)
    if os.geteuid() == 0:
        yield from _figures("netfilter", Router, scale)
        yield _udp_rate(scale)
        yield _start_up(scale.of(100_000))
    else:
        terminal.warn("Left out the netfilter bridge, which needs root.")


def _figures(name: str, kind: type[Gateway], scale: Scale) -> Iterator[Figure]:
    rates, p50s = [], []
    singles, rounds = scale.of(2000), scale.of(150)
    for alone in (False, True):
        with gateways.started(kind, alone) as (gateway, daemon):
            p50s.append(1e6 * median(_rounds(gateway, singles, 1)))
            rates.append(_AT_ONCE * rounds / sum(_rounds(gateway, rounds, _AT_ONCE)))
            gateways.require_counted(daemon, 0 if alone else singles + _AT_ONCE * rounds)
    yield Figure(f"{name}, {_AT_ONCE} at once", rates[0], "connections/s", gateways.PEER, rates[1])
    yield Figure(f"{name}, one at a time, p50", p50s[0], "µs", gateways.PEER, p50s[1])


def _rounds(gateway: Gateway, count: int, at_once: int) -> list[float]:
    """Seconds for each round of connections to be made, accepted and closed."""
    routed, seconds = isinstance(gateway, Router), []
    address = (Router.SERVER, Router.PORT) if routed else ("127.0.0.1", gateway.port)
    kind = socket.SOCK_STREAM | socket.SOCK_NONBLOCK
    with gateway.inside("client") if routed else nullcontext():
        for _ in range(count):
            began = time.perf_counter()
            clients = [socket.socket(type=kind) for _ in range(at_once)]
            for client in clients:
                client.connect_ex(address)
            accepted = [gateway.listener.accept()[0] for _ in clients]
            for each in clients + accepted:
                each.close()
            seconds.append(time.perf_counter() - began)
    return seconds


def _udp_rate(scale: Scale) -> Figure:
    """With a sender far quicker than TCP's, which waits for the server to have each round."""
    rates = []
    with gateways.started(Router, alone=False) as (router, daemon):
        flood, flows = Flood(router, sources=1000), _UDP_AT_ONCE * scale.of(60)
        for _ in range(scale.rounds):
            began = time.perf_counter()
            for _ in range(0, flows, _UDP_AT_ONCE):
                flood.send(_UDP_AT_ONCE)
                wait_until(lambda: flood.passed() >= flood.sent - _UDP_AT_ONCE, "flows", 0.001)
            wait_until(lambda: flood.passed() >= flood.sent, "flows", 0.001)
            rates.append(flows / (time.perf_counter() - began))
        admitted = daemon.status().classes[1].admitted
        require(admitted == flood.passed() == flood.sent, "Some flows were not admitted.")
    return Figure(f"netfilter, UDP, {_UDP_AT_ONCE:,} at once", median(rates), "flows/s")


def _start_up(flows: int) -> Figure:
    """From the bridge's command to its first verdict, with so many UDP flows to adopt."""
    with gateways.started(Router, alone=False) as (router, daemon):
        end(router.process)
        router.run("sysctl -qw net.netfilter.nf_conntrack_udp_timeout=600")
        for start in range(0, flows, _PORTS_PER_SOCKET):
            sender = router.enter_context(router.new_client(False, kind=socket.SOCK_DGRAM)[0])
            for port in range(10_000, 10_000 + min(_PORTS_PER_SOCKET, flows - start)):
                sender.sendto(b"", (router.SERVER, port))
        began = time.perf_counter()
        with gateways.on_server_core():
            router.start_bridge(daemon)
        seconds, counted = time.perf_counter() - began, daemon.status().occupancy
    require(counted == flows, f"The router has {flows} flows, but the daemon counts {counted}.")
    return Figure(f"netfilter, start-up with {flows:,} flows", seconds, "s")
