"""What must hold through every real gateway. Unless a test says otherwise, there are ten slots."""

import asyncio
import itertools
from statistics import mean

import pytest

from tests.bridges.proxies import EnvoyHttp, EnvoyTcp, Haproxy, Nginx
from tests.bridges.router import Router
from tests.bridges.sip import Kamailio
from tests.bridges.traffic import (
    blocking,
    calls,
    hang_up,
    occupancy_reaches,
    offer,
    scenario,
    total,
    until,
)

pytestmark = pytest.mark.e2e

CAPACITY = 10


@pytest.fixture(params=[EnvoyTcp, EnvoyHttp, Nginx, Haproxy, Kamailio, Router])
def gateway(request, tmp_path):
    with request.param(tmp_path) as gateway:
        yield gateway


def start(gateway, impatient=False, **settings):
    daemon = gateway.new_daemon(**settings)
    gateway.start(daemon, impatient=impatient)
    return daemon


@pytest.mark.alone
@scenario
async def test_of_a_burst_of_400_only_those_that_fit_get_through(gateway):
    daemon = start(gateway)
    async with gateway.backend() as backend:
        through = await calls(gateway, 400)
        assert len(through) == backend.accepted == daemon.status().occupancy == CAPACITY
        assert daemon.status().arrivals == 400
        await hang_up(through)
        await occupancy_reaches(daemon, 0)


@pytest.mark.alone
@scenario
async def test_under_twice_the_load_that_fits_the_top_class_meets_its_target(gateway):
    """With no control 54% of each class would be refused."""

    async def overload(seconds, seed):
        top = offer(gateway, 30 * seconds, 3, 0.1, seed, top=True)
        return await asyncio.gather(top, offer(gateway, 170 * seconds, 17, 0.1, 1000 + seed))

    daemon = start(gateway, learner="iga", top="max_blocking = 0.05")
    async with gateway.backend() as backend:
        seeds = itertools.count(1)
        while daemon.status().learner.steps < 8:  # it may be compiling, or short of a core
            await overload(1, next(seeds))
        top, rest = await overload(10, next(seeds))
        await occupancy_reaches(daemon, 0)
    print(f"top {blocking(top):.1%}, rest {blocking(rest):.1%}")
    assert backend.most_held <= CAPACITY
    assert backend.accepted == total(daemon, "admitted")
    assert blocking(top) < 0.05 + 0.04  # three standard errors, for 300 flows
    assert any(rest)


@scenario
async def test_every_way_of_ending_gives_the_slot_back(gateway):
    """Leases last an hour here, and the gateway's timeouts are minutes."""

    async def the_backend_finishes():
        await (await gateway.call(hold_seconds=0.1)).finish()

    async def the_caller_hangs_up():
        await (await gateway.call()).hang_up()

    async def the_caller_gives_up_waiting():
        waiting = asyncio.create_task(gateway.call(behaviour="stall"))
        await until(lambda: backend.holding)
        waiting.cancel()

    async def the_backend_is_busy():
        assert not await gateway.call(behaviour="busy")

    async def the_backend_fails():
        assert not await gateway.call(behaviour="fail")

    async def the_backend_is_down():
        backend.go_down()
        assert not await gateway.call()

    endings = (
        the_backend_finishes,
        the_caller_hangs_up,
        the_caller_gives_up_waiting,
        the_backend_is_busy,
        the_backend_fails,
        the_backend_is_down,
    )
    daemon = start(gateway)
    async with gateway.backend() as backend:
        for count, ending in enumerate(endings, 1):
            await ending()
            await until(lambda count=count: total(daemon, "released") == count)
            await until(lambda: not backend.holding)
            assert daemon.status().occupancy == 0, ending


@scenario
async def test_a_timeout_gives_the_slot_back(gateway):
    daemon = start(gateway, impatient=True)
    async with gateway.backend() as backend:
        waiting = asyncio.create_task(gateway.call(behaviour="stall"))
        await until(lambda: total(daemon, "released") == backend.accepted == 1)
        assert daemon.status().occupancy == 0
        waiting.cancel()


@scenario
async def test_flows_that_outlive_five_leases_stay_counted(gateway):
    daemon = start(gateway, lease_seconds=2)
    async with gateway.backend() as backend:
        held = await calls(gateway, CAPACITY)
        await asyncio.sleep(5 * 2)
        assert not await gateway.call(top=True)
        assert (backend.accepted, backend.holding, daemon.status().expired) == (10, 10, 0)
        await hang_up(held)
        await occupancy_reaches(daemon, 0)


@scenario
async def test_traffic_flows_with_the_daemon_killed_and_is_counted_when_it_is_back(gateway):
    daemon = start(gateway, lease_seconds=3)
    async with gateway.backend():
        before = await calls(gateway, 5)
        daemon.kill()
        with gateway.callers_wait():
            during = await calls(gateway, 9, top=True)
        assert len(before + during) == 14
        await hang_up(before[3:])
        daemon.start()
        await until(lambda: [each.live for each in daemon.status().classes] == [9, 3])
        assert not await gateway.call(top=True)
        await hang_up(before[:3] + during)
        await occupancy_reaches(daemon, 0)


@scenario
async def test_a_noisy_tenant_does_not_displace_a_quiet_one(gateway):
    """The TCP gateways tell them apart by address."""
    daemon = start(gateway, capacity=90, fair_share=True)
    async with gateway.backend():
        noisy = await calls(gateway, 200, source=1)
        quiet = await calls(gateway, 9, source=2)
        assert (len(noisy), len(quiet)) == (80, 9)
        await hang_up(noisy + quiet)
        await occupancy_reaches(daemon, 0)


@pytest.mark.alone
@pytest.mark.parametrize("gateway", [EnvoyHttp, Router], indirect=True)
@scenario
async def test_a_flood_of_ten_times_the_capacity_blocks_the_other_sources_under_1_percent(gateway):
    capacity, hold_seconds, seconds = 400, 6, 24
    quiet_erlangs, quiet_sources, occupancies = 0.6 * capacity, range(2, 100), []

    def load(erlangs, sources):
        arrivals = round(erlangs / hold_seconds * seconds)
        return offer(gateway, arrivals, erlangs, hold_seconds, seed=1, sources=sources)

    async def watch():
        for _ in range(seconds - 2):
            await asyncio.sleep(1)
            occupancies.append(daemon.status().occupancy)

    daemon = start(gateway, capacity=capacity, fair_share=True)
    async with gateway.backend() as backend:
        # As many as would be under way, had the quiet sources begun long ago.
        under_way = round(quiet_erlangs)
        await offer(gateway, under_way, 1e4, hold_seconds, seed=2, sources=quiet_sources)
        quiet, noisy, _ = await asyncio.gather(
            load(quiet_erlangs, quiet_sources), load(10 * capacity, [1]), watch()
        )
    in_use = mean(occupancies) / capacity
    print(f"quiet {blocking(quiet):.2%}, noisy {blocking(noisy):.1%}, in use {in_use:.1%}")
    assert blocking(quiet) < 0.01 and in_use > 0.94
    assert backend.most_held <= capacity
