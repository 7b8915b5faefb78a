"""Real connections through a gateway, to a backend that counts what it holds.

A client sends how long it wants to be held, the backend greets it, and the backend hangs up. The
backend counts a connection from its accept until just before its close.
"""

import asyncio
import functools
import random
from contextlib import suppress
from typing import NamedTuple

from tests.daemon import wait_until

FOREVER = 600.0


def scenario(test):
    """Lets a test be a coroutine."""

    @functools.wraps(test)
    def run(**fixtures):
        asyncio.run(asyncio.wait_for(test(**fixtures), FOREVER))

    return run


async def until(condition, seconds=45):
    await asyncio.to_thread(wait_until, condition, seconds)


class Backend:
    def __init__(self, listener):
        self._listener = listener
        self.accepted = self.holding = self.most_held = 0

    async def __aenter__(self):
        self._server = await asyncio.start_server(
            self._serve, sock=self._listener.dup(), backlog=4096
        )
        return self

    async def __aexit__(self, *_):
        self._server.close()

    async def _serve(self, reader, writer):
        self.accepted += 1
        self.holding += 1
        self.most_held = max(self.most_held, self.holding)
        with suppress(OSError, ValueError, asyncio.CancelledError):
            hold_seconds = float(await reader.readline())
            writer.write(b"hello\n")
            async with asyncio.timeout(hold_seconds):
                while line := await reader.readline():
                    writer.write(line)
        self.holding -= 1
        writer.close()


class Call(NamedTuple):
    reader: asyncio.StreamReader
    writer: asyncio.StreamWriter

    async def works(self):
        self.writer.write(b"echo\n")
        return await self.reader.readline() == b"echo\n"

    async def finish(self):
        await self.reader.read()
        self.writer.close()

    async def hang_up(self):
        self.writer.write_eof()
        await self.finish()


async def call(gateway, top=False, hold_seconds=FOREVER, **route):
    """A connection that the backend has greeted, or None if the gateway turned it away."""
    client, address = gateway.new_client(top, **route)
    client.setblocking(False)
    try:
        async with asyncio.timeout(gateway.give_up_seconds):
            await asyncio.get_running_loop().sock_connect(client, address)
    except OSError:
        client.close()
        return None
    reader, writer = await asyncio.open_connection(sock=client)
    writer.write(f"{hold_seconds}\n".encode())
    with suppress(OSError):
        if await reader.readline():
            return Call(reader, writer)
    writer.close()
    return None


async def calls(gateway, count, **options):
    """Those that got through, of so many made at once."""
    return [*filter(None, await asyncio.gather(*(call(gateway, **options) for _ in range(count))))]


async def hang_up(open_calls):
    await asyncio.gather(*(each.hang_up() for each in open_calls))


class Tally(NamedTuple):
    served: int
    top_blocking: float


async def overload(gateway, arrivals, seed, erlangs=20, top_share=0.25, mean_hold_seconds=0.2):
    """Poisson arrivals with exponential holds."""

    async def visit(top, hold_seconds):
        if connection := await call(gateway, top, hold_seconds):
            await connection.finish()
        return top, bool(connection)

    loop, draw, visits = asyncio.get_running_loop(), random.Random(seed), []
    due = loop.time()
    for _ in range(arrivals):
        due += draw.expovariate(erlangs / mean_hold_seconds)
        await asyncio.sleep(due - loop.time())
        top, hold_seconds = draw.random() < top_share, draw.expovariate(1 / mean_hold_seconds)
        visits.append(asyncio.create_task(visit(top, hold_seconds)))
    results = await asyncio.gather(*visits)
    top_results = [served for top, served in results if top]
    return Tally(sum(served for _, served in results), top_results.count(False) / len(top_results))
