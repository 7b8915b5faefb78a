"""A few daemons serve most tests. A test gets a fresh pool from one by reloading it."""

import itertools
import sys

import pytest

from admctl.cli import main
from tests.daemon import Daemon
from tests.server.tools import pool_toml

_numbers = itertools.count()


class SharedDaemon(Daemon):
    def fresh_pool(self, **settings):
        self.pool_name = f"pool-{next(_numbers)}"
        return self.change_pool(**settings)

    def change_pool(self, **settings):
        self.rewrite(pool_toml(self.pool_name, **settings))
        assert not self.own_problems()
        return self


def _shared(tmp_path_factory, *flags):
    with SharedDaemon(tmp_path_factory.mktemp("daemon"), pool_toml(), *flags) as daemon:
        yield daemon
        assert not daemon.logged("grpc._cython.cygrpc"), "a handler raised"
        assert not daemon.logged("call_failed"), "a handler failed"
        assert not daemon.logged("asyncio"), "a task raised"
        assert daemon.stop() == 0


@pytest.fixture(scope="session")
def wall(tmp_path_factory):
    yield from _shared(tmp_path_factory, "--api", "127.0.0.1:0")


@pytest.fixture(scope="session")
def events_clock(tmp_path_factory):
    yield from _shared(tmp_path_factory, "--clock", "events", "--api", "127.0.0.1:0")


@pytest.fixture(scope="session")
def wall_on_grpcio(tmp_path_factory):
    yield from _shared(tmp_path_factory, "--transport", "grpcio")


@pytest.fixture(scope="session")
def events_clock_on_grpcio(tmp_path_factory):
    yield from _shared(tmp_path_factory, "--transport", "grpcio", "--clock", "events")


@pytest.fixture(params=["ngh2", "grpcio"])
def transport(request):
    return request.param


@pytest.fixture
def either(request, transport):
    """`wall`, on each transport in turn."""
    return request.getfixturevalue("wall" if transport == "ngh2" else "wall_on_grpcio")


@pytest.fixture
def command(monkeypatch, capsys):
    """Runs `admctl` in this process. Gives what it printed: on standard error, if it failed."""

    def run(*args, fails=False):
        monkeypatch.setattr(sys, "argv", ["admctl", *map(str, args)])
        with pytest.raises(SystemExit) as end:
            main.main()
        out, err = capsys.readouterr()
        assert bool(end.value.code) == fails, out + err
        assert not (fails and out)
        return err if fails else out

    return run
