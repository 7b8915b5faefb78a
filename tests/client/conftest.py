"""One daemon serves most tests. Each reloads it with a pool of its own."""

import pytest

from tests.client.tools import Pool, config
from tests.daemon import Daemon


@pytest.fixture(scope="session")
def daemon(tmp_path_factory):
    with Daemon(tmp_path_factory.mktemp("client"), config("first"), "--no-state") as daemon:
        yield daemon


@pytest.fixture
def pool(daemon, request):
    pool = Pool(daemon, request.node.name)
    pool.configure()
    return pool


@pytest.fixture(autouse=True)
def brief_handovers(monkeypatch):
    """Or each test would wait three seconds for a daemon that it has killed."""
    monkeypatch.setattr("admctl.client.session._LONGEST_HANDOVER_SECONDS", 0.05)
