"""What is particular to the Linux router."""

import signal
import socket
import struct
import subprocess

import pytest

from tests.bridges.gateways import DEPLOY, end, frozen, pool_config
from tests.bridges.router import Router
from tests.bridges.traffic import Backend, call, calls, hang_up, reset, scenario, until
from tests.daemon import ADMCTL, PATIENCE_SECONDS, Daemon, wait_until

pytestmark = pytest.mark.e2e

UDP_SEGMENT = 103
EITHER_FAMILY = pytest.mark.parametrize("address", [Router.SERVER, Router.SERVER_V6])


@pytest.fixture
def router(tmp_path):
    with Router(tmp_path) as router:
        yield router


@pytest.fixture
def daemon(router, tmp_path):
    """With leases of an hour, no test here waits long enough for one, or for a routine resync."""
    with Daemon(tmp_path, pool_config(router.top_rule, capacity=3), *router.daemon_flags) as daemon:
        yield daemon


def live(daemon):
    return [each.live for each in daemon.status().classes]


def udp_server(router):
    with router.inside("server"):
        server = socket.socket(socket.AF_INET6, socket.SOCK_DGRAM)
    server.bind(("", router.PORT))
    server.settimeout(PATIENCE_SECONDS)
    return router.enter_context(server)


def udp_client(router, top=False, address=Router.SERVER):
    client, destination = router.new_client(top, address, kind=socket.SOCK_DGRAM)
    client.connect(destination)
    return router.enter_context(client)


@EITHER_FAMILY
@scenario
async def test_tcp_is_classed_by_dscp_and_released_by_a_close_or_a_reset(router, daemon, address):
    router.start(daemon)
    async with Backend(router.listener):
        top, rest = (
            await call(router, True, address=address),
            await calls(router, 5, address=address),
        )
        assert live(daemon) == [1, 2]
        reset(top.writer)
        await hang_up(rest)
        await until(lambda: live(daemon) == [0, 0])


@EITHER_FAMILY
def test_a_udp_flow_asks_once_and_is_released_when_it_times_out(router, daemon, address):
    router.start(daemon)
    router.run("sysctl -qw net.netfilter.nf_conntrack_udp_timeout=3")
    server = udp_server(router)
    clients = [udp_client(router, top, address) for top in (True, False, False, True)]
    for payload in (bytes(4000), b"again"):  # the first comes in fragments
        for client in clients[:3]:
            client.send(payload)
            assert server.recv(9000) == payload
    clients[3].send(b"one too many")
    wait_until(lambda: daemon.status().classes[0].rejected)
    clients[0].send(b"last")
    assert server.recv(9000) == b"last"
    assert live(daemon) == [1, 2]
    assert daemon.metric("admctl_decisions_total") == 4
    wait_until(lambda: live(daemon) == [0, 0], 30)


@scenario
async def test_connections_are_followed_through_source_and_destination_nat(router, daemon):
    router.run(
        "iptables -t nat -A POSTROUTING -o wan -j MASQUERADE --random\n"
        "iptables -t nat -A PREROUTING -d 192.0.2.1 -p tcp --dport 80 "
        f"-j DNAT --to {router.SERVER}:{router.PORT}"
    )
    router.start(daemon)
    async with Backend(router.listener):
        through = await calls(router, 5, address="192.0.2.1", port=80)
        assert len(through) == 3
        await hang_up(through)
        await until(lambda: daemon.status().classes[1].outcomes["released"] == 3)
    assert daemon.metric("admctl_decisions_total", outcome="adopted") == 0


@scenario
async def test_the_shipped_file_works_and_a_class_may_have_a_size(router):
    shipped = (DEPLOY / "netfilter/admctl.toml").read_text()
    router.start(daemon := router.new_daemon(config=f"{shipped}size = 40"))
    async with Backend(router.listener):
        voice, other = await calls(router, 60, top=True), await calls(router, 2)
        assert [each.slots for each in daemon.status().classes] == [50, 80]
        await hang_up(voice + other)
        await until(lambda: daemon.status().occupancy == 0)


@scenario
async def test_a_restarted_bridge_recovers_connections_and_their_classes(router, daemon):
    router.start(daemon)
    async with Backend(router.listener):
        ending, staying = await calls(router, 2)
        end(router.process)
        await ending.hang_up()
        unchecked = await calls(router, 4, top=True)
        router.start_bridge(daemon)
        assert live(daemon) == [4, 1]
        await hang_up([staying, *unchecked])
        await until(lambda: live(daemon) == [0, 0])
    router.process.terminate()
    assert router.process.wait() == 0


@scenario
async def test_failing_closed_stops_new_connections_but_never_established_ones(router, daemon):
    router.run("sysctl -qw net.netfilter.nf_conntrack_events=1")
    router.run("iptables -A FORWARD -m conntrack --ctstate ESTABLISHED -j ACCEPT")
    async with Backend(router.listener):
        older_than_the_rules = await call(router, top=True)
        router.start(daemon, "--fail-closed")
        admitted = await call(router)
        assert await older_than_the_rules.works()
        await until(lambda: live(daemon) == [1, 1])
        for stop in (daemon.kill, lambda: end(router.process)):
            stop()
            assert not await call(router)
            assert await admitted.works() and await older_than_the_rules.works()


def test_a_packet_dropped_after_its_verdict_gives_its_slot_back(router, daemon):
    router.start(daemon)
    router.run("iptables -t nat -A POSTROUTING -o wan -p udp -j SNAT --to 198.51.100.1:7000")
    for _ in range(3):  # the one port leaves room for one of them
        udp_client(router).send(b"hello")
    wait_until(lambda: daemon.status().classes[1].admitted == 3)
    wait_until(lambda: live(daemon) == [0, 1], 20)


@scenario
async def test_lost_events_are_made_good_from_the_table(router, daemon):
    router.start(daemon)
    async with Backend(router.listener):
        ending, _staying = await calls(router, 2)
        with frozen(router.process), router.inside("router"):
            with socket.create_server(("127.0.0.1", 0)) as local:
                for _ in range(25_000):
                    with socket.create_connection(local.getsockname()):
                        local.accept()[0].close()
            await ending.hang_up()
        await until(lambda: router.logged("events_lost") and live(daemon) == [0, 1])


@scenario
async def test_the_kernel_reports_only_the_start_and_the_end_of_a_connection(router):
    from admctl.bridges.netfilter import conntrack

    router.run(router.printed("--print-rules"))
    with router.inside("router"):
        events = router.enter_context(conntrack.subscribe())
    async with Backend(router.listener):
        await (await call(router)).hang_up()
    seen = []
    await until(lambda: seen.extend(conntrack.receive(events)) or len(seen) >= 2)
    assert [each.is_open for each in seen] == [True, False]


def send_stray_ack(router, port):
    with router.inside("client"), socket.socket(type=socket.SOCK_RAW, proto=6) as raw:
        segment = struct.pack("!HHIIBBH4x", port, router.PORT, 1, 1, 5 << 4, 0x10, 1000)
        ends = socket.inet_aton("192.0.2.2") + socket.inet_aton(router.SERVER)
        checksum = -int.from_bytes(ends + struct.pack("!HH", 6, len(segment)) + segment) % 0xFFFF
        raw.sendto(segment[:16] + checksum.to_bytes(2) + segment[18:], (router.SERVER, 0))


@scenario
async def test_stray_acks_take_no_slot(router, daemon):
    router.start(daemon, "--fail-closed")
    router.run("iptables -A OUTPUT -p tcp --tcp-flags RST RST -j DROP", "server")
    for port in 2 * list(range(2000, 2020)):
        send_stray_ack(router, port)
    await until(lambda: router.run("cat /proc/sys/net/netfilter/nf_conntrack_count") == "20\n")
    async with Backend(router.listener):
        assert len(await calls(router, 3)) == 3
        assert daemon.status().arrivals == 3


@scenario
async def test_a_connection_that_conntrack_picks_up_midway_works_and_is_counted(router, daemon):
    async with Backend(router.listener):
        older_than_conntrack = await call(router, top=True)
        router.start(daemon, "--fail-closed")
        assert await older_than_conntrack.works()
        await until(lambda: live(daemon) == [1, 0])


def test_an_offloaded_first_packet_is_queued_whole_and_arrives_whole(router, daemon):
    router.start(daemon)
    server, client = udp_server(router), udp_client(router)
    client.setsockopt(socket.IPPROTO_UDP, UDP_SEGMENT, 1000)
    client.send(bytes(4000))
    assert [len(server.recv(9000)) for _ in range(4)] == 4 * [1000]
    queues = router.run("cat /proc/net/netfilter/nfnetlink_queue").splitlines()
    assert sum(int(each.split()[7]) for each in queues) == 1


def test_a_vanished_peer_keeps_its_slot_for_two_hours_unless_the_router_says_less(router):
    setting = "net.netfilter.nf_conntrack_tcp_timeout_established"
    for before, after in ((432_000, 7440), (600, 600)):
        router.run(f"sysctl -qw {setting}={before}\n{router.printed('--print-rules')}")
        assert int(router.run(f"sysctl -n {setting}")) == after


def test_the_script_sets_nothing_of_conntrack_before_a_rule_has_loaded_it(router):
    unloaded = 'sysctl() { nft list ruleset | grep -q "ct state" && command sysctl "$@"; }'
    router.run(f"{unloaded}\n{router.printed('--print-rules')}")
    assert router.run("sysctl -n net.netfilter.nf_conntrack_events") == "1\n"


def test_it_starts_in_a_user_namespace(router, daemon):
    bridge = " ".join([*ADMCTL, "bridge", "netfilter"])
    script = f"{bridge} --print-rules | sh -e; exec {bridge} --target {daemon.address}"
    router.launch(["unshare", "--map-root-user", "--net", "sh", "-ec", script])


@scenario
async def test_it_says_what_is_amiss_at_start_and_after_a_sighup(router, daemon):
    def warnings(event="rules_missing"):
        return " ".join(each["message"] for each in router.logged(event))

    router.start(daemon)
    assert '"warning"' not in router.log_file.read_text()
    most = int(router.run("sysctl -n net.netfilter.nf_conntrack_max"))
    daemon.rewrite(pool_config(router.top_rule, capacity=most + 1))
    router.run(router.printed("--print-rules", "--fail-closed"))
    router.process.send_signal(signal.SIGHUP)
    await until(lambda: "other options" in warnings() and router.logged("table_too_small"))
    async with Backend(router.listener):
        assert await call(router)
    end(router.process)
    router.run(router.printed("--print-removal", "--mark-shift", "3"))
    router.start_bridge(daemon)
    assert "all pass unchecked" in warnings() and f"{most:,}" in warnings("table_too_small")


@scenario
async def test_verdicts_without_the_daemon_are_counted_aloud(router, daemon):
    router.start(daemon)
    daemon.kill()
    async with Backend(router.listener):
        with router.callers_wait():
            assert len(await calls(router, 4)) == 4
        await until(lambda: sum(each["connections"] for each in router.logged("fallbacks")) == 4)


def test_the_rules_can_be_repeated_and_removed_and_the_bridge_changes_none(router, daemon):
    def firewall():
        chains = "for side in before after; do nft list chain inet admctl_0 ${side}_queue; done"
        listing = "iptables -t mangle -S; ip6tables -t mangle -S; iptables -S; nft list tables inet"
        return router.run(f"{listing}; ({chains}) 2>/dev/null || true")

    empty, script = firewall(), router.printed("--print-rules")
    router.run(script)
    once = firewall()
    router.run(router.printed("--print-rules", "--mark-shift", "3"))
    router.run(script)
    router.start_bridge(daemon)
    assert firewall() == once != empty
    for _ in range(2):
        router.run(router.printed("--print-removal"))
        wait_until(lambda: router.logged("rules_missing"), 45)
        assert firewall() == empty


@scenario
async def test_it_says_when_its_rules_are_flushed_and_guards_again_once_they_are_back(
    router, daemon
):
    router.start(daemon)
    router.run("nft flush ruleset")
    await until(lambda: router.logged("rules_missing"))
    router.run(router.printed("--print-rules", "--interface", "wan"))
    await until(lambda: "elements" in router.run("nft list sets inet"))
    async with Backend(router.listener):
        assert len(await calls(router, 5)) == 3


def test_it_warns_of_rules_for_an_interface_that_does_not_exist(router, daemon):
    router.run(router.printed("--print-rules", "--interface", "wna"))
    router.start_bridge(daemon)
    assert "wna" in router.logged("no_interface")[0]["message"]


@scenario
async def test_it_exports_its_own_count_beside_the_kernels(router, daemon):
    router.start(daemon, "--http", "127.0.0.1:9465")
    async with Backend(router.listener):
        ending, _staying = await calls(router, 2)
        await ending.hang_up()
        await until(lambda: live(daemon) == [0, 1])
        with router.inside("router"), socket.create_connection(("127.0.0.1", 9465)) as scrape:
            scrape.sendall(b"GET /metrics HTTP/1.0\r\n\r\n")
            lines = scrape.makefile().read().splitlines()
    values = dict(line.split() for line in lines if line.startswith("admctl_bridge_"))
    assert (
        values["admctl_bridge_flows"] == "1.0" and values["admctl_bridge_accepted_total"] == "2.0"
    )
    assert float(values["admctl_bridge_conntrack_entries"]) >= 2


def test_it_refuses_to_start_wrongly_and_says_why(router, daemon):
    def refusal(*flags):
        command = [*router.command(), *ADMCTL, "bridge", "netfilter", "--target", daemon.address]
        result = subprocess.run([*command, *flags], capture_output=True, text=True, timeout=120)
        assert result.returncode == 1 and "Traceback" not in result.stderr
        return result.stderr

    router.start(daemon)
    assert "another program has it" in refusal()
    assert "the nearest is 'backend'" in refusal(
        "--queue", "1", "--mark-shift", "8", "--pool", "bakend"
    )
    router.run(router.printed("--print-rules", "--queue", "1", "--interface", "lan"))
    assert "the same mark bits" in refusal("--queue", "1")
    router.run(router.printed("--print-rules", "--queue", "1", "--interface", "wan"))
    assert "--print-removal --queue 0" in refusal("--queue", "1")
    router.run("sysctl -qw net.netfilter.nf_conntrack_events=0")
    assert "--print-rules" in refusal("--queue", "1")
