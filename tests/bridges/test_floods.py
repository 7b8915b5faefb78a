"""The router on its shipped files, under the fastest flood that a core can send."""

import asyncio
import socket

import pytest

from admctl.bridges.netfilter import conntrack
from tests.bridges.flood import Flood
from tests.bridges.gateways import DEPLOY, end, frozen
from tests.bridges.router import EF, Router
from tests.bridges.traffic import Backend, calls, hang_up, scenario, until
from tests.daemon import wait_until

pytestmark = [pytest.mark.e2e, pytest.mark.alone]

CAPACITY = 20_000
SHIPPED = (DEPLOY / "netfilter/admctl.toml").read_text()
BY_DSCP = 'dscp = ["EF", "CS5"]'
BY_PORT = f"dst_ports = [{Router.PORT}]"


@pytest.fixture
def router(tmp_path):
    with Router(tmp_path) as router:
        yield router


def start(router, config=SHIPPED, *flags):
    router.start(daemon := router.new_daemon(config=config), *flags)
    router.run("sysctl -qw net.netfilter.nf_conntrack_udp_timeout=600")
    return daemon


def dropped(daemon):
    return [each.dropped_by_gateways for each in daemon.status().classes]


def decided(daemon):
    return sum(each.admitted + each.rejected for each in daemon.status().classes)


@pytest.mark.parametrize(
    ("sources", "dscp", "rule"),
    [(1, 0, BY_DSCP), (1, EF, BY_DSCP), (1000, 0, BY_PORT), (32_768, 0, BY_DSCP)],
)
@scenario
async def test_no_more_than_fits_passes_and_every_call_connects(router, sources, dscp, rule):
    daemon = start(router, SHIPPED.replace(BY_DSCP, rule))
    flood, placed = Flood(router, sources, dscp), []
    async with Backend(router.listener):
        with flood.raging():
            for host in range(1, 41):
                placed.append(await router.call(top=rule == BY_DSCP, source=host))
                await asyncio.sleep(0.1)
            await until(lambda: flood.sent > 25 * CAPACITY)
        assert all(placed)
        await until(lambda: sum(dropped(daemon)) + decided(daemon) == flood.sent + len(placed))
        assert flood.passed() + len(placed) == daemon.status().occupancy <= CAPACITY
        assert flood.passed() == 50 if dscp else flood.passed() > 0.8 * CAPACITY
        assert dropped(daemon)[0 if dscp else 1] == sum(dropped(daemon)) > flood.sent / 2
        assert daemon.metric("admctl_dropped_by_gateways_total") == sum(dropped(daemon))

        router.run("conntrack --delete --proto udp 2>&1")
        await until(lambda: daemon.status().occupancy == len(placed))
        await until(lambda: not router.is_shedding())
        before = flood.passed()
        flood.send(40 if dscp else 2000)
        await until(lambda: flood.passed() == before + (40 if dscp else 2000))
        await hang_up(placed)


@scenario
async def test_one_sources_flood_keeps_no_other_out_of_its_own_class(router):
    start(router)
    async with Backend(router.listener):
        with Flood(router).raging():
            await until(lambda: router.logged("shed"))
            placed = await calls(router, 100, source=1)
        assert len(placed) == 100
        await hang_up(placed)


def test_a_burst_that_fits_is_not_dropped(router):
    daemon, flood = start(router), Flood(router, sources=5000)
    flood.send(15_000)
    wait_until(lambda: flood.passed() == 15_000, 45)
    assert (daemon.status().arrivals, dropped(daemon)) == (15_000, [0, 0])


def test_shadow_mode_drops_nothing(router):
    daemon = start(router, SHIPPED.replace("fair_share", "shadow = true\nfair_share"))
    (flood := Flood(router)).send(100_000)
    wait_until(lambda: flood.passed() == 100_000, 45)
    assert dropped(daemon) == [0, 0]


@pytest.mark.parametrize("flags", [(), ("--fail-closed",)])
@pytest.mark.parametrize("hangs", [True, False])
def test_a_bridge_that_hangs_or_dies_in_a_flood_leaves_no_order_behind(router, hangs, flags):
    def last_order_has_lapsed():
        return "elements" not in router.run("nft list sets inet")

    daemon, flood = start(router, SHIPPED, *flags), Flood(router, dscp=EF)
    with flood.raging():
        wait_until(lambda: sum(dropped(daemon)))
    wait_until(lambda: sum(dropped(daemon)) + decided(daemon) == flood.sent, 45)
    flood.send(1000)
    if not hangs:
        end(router.process)
    with frozen(router.process):
        wait_until(last_order_has_lapsed, 45)
        flood.send(1000)
        assert flood.passed() == 50 + (0 if flags else 1000)
    if hangs and not flags:
        wait_until(lambda: daemon.status().occupancy == 1050, 45)


@pytest.mark.parametrize("outage", ["restarts", "hangs", "loses its daemon"])
@scenario
async def test_a_flood_that_passed_in_an_outage_keeps_no_call_out_afterwards(router, outage):
    daemon, flood = start(router), Flood(router)

    def flood_the_gap():
        wait_until(lambda: flood.send(1000) or flood.passed() > 2 * CAPACITY, 45)

    async with Backend(router.listener):
        earlier = await router.call()
        if outage == "restarts":
            end(router.process)
            flood_the_gap()
            router.start_bridge(daemon)
        else:
            with frozen(router.process if outage == "hangs" else daemon.process):
                flood_the_gap()
        await until(lambda: router.logged("evicted"))
        await until(lambda: daemon.status().occupancy < CAPACITY)
        placed = await calls(router, 20, top=True, source=1)
        assert len(placed) == 20 and await earlier.works()
        await until(lambda: daemon.status().occupancy == len(router.guarded_connections()))
        await hang_up([earlier, *placed])


MANY_RULES = """
    [[pool]]
    name = "uplink"
    capacity = 1000
    default_class = "middle"
    [[pool.class]]
    name = "marked"
    dscp = [1, 21, "EF", 63]
    protocols = ["udp"]
    [[pool.class]]
    name = "middle"
    [[pool.class]]
    name = "ports"
    dst_ports = ["5060-5061", 5061, 65535]
    src_ports = ["1024-65535"]
    [[pool.class]]
    name = "near"
    sources = ["192.0.2.128/26", "192.0.2.130"]
    [[pool.class]]
    name = "six"
    destinations = ["::/0"]
    dst_ports = [80]
"""


def test_the_kernel_puts_each_flow_in_the_queue_of_the_class_that_the_daemon_gives_it(router):
    def queued_by_class():
        lines = router.run("cat /proc/net/netfilter/nfnetlink_queue").splitlines()
        return [
            count for _, count in sorted(tuple(map(int, each.split()[0:8:7])) for each in lines)
        ]

    def send(address, dscp, port, source=0):
        client, destination = router.new_client(False, address, port, socket.SOCK_DGRAM, source)
        router.enter_context(client).setsockopt(socket.IPPROTO_IP, socket.IP_TOS, dscp << 2 | 1)
        if ":" in address:
            client.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_TCLASS, dscp << 2 | 1)
        client.sendto(b"", destination)

    daemon = start(router)
    daemon.rewrite(MANY_RULES)
    wait_until(lambda: len(queued_by_class()) == 5 and "class_4" in router.run("nft list chains"))
    flows = [
        *(
            (address, dscp, 9)
            for address in (router.SERVER, router.SERVER_V6)
            for dscp in range(64)
        ),
        *(
            (address, 0, port)
            for address in (router.SERVER, router.SERVER_V6)
            for port in (80, 5059, 5060, 5061, 5062, 65535)
        ),
        *((router.SERVER, 0, 9, source) for source in (1, 2, 63, 64)),
    ]
    for flow in flows:
        send(*flow)
    wait_until(lambda: daemon.status().occupancy == len(flows), 45)
    assert [each.live for each in daemon.status().classes] == queued_by_class() == [8, 126, 6, 3, 1]

    async def marks():
        return [each.mark >> 24 & 63 async for each in conntrack.dump()]

    with router.inside("router"):
        assert sorted(asyncio.run(marks())) == sorted(flow[1] for flow in flows)
