"""Flows that wait for a slot, through the real gateways. Each gateway is started once."""

import asyncio
from contextlib import asynccontextmanager

import pytest

from admctl import config
from tests.bridges.gateways import DEPLOY, NOTICED_SECONDS, frozen, replaced
from tests.bridges.proxies import EnvoyHttp, EnvoyTcp, Haproxy, Nginx
from tests.bridges.sip import Kamailio
from tests.bridges.traffic import (
    calls,
    hang_up,
    occupancy_reaches,
    queue_reaches,
    reset,
    scenario,
    total,
    until,
    waiter,
)
from tests.standby.tools import standby_for

pytestmark = pytest.mark.e2e

LONG = 600
LARGE_BYTES = {EnvoyTcp: 1_000_000, EnvoyHttp: 1_000_000, Nginx: 16_000_000, Haproxy: 1_000_000}
EXAMPLES = {
    EnvoyTcp: "envoy",
    EnvoyHttp: "http",
    Nginx: "http",
    Haproxy: "http",
    Kamailio: "kamailio",
}


@pytest.fixture(scope="module", params=EXAMPLES)
def gateway(request, tmp_path_factory):
    with request.param(tmp_path_factory.mktemp("waiting")) as gateway:
        gateway.daemon = gateway.new_daemon(lease_seconds=3)
        gateway.start(gateway.daemon)
        yield gateway


@asynccontextmanager
async def one_slot_taken(gateway, wait=LONG, capacity=1):
    gateway.daemon.rewrite(gateway.config(capacity=capacity, lease_seconds=3, waits=(wait, wait)))
    async with gateway.backend() as backend:
        yield backend, await gateway.call()
        await occupancy_reaches(gateway.daemon, 0)


@scenario
async def test_earlier_classes_go_first_and_renewals_let_no_one_past(gateway):
    daemon = gateway.daemon
    async with one_slot_taken(gateway) as (backend, held):
        rest, top = await waiter(gateway, daemon), await waiter(gateway, daemon, top=True)
        renewed = total(daemon, "renewed")
        await until(lambda: total(daemon, "renewed") > renewed + 1)
        assert backend.accepted == 1
        await held.hang_up()
        held = await top
        assert not rest.done()
        await held.hang_up()
        await (await rest).hang_up()


@scenario
async def test_waits_that_run_out_are_refused(gateway):
    async with one_slot_taken(gateway, wait=0.2) as (backend, held):
        assert not await calls(gateway, 100)
        assert backend.accepted == 1
        await held.hang_up()


@scenario
async def test_callers_that_hang_up_leave_the_queue_and_never_reach_the_backend(gateway):
    if isinstance(gateway, EnvoyTcp):
        pytest.skip("these callers may only have finished sending; see test_envoy.py")
    daemon = gateway.daemon
    async with one_slot_taken(gateway) as (backend, held):
        bodies = [{}, {} if isinstance(gateway, Kamailio) else {"body": bytes(9000)}]
        leaving = [asyncio.create_task(gateway.call(**body)) for body in 50 * bodies]
        await queue_reaches(daemon, 100)
        staying = await waiter(gateway, daemon)
        for each in leaving:
            each.cancel()
        await until(lambda: daemon.status().classes[1].waiting == 1, NOTICED_SECONDS)
        await held.hang_up()
        await (await staying).hang_up()
        assert backend.accepted == 2
    assert "[ALERT]" not in gateway.log_file.read_text()


@scenario
async def test_a_hang_up_is_seen_behind_a_large_body(gateway):
    if isinstance(gateway, Kamailio):
        pytest.skip("a call has no large body")
    daemon, body = gateway.daemon, bytes(LARGE_BYTES[type(gateway)])
    size = 1 if isinstance(gateway, EnvoyTcp) else 8
    async with one_slot_taken(gateway, capacity=size) as (backend, held):
        _, writer = await asyncio.open_connection("127.0.0.1", gateway.port)
        head = b"POST /serve/0 HTTP/1.1\r\nHost: backend\r\nContent-Length: %d\r\n\r\n"
        writer.write(head % len(body) + body)
        await queue_reaches(daemon, 1)
        if isinstance(gateway, EnvoyTcp):
            reset(writer)
        else:
            writer.close()
        await until(lambda: not daemon.status().classes[1].waiting, NOTICED_SECONDS)
        await held.hang_up()
    assert backend.accepted == 1


@scenario
async def test_a_caller_that_asks_again_as_soon_as_it_ends_is_never_refused(gateway):
    example = DEPLOY / EXAMPLES[type(gateway)] / "admctl.toml"
    (pool,) = config.load(example).pools
    changes = {f"capacity = {pool.capacity} ": "capacity = 1 "}
    gateway.daemon.rewrite(replaced(example.read_text(), changes))
    async with gateway.backend():
        for _ in range(200):
            await (await gateway.call()).hang_up()
        await occupancy_reaches(gateway.daemon, 0)


@scenario
async def test_waiting_flows_ride_out_a_crash_if_there_is_a_standby(gateway):
    """tests/standby has the orderly handover."""
    old = gateway.daemon
    async with one_slot_taken(gateway) as (backend, held):
        new = gateway.push(await asyncio.to_thread(standby_for, old))
        waiting = [asyncio.create_task(gateway.call(hold_seconds=0)) for _ in range(20)]
        await queue_reaches(old, 20)
        await asyncio.to_thread(old.kill)
        gateway.daemon = await asyncio.to_thread(new.wait_to_serve)
        await queue_reaches(new, 20)
        assert backend.accepted == 1
        await held.hang_up()
        for served in asyncio.as_completed(waiting):
            await (await served).finish()
        assert backend.most_held == 1


@scenario
async def test_a_hung_daemon_is_noticed_by_waiting_flows_and_by_new_ones(gateway):
    """This comes last, as the gateway may take a while to trust the daemon again."""
    daemon = gateway.daemon
    async with one_slot_taken(gateway) as (_, held):
        waiting = await waiter(gateway, daemon)
        with frozen(daemon.process):
            passed = await asyncio.wait_for(
                asyncio.gather(waiting, gateway.call()), NOTICED_SECONDS
            )
        await occupancy_reaches(daemon, 3)
        await hang_up([held, *passed])
