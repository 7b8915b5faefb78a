"""Real connections through a gateway, to a backend that counts what it holds.

Each begins with an HTTP request, which a TCP gateway passes on like any bytes. Its path tells the
backend how to behave. The backend counts a connection from its accept until just before its close.
"""

import asyncio
import functools
import random
import socket
import struct
from contextlib import ExitStack, suppress
from typing import NamedTuple

from tests.daemon import wait_until

FOREVER = 600.0

_REPLIES = {
    "serve": b"HTTP/1.1 200 OK\r\nConnection: close\r\n\r\nhello\n",
    "chunks": b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n6\r\nhello\n\r\n",
    "busy": b"HTTP/1.1 503 Busy\r\nConnection: close\r\n\r\n",
}
_under_way = set()  # asyncio itself does not keep a task alive


def scenario(test):
    """Lets a test be a coroutine."""

    @functools.wraps(test)
    def run(**fixtures):
        asyncio.run(asyncio.wait_for(test(**fixtures), FOREVER))

    return run


async def until(condition, seconds=45):
    await asyncio.to_thread(wait_until, condition, seconds)


def total(daemon, outcome):
    return sum(each.outcomes[outcome] for each in daemon.status().classes)


async def occupancy_reaches(daemon, count):
    await until(lambda: daemon.status().occupancy == count)


async def queue_reaches(daemon, count):
    await until(lambda: sum(each.waiting for each in daemon.status().classes) == count)


async def waiter(gateway, daemon, **options):
    """The task of a call that has joined the queue."""
    before = sum(each.waiting for each in daemon.status().classes)
    task = asyncio.create_task(gateway.call(**options))
    await queue_reaches(daemon, before + 1)
    return task


def reset(writer):
    linger = struct.pack("ii", True, 0)
    writer.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, linger)
    writer.transport.abort()


class Counter:
    accepted = holding = most_held = 0

    def take(self):
        self.accepted += 1
        self.holding += 1
        self.most_held = max(self.most_held, self.holding)


class Backend(Counter):
    """It sends one of `_REPLIES` and holds on for the time asked; or will `stall`, or `fail`."""

    def __init__(self, listener):
        self._listener = listener

    async def __aenter__(self):
        self._server = await asyncio.start_server(
            self._serve, sock=self._listener.dup(), backlog=4096
        )
        return self

    async def __aexit__(self, *_):
        self._server.close()

    def go_down(self):
        self._server.close()
        self._listener.close()

    async def _serve(self, reader, writer):
        self.take()
        with suppress(OSError, EOFError, asyncio.CancelledError):
            request = await reader.readuntil(b"\r\n\r\n")
            _, behaviour, hold_seconds = request.decode("latin-1").split()[1].split("/")
            writer.write(_REPLIES.get(behaviour, b""))
            if behaviour == "fail":
                reset(writer)
            elif behaviour != "busy":
                async with asyncio.timeout(float(hold_seconds)):
                    while data := await reader.read(1 << 16):
                        writer.write(data if data == b"echo\n" else b"")
        self.holding -= 1
        writer.close()


class Call(NamedTuple):
    reader: asyncio.StreamReader
    writer: asyncio.StreamWriter

    async def works(self):
        self.writer.write(b"echo\n")
        return await self.reader.readline() == b"echo\n"

    async def finish(self):
        """Wait for the other end to hang up."""
        with suppress(OSError):
            await self.reader.read()
        self.writer.close()

    async def hang_up(self):
        self.writer.close()
        await self.writer.wait_closed()


async def call(
    gateway, top=False, hold_seconds=FOREVER, behaviour="serve", head="", body=b"{}", **route
):
    """A connection that the backend has greeted, or None. Cancelling this hangs up."""
    client, address = gateway.new_client(top, **route)
    client.setblocking(False)
    try:
        async with asyncio.timeout(gateway.give_up_seconds):
            await asyncio.get_running_loop().sock_connect(client, address)
    except OSError:
        client.close()
        return None
    reader, writer = await asyncio.open_connection(sock=client)
    head = (
        head or f"X-Tier: {gateway.names[1 if top else 2]}\r\nX-Tenant: t{route.get('source', 0)}"
    )
    request = (
        f"POST /{behaviour}/{hold_seconds} HTTP/1.1\r\nHost: backend\r\n"
        f"Connection: close\r\nContent-Length: {len(body)}\r\n{head}\r\n\r\n"
    )
    writer.write(request.encode("latin-1") + body)
    with ExitStack() as unless_served, suppress(OSError, EOFError):
        unless_served.callback(writer.close)
        if (await reader.readline())[9:12] == b"200":
            await reader.readuntil(b"hello\n")
            unless_served.pop_all()
            return Call(reader, writer)
    return None


async def calls(gateway, count, **options):
    """Those that got through, of so many made at once."""
    return [*filter(None, await asyncio.gather(*(gateway.call(**options) for _ in range(count))))]


async def hang_up(open_calls):
    await asyncio.gather(*(each.hang_up() for each in open_calls))


async def offer(gateway, arrivals, erlangs, mean_hold_seconds, seed, sources=(0,), top=False):
    """Poisson arrivals with exponential holds. It says whether each was served, once all know."""

    async def visit(**options):
        if connection := await gateway.call(top, **options):
            _under_way.add(holding := asyncio.create_task(connection.finish()))
            holding.add_done_callback(_under_way.remove)
        return bool(connection)

    loop, draw, visits = asyncio.get_running_loop(), random.Random(seed), []
    due = loop.time()
    for _ in range(arrivals):
        due += draw.expovariate(erlangs / mean_hold_seconds)
        await asyncio.sleep(due - loop.time())
        hold_seconds, source = draw.expovariate(1 / mean_hold_seconds), draw.choice(sources)
        visits.append(asyncio.create_task(visit(hold_seconds=hold_seconds, source=source)))
    return await asyncio.gather(*visits)


def blocking(served):
    return served.count(False) / len(served)
