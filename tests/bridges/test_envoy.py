"""The variations on envoy.yaml that docs/envoy.md describes, with a real Envoy."""

import pytest

from tests.bridges.gateways import DEPLOY, Envoy, pool_config
from tests.bridges.traffic import Backend, call, scenario, until
from tests.daemon import Daemon

pytestmark = pytest.mark.e2e

NAMING_A_CLASS = {
    "- { key: start_us": "- { key: class, value: top }\n" + 22 * " " + "- { key: start_us",
    "log_name:": "custom_tags: [{ tag: class, literal: { value: top } }]\n"
    + 24 * " "
    + "log_name:",
}


@scenario
async def test_a_class_named_by_envoy_is_kept_when_a_connection_is_adopted(tmp_path):
    config = pool_config("", lease_seconds=3)
    with Envoy(tmp_path) as envoy, Daemon(tmp_path, config, "--no-state") as daemon:
        envoy.start(daemon, NAMING_A_CLASS)
        async with Backend(envoy.listener):
            connection = await call(envoy)
            assert daemon.status().classes[0].admitted == 1
            daemon.kill()
            daemon.start()
            await until(lambda: daemon.status().classes[0].live == 1)
            await connection.hang_up()


@scenario
async def test_the_shipped_files_work_together(tmp_path):
    config = (DEPLOY / "envoy/admctl.toml").read_text()
    with Envoy(tmp_path) as envoy, Daemon(tmp_path, config) as daemon:
        envoy.start(daemon)
        assert "flush_interval: 10.000s" in (tmp_path / "envoy.yaml").read_text()
        async with Backend(envoy.listener):
            connection = await call(envoy)
            assert daemon.status().occupancy == 1
            await connection.hang_up()
            await until(lambda: daemon.status().classes[1].outcomes["released"] == 1)
