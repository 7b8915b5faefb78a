"""A hundred slots, filled at time 0."""

import numpy as np

from admctl.events import Op
from tests.engine.tools import BULK, GOLD, many, new_pool, requests


def full_pool(**keys):
    pool = new_pool(capacity=100, lease_seconds=3600, **keys)
    pool.decide(many(Op.ADMIT, range(1, 101), GOLD))
    return pool


def advice(pool, count, number, at):
    """What so many newcomers are told, which is the same alone as in a batch."""
    ids = 1000 * at + np.arange(1000, 1000 + count)
    results = pool.answer(requests(many(Op.ADMIT, ids, number, at)))
    alone = {pool.retry_after.for_one(results[0].tobytes()) for _ in range(2000)}
    assert set(pool.retry_after.for_each(results.tobytes())) <= alone
    return min(alone), max(alone)


def test_a_class_that_is_always_refused_waits_one_or_two_turnovers():
    assert advice(full_pool(), 50, BULK, at=10) == (10, 20)


def test_a_class_that_is_seldom_refused_waits_for_its_share_of_a_turnover():
    assert advice(full_pool(), 25, GOLD, at=20) == (4, 8)  # 25 of 125


def test_the_advice_follows_the_pool_between_one_second_and_a_minute():
    pool = full_pool()
    assert advice(pool, 50, BULK, at=0) == (1, 2)
    assert advice(pool, 50, BULK, at=3000) == (30, 60)


def test_a_flow_that_shadow_mode_lets_through_is_told_nothing():
    assert advice(full_pool(shadow=True), 50, BULK, at=10) == (0, 0)
