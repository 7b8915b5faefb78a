"""The router on its shipped files, while one core floods it and other hosts place calls.

It needs root. Its traffic stays in network namespaces of its own.
"""

import os
import time
from collections.abc import Iterator

import numpy as np

from admctl.cli import terminal
from benchmarks.speed import gateways
from benchmarks.speed.figures import Figure, require
from benchmarks.speed.processes import wait_until
from benchmarks.speed.scale import Scale
from tests.bridges.flood import Flood
from tests.bridges.gateways import DEPLOY, frozen
from tests.bridges.router import EF, Router

_SHIPPED = (DEPLOY / "netfilter/admctl.toml").read_text()
_BY_PORT = _SHIPPED.replace('dscp = ["EF", "CS5"]', f"dst_ports = [{Router.PORT}]")
_CASES = {  # the flood's sources and DSCP, and the daemon's file
    "one source": (1, 0, _SHIPPED),
    "one source, marked EF": (1, EF, _SHIPPED),
    "1,000 sources": (1000, 0, _SHIPPED),
    "32,768 sources": (32_768, 0, _SHIPPED),
    "32,768 sources, calls by port": (32_768, 0, _BY_PORT),
}
_SECONDS_BETWEEN_CALLS = 0.07


def measure(scale: Scale) -> Iterator[Figure]:
    if os.geteuid() != 0:
        terminal.warn("Left out the floods, which need root.")
        return
    for case, (sources, dscp, config) in _CASES.items():
        with gateways.started(Router, False, config) as (router, daemon):
            flood, began = Flood(router, sources, dscp), time.perf_counter()
            with flood.raging():
                waits = [_call(router, host, config is _SHIPPED) for host in range(scale.of(100))]
            rate, passed = flood.sent / (time.perf_counter() - began), flood.passed()
            share, note = passed / daemon.status().capacity, f"of {rate:,.0f} flows a second"
            yield Figure(f"{case}: passed", share, "of capacity", at_most=1.05, note=note)
            p90, note = float(np.percentile(waits, 90)), f"longest {max(waits):.1f}"
            yield Figure(f"{case}: a call, p90", p90, "ms", at_most=50, note=note)
            with flood.raging():
                time.sleep(0.1)
            yield Figure(f"{case}: back to normal", _recovery(router, flood), "s", at_most=3)
    with gateways.started(Router, False, _SHIPPED) as (router, daemon):
        flood = Flood(router)
        with flood.raging():
            time.sleep(2)
            with frozen(router.process):
                began, before = time.perf_counter(), flood.passed()
                wait_until(lambda: flood.passed() > before + 10_000, "the flood to pass")
                seconds = time.perf_counter() - began
    yield Figure("a hung bridge fails open", seconds, "s", at_most=2)


def _call(router: Router, host: int, is_marked: bool) -> float:
    """Milliseconds to connect."""
    client, address = router.new_client(is_marked, source=1 + host)
    with client:
        client.settimeout(10)
        began = time.perf_counter()
        require(client.connect_ex(address) == 0, "A call did not connect.")
        seconds = time.perf_counter() - began
        router.listener.accept()[0].close()
    time.sleep(_SECONDS_BETWEEN_CALLS)
    return 1000 * seconds


def _recovery(router: Router, flood: Flood) -> float:
    """From the end of the flood's flows, until nothing is shed and its own sources pass again."""
    began = time.perf_counter()
    router.run("conntrack --delete --proto udp 2>&1")
    wait_until(lambda: not router.is_shedding(), "the shedding to end")
    router.run("conntrack --delete --proto udp 2>&1 || true")  # those that were still queued
    time.sleep(0.1)
    wanted = flood.passed() + 40
    flood.send(40)
    wait_until(lambda: flood.passed() >= wanted, "new flows to pass")
    return time.perf_counter() - began
