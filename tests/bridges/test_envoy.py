"""What is particular to Envoy's TCP proxy, with a real Envoy."""

import asyncio

import pytest

from tests.bridges.gateways import DEPLOY, NOTICED_SECONDS, frozen
from tests.bridges.proxies import EnvoyTcp
from tests.bridges.traffic import calls, hang_up, queue_reaches, scenario, total, until

pytestmark = pytest.mark.e2e

NAMING_A_CLASS = {
    "- { key: start_us": f"- {{ key: class, value: paid }}\n{'':22}- {{ key: start_us",
    "custom_tags:": f"custom_tags:\n{'':26}- {{ tag: class, literal: {{ value: paid }} }}",
}


@pytest.fixture
def envoy(tmp_path):
    with EnvoyTcp(tmp_path) as envoy:
        yield envoy


@scenario
async def test_a_class_named_by_envoy_is_kept_when_a_connection_is_adopted(envoy):
    daemon = envoy.new_daemon("--no-state", lease_seconds=3)
    envoy.start(daemon, NAMING_A_CLASS)
    async with envoy.backend():
        connection = await envoy.call()
        assert daemon.status().classes[0].admitted == 1
        daemon.kill()
        daemon.start()
        await until(lambda: daemon.status().classes[0].live == 1)
        await connection.hang_up()


@scenario
async def test_the_shipped_files_work_together(envoy):
    daemon = envoy.new_daemon(config=(DEPLOY / "envoy/admctl.toml").read_text())
    envoy.start(daemon)
    assert "flush_interval: 5.000s" in envoy.config_file.read_text()
    async with envoy.backend():
        connection = await envoy.call()
        assert daemon.status().occupancy == 1
        await connection.hang_up()
        await until(lambda: daemon.status().classes[1].outcomes["released"] == 1)


@scenario
async def test_a_caller_that_closes_leaves_the_queue_unless_it_may_be_awaiting_a_reply(envoy):
    envoy.start(daemon := envoy.new_daemon(capacity=1, waits=(600, 600)))
    async with envoy.backend() as backend:
        held = await envoy.call()
        silent = [await asyncio.open_connection("127.0.0.1", envoy.port) for _ in range(20)]
        reader, writer = await asyncio.open_connection("127.0.0.1", envoy.port)
        writer.write(b"GET /serve/0 HTTP/1.1\r\n\r\n")
        writer.write_eof()
        await queue_reaches(daemon, 21)
        for _, each in silent:
            each.close()
        await until(lambda: daemon.status().classes[1].waiting == 1, NOTICED_SECONDS)
        await held.hang_up()
        assert (await reader.read()).endswith(b"hello\n")
        writer.close()
        assert backend.accepted == total(daemon, "admitted") == 2


@scenario
async def test_a_caller_need_never_send_to_a_backend_that_speaks_first(envoy):
    async def greet(reader, writer):
        writer.write(b"hello\n")
        await reader.read()
        writer.write(b"goodbye\n")
        writer.close()

    envoy.start(envoy.new_daemon())
    async with await asyncio.start_server(greet, sock=envoy.listener.dup()):
        reader, writer = await asyncio.open_connection("127.0.0.1", envoy.port)
        assert await reader.readline() == b"hello\n"
        writer.write_eof()
        assert await reader.read() == b"goodbye\n"
        writer.close()


@scenario
async def test_closes_during_a_hang_are_applied_when_it_ends(envoy):
    """Frequent, padded reports fill Envoy's buffers, so the closes come in one large message."""
    daemon = envoy.new_daemon(capacity=100)
    padding = f"custom_tags:\n{'':26}- {{ tag: x, literal: {{ value: {10_000 * 'x'} }} }}"
    envoy.start(daemon, {"flush_interval: 5s": "flush_interval: 0.1s", "custom_tags:": padding})
    async with envoy.backend() as backend:
        held = await calls(envoy, 100)
        await until(lambda: daemon.status().occupancy == 100)
        with frozen(daemon.process):
            await asyncio.sleep(4)
            await hang_up(held)
            await until(lambda: not backend.holding)
        await until(lambda: daemon.status().occupancy == 0)
