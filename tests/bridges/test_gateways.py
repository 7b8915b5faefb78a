"""What must hold for real connections through each real gateway, with ten slots."""

import asyncio
from contextlib import ExitStack

import pytest

from tests.bridges.gateways import Envoy, Router, pool_config
from tests.bridges.traffic import Backend, call, calls, hang_up, overload, scenario, until
from tests.daemon import PATIENCE_SECONDS, Daemon

pytestmark = pytest.mark.e2e

CAPACITY = 10


@pytest.fixture(params=[Envoy, Router])
def gateway(request, tmp_path):
    with request.param(tmp_path) as gateway:
        yield gateway


@pytest.fixture
def start(gateway, tmp_path):
    def start(**settings):
        config = pool_config(gateway.top_rule, **settings)
        daemon = stack.enter_context(Daemon(tmp_path, config, *gateway.daemon_flags))
        gateway.start(daemon)
        return daemon

    with ExitStack() as stack:
        yield start


def admitted(daemon):
    return sum(each.admitted for each in daemon.status().classes)


async def occupancy_reaches(daemon, count):
    await until(lambda: daemon.status().occupancy == count)


@scenario
async def test_under_twice_the_load_that_fits_the_top_class_is_learnt_and_spared(gateway, start):
    daemon = start(learner="fixed")
    async with Backend(gateway.listener) as backend:
        share_all = await overload(gateway, 1000, seed=1)
        daemon.rewrite(pool_config(gateway.top_rule, learner="iga"))
        first = await overload(gateway, 300, seed=2)
        await until(lambda: daemon.status().learner.steps, PATIENCE_SECONDS)  # it may be compiling
        learning = await overload(gateway, 1000, seed=3)
        learnt = await overload(gateway, 1000, seed=1)
        await occupancy_reaches(daemon, 0)
    print(f"{share_all=} {learnt=} {backend.most_held=} limits={dict(daemon.status().limits)}")
    served = share_all.served + first.served + learning.served + learnt.served
    assert backend.most_held == CAPACITY
    assert backend.accepted == served == admitted(daemon)
    assert learnt.top_blocking < share_all.top_blocking / 3


@scenario
async def test_of_a_burst_of_400_connections_only_those_that_fit_get_through(gateway, start):
    daemon = start()
    async with Backend(gateway.listener) as backend:
        through = await calls(gateway, 400)
        assert len(through) == backend.accepted == daemon.status().occupancy == CAPACITY
        assert daemon.status().arrivals == 400
        await hang_up(through)
        await occupancy_reaches(daemon, 0)


@scenario
async def test_connections_that_outlive_five_leases_stay_counted(gateway, start):
    daemon = start(lease_seconds=1.5)
    async with Backend(gateway.listener) as backend:
        held = await calls(gateway, CAPACITY)
        for _ in range(5):
            await asyncio.sleep(1.5)
            assert not await call(gateway, top=True)
        assert all([await each.works() for each in held])
        assert (backend.accepted, daemon.status().expired) == (CAPACITY, 0)
        await hang_up(held)
        await occupancy_reaches(daemon, 0)


@scenario
async def test_traffic_flows_with_the_daemon_killed_and_is_counted_when_it_is_back(gateway, start):
    daemon = start(lease_seconds=3)
    async with Backend(gateway.listener):
        before = await calls(gateway, 5)
        daemon.kill()
        during = await calls(gateway, 9, top=True)
        assert len(before + during) == 14
        await hang_up(before[3:])
        daemon.start()
        await until(lambda: [each.live for each in daemon.status().classes] == [9, 3])
        assert not await call(gateway, top=True)
        await hang_up(before[:3] + during)
        await occupancy_reaches(daemon, 0)
