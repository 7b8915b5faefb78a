"""The default learner, and refusing at once, where flows may wait."""

import dataclasses

import numpy as np
import pytest
from msgspec.structs import replace

from admctl.core.policy import Policy
from admctl.events import Outcome
from admctl.pool.pool import Pool
from admctl.solver.sizing import queue_alone, without_waits
from admsim.hindsight import best_stairway
from admsim.run import simulate
from tests.engine.tools import admit, live_ids, release, renew
from tests.learning.tools import feed, spell
from tests.simulator.helpers import pool_of


def test_it_learns_the_limits_that_suit_the_waits():
    classes = {"reward": 5, "max_wait_seconds": 0.05}, {"reward": 1, "max_wait_seconds": 5}
    config, flows = pool_of(10, *classes, learner="iga"), spell(0, 600, [5, 5], 1)
    earned = simulate(config, flows).reward
    assert earned > 0.99 * best_stairway(config, flows).reward
    assert earned > 1.05 * simulate(queue_alone(config), flows).reward
    assert earned > 1.02 * best_stairway(without_waits(config), flows).reward


def test_a_target_counts_the_waits_that_ran_out():
    classes = {"max_blocking": 0.02, "max_wait_seconds": 0.25}, {"max_wait_seconds": 20}
    config, flows = pool_of(10, *classes, learner="iga"), spell(0, 600, [4, 8], 1)
    assert simulate(queue_alone(config), flows).classes["a"].blocking > 0.1
    assert 0.01 < simulate(config, flows).classes["a"].blocking < 0.025


@pytest.mark.parametrize("rates", [[13], [40], [6, 10]])
def test_in_steady_overload_a_refusal_comes_early_and_no_slot_goes_unused(rates):
    config = pool_of(10, *[{"reward": 1, "max_wait_seconds": 4}] * len(rates))
    result = simulate(config, spell(0, 400, rates, 1))
    *_, last = result.classes.values()
    assert last.blocking > 0.2 and last.mean_seconds_to_refusal < 4 / 3
    assert result.admitted > 0.97 * 10 * 400


def guarded(capacity):
    classes = {"max_blocking": 0.01, "max_wait_seconds": 2}, {"max_wait_seconds": 100}
    return Pool(pool_of(capacity, *classes, learner="iga"))


def test_a_few_flows_do_not_shut_a_class_out():
    pool = feed(guarded(2), spell(0, 20, [1, 1], 1, most=30))
    assert pool.steps_taken and pool.engine.limits == {"a": 2, "b": 2}


def with_learnt(pool, limits):
    pool.enforce(replace(pool.step, policy=Policy(limits), hold_seconds=1, wait_arrivals=100))
    return pool


def test_flows_do_not_go_on_waiting_beside_an_empty_pool():
    pool = with_learnt(guarded(2), (2, 0))
    assert admit(pool, 1, 2, wait=100) == Outcome.WAITING
    renew(pool, 1, at=10), pool.follow_load()
    assert live_ids(pool) == [1]


def test_a_request_larger_than_its_limit_gets_into_a_quiet_pool():
    assert admit(with_learnt(guarded(10), (10, 6)), 1, 2, at=10, size=8) == Outcome.ADMITTED


def test_room_for_a_burst_is_not_made_by_shutting_a_class_out():
    pool, steps = guarded(1), []
    pool.on_step.append(steps.append)
    for at in range(200):
        admit(pool, at + 1, 2, at=at, wait=2), release(pool, at + 1, at=at + 0.9)
    assert {step.policy.limits for step in steps} == {(1, 1)}


@pytest.mark.parametrize("size", [1, 8])
def test_a_missed_target_does_not_shut_out_flows_that_take_the_whole_pool(size):
    pool = guarded(size)
    admit(pool, 1, 2, size=size), admit(pool, 2, 1, wait=2), release(pool, 1, at=2.1)
    for id in range(3, 600):
        assert admit(pool, id, 2, at=2 + id / 20, size=size, wait=100) == Outcome.ADMITTED
        pool.follow_load()  # as an arrival would, that overtook the release
        release(pool, id, at=2.049 + id / 20)


def test_a_rare_huge_request_does_not_undo_the_reservation():
    flows = spell(0, 300, [4, 8], 1)
    sizes = np.where((np.arange(len(flows)) % 100 == 0) & (flows.position == 1), 10, 1)
    pool = feed(guarded(10), dataclasses.replace(flows, size=sizes.astype(np.uint32)))
    assert pool.step.policy.limits[1] < 10


def test_the_limit_soon_follows_a_class_that_turns_to_larger_requests():
    pool = feed(guarded(8), spell(0, 1000, [2, 5], 1))
    for id in live_ids(pool):
        release(pool, id, at=1001)
    assert pool.step.policy.limits[1] < 8
    for id in range(10_000, 10_200):
        outcome = admit(pool, id, 2, at=id / 5, size=8, wait=100)
        pool.follow_load()
        release(pool, id, at=id / 5 + 0.19)
    assert (outcome, pool.step.policy.limits[1]) == (Outcome.ADMITTED, 8)
