"""Serves the methods over grpcio, with health checking and reflection."""

import asyncio
import os
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from typing import Any, NoReturn

import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from admctl.addresses import Address, TcpAddress
from admctl.errors import AdmctlError, ConfigError, LimitExceeded
from admctl.server.calls.service import SERVICE, Method
from admctl.server.gateway_problems import GatewayProblems
from admctl.server.limits import MAX_MESSAGE_BYTES, MAX_STREAMS

Context = grpc.aio.ServicerContext[Any, bytes]

_GRACE_SECONDS = 1.0
_OWNER_AND_GROUP_ONLY = 0o117  # as a umask
_OPTIONS = {
    "grpc.so_reuseport": 0,  # or a second daemon would silently take half the calls
    "grpc.max_receive_message_length": MAX_MESSAGE_BYTES,
    # Clients may ping as often as they like.
    "grpc.keepalive_permit_without_calls": 1,
    "grpc.http2.max_ping_strikes": 0,
    # Our own pings free the streams of a gateway that vanished.
    "grpc.keepalive_time_ms": 60_000,
    "grpc.keepalive_timeout_ms": 20_000,
    # Past these, gRPC cancels waiting calls, and a gateway that fails open lets them all in.
    "grpc.server.max_pending_requests": 16_384,
    "grpc.server.max_pending_requests_hard_limit": 32_768,
}


class GrpcFront:
    def __init__(self, methods: Sequence[Method], problems: GatewayProblems) -> None:
        self.open_streams = 0
        self._problems = problems
        self._server = grpc.aio.server(options=list(_OPTIONS.items()))
        self._health = health.aio.HealthServicer()
        self._service_names = [SERVICE.full_name]
        handlers = {method.name: self._handler(method) for method in methods}
        self._server.add_generic_rpc_handlers(
            [grpc.method_handlers_generic_handler(SERVICE.full_name, handlers)]
        )

    def add(self, handlers: Sequence[grpc.GenericRpcHandler], names: Sequence[str]) -> None:
        """Serve another project's services. Lacking their descriptors, reflection omits them."""
        self._server.add_generic_rpc_handlers(handlers)
        self._service_names.extend(names)

    async def start(self, address: Address, credentials: grpc.ServerCredentials | None) -> Address:
        """Begin to serve, and say where: port 0 is replaced by the one that was bound."""
        health_pb2_grpc.add_HealthServicer_to_server(self._health, self._server)
        for name in self._service_names:
            await self._health.set(name, health_pb2.HealthCheckResponse.SERVING)
        reflection.enable_server_reflection(
            [SERVICE.full_name, health.SERVICE_NAME, reflection.SERVICE_NAME], self._server
        )
        port = self._bind(address, credentials)
        await self._server.start()
        return address._replace(port=port) if isinstance(address, TcpAddress) else address

    async def stop(self) -> None:
        await self._health.enter_graceful_shutdown()
        await self._server.stop(_GRACE_SECONDS)

    def _bind(self, address: Address, credentials: grpc.ServerCredentials | None) -> int:
        address.require_free()
        usual = os.umask(_OWNER_AND_GROUP_ONLY)
        try:
            if credentials:
                return self._server.add_secure_port(str(address), credentials)
            return self._server.add_insecure_port(str(address))
        except RuntimeError:
            raise ConfigError(f"Cannot listen on {address}. Is another daemon running?") from None
        finally:
            os.umask(usual)

    def _handler(self, method: Method) -> "grpc.RpcMethodHandler[bytes, bytes]":
        async def unary(request: bytes, context: Context) -> bytes:
            try:
                return await method.answer(request)
            except AdmctlError as error:
                await self._refuse(method, error, context)

        async def both_ways(_: Any, context: Context) -> None:
            while (request := await context.read()) is not grpc.aio.EOF:
                await context.write(await method.answer(request))

        async def inward(_: Any, context: Context) -> bytes:
            return await method.answer_all(_until_finished(context))

        async def outward(request: bytes, context: Context) -> None:
            async for response in method.answers(request):
                await context.write(response)

        if method.streams_in and method.streams_out:
            return grpc.stream_stream_rpc_method_handler(self._stream(method, both_ways))
        if method.streams_in:
            return grpc.stream_unary_rpc_method_handler(self._stream(method, inward))
        if method.streams_out:
            return grpc.unary_stream_rpc_method_handler(self._stream(method, outward))
        return grpc.unary_unary_rpc_method_handler(unary)

    def _stream(
        self, method: Method, serve: Callable[[Any, Context], Awaitable[Any]]
    ) -> Callable[[Any, Context], Awaitable[Any]]:
        async def counted(request: Any, context: Context) -> Any:
            self.open_streams += 1
            try:
                if self.open_streams > MAX_STREAMS:
                    raise LimitExceeded(f"The daemon has {MAX_STREAMS} streams open, its limit.")
                return await serve(request, context)
            except AdmctlError as error:
                await self._refuse(method, error, context)
            except grpc.aio.InternalError:
                raise asyncio.CancelledError from None  # the client has gone
            finally:
                self.open_streams -= 1

        return counted

    async def _refuse(self, method: Method, error: AdmctlError, context: Context) -> NoReturn:
        too_much = isinstance(error, LimitExceeded)
        code = grpc.StatusCode.RESOURCE_EXHAUSTED if too_much else grpc.StatusCode.INVALID_ARGUMENT
        self._problems.refused(method.name, error)
        await context.abort(code, str(error))


async def _until_finished(context: Context) -> AsyncIterator[bytes]:
    """The requests. grpcio ends a broken stream as it does a whole one, but then cannot send."""
    while (request := await context.read()) is not grpc.aio.EOF:
        yield request
    await context.send_initial_metadata(())
