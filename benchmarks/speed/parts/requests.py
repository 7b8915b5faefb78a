"""What admctl adds to an HTTP request through each proxy, and to a SIP call through Kamailio.

The load is h2load's, on HTTP/1.1 with keep-alive, and the backend is an nginx that answers at once.
The peer is nginx with a Redis limiter. No proxy writes an access log, and each has one worker.
"""

import asyncio
import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack
from statistics import median

import numpy as np

from benchmarks.speed import gateways
from benchmarks.speed.figures import Figure, require
from benchmarks.speed.peers import nginx_redis
from benchmarks.speed.processes import wait_until
from benchmarks.speed.scale import Scale
from tests.bridges.gateways import end
from tests.bridges.proxies import EnvoyHttp, Haproxy, Nginx, Proxy
from tests.bridges.sip import Kamailio

_AT_ONCE = 64
_PEER = "nginx with Redis"
_PROXIES = {  # with the changes to each one's file, and its target
    "Envoy": (EnvoyHttp, {}, None),
    "nginx": (
        Nginx,
        {
            "worker_processes auto": "worker_processes 1",
            "access_log /var/log/nginx/trace.jsonl": "access_log off; #",
        },
        1.0,
    ),
    "HAProxy": (Haproxy, {"log global": "no log"}, 0.6),
}


def measure(scale: Scale) -> Iterator[Figure]:
    singles, crowd = scale.of(2000), scale.of(64_000)
    for name, (kind, changes, target) in _PROXIES.items():
        with ExitStack() as stack:
            ours, daemon = stack.enter_context(gateways.started(kind, False, changes=changes))
            alone, _ = stack.enter_context(gateways.started(kind, True, changes=changes))
            peer = stack.enter_context(nginx_redis.started())
            rounds = []
            for proxy in (ours, alone, peer):
                _serve_backend(proxy)
            for _ in range(scale.rounds):
                rounds.append(
                    [
                        (_load(each, crowd, _AT_ONCE)[0], _load(each, singles, 1)[1])
                        for each in (ours, alone, peer)
                    ]
                )
            gateways.require_counted(daemon, scale.rounds * (singles + crowd))
            peer.require_counted(scale.rounds * (singles + crowd))
        (rate, p50), (rate_alone, p50_alone), (peer_rate, peer_p50) = np.median(rounds, 0).tolist()
        case, note = f"{name}, {_AT_ONCE} at once", f"{rate_alone:,.0f} alone"
        yield Figure(case, rate, "requests/s", _PEER, peer_rate, at_least=target, note=note)
        case, note = f"{name}, one at a time, p50", f"{p50_alone:,.0f} alone"
        yield Figure(case, p50, "µs", _PEER, peer_p50, note=note)
    p50s, count = [], scale.of(500)
    for is_alone in (False, True):
        with gateways.started(Kamailio, is_alone) as (kamailio, daemon):
            p50s.append(asyncio.run(_call_one_at_a_time(kamailio, count)))
            gateways.require_counted(daemon, 0 if is_alone else count)
    yield Figure("Kamailio, one at a time, p50", p50s[0], "µs", gateways.PEER, p50s[1])


def _serve_backend(proxy: Proxy) -> None:
    proxy.listener.close()
    config, pid_file = proxy.folder / "backend.conf", proxy.folder / "backend.pid"
    config.write_text(f"""
        daemon off; master_process off; pid {pid_file}; events {{}}
        http {{ access_log off; keepalive_requests 1000000;
            server {{ listen 127.0.0.1:{proxy.backend_port}; return 200; }} }}
    """)
    proxy.callback(end, subprocess.Popen(["nginx", "-c", config]))
    wait_until(pid_file.exists, "the backend")


def _load(proxy: Proxy, requests: int, at_once: int) -> tuple[float, float]:
    """Requests a second, and the median wait in microseconds."""
    log = proxy.folder / f"h2load-{at_once}.tsv"
    log.unlink(missing_ok=True)
    options = [f"--requests={requests}", f"--clients={at_once}", f"--log-file={log}"]
    headers = ["--header=X-Tier: free", "--header=X-Tenant: acme"]
    command = ["h2load", "--h1", *options, *headers, f"http://127.0.0.1:{proxy.port}/"]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    start_us, statuses, wait_us = np.loadtxt(log, np.int64, unpack=True)
    served = np.sum(statuses == 200)
    require(served == requests, f"{type(proxy).__name__} served {served} of {requests} requests.")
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
