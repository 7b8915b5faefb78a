"""What admctl adds to an HTTP request through each proxy, and to a SIP call through Kamailio.

The load is h2load's, on HTTP/1.1 with keep-alive, and the backend is an nginx that answers at once.
"""

import asyncio
import subprocess
import time
from collections.abc import Iterator
from statistics import median

import numpy as np

from benchmarks.speed import gateways
from benchmarks.speed.figures import Figure, require
from benchmarks.speed.processes import wait_until
from benchmarks.speed.scale import Scale
from tests.bridges.gateways import end
from tests.bridges.proxies import EnvoyHttp, Haproxy, Nginx, Proxy
from tests.bridges.sip import Kamailio

_AT_ONCE = 64
_PROXIES = {"Envoy": EnvoyHttp, "nginx": Nginx, "HAProxy": Haproxy}


def measure(scale: Scale) -> Iterator[Figure]:
    singles, crowd = scale.of(2000), scale.of(12_800)
    for name, kind in _PROXIES.items():
        rates, p50s = [], []
        for alone in (False, True):
            with gateways.started(kind, alone) as (proxy, daemon):
                _serve_backend(proxy)
                p50s.append(_load(proxy, singles, 1)[1])
                rates.append(_load(proxy, crowd, _AT_ONCE)[0])
                gateways.require_counted(daemon, 0 if alone else singles + crowd)
        yield Figure(f"{name}, {_AT_ONCE} at once", rates[0], "requests/s", gateways.PEER, rates[1])
        yield _wait(name, *p50s)
    p50s, count = [], scale.of(500)
    for alone in (False, True):
        with gateways.started(Kamailio, alone) as (kamailio, daemon):
            p50s.append(asyncio.run(_call_one_at_a_time(kamailio, count)))
            gateways.require_counted(daemon, 0 if alone else count)
    yield _wait("Kamailio", *p50s)


def _wait(name: str, ours_us: float, alone_us: float) -> Figure:
    note = f"adds {ours_us - alone_us:,.0f} µs"
    return Figure(f"{name}, one at a time, p50", ours_us, "µs", gateways.PEER, alone_us, note=note)


def _serve_backend(proxy: Proxy) -> None:
    proxy.listener.close()
    config, pid_file = proxy.folder / "backend.conf", proxy.folder / "backend.pid"
    config.write_text(f"""
        daemon off; master_process off; pid {pid_file}; events {{}}
        http {{ access_log off; server {{ listen 127.0.0.1:{proxy.backend_port}; return 200; }} }}
    """)
    proxy.callback(end, subprocess.Popen(["nginx", "-c", config]))
    wait_until(pid_file.exists, "the backend")


def _load(proxy: Proxy, requests: int, at_once: int) -> tuple[float, float]:
    """Requests a second, and the median wait in microseconds."""
    log = proxy.folder / f"h2load-{at_once}.tsv"
    options = [f"--requests={requests}", f"--clients={at_once}", f"--log-file={log}"]
    headers = ["--header=X-Tier: free", "--header=X-Tenant: acme"]
    command = ["h2load", "--h1", *options, *headers, f"http://127.0.0.1:{proxy.port}/"]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    start_us, statuses, wait_us = np.loadtxt(log, np.int64, unpack=True)
    require(np.sum(statuses == 200) == requests, "Some requests were not served.")
    return 1e6 * requests / (max(start_us + wait_us) - min(start_us)), float(np.median(wait_us))


async def _call_one_at_a_time(kamailio: Kamailio, count: int) -> float:
    """The median microseconds from dialling to the answer, SIPp's own time included."""
    seconds = []
    async with kamailio.backend():
        for _ in range(count):
            began = time.perf_counter()
            call = await kamailio.call(hold_seconds=0)
            seconds.append(time.perf_counter() - began)
            require(call, "A call was refused.")
            await call.finish()
    return 1e6 * median(seconds)
