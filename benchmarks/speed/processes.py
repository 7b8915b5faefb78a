"""Programs run on a core of their own, and what they cost."""

import os
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from typing import Any

import msgspec
import psutil

from admctl.core.errors import AdmctlError
from benchmarks.speed.figures import require

SERVER_CORE, LOAD_CORE = min(os.sched_getaffinity(0)), max(os.sched_getaffinity(0))
PATIENCE_SECONDS = 300

_PINNED = ["taskset", "--cpu-list", str(SERVER_CORE)]
_ON_EVERY_CORE = ["taskset", "--cpu-list", ",".join(map(str, os.sched_getaffinity(0)))]


class Server:
    """A process with all its children, listening on loopback."""

    def __init__(self, process: psutil.Process, port: int) -> None:
        self.process, self.port = process, port
        self.address = f"127.0.0.1:{port}"

    def cpu_seconds(self) -> float:
        return _cpu_seconds(self.process) + self.children_cpu_seconds()

    def children_cpu_seconds(self) -> float:
        return sum(map(_cpu_seconds, self.process.children(recursive=True)))

    def mebibytes(self) -> float:
        """All that it has resident, and what its children have that they do not share."""
        children = sum(each.memory_full_info().uss for each in self.process.children())
        return (self.process.memory_info().rss + children) / 2**20


@contextmanager
def serving(
    command: list[object], port: int, environment: Mapping[str, str] | None = None
) -> Iterator[Server]:
    with TemporaryFile("w+") as output:
        arguments, env = [*_PINNED, *map(str, command)], {**os.environ, **(environment or {})}
        process = psutil.Popen(arguments, stdout=output, stderr=output, env=env)
        try:
            wait_until(lambda: process.poll() is not None or _listens(port), "a server to listen")
            if process.poll() is not None:
                output.seek(0)
                raise AdmctlError(f"{' '.join(arguments)} ended:\n{output.read()}")
            yield Server(process, port)
        finally:
            _kill(process)


def timed_command(*arguments: object, every_core: bool = False) -> tuple[float, Any]:
    """How long `python -m ARGUMENTS` takes from start to exit, and the JSON that it prints."""
    cores = _ON_EVERY_CORE if every_core else _PINNED
    command = [*cores, sys.executable, "-m", *map(str, arguments)]
    started = time.perf_counter()
    done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE_SECONDS)
    seconds = time.perf_counter() - started
    require(done.returncode == 0, f"{' '.join(command)} failed:\n{done.stderr}")
    return seconds, msgspec.json.decode(done.stdout)


@contextmanager
def scratch_folder() -> Iterator[Path]:
    with TemporaryDirectory(prefix="admctl-speed-") as folder:
        yield Path(folder)


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def wait_until(condition: Callable[[], object], what: str, every: float = 0.01) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        require(time.monotonic() < deadline, f"Gave up waiting for {what}.")
        time.sleep(every)


def sleep_until(moment: float) -> None:
    time.sleep(max(moment - time.perf_counter(), 0))


def _listens(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def _cpu_seconds(process: psutil.Process) -> float:
    # The clock that clock_getcpuclockid(3) names counts nanoseconds; /proc counts 10 ms ticks.
    return time.clock_gettime(~process.pid << 3 | 2)


def _kill(process: psutil.Popen) -> None:
    with suppress(psutil.NoSuchProcess):
        for each in [*process.children(recursive=True), process]:
            with suppress(psutil.NoSuchProcess):
                each.kill()
    process.wait()
