import numpy as np
import pytest

from admctl.core.policy import Policy
from admctl.solver.models.one_slot import Model
from tests.learning.chains import every_stairway
from tests.simulator.helpers import pool_of

SLIDES = [{"reward": reward} for reward in (20, 15, 4, 3)]
SLIDES_RATES = np.array([0.1, 0.2, 0.4, 0.3])
JOB = {"reward": 5, "reward_per_second": -1}
WEBER = [{"reward": reward + 0.1 / 0.3, "reward_per_second": -0.1} for reward in (20, 10)]


@pytest.mark.parametrize(
    ("pool", "rates", "hold", "limits", "reward_rate"),
    [
        (pool_of(10, *SLIDES), SLIDES_RATES, 20, (10, 10, 7, 4), 4.943404),
        (pool_of(20, *SLIDES), SLIDES_RATES, 20, (20, 20, 19, 17), 6.704513),
        (pool_of(5, *SLIDES), SLIDES_RATES, 4, (5, 5, 4, 4), 6.256776),
        (pool_of(50, JOB, servers=1), [0.7], 1, (3,), 2.795105 * 0.7),
        (pool_of(50, JOB, servers=1), [1.4], 1, (2,), 1.880734 * 1.4),
        (pool_of(20, *WEBER, servers=5), [1, 1], 1 / 0.3, (20, 10), 24.177496),
    ],
)
def test_known_optima(pool, rates, hold, limits, reward_rate):
    model = Model(pool, rates, hold)
    assert model.optimum() == limits
    assert model.reward_rate(limits) == pytest.approx(reward_rate, abs=1e-6)


def test_known_blocking():
    assert Model(pool_of(190), [200], 1).blocking([190]) == pytest.approx([0.0886968439], abs=1e-10)
    queue = Model(pool_of(6, servers=4), [50], 0.1)
    assert queue.blocking([6]) == pytest.approx([0.293543], abs=1e-6)


def random_model(seed, bounded):
    rng = np.random.default_rng(seed)
    capacity, count = int(rng.integers(1, 8)), int(rng.integers(1, 4))
    classes = [{"reward": rng.uniform(0, 10)} for _ in range(count)]
    if rng.random() < 0.5:
        for each in classes:
            each["reward_per_second"] = rng.uniform(-3, 3)
    keep_order = bool(rng.integers(2))
    if bounded:
        ends = np.sort(rng.integers(0, capacity + 1, (count, 2)), axis=1)
        ends = np.sort(ends, axis=0)[::-1] if keep_order else ends
        for each, (lowest, highest) in zip(classes, ends.tolist(), strict=True):
            each.update(min_limit=lowest, max_limit=highest)
    queue = {"servers": int(rng.integers(1, capacity + 1))} if rng.random() < 0.5 else {}
    pool = pool_of(capacity, *classes, keep_order=keep_order, **queue)
    return Model(pool, rng.exponential(capacity / 2, count), rng.uniform(0.3, 2))


def reward_rate_by_linear_algebra(model, limits):
    """From the generator matrix. Rewards per second count over a flow's wait and service."""
    size, servers = model.pool.capacity + 1, model.pool.servers or model.pool.capacity
    generator, earnings = np.zeros((size, size)), np.zeros(size)
    for m in range(size - 1):
        generator[m + 1, m] = min(m + 1, servers) / model.mean_hold
        stay = model.mean_hold * (1 + max(m + 1 - servers, 0) / servers)
        for each, rate, limit in zip(model.pool.classes, model.arrival_rates, limits, strict=True):
            generator[m, m + 1] += rate * (m < limit)
            earnings[m] += rate * (m < limit) * (each.reward + each.reward_per_second * stay)
    balance = (generator - np.diag(generator.sum(axis=1))).T
    balance[-1] = 1
    return np.linalg.solve(balance, np.eye(size)[-1]) @ earnings


@pytest.mark.parametrize("bounded", [False, True])
def test_the_ascent_ends_at_the_brute_force_optimum_from_any_start(bounded):
    for seed in range(200):
        model = random_model(seed, bounded)
        stairways = every_stairway(model.pool)
        best = max(map(model.reward_rate, stairways))
        start = stairways[seed % len(stairways)]
        assert model.reward_rate(start) == pytest.approx(
            reward_rate_by_linear_algebra(model, start)
        )
        for found in (model.optimum(), model.optimum(start)):
            assert found in stairways
            assert model.reward_rate(found) == pytest.approx(best), f"seed {seed}"


@pytest.mark.parametrize("load", [0.01, 1, 2, 1000])
def test_no_single_step_improves_on_the_optimum_of_a_large_pool(load):
    model = Model(pool_of(20_000, *SLIDES), SLIDES_RATES * 20_000 * load, 1)
    limits = model.optimum()
    best = model.reward_rate(limits)
    for step in [*np.eye(4, dtype=int), *-np.eye(4, dtype=int)]:
        assert model.reward_rate(Policy(tuple(limits + step)).clamped(model.pool)) <= best * (
            1 + 1e-12
        )


def test_a_million_slots_earn_nearly_the_fluid_bound():
    # Voice and video offer 600,000 erlangs, which leaves 400,000 slots for web's reward of 4.
    model = Model(pool_of(10**6, *SLIDES), SLIDES_RATES * 2e6, 1)
    bound = 200_000 * 20 + 400_000 * 15 + 400_000 * 4
    assert bound * 0.9999 < model.reward_rate(model.optimum()) < bound


def test_unequal_holds_are_not_called_exact():
    pool = pool_of(5, {"reward": 2}, {"reward": 1})
    assert not Model(pool, [1, 1], [3, 3]).approximations
    assert Model(pool, [1, 1], [3, 4]).approximations
