import dataclasses
from functools import partial

import numpy as np
import pytest

from admctl.core.objective import Objective, counted_blocking
from admctl.events import Cause
from admctl.solver.models.choice import model_of
from admctl.solver.models.one_slot import Model
from admctl.solver.replay.ascent import climb_by_replay, try_plans
from admctl.solver.sizing import best_at, least_capacity, with_capacity
from admsim.hindsight import Hindsight
from admsim.scenario import Scenario
from admsim.traffic.table import Traffic
from tests.learning.chains import BruteForce, every_stairway
from tests.simulator.helpers import pool_of


def with_targets(capacity, *targets, **settings):
    classes = [{"reward": 0, "max_blocking": target} for target in targets]
    return pool_of(capacity, *classes, **settings)


@pytest.mark.parametrize("quick", [False, True])
def test_the_rest_get_the_highest_limit_that_keeps_the_target(quick):
    model = model_of(with_targets(30, 0.01, None), [12, 25], 1, quick=quick)
    assert model.blocking([30, 30])[0] == pytest.approx(0.25, abs=0.005)
    assert model.optimum() == (30, 26)


@pytest.mark.parametrize("quick", [False, True])
@pytest.mark.parametrize("capacity", [5, 46, 1000])
def test_three_promises_need_46_slots_and_62_with_no_control(capacity, quick):
    pool = with_targets(capacity, 0.0001, 0.01, 0.1)

    def model(resized):
        return model_of(resized, [1, 12, 25], 1, quick=quick)

    assert least_capacity(pool, model)[:2] == (46, (46, 45, 43))
    assert least_capacity(pool, model, control=False)[:2] == (62, (62, 62, 62))
    assert not best_at(pool, model, 45).meets_targets


def test_the_least_capacity_is_the_least_at_which_any_stairway_meets_the_targets():
    for seed in range(8):
        rng = np.random.default_rng(seed)
        targets, rates = (10 ** rng.uniform(-3.5, -0.5, 3)).tolist(), rng.uniform(0.5, 5, 3)
        pool = with_targets(10, *targets, keep_order=bool(seed % 2))
        found = least_capacity(pool, partial(model_of, arrival_rates=rates, mean_holds=1))
        smaller = Model(with_capacity(pool, found.capacity - 1), rates, 1)
        blocking = smaller.scores(np.array(every_stairway(smaller.pool))).blocking
        assert found.meets_targets and not (blocking <= targets).all(axis=1).any(), f"seed {seed}"


def test_no_capacity_will_do_for_a_queue_with_too_few_servers():
    pool = with_targets(1 << 19, 0.01, servers=1)
    assert least_capacity(pool, lambda resized: Model(resized, [2], 1), control=False) is None


def test_with_sizes_the_least_capacity_is_the_least_though_blocking_dips():
    pool = pool_of(200, {"size": 12, "max_blocking": 0.5}, {"max_blocking": 0.01})

    def model(resized):
        return model_of(resized, [4, 2], 1)

    meets = [best_at(pool, model, slots, control=False).meets_targets for slots in range(12, 90)]
    assert meets != sorted(meets)
    assert least_capacity(pool, model, control=False).capacity == 12 + meets.index(True)


def test_a_search_too_large_to_be_exhaustive_still_finds_the_best(monkeypatch):
    for seed in range(10):
        rng = np.random.default_rng(seed)
        rewards, rates = sorted(rng.uniform(1, 3, 4).tolist())[::-1], rng.uniform(4, 10, 4)
        targets = [10 ** rng.uniform(-4, -2), None, rng.uniform(0.3, 0.6), None]
        classes = [{"reward": r, "max_blocking": t} for r, t in zip(rewards, targets, strict=True)]
        model = Model(pool_of(24, *classes), rates, 1)
        stairways = np.array([(24, *each) for each in every_stairway(pool_of(24, {}, {}, {}))])
        scores = model.scores(stairways)
        meets = (scores.blocking <= model.objective.max_blocking).all(axis=1)
        monkeypatch.setattr("admctl.solver.models.base._MOST_CANDIDATES", 2000)
        found = model.optimum()
        if meets.any():
            assert not model.objective.missed(model.blocking(found)), f"seed {seed}"
            assert model.reward_rate(found) >= 0.999 * scores.reward[meets].max(), f"seed {seed}"


def test_a_target_with_sizes_is_met_as_brute_force_meets_it():
    pool = pool_of(20, {"size": 4, "reward": 1, "max_blocking": 0.15}, {"reward": 1})
    brute = BruteForce(pool, [1, 9], [2, 1])
    meeting = [each for each in every_stairway(pool) if brute.blocking(each)[0] <= 0.15]
    assert model_of(pool, [1, 9], [2, 1]).optimum() == max(meeting, key=brute.reward_rate)


def test_when_targets_clash_the_earlier_class_comes_first():
    model = model_of(with_targets(30, 0.01, 0.01), [12, 25], 1)
    assert model.optimum() == (30, 26)
    assert model.objective.missed(model.blocking([30, 26])) == [1]


def test_a_hopeless_target_does_not_shut_the_rest_out():
    model = model_of(with_targets(30, 0.01, None), [25, 25], 1)
    least = model.blocking([30, 0])[0]
    first, second = model.blocking(model.optimum())
    assert 0.01 < least < first <= 1.1 * least
    assert 25 * (1 - second) > 0.5


def test_without_rewards_a_flow_is_worth_its_size():
    pool = pool_of(10, {"reward": 0, "size": 4, "max_blocking": 0.1}, {"reward": 0})
    assert Objective.of(pool).rewards == (4, 1)


def test_only_refusals_for_want_of_room_count_against_a_target():
    by_cause = np.zeros(len(Cause))
    by_cause[[Cause.FULL, Cause.LIMIT, Cause.MIN_SLOTS]] = 4, 5, 1
    by_cause[[Cause.NONE, Cause.MAX_PER_SOURCE, Cause.FAIR_SHARE]] = 30
    by_cause[Cause.MAX_SLOTS] = 10_000
    assert counted_blocking(by_cause) == pytest.approx(0.1)


def replayed_trunk(*targets, erlangs=(12, 25), **settings):
    pool = with_targets(30, *targets, **settings)
    traffic = tuple(Traffic(arrival_rate=each, mean_hold=1) for each in erlangs)
    return pool, Hindsight(pool, Scenario(pool, traffic).flows(100_000, seed=0))


def ascended(pool, hindsight):
    [sharing] = try_plans(hindsight._replay, np.array([[pool.bounds.highest] * 2]))
    return climb_by_replay(pool, hindsight.objective, hindsight._replay, sharing, split=False)


def test_hindsight_and_the_ascent_by_replay_find_the_same_limit_as_the_model():
    pool, hindsight = replayed_trunk(0.01, None)
    assert hindsight.limits == (30, 26)
    assert ascended(pool, hindsight).plan.tolist() == [[30, 26]] * 2


def test_by_replay_the_rest_share_the_cost_of_a_target():
    pool, hindsight = replayed_trunk(0.01, None, None, erlangs=(12, 20, 5), keep_order=False)
    [best] = hindsight.scores(np.array([hindsight.limits])).reward
    [quick] = hindsight.scores(np.array([hindsight.at(pool).optimum()])).reward
    trial = ascended(pool, hindsight)
    assert trial.counted[0] <= 0.01
    assert min(trial.reward, quick) >= 0.985 * best


def test_by_replay_a_hopeless_target_does_not_shut_the_rest_out():
    pool, hindsight = replayed_trunk(0.01, None, erlangs=(25, 25))
    [[least, _]] = hindsight.scores(np.array([[30, 0]])).blocking
    [found] = hindsight.scores(np.array([hindsight.limits])).blocking
    for first, second in (found, ascended(pool, hindsight).blocking):
        assert first <= 1.1 * least and second < 0.99


def test_a_flood_from_one_source_does_not_sway_the_blocking_that_a_target_counts():
    """A source at its cap takes no more for asking a hundred times as often."""
    flooded = {"reward": 1, "max_blocking": 0.05, "max_per_source": 4, "max_limit": 22}
    pool = pool_of(30, {"reward": 1}, flooded, {"reward": 1})
    found = []
    for flood in (30, 3000):
        traffic = tuple(Traffic(arrival_rate=rate, mean_hold=1) for rate in (8, 4 + flood, 20))
        flows = Scenario(pool, traffic).flows(300 * (32 + flood), seed=0)
        greedy = np.random.default_rng(0).random(len(flows)) > 4 / (4 + flood)
        flows = dataclasses.replace(flows, source=greedy.astype("u8"))
        found.append(Hindsight(pool, flows).scores(np.array([[30, 22, 14], [30, 22, 18]])))
    assert found[1].blocking[0, 1] > 0.99
    assert found[1].counted[:, 1] == pytest.approx(found[0].counted[:, 1], rel=0.2)
