"""The daemon's life: it opens its pools, serves, reloads when told to, and stops."""

import asyncio
import contextlib
import gc
import os
import signal
import socket
from collections.abc import Callable, Mapping

from admctl.addresses import Address
from admctl.errors import AdmctlError
from admctl.server import logs
from admctl.server.calls import service
from admctl.server.calls.standard import Health
from admctl.server.fronts import envoy, http, metrics, page
from admctl.server.fronts.grpc.reference import ReferenceServer
from admctl.server.fronts.grpc.server import Server
from admctl.server.fronts.json_calls import JsonCalls
from admctl.server.fronts.listener import Port
from admctl.server.fronts.status_port import Route, StatusPort
from admctl.server.pools.registry import Pools, load_kernels
from admctl.server.process.certificates import Certificates
from admctl.server.process.reloads import keep_certificates_current, keep_configuration_current
from admctl.server.process.settings import Options, Settings
from admctl.server.process.watch import Watch
from admctl.store.folder import StateFolder
from admctl.v1 import admission_pb2 as pb


class Daemon:
    def __init__(
        self, options: Options, settings: Settings, watch: Watch, folder: StateFolder | None
    ) -> None:
        self._options, self._settings, self._watch, self._folder = options, settings, watch, folder
        self._certificates = Certificates(settings.tls) if settings.tls else None
        self._stopping = asyncio.Event()
        self._health = Health()

    async def run(self, on_serving: Callable[[str, str, str], None]) -> None:
        """Serve until SIGTERM or SIGINT. `on_serving` gets the gRPC, HTTP and JSON addresses."""
        load_kernels()
        try:
            # A fault in any task ends the daemon: it is better restarted than half alive.
            async with asyncio.TaskGroup() as tasks:
                pools = Pools(self._options.clock, self._folder, tasks)
                await pools.configure(self._settings.pools)
                try:
                    await self._serve(pools, tasks, on_serving)
                finally:
                    await pools.close()
        except* AdmctlError as refusals:
            raise refusals.exceptions[0] from None

    async def _serve(
        self, pools: Pools, tasks: asyncio.TaskGroup, on_serving: Callable[[str, str, str], None]
    ) -> None:
        table = service.method_table(pools, self._health, envoy.EnvoyBridge(pools).methods())
        front = ReferenceServer(table) if self._options.transport == "grpcio" else Server(table)
        web = StatusPort(self._routes(pools), self._settings.http_names)
        gc.freeze()  # what is loaded by now stays, and walking it would stall decisions
        async with contextlib.AsyncExitStack() as stack:
            http_address = await web.start(self._settings.http)
            stack.push_async_callback(web.stop)
            listen = await front.start(self._port(self._settings.listen))
            stack.push_async_callback(front.stop)
            api, json_calls = "", JsonCalls(table, self._settings.http_names)
            if self._settings.api:
                api = str(await json_calls.start(self._port(self._settings.api)))
                stack.push_async_callback(json_calls.stop)
            pools.describe_daemon = lambda: pb.DaemonStatus(
                listen=str(listen),
                api=api,
                json_calls=json_calls.calls,
                transport=self._options.transport,
                tls=bool(self._certificates),
                connections=front.open_connections,
                streams=len(table.streams),
            )
            for task in self._start_reloading(pools, tasks):
                stack.callback(task.cancel)
            self._take_signals()
            self._health.set(True)
            on_serving(str(listen), str(http_address), api)
            _tell_systemd("READY=1")
            await self._stopping.wait()
            self._health.set(False)
            _tell_systemd("STOPPING=1")
            logs.info("stopping", "Stopping.")

    def _port(self, address: Address) -> Port:
        return Port(address, self._certificates, 0o666 if self._options.public_socket else 0o660)

    def _routes(self, pools: Pools) -> dict[str, Route]:
        return {
            **page.routes(pools),
            "/metrics": lambda _: metrics.scrape(pools),
            "/healthz": self._healthz,
        }

    def _healthz(self, _: Mapping[str, str]) -> http.Response:
        return http.text("stopping", 503) if self._stopping.is_set() else http.text("ok")

    def _start_reloading(self, pools: Pools, tasks: asyncio.TaskGroup) -> list[asyncio.Task[None]]:
        work = [keep_configuration_current(self._watch, self._options, self._settings, pools)]
        if self._certificates:
            work.append(keep_certificates_current(self._certificates, pools))
        return [tasks.create_task(each) for each in work]

    def _take_signals(self) -> None:
        """Not through the loop, which on closing would let a further signal kill the process."""
        soon = asyncio.get_running_loop().call_soon_threadsafe

        def stop(*_: object) -> None:
            for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
                signal.signal(number, signal.SIG_IGN)
            soon(self._stopping.set)

        signal.signal(signal.SIGTERM, stop)
        signal.signal(signal.SIGINT, stop)
        signal.signal(signal.SIGHUP, lambda *_: soon(self._reload_now))

    def _reload_now(self) -> None:
        self._watch.nudge()
        if self._certificates:
            self._certificates.watch.nudge()


def _tell_systemd(news: str) -> None:
    if path := os.environ.get("NOTIFY_SOCKET"):
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as link, contextlib.suppress(OSError):
            link.sendto(news.encode(), "\0" + path[1:] if path.startswith("@") else path)
