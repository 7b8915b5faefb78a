"""Sizes, and bounds on classes and sources, in numbers that can be checked by hand."""

import numpy as np
import pytest

from admctl.config import MAX_CAPACITY
from admctl.core.policy import Policy
from admctl.events import Cause, Op, Outcome
from tests.engine.tools import (
    BULK,
    GOLD,
    admit,
    adopt,
    check_consistent,
    event,
    many,
    new_pool,
    release,
    renew,
    requests,
    result_of,
    settings,
)


def cause(pool, id, number=0, size=0, tenant=0, **fields):
    return Cause(result_of(pool, event(Op.ADMIT, id, number, **fields), size, tenant)["cause"])


def test_a_flow_takes_its_own_size_or_its_classs_and_earns_for_each_slot():
    pool = new_pool(
        {"name": "video", "size": 40, "reward": 1, "reward_per_second": 2}, capacity=100
    )
    assert [admit(pool, 1), admit(pool, 2, size=50)] == [Outcome.ADMITTED] * 2
    assert admit(pool, 3) == Outcome.REJECTED_FULL
    assert admit(pool, 1) == Outcome.RENEWED
    release(pool, 2, at=10)
    counts = pool.engine.counts()["video"]
    assert (counts.live, counts.slots, counts.earned) == (1, 40, pytest.approx(2 + 2 * 90 * 10))


def test_a_second_admit_resizes_a_flow_and_one_that_is_refused_keeps_its_size():
    pool = new_pool({"name": "chat", "reward": 1, "reward_per_second": 1}, capacity=100)
    admit(pool, 1, size=10)
    steps = [(60, Outcome.RENEWED, 60), (101, Outcome.REJECTED_FULL, 60), (5, Outcome.RENEWED, 5)]
    for at, (size, outcome, occupancy) in enumerate(steps, 1):
        assert (admit(pool, 1, at=at, size=size), pool.engine.occupancy) == (outcome, occupancy)
    release(pool, 1, at=4)
    assert (pool.engine.occupancy, pool.engine.arrivals) == (0, 1)
    assert pool.engine.counts()["chat"].earned == pytest.approx(1 + 10 + 60 + 60 + 5)


def test_a_repeated_admit_a_renewal_and_an_adoption_resize_nothing():
    pool = new_pool({"name": "any", "size": 2}, capacity=4)
    admit(pool, 1, size=4)
    repeats = admit(pool, 1), admit(pool, 1, size=4), renew(pool, 1, size=1), adopt(pool, 1, size=1)
    assert set(repeats) == {Outcome.RENEWED}
    assert (pool.engine.occupancy, pool.engine.log.end) == (4, 1)


def test_growth_is_judged_in_the_flows_own_class_and_source_and_shrinking_by_nothing():
    pool = new_pool("gold", {"name": "bulk", "max_per_source": 3}, capacity=10)
    adopt(pool, 1, BULK, size=20, tenant=7)
    assert [cause(pool, 1, size=size) for size in (15, 2)] == [Cause.NONE] * 2
    assert cause(pool, 1, GOLD, size=4, tenant=8) == Cause.MAX_PER_SOURCE


def test_a_billion_slots_take_no_more_room_than_their_flows():
    pool = new_pool(capacity=MAX_CAPACITY)
    assert admit(pool, 1, size=2**32 - 1) == Outcome.REJECTED_FULL
    assert admit(pool, 2, size=MAX_CAPACITY) == Outcome.ADMITTED
    assert adopt(pool, 3, size=MAX_CAPACITY) == Outcome.ADOPTED
    assert adopt(pool, 4) == Outcome.REJECTED_FULL
    assert pool.engine.occupancy == 2 * MAX_CAPACITY
    assert pool.engine.state.pool["mask"] < 10_000


def test_a_class_that_is_shut_out_still_has_its_min_slots_and_no_other_takes_them():
    pool = new_pool("gold", {"name": "bulk", "limit": 0, "min_slots": 2}, capacity=4)
    assert [cause(pool, id, GOLD) for id in (1, 2, 3)] == [Cause.NONE, Cause.NONE, Cause.MIN_SLOTS]
    assert [cause(pool, id, BULK) for id in (4, 5)] == [Cause.NONE] * 2
    release(pool, 1)
    assert cause(pool, 6, BULK) == Cause.LIMIT


def test_a_source_is_a_tenant_or_else_a_network_and_a_flow_with_neither_has_none():
    pool = new_pool({"name": "any", "max_per_source": 1}, capacity=100, source_prefixes=[24, 64])
    requests = [
        ({"src": "192.0.2.1"}, Cause.NONE),
        ({"src": "192.0.2.200"}, Cause.MAX_PER_SOURCE),
        ({"src": "192.0.3.1"}, Cause.NONE),
        ({"src": "192.0.2.1", "tenant": 7}, Cause.NONE),
        ({"src": "198.51.100.1", "tenant": 7}, Cause.MAX_PER_SOURCE),
        ({"src": "2001:db8::1"}, Cause.NONE),
        ({"src": "2001:db8::ffff:1:2"}, Cause.MAX_PER_SOURCE),
        ({"src": "2001:db8:0:1::1"}, Cause.NONE),
        ({}, Cause.NONE),
        ({}, Cause.NONE),
    ]
    assert [(keys, cause(pool, id, **keys)) for id, (keys, _) in enumerate(requests, 1)] == requests


def test_a_reload_counts_the_sources_of_flows_that_are_already_live():
    pool = new_pool("any", capacity=100)
    admit(pool, 1, src="192.0.2.1")
    capped = {"name": "any", "max_per_source": 1}
    pool.reconfigure(settings(capped, capacity=100))
    assert cause(pool, 2, src="192.0.2.1") == Cause.MAX_PER_SOURCE
    pool.reconfigure(settings(capped, capacity=100, source_prefixes=[24, 64]))
    assert cause(pool, 3, src="192.0.2.9") == Cause.MAX_PER_SOURCE


def test_every_source_is_counted_as_the_table_grows_and_forgotten_with_its_last_flow():
    pool, ids = (
        new_pool({"name": "any", "max_per_source": 1}, capacity=100_000),
        np.arange(1, 30_001),
    )
    tenants = ids.astype("<u8").tobytes()
    assert set(pool.decide(many(Op.ADMIT, ids), tenants=tenants)) == {Outcome.ADMITTED}
    again = pool.decide(many(Op.ADMIT, ids + len(ids)), tenants=tenants)
    assert set(again) == {Outcome.REJECTED_RESERVED}
    pool.decide(many(Op.RELEASE, ids))
    assert not pool.engine.state.source_buckets["value"].any()
    check_consistent(pool.engine)


def flood(capacity, quiet_load, fair_share, holds=300):
    """The quiet sources' blocking and the share in use, while one offers ten times the capacity."""
    random, rate = np.random.default_rng(0), capacity * (10 + quiet_load)
    count = int(rate * holds)
    start = np.cumsum(random.exponential(1 / rate, count))
    is_quiet = random.random(count) < quiet_load * capacity / rate
    times = np.concatenate([start, start + random.exponential(1, count)])
    order = np.argsort(times)[: np.count_nonzero(times <= start[-1])]
    flow, arrives = order % count, order < count
    events = many(np.where(arrives, Op.ADMIT, Op.RELEASE), flow + 1)
    events["time_us"] = times[order] * 1e6
    tenants = np.where(is_quiet, random.integers(2, 1000, count), 1)[flow]
    results = new_pool("any", capacity=capacity, fair_share=fair_share).answer(
        requests(events, tenant=tenants)
    )
    settled = arrives & (times[order] > 5)
    refused = results["outcome"][settled & is_quiet[flow]] != Outcome.ADMITTED
    return refused.mean(), results["occupancy"][settled].mean() / capacity


@pytest.mark.parametrize(("capacity", "holds"), [(200, 300), (2000, 20)])
def test_with_fair_share_a_flood_blocks_the_others_under_one_percent(capacity, holds):
    blocked, in_use = flood(capacity, 0.55, True, holds)
    assert blocked < 0.01 and in_use > 0.94


def test_without_it_the_flood_blocks_them_as_much_as_itself():
    assert flood(200, 0.55, False, 20)[0] > 0.85


def test_with_fair_share_a_lone_source_can_use_eight_ninths_of_the_pool():
    pool = new_pool("any", capacity=900, fair_share=True)
    pool.answer(requests(many(Op.ADMIT, range(1, 901)), tenant=7))
    assert pool.engine.occupancy == 800
    assert cause(pool, 901, tenant=7) == Cause.FAIR_SHARE


def gold_that_one_source_gets(bulk_held, **keys):
    pool = new_pool("gold", {"name": "bulk", "limit": 720}, capacity=900, fair_share=True)
    pool.decide(many(Op.ADMIT, range(1001, 1001 + bulk_held), BULK))
    pool.engine.enforce(Policy(pool.config.starting_limits, **keys))
    pool.answer(requests(many(Op.ADMIT, range(1, 901), GOLD), tenant=7))
    assert cause(pool, 901, GOLD, tenant=7) == Cause.FAIR_SHARE
    assert cause(pool, 902, GOLD, tenant=8) == Cause.NONE
    return pool.engine.counts()["gold"].slots - 1


def test_fair_share_leaves_a_source_eight_ninths_of_what_is_kept_from_lower_classes():
    assert gold_that_one_source_gets(bulk_held=400) == 320 + 160


def test_but_never_more_than_eight_ninths_of_the_pool():
    assert gold_that_one_source_gets(bulk_held=0) == 800


def test_a_source_that_floods_is_kept_ahead_of_no_class():
    assert gold_that_one_source_gets(bulk_held=400, flooded=(0,)) == 445
