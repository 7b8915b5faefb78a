"""The daemon's life: it stands by if told to, opens its pools, serves, reloads, and stops."""

import asyncio
import contextlib
import gc
import os
import signal
import socket
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING

from admctl.core.errors import AdmctlError, Unavailable
from admctl.server import logs
from admctl.server.calls import service
from admctl.server.calls.health_reflection import Health
from admctl.server.fronts import envoy, http, metrics, page
from admctl.server.fronts.listener import NOTICE_SECONDS
from admctl.server.fronts.status_port import Route
from admctl.server.pools.registry import Pools, load_kernels
from admctl.server.process.certificates import Certificates
from admctl.server.process.ports import Ports
from admctl.server.process.reloads import keep_certificates_current, keep_configuration_current
from admctl.server.process.settings import Options, Settings
from admctl.server.process.waiting import wait_for_addresses, wait_for_folder
from admctl.server.process.watch import Watch
from admctl.server.standby.lending import Lender
from admctl.server.standby.succession import Succession
from admctl.server.standby.warm import WarmPools, load_store_kernels
from admctl.store.folder import StateFolder
from admctl.store.recovery import Recovery
from admctl.v1 import admission_pb2 as pb

if TYPE_CHECKING:
    from admctl.server.standby.cluster.member import ClusterMember


class Daemon:
    def __init__(
        self, options: Options, settings: Settings, watch: Watch, folder: StateFolder | None
    ) -> None:
        self._options, self._settings, self._watch, self._folder = options, settings, watch, folder
        self._certificates = Certificates(settings.tls) if settings.tls else None
        self._stopping = asyncio.Event()
        self._health = Health()
        self._member: ClusterMember | None = None
        self._lender: Lender | None = None
        self._succession = Succession()
        self._leader_page = ""  # of the daemon on this host that it stands by for
        self._reloading: list[asyncio.Task[None]] = []

    async def run(self, on_serving: Callable[[str, str, str], None]) -> None:
        """Serve until SIGTERM or SIGINT. `on_serving` gets the gRPC, HTTP and JSON addresses."""
        load_kernels()
        try:
            # A fault in any task ends the daemon: it is better restarted than half alive.
            async with asyncio.TaskGroup() as tasks:
                self._assemble(tasks)
                try:
                    await self._start(tasks)
                    self._handle_signals()
                    on_serving(*map(self._bound, ("listen", "http", "api")))
                    _notify_systemd("READY=1")
                    await self._stopping.wait()
                    _notify_systemd("STOPPING=1")
                    logs.info("stopping", "Stopping.")
                finally:
                    await self._stop()
        except* AdmctlError as refusals:
            raise _first(refusals) from None

    def _assemble(self, tasks: asyncio.TaskGroup) -> None:
        options, settings, folder = self._options, self._settings, self._folder
        self._pools = pools = Pools(options.clock, folder, tasks)
        pools.configs, pools.describe_daemon = settings.pools, self._describe
        methods = envoy.EnvoyBridge(pools).methods()
        if folder and (options.standby or settings.cluster):
            load_store_kernels(folder)
        if folder and settings.cluster:
            from admctl.server.standby.cluster.member import ClusterMember

            self._member = ClusterMember(
                settings.cluster, pools, folder, self._health, self._succession
            )
            methods += self._member.methods()
        self._table = service.method_table(pools, self._health, methods)
        self._ports = Ports(options, settings, self._certificates, self._table, self._routes())

    async def _start(self, tasks: asyncio.TaskGroup) -> None:
        work = [keep_configuration_current(self._watch, self._options, self._settings, self._pools)]
        if self._certificates:
            work.append(keep_certificates_current(self._certificates, self._pools))
        self._reloading = [tasks.create_task(each) for each in work]
        recoveries = None
        if self._folder and self._options.standby:
            recoveries = await self._stand_by(self._folder, tasks)
        if not self._member:
            await self._pools.open(recoveries)
            self._health.set(True)
        gc.freeze()  # what is loaded by now stays, and walking it would stall decisions
        await self._ports.start()
        bound = self._ports.bound
        if self._folder:
            on_alone = self._succession.lose_last_standby
            self._lender = Lender(self._ports.sockets, self._folder, bound["http"], on_alone)
        if self._member:
            self._member.join(bound["listen"], bound["http"], tasks)

    async def _stand_by(self, folder: StateFolder, tasks: asyncio.TaskGroup) -> dict[str, Recovery]:
        def on_leader(name: str, page: str) -> None:
            self._pools.why_none = f"This daemon is a standby for {name} on the same host."
            self._leader_page = page
            logs.info("standing_by", "Standing by.", state_dir=str(folder.path))
            _notify_systemd("READY=1")

        warm = WarmPools(self._pools, folder)
        await warm.read()
        warming = tasks.create_task(warm.keep_up())
        predecessor = await wait_for_folder(folder, self._ports, on_leader)
        await wait_for_addresses(self._ports)
        self._leader_page = ""
        self._succession.take_over(predecessor)
        warming.cancel()
        return await warm.read()

    async def _stop(self) -> None:
        for task in self._reloading:
            task.cancel()
        if self._member:
            await self._member.leave()
            await self._health.send_gateways_away()
        self._health.set(False)
        for live in self._pools:  # once their callers have been told to go elsewhere
            asyncio.get_running_loop().call_later(NOTICE_SECONDS, live.waits.close)
        # A standby is kept waiting only for the calls that were on their way.
        timeout = 1.5 * NOTICE_SECONDS if self._ports.sockets.borrowers else None
        await asyncio.wait([leaving := asyncio.create_task(self._ports.stop())], timeout=timeout)
        await self._pools.close()
        if self._folder and self._lender:
            if self._ports.sockets.borrowers:
                self._folder.unlock()  # without waiting for the disk
            self._lender.close()
        await leaving

    def _bound(self, port: str) -> str:
        return str(self._ports.bound.get(port, ""))

    def _describe(self) -> pb.DaemonStatus:
        status = pb.DaemonStatus(
            listen=self._bound("listen"),
            api=self._bound("api"),
            transport=self._options.transport,
            tls=bool(self._certificates),
            connections=self._ports.grpc.open_connections,
            streams=len(self._table.streams),
            host=socket.gethostname(),
            pid=os.getpid(),
            role="leader",
            leader_page=self._leader_page,
            standbys=len(self._ports.sockets.borrowers),
        )
        try:
            self._pools.named("")
        except Unavailable as why:
            status.role, status.why_standby = "standby", str(why)
        if self._member:
            self._member.describe(status)
        self._succession.describe(status)
        return status

    def _routes(self) -> dict[str, Route]:
        return {
            **page.routes(self._pools),
            "/metrics": lambda _: metrics.scrape(self._pools),
            "/healthz": self._healthz,
            "/readyz": self._readyz,
        }

    def _healthz(self, _: Mapping[str, str]) -> http.Response:
        return http.text("stopping", 503) if self._stopping.is_set() else http.text("ok")

    def _readyz(self, _: Mapping[str, str]) -> http.Response:
        return http.text("deciding") if self._health.serving else http.text("not deciding", 503)

    def _handle_signals(self) -> None:
        """Not with the loop's handlers: closing it removes them, and a second signal would kill."""
        soon = asyncio.get_running_loop().call_soon_threadsafe

        def stop(*_: object) -> None:
            for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
                signal.signal(number, signal.SIG_IGN)
            soon(self._stopping.set)

        signal.signal(signal.SIGTERM, stop)
        signal.signal(signal.SIGINT, stop)
        signal.signal(signal.SIGHUP, lambda *_: soon(self._reload_now))

    def _reload_now(self) -> None:
        self._watch.trigger()
        if self._certificates:
            self._certificates.watch.trigger()


def _first(group: BaseExceptionGroup[AdmctlError]) -> AdmctlError:
    first = group.exceptions[0]
    return _first(first) if isinstance(first, BaseExceptionGroup) else first


def _notify_systemd(state: str) -> None:
    if path := os.environ.get("NOTIFY_SOCKET"):
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as link, contextlib.suppress(OSError):
            link.sendto(state.encode(), "\0" + path[1:] if path.startswith("@") else path)
