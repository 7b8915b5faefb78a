"""Real gateways, on their shipped files, while one daemon hands over to another."""

import asyncio
import json
import time
from contextlib import ExitStack, suppress
from urllib.error import HTTPError

import pytest
import yaml

from tests.bridges.gateways import DEPLOY, NOTICED_SECONDS, frozen
from tests.bridges.proxies import EnvoyHttp, EnvoyTcp, Haproxy, Nginx
from tests.bridges.router import Router
from tests.bridges.sip import Kamailio
from tests.bridges.traffic import (
    calls,
    hang_up,
    offer,
    queue_reaches,
    scenario,
    total,
    until,
    waiter,
)
from tests.daemon import Daemon, wait_until
from tests.standby.test_fleets import issue_certificates
from tests.standby.tools import ANY_API, Etcd, leader_among, standby_for, wait_for_standbys

pytestmark = pytest.mark.e2e

CAPACITY = 10
WAITS = (600, 0)  # only the first class waits


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


async def check_handover(gateway, backend, old, new):
    """With the pool full all along, any flow that gets through has passed unchecked.

    Returns the calls that fill it afterwards.
    """
    held = await calls(gateway, CAPACITY)
    count = 0 if isinstance(gateway, Router) else 5
    waiting = asyncio.create_task(calls(gateway, count, top=True))
    await queue_reaches(old, count)
    load = asyncio.create_task(offer(gateway, 1500, 50, 0.1, seed=1))
    await until(lambda: total(old, "rejected_full") >= 100)
    assert await asyncio.to_thread(old.stop) == 0
    await asyncio.to_thread(lambda: leader_among(new.wait_to_serve()))
    served = [*await load, *await offer(gateway, 100, 50, 0.1, seed=2)]
    assert sum(served) == 0
    assert len(held) == backend.accepted == new.status().occupancy == CAPACITY
    assert total(new, "rejected_full") >= 100
    await queue_reaches(new, count)
    await hang_up(held[:count])
    held[:count] = await waiting
    assert len(held) == CAPACITY
    assert not new.status().classes[0].outcomes["rejected_full"]
    return held


@pytest.mark.parametrize("kind", [EnvoyTcp, EnvoyHttp, Nginx, Haproxy, Kamailio, Router])
@scenario
async def test_nothing_passes_unchecked_on_one_host(stack, tmp_path, kind):
    gateway = stack.enter_context(kind(tmp_path))
    gateway.start(old := gateway.new_daemon(waits=WAITS))
    new = stack.push(standby_for(old))
    async with gateway.backend() as backend:
        await check_handover(gateway, backend, old, new)


@pytest.mark.parametrize("kind", [EnvoyTcp, EnvoyHttp, Nginx, Haproxy, Kamailio])
@scenario
async def test_a_gateway_follows_a_clusters_leader_and_fails_open_if_it_hangs(
    stack, tmp_path, kind
):
    gateway = stack.enter_context(kind(tmp_path))
    config = gateway.config(waits=WAITS) + stack.enter_context(Etcd(tmp_path)).table()
    old = leader_among(stack.enter_context(Daemon(tmp_path / "a", config, *ANY_API)))
    new = stack.enter_context(Daemon(tmp_path / "b", config, *ANY_API))
    wait_for_standbys(old)
    gateway.start_for_cluster(old, [gateway.address_of(each) for each in (new, old)])
    async with gateway.backend() as backend:
        held = await check_handover(gateway, backend, old, new)
        waiting = await waiter(gateway, new, top=True)
        with frozen(new.process):
            passed = asyncio.gather(waiting, calls(gateway, 10))
            waited, fresh = await asyncio.wait_for(passed, NOTICED_SECONDS)
        assert waited and len(fresh) == 10
        await hang_up([*held, waited, *fresh])


@pytest.mark.parametrize("kind", [EnvoyTcp, EnvoyHttp])
@scenario
async def test_over_tls_envoy_fails_open_if_the_leader_hangs_and_no_standby_leads(
    stack, tmp_path, kind
):
    """Envoy has no connection yet, so its checks stall in a handshake. `-s` shows their times."""

    def has_standby():
        with suppress(HTTPError):
            return json.loads(leader.get("/status.json"))["daemon"]["standbys"]

    async def timed_call(delay_seconds):
        await asyncio.sleep(delay_seconds)
        began = time.monotonic()
        await (await envoy.call()).hang_up()
        return time.monotonic() - began

    envoy, etcd = stack.enter_context(kind(tmp_path)), stack.enter_context(Etcd(tmp_path))
    config = envoy.config() + issue_certificates(tmp_path) + etcd.table(certificate_name="admctl")
    leader = stack.enter_context(Daemon(tmp_path / "a", config))
    leader.wait_to_log("leading")
    standby = stack.enter_context(Daemon(tmp_path / "b", config))
    wait_until(has_standby)
    envoy.start_for_cluster(leader, [leader.address, standby.address], tmp_path)
    etcd.kill()  # so that the standby cannot take over
    async with envoy.backend():
        with frozen(leader.process):
            passing = asyncio.gather(*(timed_call(each / 10) for each in range(15)))
            seconds = await asyncio.wait_for(passing, NOTICED_SECONDS)
    print(f"the slowest flow passed after {max(seconds):.2f} s")


def test_envoys_timeouts_for_a_hung_leader_add_up_to_under_two_seconds():
    def seconds(text):
        return float(text.removesuffix("s"))

    def stalled_handshakes(cluster):
        (check,) = cluster["health_checks"]
        dropped = check["unhealthy_threshold"] * sum(
            seconds(check[each]) for each in ("interval", "timeout")
        )
        each = seconds(cluster["connect_timeout"])
        return each * (dropped // each + 1)

    pieces = yaml.safe_load((DEPLOY / "envoy/failover.yaml").read_text())
    leader, alive, slow = map(stalled_handshakes, pieces["clusters"][1:4])
    policy = pieces["retry_policy"]
    retries = policy["num_retries"] * seconds(policy["retry_back_off"]["max_interval"]) / 2
    spare = 0.3  # for the round trips, and as each pause is random
    assert max(leader, alive) + retries + spare < 2
    assert slow + spare < 2  # it is used only if no standby answers promptly
