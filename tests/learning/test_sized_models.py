import numpy as np
import pytest

from admctl.solver.models.base import Demand
from admctl.solver.models.choice import model_of
from admctl.solver.models.one_slot import Model
from admctl.solver.models.sized import SizedModel
from tests.learning.chains import BruteForce, every_stairway
from tests.simulator.helpers import pool_of

LINK = pool_of(100, {"reward": 20, "size": 8}, {"reward": 1})


def by_recursion(pool, rates, holds=1, quick=False, **kinds):
    return SizedModel(pool, Demand.of(pool, rates, holds, **kinds), quick=quick)


def test_the_exact_values_for_sizes_8_and_1():
    model = model_of(LINK, [8, 50], 1)
    assert not model.approximations
    assert model.blocking([100, 100]) == pytest.approx([0.378345, 0.051521], abs=1e-6)
    assert model.reward_rate([100, 100]) == pytest.approx(146.889, abs=1e-3)
    assert model.blocking([100, 92]) == pytest.approx([0.220668, 0.306693], abs=1e-6)
    assert model.optimum() == (100, 76)
    assert model.reward_rate([100, 76]) == pytest.approx(163.329, abs=1e-3)


def test_the_recursion_is_exact_with_no_control_and_close_under_a_stairway():
    model, whole = by_recursion(LINK, [8, 50]), model_of(LINK, [8, 50], 1)
    assert model.approximations == ["flows of unequal size"]
    assert model.blocking([100, 100]) == pytest.approx([0.378345, 0.051521], abs=1e-6)
    assert whole.reward_rate(model.optimum()) > 0.995 * 163.329


def random_case(seed, bounded):
    rng = np.random.default_rng(seed)
    count = int(rng.integers(2, 4))
    capacity = int(rng.integers(8, 20 if count == 2 else 11))
    sizes = rng.choice(np.arange(1, 6), count, replace=False)
    classes = [{"reward": rng.uniform(0.2, 10), "size": int(size)} for size in sizes]
    for each in classes:
        each["reward_per_second"] = rng.uniform(0, 2) * (rng.random() < 0.3)
    if bounded:
        classes[-1]["min_slots"] = int(sizes[-1] * rng.integers(1, 1 + max(3 // sizes[-1], 1)))
        classes[rng.integers(count - 1)]["max_slots"] = int(rng.integers(5, capacity))
    holds = rng.uniform(0.2, 5, count)
    rates = rng.uniform(0.3, 2.5, count) * capacity / count / sizes / holds
    return pool_of(capacity, *classes, keep_order=bool(rng.integers(2))), rates, holds


@pytest.mark.parametrize("bounded", [False, True])
def test_small_pools_are_solved_as_brute_force_solves_them(bounded):
    for seed in range(12):
        pool, rates, holds = random_case(seed, bounded)
        model, brute = model_of(pool, rates, holds), BruteForce(pool, rates, holds)
        found = model.optimum()
        assert model.blocking(found) == pytest.approx(brute.blocking(found), abs=1e-9)
        assert model.reward_rate(found) == pytest.approx(brute.reward_rate(found))
        best = max(map(brute.reward_rate, every_stairway(pool)))
        assert brute.reward_rate(found) >= 0.995 * best, f"seed {seed}"


def test_a_small_pool_is_exact_for_unequal_holds_too():
    pool, rates, holds = pool_of(8, {"reward": 9}, {"reward": 4}), [1, 20], [5, 0.2]
    model, brute = model_of(pool, rates, holds), BruteForce(pool, rates, holds)
    assert not model.approximations
    assert model.blocking([8, 6]) == pytest.approx(brute.blocking([8, 6]))
    assert model.optimum() == max(every_stairway(pool), key=brute.reward_rate)


@pytest.mark.parametrize("load", [0.9, 1.0, 1.1, 50])
def test_near_the_likeliest_occupancy_is_all_that_the_recursion_needs(load):
    pool, limits = pool_of(200_000, {}, {}, {}), [200_000, 199_990, 199_000]
    rates = np.array([0.2, 0.3, 0.5]) * 200_000 * load
    model = Model(pool, rates, 1)
    tails = model.evaluate(limits).probabilities[::-1].cumsum()[::-1]
    assert model.blocking(limits) == pytest.approx(tails[limits], abs=1e-9)


def test_a_billion_slots_in_large_units_are_as_exact_as_a_hundred():
    pool = pool_of(10**9, {"reward": 20, "size": 8 * 10**7}, {"reward": 1, "size": 10**7})
    assert model_of(pool, [8, 50], 1).optimum() == (10**9, 76 * 10**7)


@pytest.mark.parametrize("quick", [False, True])
def test_a_billion_slots_with_no_common_size_are_close(quick):
    pool = pool_of(10**9, {"reward": 20, "size": 79_999_999}, {"reward": 1, "size": 9_999_999})
    limits = by_recursion(pool, [8, 50], quick=quick).optimum()
    exact = model_of(LINK, [8, 50], 1)
    assert exact.reward_rate([round(limit / 10**7) for limit in limits]) > 0.99 * 163.329


def test_a_billion_flows_earn_nearly_the_fluid_bound():
    model = model_of(pool_of(10**9, {"reward": 5}, {"reward": 1}), [6e8, 9e8], 1, quick=True)
    assert model.reward_rate(model.optimum()) == pytest.approx(5 * 6e8 + 4e8, rel=1e-4)


def test_a_class_may_have_flows_of_several_sizes():
    mixed = model_of(pool_of(100), [8, 50], 1, sizes=[8, 1], positions=[0, 0])
    assert mixed.blocking([100]) == pytest.approx([(8 * 0.378345 + 50 * 0.051521) / 58], abs=1e-6)


def test_the_recursion_comes_close_under_class_bounds():
    errors = []
    for seed in range(40):
        rng = np.random.default_rng(seed)
        capacity, sizes = int(rng.integers(40, 90)), rng.integers(1, [6, 3]).tolist()
        first, second = ({"size": size} for size in sizes)
        if seed % 4 != 2:
            (first if seed % 4 == 1 else second)["min_slots"] = int(
                capacity * rng.uniform(0.1, 0.6)
            )
        if seed % 4 >= 2:
            first["max_slots"] = int(capacity * rng.uniform(0.3, 0.7))
        pool, rates = pool_of(capacity, first, second), rng.uniform(0.3, 1.5, 2) * capacity / sizes
        exact, approximate = model_of(pool, rates, 1), by_recursion(pool, rates)
        assert not exact.approximations
        assert "min_slots or max_slots" in approximate.approximations
        limits = np.array([(capacity, int(share * capacity)) for share in (0.3, 0.7, 0.9, 1)])
        errors.append(
            abs(exact.scores(limits).blocking - approximate.scores(limits).blocking).max()
        )
    assert np.median(errors) < 0.02 and max(errors) < 0.125
