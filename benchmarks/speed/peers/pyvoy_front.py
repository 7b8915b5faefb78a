"""The daemon's own unary handlers and journal, behind pyvoy: Python embedded in Envoy."""

import asyncio
import os
import struct
import sys
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from admctl import config
from admctl.server.calls import service
from admctl.server.fronts.envoy import SHOULD_RATE_LIMIT, EnvoyBridge
from admctl.server.pools.registry import Pools, load_kernels
from admctl.store.folder import StateFolder
from benchmarks.speed.peers.empty_handler import METHOD, REPLY
from benchmarks.speed.processes import Server, free_port, scratch_folder, serving

Event = dict[str, Any]

_PREFIX = struct.Struct(">?I")  # of a gRPC message: whether it is compressed, and its length
_HEAD = {
    "type": "http.response.start",
    "status": 200,
    "headers": [(b"content-type", b"application/grpc")],
    "trailers": True,
}
_OK = {"type": "http.response.trailers", "headers": [(b"grpc-status", b"0")]}

_handlers: dict[str, Callable[[bytes], Awaitable[bytes]]] = {}


@contextmanager
def started(config_text: str) -> Iterator[Server]:
    port = free_port()
    with scratch_folder() as folder:
        (folder / "admctl.toml").write_text(config_text)
        command = [sys.executable, "-c", "from pyvoy._cli import main; main()", f"{__name__}:app"]
        with serving([*command, "--port", port], port, {"ADMCTL_FOLDER": str(folder)}) as server:
            yield server


async def app(
    scope: Event, receive: Callable[[], Awaitable[Event]], send: Callable[[Event], Awaitable[None]]
) -> None:
    event = await receive()
    if scope["type"] == "lifespan":
        async with asyncio.TaskGroup() as tasks:
            await _open_pools(Path(os.environ["ADMCTL_FOLDER"]), tasks)
            await send({"type": "lifespan.startup.complete"})
        return
    request = event["body"]
    while event["more_body"]:
        event = await receive()
        request += event["body"]
    reply = await _handlers[scope["path"]](request[_PREFIX.size :])
    await asyncio.sleep(0)  # replies that leave together wake Envoy's thread once
    await send(_HEAD)
    await send({"type": "http.response.body", "body": _PREFIX.pack(False, len(reply)) + reply})
    await send(_OK)


async def _open_pools(folder: Path, tasks: asyncio.TaskGroup) -> None:
    load_kernels()
    pools = Pools("wall", StateFolder(folder / "state"), tasks)
    await pools.configure(config.load(folder / "admctl.toml").pools)
    bridge = EnvoyBridge(pools)

    async def check(request: bytes) -> bytes:
        return bridge.check(request)

    async def empty(_: bytes) -> bytes:
        return REPLY

    _handlers.update({SHOULD_RATE_LIMIT: check, METHOD: empty})
    for method in service.methods(pools):
        _handlers[f"/{service.SERVICE.full_name}/{method.name}"] = method.answer
