"""A daemon of the demo's own, on free loopback ports."""

import json
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from admctl.core.errors import AdmctlError
from admsim.signals import unwinding_on_signals

_STOP_SECONDS = 10


class Addresses(NamedTuple):
    listen: str
    http: str


@contextmanager
def starting(config: Path, state_dir: Path | None) -> Iterator[Callable[[], Addresses]]:
    """Start a daemon, and stop it afterwards. Call the result to wait until it is serving."""
    command = [sys.executable, "-m", "admctl", "serve", "--json", "--clock", "events"]
    command += [f"--config={config}", "--listen=127.0.0.1:0", "--http=127.0.0.1:0"]
    command += [f"--state-dir={state_dir}"] if state_dir else []
    with (
        tempfile.TemporaryFile("w+") as log,
        unwinding_on_signals(),
        subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=log
        ) as process,
    ):

        def wait_until_serving() -> Addresses:
            assert process.stdout
            if line := process.stdout.readline():
                addresses = json.loads(line)
                return Addresses(addresses["listen"], addresses["http"])
            process.wait()
            log.seek(0)
            last_words = log.read().strip().rpartition("\n")[2]
            raise AdmctlError(f"The demo's daemon did not start. {last_words}")

        try:
            yield wait_until_serving
        finally:
            _stop(process)


def _stop(process: subprocess.Popen[bytes]) -> None:
    process.terminate()
    try:
        process.wait(_STOP_SECONDS)
    except subprocess.TimeoutExpired:
        process.kill()
