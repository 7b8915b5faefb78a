"""Real daemons on a real etcd of three members."""

import signal
import subprocess
import sys
import time
from contextlib import ExitStack

import pytest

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
    return lambda name, *flags: stack.enter_context(
        Daemon(tmp_path / name, POOLS + etcd.table(), *flags)
    )


def pair(join):
    leader = leader_among(join("a"))
    fill(leader, HELD)
    standby = join("b", "--api", "127.0.0.1:0")
    wait_for_standbys(leader)
    return leader, standby


def leave_behind(standby):
    standby.process.send_signal(signal.SIGSTOP)
    time.sleep(0.5)  # or the answer to its last request would still bring it the next change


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


def test_after_a_kill_the_gateways_mend_what_the_standby_missed(stack, join):
    old, new = pair(join)
    client = Client(f"{old.address},{new.address}", timeout_seconds=PATIENCE_SECONDS)
    stack.enter_context(client)
    assert all(client.admit(Flow(key=name)) for name in "abc")
    wait_for_standbys(old)
    leave_behind(new)
    client.release(Flow(key="a"))
    assert all(client.admit(Flow(key=name)) for name in "de")
    old.kill()
    new.process.send_signal(signal.SIGCONT)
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


def test_one_that_is_behind_or_empty_does_not_take_the_lead(join):
    leader, behind = pair(join)
    current = join("c")
    wait_for_standbys(leader, 2)
    leave_behind(behind)
    decide(leader, events(Op.RELEASE, range(1, 1001)))
    wait_until(lambda: leader.status().daemon.lag_seconds < 0.1)
    time.sleep(0.5)
    leader.kill()
    behind.process.send_signal(signal.SIGCONT)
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


def test_there_are_never_two_leaders_and_always_one_again():
    needs.root()
    for program in ("ip", "iptables", "unshare", "etcd"):
        needs.program(program)
    subprocess.run([sys.executable, "-m", "tests.standby.chaos", "--rounds", "30"], check=True)
