"""Real daemons on a real etcd of three members."""

import json
import shutil
import signal
import subprocess
import sys
import time
from contextlib import ExitStack
from urllib.error import HTTPError

import pytest
import trustme

from admctl.client import Client, Flow
from admctl.events import Op
from admctl.v1 import admission_pb2 as pb
from tests import needs
from tests.daemon import PATIENCE_SECONDS, Daemon, wait_until
from tests.server.test_safety import TLS, issue
from tests.server.tools import decide, events, pool_toml, post, resident_mib
from tests.standby.tools import (
    Etcd,
    Gateway,
    Relay,
    fill,
    leader_among,
    status_if_leading,
    wait_for_standbys,
)

pytestmark = pytest.mark.e2e

HELD, SPARE = 100_000, 8
POOLS = pool_toml(capacity=HELD + SPARE) + pool_toml("second")


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def etcd(stack, tmp_path):
    return stack.enter_context(Etcd(tmp_path))


@pytest.fixture
def join(stack, etcd, tmp_path):
    return lambda name, /, *flags, pools=POOLS, **cluster: stack.enter_context(
        Daemon(tmp_path / name, pools + etcd.table(**cluster), *flags)
    )


@pytest.fixture
def relay(stack):
    return stack.enter_context(Relay())


def pair(join, relay=None):
    leader = leader_among(join("a", advertise=relay.address) if relay else join("a"))
    if relay:
        relay.target = leader.address
    fill(leader, HELD)
    standby = join("b", "--api", "127.0.0.1:0")
    wait_for_standbys(leader)
    return leader, standby


def said_by(daemon):
    """Its problems, and why it does not lead."""
    try:
        status = json.loads(daemon.get("/status.json"))
    except HTTPError as standing_by:
        with standing_by:
            status = json.load(standing_by)
    return " ".join([*status["problems"], status["daemon"]["why_standby"]])


def stays(condition, seconds):
    until = time.monotonic() + seconds
    while time.monotonic() < until:
        assert condition()
        time.sleep(0.05)


def test_sigterm_hands_over_under_load_with_nothing_lost_and_back_again(stack, etcd, join):
    old, new = pair(join)
    assert post(new.api, "/v1/admit", {"flow": {"id": 1}})[0] == 503
    old.stub.SetPolicy(pb.SetPolicyRequest(pool="second", limits={"bulk": 2}, frozen=True))
    gateway = stack.enter_context(Gateway(f"{new.address},{old.address}"))
    gateway.carry_more()
    assert old.stop() == 0
    gateway.carry_more()
    old.start()  # and with no pause, so the leader must wait for it to copy
    wait_until(lambda: old.address.encode() in etcd.client().get("admctl/edge/term")[0])
    assert new.stop() == 0
    gateway.carry_more()
    gateway.finish()
    assert (gateway.unchecked, gateway.most_at_once) == (0, SPARE)
    assert leader_among(old).status().occupancy == HELD
    second = old.status("second")
    assert (second.limits["bulk"], second.learner.frozen) == (2, True)
    assert not old.logged("state_lost") + new.logged("state_lost")
    assert not old.logged("state_replaced") and not old.status().problems


def test_after_a_kill_the_gateways_mend_what_the_standby_missed(stack, join, relay):
    old, new = pair(join, relay)
    client = Client(f"{old.address},{new.address}", timeout_seconds=PATIENCE_SECONDS)
    stack.enter_context(client)
    assert all(client.admit(Flow(key=name)) for name in "abc")
    wait_for_standbys(old)
    relay.cut_off(new)
    client.release(Flow(key="a"))
    assert all(client.admit(Flow(key=name)) for name in "de")
    old.kill()
    leader_among(new)
    wait_until(lambda: new.status().occupancy == HELD + 4)
    assert new.status().classes[1].outcomes["adopted"] == 2


def test_losing_etcd_alone_stops_nothing_but_losing_the_standby_too_does(stack, etcd, join):
    leader, standby = pair(join)
    instance = leader.status().instance
    etcd.kill()
    stays(lambda: status_if_leading(leader) and not status_if_leading(standby), seconds=8)
    status = leader.status()
    assert not status.daemon.etcd_reachable and "Cannot use etcd" in " ".join(status.problems)
    standby.process.send_signal(signal.SIGSTOP)
    wait_until(lambda: not status_if_leading(leader))
    etcd.start()
    assert leader_among(leader).status().instance == instance


def test_a_leader_with_no_standby_outlasts_etcd_and_no_stranger_replaces_it(etcd, join):
    leader = leader_among(join("a"))
    etcd.kill()
    stays(lambda: status_if_leading(leader), seconds=5)
    leader.process.send_signal(signal.SIGSTOP)
    etcd.start()
    stranger = join("b")
    wait_until(
        lambda: "did not know of this daemon" in stranger.cli("status").stderr.replace("\n", " ")
    )
    leader.kill()
    etcd.client().delete("admctl/edge/term")  # as the manual says to, once it is known to be dead
    leader_among(stranger)


def test_one_that_is_behind_or_empty_does_not_take_the_lead(join, relay):
    leader, behind = pair(join, relay)
    current = join("c")
    wait_for_standbys(leader, 2)
    relay.cut_off(behind)
    decide(leader, events(Op.RELEASE, range(1, 1001)))
    wait_for_standbys(leader, 1)  # so one has fallen behind, and the other has the releases
    leader.kill()
    empty = join("d")
    assert leader_among(empty, behind, current) is current
    assert current.status().occupancy == HELD - 1000


def test_a_frozen_leader_that_wakes_follows_its_successor(etcd, join):
    old, new = pair(join)
    old.process.send_signal(signal.SIGSTOP)
    decide(leader_among(new), events(Op.RELEASE, range(1, 11)))
    old.process.send_signal(signal.SIGCONT)
    assert not status_if_leading(old)
    wait_until(lambda: new.status().daemon.standbys, every=0)
    new.kill()  # the moment it says so, the standby must be able to succeed it
    assert old.address.encode() in etcd.client().get("admctl/edge/term")[0]
    assert leader_among(old).status().occupancy == HELD - 10


def test_a_slow_standby_costs_the_leader_no_memory_and_starts_again_from_a_snapshot(join):
    leader, standby = pair(join)

    def churn(snapshots):
        enough = leader.metric("admctl_state_snapshots_total", pool="uplink") + snapshots
        while leader.metric("admctl_state_snapshots_total", pool="uplink") < enough:
            decide(leader, events(Op.RELEASE, range(1, HELD + 1)))
            fill(leader, HELD)

    churn(2)
    wait_for_standbys(leader)
    standby.process.send_signal(signal.SIGSTOP)
    before_mib = resident_mib(leader)
    churn(3)
    assert resident_mib(leader) < before_mib + 30
    decide(leader, events(Op.RELEASE, [1]))
    standby.process.send_signal(signal.SIGCONT)
    wait_for_standbys(leader)
    leader.kill()
    assert leader_among(standby).status().occupancy == HELD - 1
    assert not standby.logged("state_lost")


def test_the_daemons_and_etcd_can_all_require_certificates(stack, tmp_path):
    credentials = issue(tmp_path)
    etcd = stack.enter_context(Etcd(tmp_path, tls=tmp_path))
    files = {"etcd_ca": "../ca.pem", "etcd_cert": "../client.pem", "etcd_key": "../client.key"}
    config = TLS.replace('= "', '= "../') + POOLS + etcd.table(**files)
    old, new = pair(
        lambda name, *_: stack.enter_context(
            Daemon(tmp_path / name, config, credentials=credentials)
        )
    )
    old.stop()
    assert leader_among(new).status().occupancy == HELD


def lose_both(join, standby_state):
    """The leader has 100 flows, of which its standby has at most 40."""
    leader = leader_among(join("a"))
    fill(leader, 40)
    standby = join("b")
    wait_for_standbys(leader)
    standby.kill()
    fill(leader, 60, first=41)
    leader.kill()
    if standby_state == "empty":
        shutil.rmtree(standby.state_dir)
    return leader, standby


@pytest.mark.parametrize("state", ["stale", "empty"])
def test_after_both_die_one_that_is_behind_waits_for_the_other(join, state):
    good, behind = lose_both(join, state)
    behind.start()
    wait_until(lambda: f"so {good.address} has 20 s to come back" in said_by(behind), seconds=120)
    stays(lambda: not status_if_leading(behind), seconds=3)
    assert leader_among(behind, good.start()).status().occupancy == 100
    wait_for_standbys(good)
    assert not good.status().problems and not list(behind.state_dir.glob("*.replaced"))


@pytest.mark.parametrize(("state", "flows"), [("stale", 40), ("empty", 0)])
def test_state_that_comes_too_late_is_reported_and_set_aside_whole(join, tmp_path, state, flows):
    good, behind = lose_both(join, state)
    assert leader_among(behind.start()).status().occupancy == flows
    assert f"{good.address} did not come back in time" in said_by(behind)
    assert behind.logged("state_lost")
    good.start().wait_to_log("state_replaced")
    for daemon in (good, behind):
        wait_until(lambda daemon=daemon: f"{100 - flows} arrivals" in said_by(daemon), seconds=30)
    with Daemon(tmp_path / "apart", POOLS) as apart:
        apart.stop()
        for path in apart.state_dir.iterdir():
            path.unlink()
        for path in good.state_dir.glob("*.replaced"):
            shutil.copy(path, apart.state_dir / path.name.rsplit(".", 2)[0])
        assert apart.start().status().occupancy == 100


@pytest.mark.parametrize("signal_number", [signal.SIGTERM, signal.SIGKILL])
def test_a_standby_with_other_settings_is_not_ready_but_loses_no_flow(join, signal_number):
    leader = leader_among(join("a"))
    fill(leader, 100)
    leader.stub.Admit(pb.AdmitRequest(pool="second", flow={"id": 1}))
    other = join("b", pools=pool_toml(capacity=10, shadow=True))
    wait_until(lambda: leader.status().daemon.lag_seconds and leader.status().problems)
    stays(lambda: not leader.status().daemon.standbys, seconds=1.5)
    for said in map(said_by, (leader, other)):
        assert "lacks pool 'second'" in said and "has shadow = true, not false" in said
        assert f"has capacity = 10, not {HELD + SPARE}" in said
    leader.stop(signal_number)
    assert (leader_among(other).status().occupancy, other.status("second").occupancy) == (100, 1)
    assert "only the last leader's file had: 'second'" in said_by(other)
    other.rewrite(
        other.config_file.read_text().replace("[cluster]", pool_toml("second") + "[cluster]")
    )
    wait_until(lambda: "only the last leader's" not in said_by(other))
    assert other.status("second").occupancy == 1


def test_one_with_no_pool_in_common_leads_only_once_its_file_is_put_right(etcd, join):
    leader = leader_among(join("a"))
    fill(leader, 100)
    alien = join("b", pools=pool_toml("elsewhere"))
    wait_until(lambda: leader.status().daemon.lag_seconds and leader.status().problems)
    leader.stop()
    wait_until(lambda: "none of the last leader's pools" in said_by(alien), seconds=30)
    stays(lambda: not status_if_leading(alien), seconds=1)
    alien.rewrite(POOLS + etcd.table())
    assert leader_among(alien).status().occupancy == 100


def test_a_reload_that_parts_the_two_is_reported_until_the_other_follows(etcd, join):
    leader, standby = pair(join)
    more = POOLS + pool_toml("third") + etcd.table()
    leader.rewrite(more)
    wait_until(lambda: "lacks pool 'third'" in said_by(leader), seconds=30)
    standby.rewrite(more)
    wait_for_standbys(leader)
    wait_until(lambda: not leader.status().problems, seconds=30)


def test_it_logs_in_to_etcd_again_whenever_it_must_and_needs_no_gateway(etcd, join, tmp_path):
    (password := tmp_path / "password").write_text("wrong\n")
    login = {"etcd_user": "admctl", "etcd_password_file": str(password)}
    leader, nameless = leader_among(join("a", **login)), join("c")
    etcd.require_user("admctl", "s3cret é")
    wait_until(lambda: "set etcd_user and etcd_password_file" in said_by(nameless), seconds=30)
    nameless.kill()
    wait_until(lambda: "invalid user ID or password" in said_by(leader), seconds=30)
    password.write_text("s3cret é\n")
    etcd.restart(enable_grpc_gateway="false")
    standby = join("b", **login)
    wait_for_standbys(leader)
    etcd.restart(enable_grpc_gateway="false")  # which forgets its tokens
    leader.kill()
    leader_among(standby)
    stranger = join("d", name="core", **login)
    wait_until(lambda: "write the prefix admctl/core/" in said_by(stranger), seconds=30)


def test_etcd_can_take_the_user_from_its_certificate(stack, tmp_path):
    issue(tmp_path)
    etcd = stack.enter_context(Etcd(tmp_path, tls=tmp_path))
    etcd.require_user("admctl", "unused")
    authority = trustme.CA()
    authority.issue_cert(
        "client", common_name="admctl"
    ).private_key_and_cert_chain_pem.write_to_path(tmp_path / "user.pem")
    authority.cert_pem.write_to_path(tmp_path / "ca.pem", append=True)
    etcd.restart()
    files = {"etcd_ca": "../ca.pem", "etcd_cert": "../user.pem", "etcd_key": "../user.pem"}
    leader_among(stack.enter_context(Daemon(tmp_path / "a", POOLS + etcd.table(**files))))


def test_there_are_never_two_leaders_and_always_one_again():
    needs.root()
    for program in ("ip", "iptables", "unshare", "etcd"):
        needs.program(program)
    subprocess.run([sys.executable, "-m", "tests.standby.chaos", "--rounds", "30"], check=True)
