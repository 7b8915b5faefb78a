"""When the learner steps, limits set by hand, and reloads."""

import pytest

from admctl.core.errors import BadRequest, LimitExceeded
from admctl.core.policy import Policy
from admctl.events import MICROSECONDS, Op, Outcome
from admctl.learning.step import Step
from admctl.pool.pool import Pool
from tests.engine.tools import (
    BULK,
    GOLD,
    admit,
    check_consistent,
    live_ids,
    many,
    new_pool,
    release,
    settings,
)

LEARNT = Step(Policy((10, 6)), "Learnt.", memory={"seen": 1})


def learnt_pool():
    pool = new_pool(capacity=10, learner="iga")
    pool.take(LEARNT)
    return pool


def recording_pool():
    arrivals = []

    def learner(_config, history, previous):
        arrivals.append(history.moment.log_end)
        return Step(previous.policy, "The same.", wait_arrivals=10)

    return Pool(settings(learner="iga"), learner=learner), arrivals


def test_on_the_events_clock_a_batch_is_split_where_a_step_is_due():
    pool, arrivals = recording_pool()
    pool.decide(many(Op.ADMIT, range(1, 31)))
    assert arrivals == [8, 18, 28]


def test_on_the_wall_clock_the_step_is_left_to_the_owner():
    pool, arrivals = recording_pool()
    pool.decide(many(Op.ADMIT, range(1, 31)), now_us=0)
    assert pool.step_is_due
    assert arrivals == []


def test_arrivals_that_came_during_a_step_count_toward_the_next():
    pool = learnt_pool()
    pool.take(LEARNT, arrivals_since=LEARNT.wait_arrivals - 1)
    assert not pool.step_is_due
    pool.decide(many(Op.ADMIT, [1]), now_us=0)
    assert pool.step_is_due


def test_a_frozen_pool_does_not_learn():
    pool, arrivals = recording_pool()
    pool.frozen = True
    pool.decide(many(Op.ADMIT, range(1, 31)))
    assert arrivals == []


def test_no_step_crosses_the_bounds_or_the_order():
    gold, bulk = {"name": "gold", "reserve": 2}, {"name": "bulk", "min_limit": 3}
    pool = new_pool(gold, bulk, capacity=10)
    for wanted, allowed in [((99, 99), [10, 8]), ((0, 0), [3, 3]), ((5, 7), [5, 5])]:
        pool.take(Step(Policy(wanted), "Wild."))
        assert list(pool.engine.limits.values()) == allowed


def test_the_history_holds_each_change_with_its_reason():
    pool = learnt_pool()
    pool.take(Step(Policy((10, 6)), "No change."))
    pool.set_limits({"bulk": 2}, "By hand.")
    assert [(each.limits["bulk"], each.reason) for each in pool.changes][1:] == [
        (6, "Learnt."),
        (2, "By hand."),
    ]


@pytest.mark.parametrize(
    ("limits", "message"),
    [({"bluk": 1}, "nearest is 'bulk'"), ({"bulk": 11}, "outside 0 to 10"), ({"gold": 1}, "lower")],
)
def test_bad_limits_by_hand_change_nothing(limits, message):
    pool = learnt_pool()
    with pytest.raises(BadRequest, match=message):
        pool.set_limits(limits, "By hand.")
    assert pool.step is LEARNT


def test_a_new_lease_or_shadow_mode_keeps_the_whole_step():
    pool = learnt_pool()
    pool.reconfigure(settings(capacity=10, learner="iga", lease_seconds=1, shadow=True))
    assert pool.step is LEARNT
    assert pool.engine.limits == {"gold": 10, "bulk": 6}


@pytest.mark.parametrize(
    ("classes", "keys", "limits"),
    [
        (["gold", "bulk"], {"capacity": 20}, [20, 16]),
        (["gold", "bulk"], {"capacity": 5}, [5, 3]),
        ([{"name": "gold", "reward": 5}, "bulk"], {}, [10, 6]),
        (["gold", {"name": "bulk", "limit": 2}], {}, [10, 2]),
        (["gold", {"name": "bulk", "max_limit": 4}], {}, [10, 4]),
        (["gold", "new", "bulk"], {}, [10, 10, 6]),
        (["bulk", "gold"], {}, [10, 10]),
        (["bulk", "gold"], {"keep_order": False}, [6, 10]),
        (["gold", "bulk"], {"learner": "fixed"}, [10, 10]),
    ],
)
def test_a_reload_carries_over_what_was_learnt(classes, keys, limits):
    pool = learnt_pool()
    pool.reconfigure(settings(*classes, **{"capacity": 10, "learner": "iga", **keys}))
    assert list(pool.engine.limits.values()) == limits


def test_a_class_frozen_at_0_stays_shut_out_when_capacity_grows():
    pool = learnt_pool()
    pool.set_limits({"bulk": 0}, "By hand.")
    pool.frozen = True
    pool.reconfigure(settings(capacity=20, learner="iga"))
    assert pool.engine.limits == {"gold": 20, "bulk": 0}


def test_flows_and_counts_follow_their_class_when_classes_are_reordered():
    pool = new_pool()
    admit(pool, 1, GOLD)
    pool.reconfigure(settings("bulk", "new", "gold"))
    release(pool, 1)
    outcomes = pool.engine.counts()["gold"].outcomes
    assert (outcomes[Outcome.ADMITTED], outcomes[Outcome.RELEASED]) == (1, 1)


def test_flows_of_a_removed_class_keep_their_slots_until_they_end():
    pool = new_pool(capacity=1)
    admit(pool, 1, BULK)
    pool.reconfigure(settings("gold", capacity=1))
    assert admit(pool, 2) == Outcome.REJECTED_FULL
    assert release(pool, 1) == Outcome.RELEASED
    assert admit(pool, 2) == Outcome.ADMITTED


def test_with_capacity_lowered_live_flows_stay_and_new_ones_wait():
    pool = new_pool()
    pool.decide(many(Op.ADMIT, [1, 2, 3, 4]))
    pool.reconfigure(settings(capacity=2))
    pool.decide(many(Op.RELEASE, [1, 2]))
    assert admit(pool, 5) == Outcome.REJECTED_FULL
    release(pool, 3)
    assert admit(pool, 5) == Outcome.ADMITTED


def test_with_capacity_raised_the_flows_move_to_a_larger_table():
    pool = new_pool()
    pool.decide(many(Op.ADMIT, [1, 2, 3]))
    release(pool, 2)
    pool.reconfigure(settings(capacity=5000))
    pool.decide(many(Op.ADMIT, range(1, 6000)))
    assert live_ids(pool) == list(range(1, 5001))
    check_consistent(pool.engine)


def test_class_ids_are_reused_and_a_reload_that_finds_none_changes_nothing():
    pool = new_pool(capacity=1000)
    for round_ in range(4):
        pool.reconfigure(settings(*(f"{round_}.{each}" for each in range(64)), capacity=1000))
        pool.decide(many(Op.ADMIT, range(round_ * 64 + 1, round_ * 64 + 65), range(1, 65)))
    limits = pool.engine.limits
    with pytest.raises(LimitExceeded, match="256 classes"):
        pool.reconfigure(settings("one more"))
    assert pool.engine.limits == limits
    release(pool, 1)
    pool.reconfigure(settings("one more"))
    assert sum(pool.engine.counts()["one more"].outcomes.values()) == 0


@pytest.mark.parametrize("learner", ["fixed", "iga"])
@pytest.mark.parametrize(("limit", "capacity", "meanwhile"), [(40, 200, 140), (3, 20, 0)])
def test_a_limit_comes_back_with_the_capacity_it_was_set_at(learner, limit, capacity, meanwhile):
    pool = new_pool(capacity=100, learner=learner)
    pool.set_limits({"bulk": limit}, "By hand.")
    pool.frozen = True
    pool.reconfigure(settings(capacity=capacity, learner=learner))
    assert pool.engine.limits == {"gold": capacity, "bulk": meanwhile}
    pool.reconfigure(settings(capacity=100, learner=learner))
    assert pool.engine.limits == {"gold": 100, "bulk": limit}


def test_a_limit_chosen_since_a_reload_is_the_one_that_is_carried_over():
    pool = learnt_pool()
    pool.reconfigure(settings(capacity=20, learner="iga"))
    pool.set_limits({"bulk": 8}, "By hand.")
    pool.reconfigure(settings(capacity=10, learner="iga"))
    assert pool.engine.limits["bulk"] == 4
    pool.take(Step(Policy((10, 9)), "Learnt."))
    pool.reconfigure(settings(capacity=20, learner="iga"))
    assert pool.engine.limits["bulk"] == 19


def test_the_history_tells_of_a_whole_restless_day():
    pool = new_pool(capacity=100, learner="iga")
    for second in range(0, 86_400, 10):
        pool.engine.expire(second * MICROSECONDS, 0)
        limit = 5 if second == 40_010 else 80 + second // 10 % 7
        pool.take(Step(Policy((100, limit)), "A surge." if limit == 5 else "Learnt."))
        if second == 20_010:
            pool.set_limits({"bulk": 81}, "By hand.")
    told = [each.reason for each in pool.changes if each.reason != "Learnt."]
    assert told == ["The starting limits, from the configuration.", "By hand.", "A surge."]
    assert len(pool.changes) < 3 * 288 + 10
    assert pool.changes[-1].limits == pool.engine.limits
    seconds = [each.time_us // MICROSECONDS for each in pool.changes.in_detail()]
    assert seconds[-1000:] == list(range(76_400, 86_400, 10))
    assert seconds[0] == 0 and seconds == sorted(seconds)
