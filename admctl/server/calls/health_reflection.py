"""The two services that every gRPC server is expected to have: health checking and reflection."""

import asyncio
from collections.abc import AsyncIterator, Iterable
from dataclasses import replace
from functools import partial

from grpc_health.v1 import health_pb2
from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse
from grpc_reflection.v1alpha import reflection, reflection_pb2

from admctl.net.framing import Code, Refusal
from admctl.server.calls.table import Method

_HEALTH = health_pb2.DESCRIPTOR.services_by_name["Health"]
_REFLECTION = reflection_pb2.DESCRIPTOR.services_by_name["ServerReflection"]
_LIVENESS = "liveness"  # serves for as long as the daemon is worth connecting to
_HEALTH_CHECKS_SECONDS = 0.3  # three of those in Envoy's failover.yaml


class Health:
    """Whether the daemon decides. All of its real services are serving, or none is."""

    def __init__(self) -> None:
        self.serving = self._is_leaving = False
        self._services = {"", _LIVENESS}
        self._changed = asyncio.Event()  # set, and replaced, at each change

    def set(self, serving: bool) -> None:
        if serving != self.serving:
            self.serving = serving
            self._announce()

    async def send_gateways_away(self) -> None:
        """Before the port closes: a call on a connection not yet accepted would only be reset."""
        self._is_leaving = True
        self._announce()
        await asyncio.sleep(_HEALTH_CHECKS_SECONDS)

    def _announce(self) -> None:
        self._changed.set()
        self._changed = asyncio.Event()

    def methods(self, services: Iterable[str]) -> list[Method]:
        self._services.update(services)
        handlers = {"Check": self._check, "Watch": self._watch}
        return [
            Method.described(_HEALTH.methods_by_name[name], handlers[name]) for name in handlers
        ]

    async def _check(self, request: HealthCheckRequest) -> HealthCheckResponse:
        if request.service not in self._services:
            raise Refusal(Code.NOT_FOUND, "There is no such service.")
        return self._status(request.service)

    async def _watch(self, request: HealthCheckRequest) -> AsyncIterator[HealthCheckResponse]:
        sent = None
        while True:
            changed, status = self._changed, self._status(request.service)
            if status != sent:
                yield (sent := status)
            await changed.wait()

    def _status(self, service: str) -> HealthCheckResponse:
        if service not in self._services:
            return HealthCheckResponse(status="SERVICE_UNKNOWN")
        is_serving = not self._is_leaving if service == _LIVENESS else self.serving
        return HealthCheckResponse(status="SERVING" if is_serving else "NOT_SERVING")


def reflection_methods(services: Iterable[str]) -> list[Method]:
    """The two versions of reflection differ only in name."""
    names = [*services, _HEALTH.full_name, _REFLECTION.full_name]
    describe = reflection.aio.ReflectionServicer(names).ServerReflectionInfo
    alpha = Method.described(_REFLECTION.methods[0], partial(describe, unused_context=None))
    return [alpha, replace(alpha, path=alpha.path.replace("v1alpha", "v1"))]
