"""After a flood a real daemon, on the wall clock, lets the lower classes back in."""

import itertools
import time

import pytest

from admctl.events import Op, Outcome
from admctl.v1 import admission_pb2 as pb
from tests.daemon import Daemon, wait_until
from tests.server.tools import BULK, GOLD, decide, events, pool_toml

CLASSES = ({"name": "gold", "reward": 1000}, {"name": "bulk", "reward": 1})
CAPACITY = 12
HOLD_SECONDS = 0.1


def flood_until_bulk_is_refused(daemon):
    """Leaves the pool full, and gives the flows that hold it."""
    firsts, live = itertools.count(1000, 100), []

    def wave():
        decide(daemon, events(Op.RELEASE, live))
        first = next(firsts)
        live[:] = range(first, first + 3 * CAPACITY)
        decide(daemon, events(Op.ADMIT, live, [BULK] * CAPACITY + [GOLD] * 2 * CAPACITY))
        return daemon.status().limits["bulk"] < CAPACITY / 3

    wait_until(wave, every=HOLD_SECONDS)
    return live


@pytest.mark.parametrize("restart", [False, True])
def test_the_first_flows_after_a_flood_and_a_silence_are_admitted(tmp_path, restart):
    config = pool_toml(classes=CLASSES, capacity=CAPACITY, learner="iga")
    with Daemon(tmp_path, config) as daemon:
        live = flood_until_bulk_is_refused(daemon)
        if restart:
            daemon.kill()
            daemon.start()
            assert daemon.status().limits["bulk"] < CAPACITY / 3
        decide(daemon, events(Op.RELEASE, live))
        # The silence that it takes depends on how slow the waves were.
        wait_until(lambda: "Lifted the limits" in daemon.status().learner.reason)
        assert set(decide(daemon, events(Op.ADMIT, range(1, 8), BULK))) == {Outcome.ADMITTED}


def test_the_status_shows_the_limits_lifted_with_no_traffic_to_prompt_it(wall):
    wall.fresh_pool(classes=CLASSES, capacity=CAPACITY, learner="iga")
    decide(wall, events(Op.RELEASE, flood_until_bulk_is_refused(wall)))
    wait_until(lambda: wall.status().limits["bulk"] == CAPACITY)


def test_a_lone_flow_that_fills_the_pool_does_not_bring_the_limits_back(wall):
    wall.fresh_pool(classes=CLASSES, capacity=CAPACITY, learner="iga")
    decide(wall, events(Op.RELEASE, flood_until_bulk_is_refused(wall)))
    wait_until(lambda: wall.status().limits["bulk"] == CAPACITY)
    wall.stub.Admit(pb.AdmitRequest(flow={"id": 1}, traffic_class="bulk", size=CAPACITY))
    time.sleep(0.3)  # for the daemon's work between calls
    status = wall.status()
    assert status.occupancy == status.limits["bulk"] == CAPACITY


def test_a_freeze_while_the_limits_are_lifted_keeps_the_learnt_ones(wall):
    wall.fresh_pool(classes=CLASSES, capacity=CAPACITY, learner="iga")
    decide(wall, events(Op.RELEASE, flood_until_bulk_is_refused(wall)))
    wait_until(lambda: "Lifted the limits" in wall.status().learner.reason)
    assert wall.stub.SetPolicy(pb.SetPolicyRequest(frozen=True)).limits["bulk"] < CAPACITY
    assert wall.status().learner.last_change.reason == "An operator froze the learner."


def test_the_status_names_a_class_whose_flows_are_never_released(wall):
    wall.fresh_pool(capacity=CAPACITY, learner="iga", lease_seconds=0.05)
    ids = itertools.count(1)

    def reported():
        decide(wall, events(Op.ADMIT, [next(ids) for _ in range(8)], GOLD))
        return "'gold' were never released" in str(wall.status()).replace("\\", "")

    wait_until(reported)
