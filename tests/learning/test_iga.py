import msgspec
import numpy as np
import pytest
from msgspec.structs import replace

from admctl.events import Outcome
from admctl.learning.step import Step
from admctl.pool.pool import Pool
from admctl.solver.models.one_slot import Model
from admctl.solver.sizing import unbounded
from admsim import scenario
from admsim.hindsight import best_stairway
from admsim.run import simulate, with_limits
from admsim.scenario import Scenario
from admsim.traffic.flows import Flows, joined
from admsim.traffic.table import Traffic
from tests.learning.tools import feed
from tests.simulator.helpers import flows_of, pool_of

both = pytest.mark.parametrize("learner", ["iga", "iga-model"])
GOLD, BULK = {"reward": 10}, {"reward": 1}


def poisson(rates, holds, arrivals, seed=0, after=None):
    traffic = tuple(Traffic(rate, hold) for rate, hold in zip(rates, holds, strict=True))
    flows = Scenario(pool_of(1, *[{}] * len(rates)), traffic).flows(arrivals, seed)
    if after is None:
        return flows
    return joined(
        [after, Flows(flows.start_us + after.start_us[-1], flows.hold_us, flows.position)]
    )


def share_of_optimum(pool, rates, hold, limits):
    model = Model(pool, rates, hold)
    return model.reward_rate(list(limits)) / model.reward_rate(model.optimum())


def score(pool, flows, traffic=()):
    earned = simulate(pool, flows, traffic=traffic).reward
    return earned / best_stairway(pool, flows, traffic).reward


@both
@pytest.mark.parametrize("name", ["slides", "mm1-overloaded", "ucrl-ac"])
def test_poisson_traffic_is_learnt(learner, name):
    case = scenario.load(name)
    limits = simulate(replace(case.pool, learner=learner), case.flows(5000, seed=0)).limits
    best = case.model.reward_rate(case.model.optimum())
    assert case.model.reward_rate(list(limits.values())) >= 0.995 * best


@pytest.mark.parametrize("name", ["bursty", "batches", "unequal-holds", "flash-crowd"])
def test_traffic_that_the_model_does_not_fit_is_learnt(name):
    case = scenario.load(name)
    assert score(case.pool, case.flows(15_000, seed=0)) >= 0.98


def test_replay_corrects_the_model_where_flows_come_in_batches():
    pool = pool_of(20, GOLD, BULK, learner="iga")
    flows = Scenario(pool, (Traffic(0.3, 20, mean_batch=10), Traffic(1, 20))).flows(15_000, 0)
    by_model = simulate(replace(pool, learner="iga-model"), flows)
    assert simulate(pool, flows).reward > 1.05 * by_model.reward


@both
def test_light_load_is_never_rejected_even_with_no_reward(learner):
    pool = pool_of(30, GOLD, {}, learner=learner)
    assert simulate(pool, poisson([0.3, 0.7], [10, 10], 10_000)).admitted == 10_000


@both
def test_a_class_with_no_reward_still_gets_slots_that_nobody_needs(learner):
    result = simulate(pool_of(20, GOLD, {}, learner=learner), poisson([2, 20], [1, 1], 5000))
    assert result.classes["a"].blocking < 0.005
    assert result.limits["b"] >= 10


@both
def test_limits_stay_until_flows_have_ended_and_the_step_says_so(learner):
    pool = Pool(pool_of(100, GOLD, BULK, learner=learner))
    feed(pool, poisson([1, 1], [1e9, 1e9], 500))
    assert pool.steps_taken > 0
    assert pool.engine.limits == {"a": 100, "b": 100}
    assert "too few flows have been released" in pool.step.reason


@both
def test_a_class_that_starts_shut_out_is_found_to_be_worth_admitting(learner):
    # By the other class's hold, b would not be worth a slot. Its own is fifty times shorter.
    pool = pool_of(10, GOLD, {**BULK, "limit": 0}, learner=learner, keep_order=False)
    result = simulate(pool, poisson([0.4, 2], [50, 1], 5000))
    assert result.limits["b"] == 10


def test_a_class_whose_first_flows_were_long_gets_another_chance():
    pool = pool_of(10, GOLD, BULK, learner="iga", keep_order=False)
    unlucky_start = flows_of(*[(second, 300, 1) for second in range(4)])
    result = simulate(pool, poisson([0.4, 2], [50, 1], 100_000, after=unlucky_start))
    assert result.limits["b"] == 10


@both
@pytest.mark.parametrize("bulk_hold", [1, 50])
def test_probing_a_shut_out_class_stays_cheap_once_the_log_has_forgotten_it(learner, bulk_hold):
    pool = pool_of(10, GOLD, BULK, learner=learner)
    flows = poisson([20, 5], [1, bulk_hold], 300_000)
    shut_out = simulate(with_limits(pool, (10, 0)), flows)
    assert simulate(pool, flows).reward >= 0.995 * shut_out.reward


@both
def test_expired_leases_do_not_lengthen_the_estimated_hold(learner):
    flows = poisson([1, 1], [5, 5], 20_000)
    pool = Pool(pool_of(20, GOLD, BULK, learner=learner, lease_seconds=100))
    feed(pool, flows, lost=np.arange(len(flows)) % 20 == 0)
    assert pool.engine.expired > 300
    assert pool.step.mean_holds == pytest.approx([5, 5], rel=0.15)


@pytest.mark.parametrize("new_port", [False, True])
def test_retries_do_not_wreck_the_policy(new_port):
    retrying = {"retry_after": (1, 2, 4), "retry_from_new_port": new_port}
    traffic = (Traffic(0.25, 20, **retrying), Traffic(0.75, 20, **retrying))
    pool = pool_of(10, GOLD, BULK, learner="iga")
    assert score(pool, Scenario(pool, traffic).flows(8000, 0), traffic) >= 0.97


@both
@pytest.mark.parametrize(("before", "after"), [([0.5, 10], [12, 10]), ([12, 10], [0.5, 10])])
def test_a_shift_after_long_steady_load_is_followed(learner, before, after):
    pool = pool_of(10, GOLD, BULK, learner=learner)
    flows = poisson(after, [1, 1], 2500, seed=1, after=poisson(before, [1, 1], 60_000))
    assert share_of_optimum(pool, after, 1, simulate(pool, flows).limits.values()) >= 0.98


def test_where_steps_are_free_an_old_pool_looks_for_a_shift_as_often_as_a_young_one():
    pool = feed(Pool(pool_of(10, GOLD, BULK, learner="iga")), poisson([12, 10], [1, 1], 100_000))
    pool.learn()
    assert pool.due_at_arrivals > pool.engine.arrivals + 500
    pool.hasten()
    assert pool.due_at_arrivals == pool.engine.arrivals + 64


def test_the_unit_of_time_does_not_matter():
    case = scenario.load("bursty")
    flows = case.flows(4000, seed=0)
    slower = Flows(flows.start_us * 4096, flows.hold_us * 4096, flows.position)
    rewards = [simulate(case.pool, each).reward for each in (flows, slower)]
    assert rewards[0] == pytest.approx(rewards[1], rel=0.002)
    assert rewards[0] > 1.05 * simulate(unbounded(case.pool), flows).reward


@both
@pytest.mark.parametrize("keep_order", [True, False])
def test_every_step_keeps_the_bounds_and_is_plain_data(learner, keep_order):
    classes = [{"reward": 1, "reserve": 2, "min_limit": 9}, {"reward": 9, "max_limit": 11}, BULK]
    config = pool_of(15, *classes, learner=learner, keep_order=keep_order)
    pool, steps = Pool(config), []
    pool.on_step.append(steps.append)
    bursts = Traffic(0.5, 20, mean_on=50, mean_off=100)
    feed(pool, Scenario(config, (Traffic(0.5, 20), bursts, bursts)).flows(4000, 0))
    assert len({step.policy.limits for step in steps}) > 3
    for step in steps:
        config.check_limits(step.policy.limits)
        assert msgspec.json.decode(msgspec.json.encode(step), type=Step) == step


@both
def test_flows_that_all_share_one_instant_or_last_no_time_are_no_trouble(learner):
    pool = pool_of(2, GOLD, BULK, learner=learner)
    instant = flows_of(*[(5, 0, flow % 2) for flow in range(2000)])
    assert simulate(pool, instant).admitted == 2000
    ticks = flows_of(*[(flow // 50, flow % 7 == 0, flow % 2) for flow in range(5000)])
    assert simulate(pool, ticks).reward >= simulate(unbounded(pool), ticks).reward


def test_a_pool_too_large_to_replay_learns_from_the_model():
    config = pool_of(100_000, GOLD, BULK, learner="iga")
    pool = feed(Pool(config), poisson([500, 1500], [100, 100], 600_000))
    assert pool.step.mean_holds == pytest.approx([100, 100], rel=0.05)
    assert share_of_optimum(config, [500, 1500], 100, pool.step.policy.limits) >= 0.999
    gold = pool.engine.counts()["a"].outcomes
    assert gold[Outcome.REJECTED_FULL] < 0.01 * gold[Outcome.ADMITTED]


@both
def test_a_queue_with_room_to_spare_is_learnt_before_a_backlog_builds(learner):
    case = scenario.load("mm1-overloaded")
    flows = case.flows(20_000, seed=0)
    small, vast = (replace(case.pool, learner=learner, capacity=size) for size in (20, 30_000))
    assert simulate(vast, flows).reward > 0.99 * simulate(small, flows).reward > 0
