"""What is particular to HAProxy, with a real one."""

import asyncio
import json
import subprocess

import pytest

from tests import needs
from tests.bridges.proxies import Haproxy
from tests.bridges.traffic import scenario, until
from tests.standby.test_fleets import issue_certificates

pytestmark = pytest.mark.e2e


@pytest.fixture
def haproxy(tmp_path):
    with Haproxy(tmp_path) as haproxy:
        yield haproxy


def can_call(path, user):
    curl = [needs.program("curl"), "--silent", "--fail", "--unix-socket", path, "--json", "{}"]
    return not subprocess.run([*curl, "admctl/v1/decide"], user=user, extra_groups=[]).returncode


@pytest.mark.parametrize("is_jailed", [False, True], ids=["as_root", "as_debian_runs_it"])
@scenario
async def test_the_route_to_other_hosts_is_private_before_and_after_a_reload(haproxy, is_jailed):
    def status():
        return json.loads(daemon.get("/status.json"))

    needs.root()
    config = haproxy.config(capacity=1, waits=(600, 0)) + issue_certificates(haproxy.folder)
    daemon = haproxy.new_daemon(config=config)
    changes = haproxy.across_hosts([daemon.api], haproxy.folder)
    if is_jailed:
        changes["\nglobal"] = f"\nglobal\n chroot {haproxy.home}\n user haproxy\n group haproxy"
        changes["server guarded /var/lib/haproxy"] = "server guarded "
    haproxy.start(daemon, changes)
    path = haproxy.home / "admctl.sock"
    async with haproxy.backend():
        for _ in range(2):
            assert can_call(path, "haproxy") and not can_call(path, "nobody")
            held = await haproxy.call()
            assert not await haproxy.call()
            waiting = asyncio.create_task(haproxy.call(top=True))
            await until(lambda: status()["classes"][0].get("waiting"))
            await asyncio.to_thread(haproxy.reload)
            await held.hang_up()
            await (await waiting).hang_up()
            await until(lambda: not status()["occupancy"])
    assert "unchecked" not in haproxy.log_file.read_text()


@scenario
async def test_an_offer_to_upgrade_that_the_backend_ignores_gets_the_backends_reply(haproxy):
    haproxy.start(haproxy.new_daemon())
    async with haproxy.backend():
        for protocol in (b"h2c", b"TLS/1.2"):
            reader, writer = await asyncio.open_connection("127.0.0.1", haproxy.port)
            offer = b"Connection: Upgrade\r\nUpgrade: %s\r\n" % protocol
            writer.write(b"GET /serve/0 HTTP/1.1\r\nHost: backend\r\n%s\r\n" % offer)
            assert b" 200 " in await reader.readline()
            writer.close()
