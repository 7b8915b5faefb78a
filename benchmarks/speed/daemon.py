"""A real daemon with default settings: it learns, and it stores every change before replying."""

import signal
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.request import urlopen

import grpc
from prometheus_client.parser import text_string_to_metric_families

from admctl.core.jit import Array
from admctl.v1 import admission_pb2 as pb
from admctl.v1.admission_pb2_grpc import AdmissionStub
from benchmarks.speed import calls
from benchmarks.speed.figures import require
from benchmarks.speed.processes import Server, free_port, scratch_folder, serving, wait_until
from benchmarks.speed.workload import Workload, capacity_for, pool_toml


@dataclass
class Daemon:
    server: Server
    channel: grpc.Channel
    http: str
    config_file: Path
    workload: Workload
    api_port: int

    def send(self, events: Array) -> None:
        """Send some of the workload's events, untimed, and check the answers."""
        requests = iter(calls.packed_requests(events, 4096))
        self.workload.check(events, calls.decide(self.server.port, requests))

    def status(self) -> pb.GetStatusResponse:
        return AdmissionStub(self.channel).GetStatus(pb.GetStatusRequest())

    def get(self, path: str) -> str:
        with urlopen(f"http://{self.http}{path}") as response:
            return response.read().decode()

    def metric(self, name: str) -> float:
        families = text_string_to_metric_families(self.get("/metrics"))
        values = [each.value for family in families for each in family.samples if each.name == name]
        require(values, f"There is no metric {name}.")
        return sum(values)

    def reload(self, config: str) -> None:
        draft = self.config_file.with_suffix(".draft")
        draft.write_text(config)
        draft.replace(self.config_file)
        self.server.process.send_signal(signal.SIGHUP)

    def await_learner(self) -> None:
        """Until its first step the learner is loading kernels, on the server's core."""
        wait_until(lambda: self.status().learner.steps, "the learner's first step")


@contextmanager
def started(
    capacity: int,
    settings: str = "",
    *,
    live: int = 0,
    id_: int = 0,
    flags: Sequence[str] = (),
    tables: str = "",
    environment: Mapping[str, str] | None = None,
) -> Iterator[Daemon]:
    """An empty daemon, with a workload of so many live flows that is yet to be sent."""
    port, api_port, http = free_port(), free_port(), f"127.0.0.1:{free_port()}"
    with scratch_folder() as folder:
        config_file = folder / "admctl.toml"
        config_file.write_text(pool_toml(capacity, settings) + tables)
        command: list[object] = [sys.executable, "-m", "admctl", "serve", "--config", config_file]
        command += ["--listen", f"127.0.0.1:{port}", "--http", http, *flags]
        command += ["--api", f"127.0.0.1:{api_port}"]
        with (
            serving([*command, "--state-dir", folder / "state"], port, environment) as server,
            grpc.insecure_channel(server.address) as channel,
        ):
            wait_until(lambda: _decides(channel), "the daemon to decide")
            yield Daemon(server, channel, http, config_file, Workload(live, id_), api_port)


def _decides(channel: grpc.Channel) -> bool:
    return not AdmissionStub(channel).GetStatus.future(pb.GetStatusRequest()).exception()


@contextmanager
def loaded(live: int, *flags: str, id_: int = 0, tables: str = "") -> Iterator[Daemon]:
    """A daemon that holds so many flows. On the way out, its count must match its answers."""
    with started(capacity_for(live), live=live, id_=id_, flags=flags, tables=tables) as daemon:
        daemon.send(daemon.workload.opening())
        daemon.send(daemon.workload.turnover(8192))
        daemon.await_learner()
        yield daemon
        status, expected = daemon.status(), daemon.workload.occupancy
        counted = status.occupancy + status.expired
        require(counted == expected, f"The daemon counts {counted} flows, not {expected}.")
        require(not status.learner.failures, "The learner failed.")
