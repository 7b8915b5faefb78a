"""Several real gateways that share a cluster of two daemons."""

import asyncio
import itertools
import json
import signal
from contextlib import ExitStack, suppress
from urllib.error import HTTPError

import pytest
import trustme

from tests.bridges.fleet import POOLS, Fleet, dns_server, with_file_at
from tests.bridges.proxies import EnvoyHttp, Haproxy, Nginx
from tests.bridges.router import Router
from tests.bridges.traffic import calls, hang_up, occupancy_reaches, offer, scenario, until
from tests.daemon import Daemon, wait_until
from tests.standby.tools import ANY_API, Etcd, leader_among, wait_for_standbys

pytestmark = [pytest.mark.e2e, pytest.mark.alone]  # gateways wait only so long for a handover

HOSTS = {"admctl-1": "198.51.100.11", "admctl-2": "198.51.100.12"}
RESOLVER = "127.0.0.53"
SLOTS_PER_BACKEND = 6


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


async def under_load(gateways, happening):
    """Offer flows until it is over, and a little longer. Returns how many got through."""
    task, seeds = asyncio.ensure_future(happening), itertools.count()
    served, is_last = 0, False
    while not is_last:
        is_last = task.done()
        offers = [offer(each, 40, 15, 0.2, next(seeds)) for each in gateways]
        served += sum(map(sum, await asyncio.gather(*offers)))
    await task
    return served


@scenario
async def test_a_shared_pool_holds_through_a_kill_an_upgrade_and_changes_of_backends(
    stack, tmp_path
):
    def set_backends(count):
        with hosts.open("r+") as file:  # in place, and never empty, as it is mounted
            file.write("".join(f"192.0.2.{n % count + 1} llm.test\n" for n in range(4)))

    async def scale_to(count, leader):
        set_backends(count)
        await until(lambda: leader.status().capacity == count * SLOTS_PER_BACKEND)

    async def kill_and_replace(proxy):
        proxy.signal_all(signal.SIGKILL)
        await asyncio.to_thread(proxy.process.wait)
        await asyncio.to_thread(proxy.launch)
        await until(lambda: old.status().freed_for_gateways >= 2)

    def upgrade():
        assert old.stop() == 0
        old.start()
        wait_for_standbys(leader_among(new))

    (hosts := tmp_path / "hosts").touch()
    set_backends(2)
    envoy = stack.enter_context(EnvoyHttp(tmp_path / "envoy"))
    nginx = stack.enter_context(Nginx(tmp_path / "nginx", envoy.backend_port))
    haproxy = stack.enter_context(Haproxy(tmp_path / "haproxy", envoy.backend_port))
    proxies, prefix = (envoy, nginx, haproxy), with_file_at("/etc/hosts", hosts)
    config = envoy.config(capacity=SLOTS_PER_BACKEND, backends="llm.test", waits=(0.2, 0.2))
    config += stack.enter_context(Etcd(tmp_path)).table()
    old = leader_among(stack.enter_context(Daemon(tmp_path / "a", config, *ANY_API, prefix=prefix)))
    new = stack.enter_context(Daemon(tmp_path / "b", config, *ANY_API, prefix=prefix))
    wait_for_standbys(old)
    for proxy in proxies:
        proxy.start_for_cluster(old, [proxy.address_of(each) for each in (old, new)])

    async with envoy.backend() as backend:
        await scale_to(2, old)
        held = [call for proxy in proxies for call in await calls(proxy, 2)]
        await under_load(proxies, kill_and_replace(haproxy))
        await under_load(proxies, asyncio.to_thread(upgrade))
        assert (len(held), backend.most_held) == (6, 2 * SLOTS_PER_BACKEND)

        await under_load(proxies, scale_to(4, new))
        assert 2 * SLOTS_PER_BACKEND < backend.most_held <= 4 * SLOTS_PER_BACKEND

        await under_load(proxies, scale_to(1, new))
        backend.most_held = 0  # from here on it counts only as a request arrives
        await under_load(proxies, until(lambda: backend.most_held))
        assert backend.most_held <= SLOTS_PER_BACKEND

        await hang_up(held)
        await occupancy_reaches(new, 0)
        assert not any(each.outcomes["adopted"] for each in new.status().classes)


def issue_certificates(folder):
    """One for all, and the daemons' table that names it."""
    authority = trustme.CA()
    authority.cert_pem.write_to_path(folder / "ca.pem")
    leaf = authority.issue_cert("admctl", *HOSTS)
    leaf.private_key_and_cert_chain_pem.write_to_path(folder / "client.pem")
    leaf.cert_chain_pems[0].write_to_path(folder / "server.pem")
    leaf.private_key_pem.write_to_path(folder / "server.key")
    files = {"cert": "server.pem", "key": "server.key", "client_ca": "ca.pem"}
    return "[tls]\n" + "".join(f'{key} = "{folder / name}"\n' for key, name in files.items())


@scenario
async def test_across_hosts_nothing_passes_a_handover_and_a_host_that_vanishes_loses_its_slots(
    stack, tmp_path
):
    """By name, and over mutual TLS. The daemons are on one side of a router."""

    def status(daemon, pool="backend"):
        with network.inside("server"), suppress(HTTPError):
            return json.loads(daemon.get(f"/status.json?pool={pool}"))

    def occupancies(daemon):
        return [(status(daemon, pool) or {}).get("occupancy") for pool in POOLS]

    network = stack.enter_context(Router(tmp_path))
    stack.enter_context(network.inside("client"))
    names = {name: [host] for name, host in HOSTS.items()} | {"admctl-members": [*HOSTS.values()]}
    stack.enter_context(dns_server(RESOLVER, names))
    (resolver := tmp_path / "resolv.conf").write_text(f"nameserver {RESOLVER}\n")
    fleet, daemons = Fleet(tmp_path, stack), []
    with network.inside("server"):
        config = fleet.config(2) + issue_certificates(tmp_path)
        config += stack.enter_context(Etcd(tmp_path)).table(certificate_name="admctl")
        for name, host in HOSTS.items():
            network.run(f"ip address add {host}/24 dev eth0", "server")
            flags = ("--listen", f"{host}:50051", "--api", f"{host}:9465")
            daemons.append(stack.enter_context(Daemon(tmp_path / name, config, *flags)))
            wait_until(lambda: status(daemons[0]))
    old, new = daemons
    wait_until(lambda: status(old)["daemon"]["standbys"])
    for gateway in fleet:
        port = gateway.address_of(old).split(":")[1]
        listed = HOSTS if gateway is fleet.kamailio else ["admctl-members"]
        gateway.prefix = with_file_at("/etc/resolv.conf", resolver)
        gateway.start_for_cluster(old, [f"{name}:{port}" for name in listed], tmp_path)

    async with fleet.backends():
        held = await fleet.calls(2)
        assert (len(held), occupancies(old)) == (10, [8, 2])
        assert not status(old)["problems"]
        assert not await under_load(fleet, asyncio.to_thread(old.stop))
        assert occupancies(new) == [8, 2]
        network.run("ip link set eth0 down", "client")
        await until(lambda: occupancies(new) == [0, 0])
