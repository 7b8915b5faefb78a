"""What admctl adds to an HTTP request through each proxy, and to a SIP call through Kamailio.

The load is wrk's, on HTTP/1.1 with keep-alive, and the backend is an nginx that answers at once.
The peer is nginx with a Redis limiter. No proxy writes an access log, and each has one worker.
"""

import asyncio
import re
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
_REPORT = re.compile(r"50% +([\d.]+)(\w+).*?(\d+) requests in.*?/sec: +([\d.]+)", re.DOTALL)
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
    rounds = 3 * scale.rounds  # short ones, so that a busy host slows all three alike
    for name, (kind, changes, target) in _PROXIES.items():
        with ExitStack() as stack:
            ours, daemon = stack.enter_context(gateways.started(kind, False, changes=changes))
            alone, _ = stack.enter_context(gateways.started(kind, True, changes=changes))
            peer = stack.enter_context(nginx_redis.started())
            proxies = ours, alone, peer
            for proxy in proxies:
                _serve_backend(proxy)
            runs = np.array(
                [
                    [[_load(each, at_once) for each in proxies] for at_once in (_AT_ONCE, 1)]
                    for _ in range(rounds)
                ]
            )
            served, _, served_by_peer = runs[..., 0].sum(axis=(0, 1))
            gateways.require_counted(daemon, served, cut_short=rounds * (_AT_ONCE + 1))
            peer.require_counted(served_by_peer)
        rate, rate_alone, peer_rate = np.median(runs[:, 0, :, 1], 0).tolist()
        p50, p50_alone, peer_p50 = np.median(runs[:, 1, :, 2], 0).tolist()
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


def _load(proxy: Proxy, at_once: int) -> tuple[int, float, float]:
    """For a second: the requests served, their rate, and the median wait in microseconds."""
    command = ["wrk", "--latency", "-t1", f"-c{at_once}", "-d1"]
    command += ["-H", "X-Tier: free", "-H", "X-Tenant: acme", f"http://127.0.0.1:{proxy.port}/"]
    report = subprocess.check_output(command, text=True)
    require("Non-2xx" not in report and "errors" not in report, f"Some requests failed:\n{report}")
    ((p50, unit, served, rate),) = _REPORT.findall(report)
    return int(served), float(rate), float(p50) * (1000 if unit == "ms" else 1)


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
