"""The real gateways of the end-to-end tests, each with admctl and alone."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from benchmarks.speed.figures import require
from benchmarks.speed.processes import LOAD_CORE, SERVER_CORE, scratch_folder, wait_until
from tests.bridges.gateways import Gateway
from tests.daemon import Daemon

PEER = "the gateway alone"


@contextmanager
def started(
    kind: type[Gateway], alone: bool, config: str = "", **options: object
) -> Iterator[tuple[Gateway, Daemon]]:
    """The gateway and a learning daemon, on the servers' core. By default the pool has room."""
    with scratch_folder() as folder, kind(folder) as gateway:
        with on_server_core():
            daemon = gateway.new_daemon(config=config, capacity=200_000, learner="iga")
            gateway.start(daemon, alone=alone, **options)
        yield gateway, daemon


@contextmanager
def on_server_core() -> Iterator[None]:
    """For the processes that are started meanwhile."""
    os.sched_setaffinity(0, {SERVER_CORE})
    try:
        yield
    finally:
        os.sched_setaffinity(0, {LOAD_CORE})


def require_counted(daemon: Daemon, flows: int, cut_short: int = 0) -> None:
    """Up to `cut_short` more may have begun, and not been seen to end."""
    wait_until(lambda: daemon.status().occupancy == 0, "every slot to be given back")
    counted = daemon.status().classes[1].outcomes
    agree = flows <= counted["admitted"] == counted["released"] <= flows + cut_short
    require(agree, f"There were {flows} flows, but the daemon counted {dict(counted)}.")
