import pytest

from admctl.client import AdmctlError, Client, Flow, Outcome
from tests.daemon import PATIENCE_SECONDS, Daemon, wait_until
from tests.server.test_safety import TLS, issue
from tests.server.tools import pool_toml


def files(folder):
    return {"ca": folder / "ca.pem", "cert": f"{folder}/client.pem", "key": folder / "client.key"}


def test_a_client_gets_in_once_its_files_are_signed_by_the_daemons_authority(tmp_path):
    (ours := tmp_path / "ours").mkdir()
    issue(ours)
    with (
        Daemon(tmp_path, TLS + pool_toml(), "--no-state", credentials=issue(tmp_path)) as daemon,
        Client(daemon.address, timeout_seconds=PATIENCE_SECONDS, **files(ours)) as client,
    ):
        assert client.admit(Flow(id=1)).fallback
        for name in ("ca.pem", "client.pem", "client.key"):
            (tmp_path / name).rename(ours / name)
        wait_until(lambda: daemon.status().occupancy == 1)
        assert client.release(Flow(id=1)) is Outcome.RELEASED


def test_a_missing_file_is_an_error_at_once(tmp_path):
    with pytest.raises(AdmctlError, match=r"Cannot read .*ca\.pem"):
        Client(**files(tmp_path))
