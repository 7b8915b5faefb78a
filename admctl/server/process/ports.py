"""The daemon's ports: which front serves which address, started and stopped together."""

import asyncio
from collections.abc import Mapping
from typing import Protocol

from admctl.core.errors import ConfigError
from admctl.net.addresses import Address
from admctl.server.calls.table import MethodTable
from admctl.server.fronts.grpc.reference import ReferenceServer
from admctl.server.fronts.grpc.server import Server
from admctl.server.fronts.json_calls import JsonCalls
from admctl.server.fronts.listener import Port, Tls
from admctl.server.fronts.sockets import Sockets
from admctl.server.fronts.status_port import Route, StatusPort
from admctl.server.process.settings import Options, Settings


class Front(Protocol):
    async def start(self, port: Port) -> Address: ...

    async def stop(self) -> None: ...


class Ports:
    """They are known by their settings' names: `listen`, `http` and `api`."""

    def __init__(
        self,
        options: Options,
        settings: Settings,
        tls: Tls | None,
        table: MethodTable,
        routes: Mapping[str, Route],
    ) -> None:
        self.sockets = Sockets()
        self.bound: dict[str, Address] = {}
        self.grpc = ReferenceServer(table) if options.transport == "grpcio" else Server(table)
        mode, names = 0o666 if options.public_socket else 0o660, settings.http_names
        self._fronts: dict[str, tuple[Front, Port]] = {
            "http": (StatusPort(routes, names), Port(settings.http, sockets=self.sockets)),
            "listen": (self.grpc, Port(settings.listen, tls, mode, self.sockets)),
        }
        if settings.api:
            port = Port(settings.api, tls, mode, self.sockets)
            self._fronts["api"] = (JsonCalls(table, names), port)

    def to_borrow(self) -> list[str]:
        """The addresses whose sockets a leader could lend. grpcio cannot use a lent socket."""
        waiting = self._waiting().values()
        return [str(port.address) for front, port in waiting if type(front) is not ReferenceServer]

    def in_use_elsewhere(self) -> dict[str, ConfigError]:
        """Why each port that is neither started nor borrowed cannot be bound."""
        refusals = {}
        for name, (_, port) in self._waiting().items():
            try:
                if str(port.address) not in self.sockets.held:
                    port.address.require_free()
            except ConfigError as error:
                refusals[name] = error
        return refusals

    async def start(self, only_unshared: bool = False) -> None:
        """A standby starts `only_unshared` ports: those that its leader does not listen on."""
        others = self.in_use_elsewhere() if only_unshared else {}
        for name, (front, port) in self._waiting().items():
            if not (only_unshared and (name in others or str(port.address) in self.sockets.held)):
                self.bound[name] = await front.start(port)

    async def stop(self) -> None:
        await asyncio.gather(*(self._fronts[name][0].stop() for name in self.bound))

    def _waiting(self) -> dict[str, tuple[Front, Port]]:
        return {name: each for name, each in self._fronts.items() if name not in self.bound}
