"""What the netfilter bridge costs a router. Needs root; all traffic stays in its own namespaces.

Run from the root of the checkout: python -m benchmarks.netfilter
"""

import os
import socket
import tempfile
import time
from pathlib import Path
from statistics import median
from typing import Annotated

from typer import Option

from admctl import terminal
from admctl.errors import AdmctlError
from tests.bridges.gateways import Router, end, pool_config
from tests.daemon import Daemon, wait_until

app = terminal.new_app(__doc__)

_AT_ONCE = 64
_PORTS_PER_SOCKET = 1000


@app.command()
def netfilter(
    connections: Annotated[int, Option(min=_AT_ONCE, max=7000)] = 6400,
    table_size: Annotated[int, Option(min=1000, max=200_000, help="For the start-up.")] = 100_000,
    as_json: terminal.AsJson = False,
) -> None:
    """Time TCP connections through a router with and without the bridge, and its start-up."""
    if os.geteuid() != 0:
        raise AdmctlError("This needs root, to make network namespaces.")
    with tempfile.TemporaryDirectory() as name, Router(Path(name)) as router:
        config = pool_config(router.top_rule, "iga", capacity=2 * table_size)
        with Daemon(name, config, *router.daemon_flags) as daemon:
            figures = _connection_figures(router, daemon, connections - connections % _AT_ONCE)
            for size in (1000, table_size):
                figures[f"start-up with {size:,} live flows, s"] = _start_up(router, daemon, size)
    if as_json:
        terminal.print_json(figures)
    else:
        rows = [(name, f"{value:,.2f}") for name, value in figures.items()]
        terminal.show(terminal.table(["figure", "value"], rows))


def _connection_figures(router: Router, daemon: Daemon, count: int) -> dict[str, float]:
    # Each connection leaves a port in TIME_WAIT. Once half are, connect() takes milliseconds.
    router.run("sysctl -qw net.ipv4.ip_local_port_range='1024 65535'", "client")
    router.run(router.printed("--print-rules"))
    figures = {
        "one connection, no bridge, p50 µs": 1e6 * median(_rounds(router, count, 1)),
        f"connections/s, {_AT_ONCE} at once, no bridge": count / sum(_rounds(router, count)),
    }
    router.start_bridge(daemon)
    figures["one connection, p50 µs"] = 1e6 * median(_rounds(router, count, 1))
    cpu_seconds = _cpu_seconds(router.process.pid)
    figures[f"connections/s, {_AT_ONCE} at once"] = count / sum(_rounds(router, count))
    wait_until(lambda: daemon.status().occupancy == 0)
    cpu_seconds = _cpu_seconds(router.process.pid) - cpu_seconds
    figures["the bridge's CPU for each of those, µs"] = 1e6 * cpu_seconds / count
    counted = daemon.status().classes[1].outcomes
    if not counted["admitted"] == counted["released"] == 2 * count:
        raise AdmctlError(f"Made {2 * count} connections, but the daemon counted {dict(counted)}.")
    return figures


def _rounds(router: Router, count: int, at_once: int = _AT_ONCE) -> list[float]:
    """Seconds for each round of connections to be made, accepted and closed."""
    seconds = []
    with router.inside("client"):
        for _ in range(count // at_once):
            began = time.perf_counter()
            clients = [
                socket.socket(type=socket.SOCK_STREAM | socket.SOCK_NONBLOCK)
                for _ in range(at_once)
            ]
            for client in clients:
                client.connect_ex((router.SERVER, router.PORT))
            accepted = [router.listener.accept()[0] for _ in clients]
            for each in clients + accepted:
                each.close()
            seconds.append(time.perf_counter() - began)
    return seconds


def _start_up(router: Router, daemon: Daemon, flows: int) -> float:
    """From the command to its first verdict, with so many UDP flows to adopt."""
    end(router.process)
    router.run("sysctl -qw net.netfilter.nf_conntrack_udp_timeout=600")
    for start in range(daemon.status().occupancy, flows, _PORTS_PER_SOCKET):
        sender = router.enter_context(router.new_client(False, kind=socket.SOCK_DGRAM)[0])
        for port in range(10_000, 10_000 + min(_PORTS_PER_SOCKET, flows - start)):
            sender.sendto(b"", (router.SERVER, port))
    began = time.perf_counter()
    router.start_bridge(daemon)
    seconds = time.perf_counter() - began
    if (occupancy := daemon.status().occupancy) != flows:
        raise AdmctlError(f"The router has {flows} flows, but the daemon counts {occupancy}.")
    return seconds


def _cpu_seconds(pid: int) -> float:
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


if __name__ == "__main__":
    terminal.run(app)
