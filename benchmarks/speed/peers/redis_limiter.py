"""What people build today: a sorted set of leases, with a Lua script that admits.

Each choice favours Redis. It stores nothing on disk, a release is a bare ZREM, and the caller
classifies the flow and reads the clock.
"""

import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import hiredis
import numpy as np
import redis

from admctl.core.jit import Array
from admctl.events import Op, Outcome
from benchmarks.speed.calls import IN_FLIGHT, Timing
from benchmarks.speed.figures import require
from benchmarks.speed.processes import Server, free_port, serving
from benchmarks.speed.workload import Workload, capacity_for, in_batches

POOL = "uplink"
LEASE_MS = 3_600_000

_BENCHMARK_FLOWS = 1000
_SCRIPT = Path(__file__).with_name("admit.lua")


@dataclass
class Limiter:
    server: Server
    script_sha: str
    limit: int
    workload: Workload

    def admit_command(self, flow: bytes | str) -> Any:
        now_ms = time.time_ns() // 1_000_000
        return "EVALSHA", self.script_sha, 1, POOL, flow, self.limit, now_ms, now_ms + LEASE_MS

    def pipeline(self, events: Array, size: int, timing: Timing) -> Array:
        """The outcomes, with the commands encoded beforehand and sent so many at a time."""
        batches = [b"".join(self._commands(batch)) for batch in in_batches(events, size)]
        reader, replies = hiredis.Reader(), list[int]()
        with socket.create_connection(("127.0.0.1", self.server.port)) as connection, timing:
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
            for sent, batch in enumerate(batches, 1):
                connection.sendall(batch)
                wanted = len(events) if sent == len(batches) else (sent + 1 - IN_FLIGHT) * size
                while len(replies) < wanted:
                    replies += _receive(connection, reader)
        released = np.where(replies, Outcome.RELEASED, Outcome.UNKNOWN_FLOW)
        return np.where(events["op"] == Op.ADMIT, replies, released).astype(np.uint8)

    def benchmark_rate(self, calls: int, clients: int) -> float:
        """Admits a second, by Redis's own tool. A thousand further flows ask again and again."""
        command = ["redis-benchmark", "-p", self.server.port, "-n", calls, "-c", clients, "--csv"]
        command += ["-r", _BENCHMARK_FLOWS, *self.admit_command("__rand_int__")]
        printed = subprocess.check_output(list(map(str, command)), text=True)
        with redis.Redis("127.0.0.1", self.server.port) as client:
            flows = (f"{number:012}" for number in range(_BENCHMARK_FLOWS))
            require(client.zrem(POOL, *flows), "redis-benchmark's flows were not admitted.")
        return float(printed.splitlines()[-1].split('","')[1])

    def _commands(self, events: Array) -> Iterator[bytes]:
        for flow, op in zip(_members(events), events["op"].tolist(), strict=True):
            command: Any = self.admit_command(flow) if op == Op.ADMIT else ("ZREM", POOL, flow)
            yield hiredis.pack_command(command)


@contextmanager
def loaded(live: int) -> Iterator[Limiter]:
    """A Redis that holds so many flows. On the way out, its count must match its answers."""
    port, workload = free_port(), Workload(live)
    command: list[object] = ["redis-server", "--bind", "127.0.0.1", "--port", port, "--save", ""]
    with serving(command, port) as server, redis.Redis("127.0.0.1", port) as client:
        opening = workload.opening()
        for batch in in_batches(opening, 4096):
            client.zadd(POOL, dict.fromkeys(_members(batch), time.time_ns() // 10**6 + LEASE_MS))
        workload.check(opening, bytes([Outcome.ADMITTED]) * live)
        yield Limiter(server, client.script_load(_SCRIPT.read_text()), capacity_for(live), workload)
        require(client.zcard(POOL) == workload.occupancy, "Redis miscounted the flows.")


def _members(events: Array) -> list[bytes]:
    """A flow is known by the bytes of its 5-tuple, with which a record opens."""
    return events.view([("flow", "V37"), ("rest", "V19")])["flow"].tolist()


def _receive(connection: socket.socket, reader: hiredis.Reader) -> Iterator[int]:
    received = connection.recv(1 << 16)
    require(received, "Redis closed the connection.")
    reader.feed(received)
    while (reply := reader.gets()) is not False:
        yield reply
