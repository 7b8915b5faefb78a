"""The floor for grpcio: a server that answers a unary call at once, without reading it."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

import grpc
import uvloop

from benchmarks.speed.processes import Server, free_port, serving

METHOD = "/admctl.Empty/Call"
REPLY = b"\x08\x01"


@contextmanager
def started() -> Iterator[Server]:
    port = free_port()
    with serving([sys.executable, "-m", __name__, port], port) as server:
        yield server


async def _reply(request: bytes, context: object) -> bytes:
    return REPLY


async def _serve(port: str) -> None:
    calls: dict[str, grpc.RpcMethodHandler[bytes, bytes]]
    calls = {"Call": grpc.unary_unary_rpc_method_handler(_reply)}
    server = grpc.aio.server(handlers=[grpc.method_handlers_generic_handler("admctl.Empty", calls)])
    server.add_insecure_port(f"127.0.0.1:{port}")
    await server.start()
    await server.wait_for_termination()


if __name__ == "__main__":
    uvloop.run(_serve(sys.argv[1]))
