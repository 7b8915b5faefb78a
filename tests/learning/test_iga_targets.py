"""The default learner keeps blocking targets, from cold."""

import pytest

from admctl.pool.pool import Pool
from admctl.solver.models.choice import model_of
from admctl.solver.sizing import least_capacity
from admsim import scenario
from admsim.hindsight import Hindsight
from admsim.run import simulate
from admsim.scenario import Scenario
from admsim.traffic.table import Traffic
from tests.learning.tools import admitted, feed, merged, spell
from tests.simulator.helpers import pool_of


def trunk(capacity, *targets):
    classes = ({"max_blocking": target} if target else {} for target in targets)
    return pool_of(capacity, *classes, learner="iga")


def against_hindsight(config, flows):
    """The worst blocking as a multiple of its target, and the flows carried over the best's."""
    hindsight = Hindsight(config, flows)
    best, learnt = hindsight.run_stairway(hindsight.limits), simulate(config, flows)

    def worst(result):
        pairs = zip(result.classes.values(), config.classes, strict=True)
        return max(got.blocking / each.max_blocking for got, each in pairs if each.max_blocking)

    assert worst(best) <= 1
    return worst(learnt), learnt.admitted / best.admitted


@pytest.mark.parametrize(
    ("config", "erlangs"),
    [
        (trunk(30, 0.01, None), [12, 25]),
        (trunk(46, 0.0001, 0.01, 0.1), [1, 12, 25]),
    ],
)
def test_targets_are_met_on_poisson_traffic_at_next_to_no_cost(config, erlangs):
    blocking, carried = against_hindsight(config, spell(0, 60_000 / sum(erlangs), erlangs, 1))
    assert blocking <= 1.1
    assert carried >= 0.99


@pytest.mark.parametrize(("name", "target"), [("bursty", 0.1), ("batches", 0.05)])
def test_a_target_is_met_on_traffic_that_the_model_does_not_fit(name, target):
    case = scenario.load(name)
    config = trunk(case.pool.capacity, target, *[None] * (len(case.traffic) - 1))
    blocking, carried = against_hindsight(config, case.flows(15_000, seed=0))
    assert blocking <= 1.25
    assert carried >= 0.97


def test_the_limits_follow_the_load():
    flows, origin = merged(spell(0, 600, [4, 40], 1), spell(600, 600, [16, 25], 1, seed=1))
    got_in = admitted(Pool(trunk(30, 0.01, None)), flows)
    assert 1 - got_in[flows.position == 0].mean() <= 0.0125
    assert got_in[origin == 0].sum() / 600 > 26  # a stairway for the later load would carry 22


def test_light_load_is_never_rejected_for_a_target():
    flows = spell(0, 500, [3, 7], 1)
    assert admitted(Pool(trunk(30, 0.001, None)), flows).all()


def test_earlier_classes_come_first_and_the_step_says_how_many_slots_would_do():
    pool, flows = Pool(trunk(40, 0.0001, 0.01, 0.1)), spell(0, 400, [1, 12, 25], 1)
    got_in = admitted(pool, flows)
    assert 1 - got_in[flows.position == 1].mean() <= 0.0125
    assert 45 <= pool.step.slots_needed <= 47
    (note,) = pool.step.notes
    assert "of 'c' (its target is 10%)" in note
    assert "'b'" not in note
    assert f"About {pool.step.slots_needed} slots" in note


def test_the_note_goes_once_the_load_has_eased():
    pool, steps = Pool(trunk(30, 0.01, 0.05)), []
    pool.on_step.append(steps.append)
    feed(pool, merged(spell(0, 100, [12, 25], 1), spell(100, 200, [6, 12], 1))[0])
    assert any(step.slots_needed for step in steps)
    assert (pool.step.notes, pool.step.slots_needed) == ((), 0)


def test_slots_needed_allows_for_bursts():
    config = trunk(20, 0.02, 0.02)
    flows = Scenario(config, (Traffic(5, 1, mean_batch=4), Traffic(10, 1))).flows(8000, 0)
    by_replay = least_capacity(config, Hindsight(config, flows).at).capacity
    by_model = least_capacity(config, lambda pool: model_of(pool, [5, 10], 1)).capacity
    slots = feed(Pool(config), flows).step.slots_needed
    assert slots == pytest.approx(by_replay, rel=0.15)
    assert by_model < 0.85 * by_replay


def test_a_hopeless_target_does_not_empty_the_pool():
    pool, flows = Pool(trunk(30, 0.001, None)), spell(0, 500, [28, 20], 1)
    got_in = admitted(pool, flows)
    assert got_in.sum() / 500 > 24.5  # with the other class shut out it would be 25
    assert pool.step.policy.limits[1] >= 20
    assert pool.step.slots_needed > 40


@pytest.mark.parametrize(
    ("size", "own", "other"),
    [(500, {}, {}), (25, {"max_per_source": 20}, {}), (29, {}, {"min_slots": 2})],
)
def test_requests_that_can_never_fit_cost_other_classes_nothing(size, own, other):
    config = pool_of(30, {"max_blocking": 0.01, **own}, other, learner="iga")
    traffic = Traffic(1.2, 10, sizes=((1, 98), (size, 2)), sources=1000), Traffic(1.5, 10)
    flows = Scenario(config, traffic).flows(20_000, 0)
    with_them, without = (simulate(config, each) for each in (flows, flows[flows.size != size]))
    assert with_them.classes["b"].blocking < without.classes["b"].blocking + 0.02
    assert with_them.classes["a"].counted < 0.012 < 0.02 < with_them.classes["a"].blocking


def test_the_model_and_hindsight_leave_them_out_but_a_plan_finds_them_room():
    config = pool_of(30, {"max_blocking": 0.01}, {})
    case = Scenario(config, (Traffic(1.2, 10, sizes=((1, 98), (50, 2))), Traffic(1.5, 10)))
    hindsight = Hindsight(config, case.flows(20_000, 0))
    _, expected = model_of(config, [1.2 * 0.98, 1.5], 10).optimum()
    assert case.model.optimum() == (30, expected)
    assert hindsight.limits[1] == pytest.approx(expected, abs=1)
    assert least_capacity(config, hindsight.at).capacity > 50


def test_a_burst_that_no_limit_could_have_met_does_not_shut_the_later_class_out():
    usual, burst = spell(0, 2000, [0.3, 2], 1), spell(100, 0.1, [1, 0], 1, most=40)
    flows, _ = merged(usual, burst)
    got_in = admitted(Pool(trunk(5, 0.02, None)), flows)
    assert got_in[flows.position == 1].mean() > 0.6
