"""Random events, against the dictionary model and against the log's own account."""

from itertools import pairwise
from random import Random

import numpy as np
import pytest

from admctl.engine import log
from admctl.events import MICROSECONDS, Op, Outcome
from admctl.learning.step import Step
from admctl.policy import Policy
from admctl.pool import Pool
from tests.engine.model import Model, flows_in, random_flow
from tests.engine.tools import check_consistent, event, identities, settings, whole_log

NAMES = ["gold", "silver", "bulk"]


def random_settings(random, **keys):
    capacity = random.choice([1, 2, 5, 20, 200])
    limits = sorted((random.randint(0, capacity) for _ in NAMES), reverse=True)
    classes = [{"name": name, "limit": limit} for name, limit in zip(NAMES, limits, strict=True)]
    lease_seconds = random.choice([3, 30, 3000])
    return settings(*classes, capacity=capacity, lease_seconds=lease_seconds, **keys)


def random_events(random, count):
    """Of (op, class number, seconds, packed). Time stands still, moves on, and steps back."""
    flows, at = [random_flow(random) for _ in range(random.choice([4, 40, 400]))], 1
    for _ in range(count):
        at = max(at + random.choice([0, 0, 0, 0, 1, 2, -1]), 0)
        op, number = random.choices(list(Op), [10, 6, 3, 1])[0], random.randint(1, 3)
        yield op, number, at, event(op, number=number, at=at, **random.choice(flows))


def packed_events(random, count):
    return [packed for *_, packed in random_events(random, count)]


@pytest.mark.parametrize("seed", range(30))
def test_the_engine_does_what_the_dictionary_does(seed):
    random = Random(seed)
    pool = Pool(random_settings(random, shadow=seed % 3 == 0))
    engine, now_us = pool.engine, 0
    model = Model(pool.config, engine.limits)
    for op, number, at, packed in random_events(random, 600):
        now_us, owner = max(now_us, at * MICROSECONDS), random.choice(["", "east", "west"])
        model.expire(now_us)
        occupancy = model.occupancy
        (outcome,) = pool.decide(packed, owner=owner)
        assert outcome == model.apply(op, *identities(packed), NAMES[number - 1], owner, now_us)
        assert outcome != Outcome.ADMITTED or occupancy < pool.config.capacity
        assert engine.occupancy == model.occupancy
    assert flows_in(engine) == model.flows
    check_consistent(engine)


@pytest.mark.parametrize("seed", range(5))
def test_outcomes_and_learning_do_not_depend_on_the_size_of_batches(seed):
    def learner(config, history, _previous):
        mood = int(history.last(8)["occupancy"].sum()) + history.moment.log_end
        limits = (config.capacity, mood % (config.capacity + 1), 0.5)
        return Step(Policy(limits, mood % 2), "A whim.", wait_arrivals=5)

    random = Random(seed)
    config, events = random_settings(random, learner="iga"), packed_events(random, 500)
    results = set()
    for size in (1, 7, 500):
        pool = Pool(config, learner=learner)
        batches = (b"".join(events[start : start + size]) for start in range(0, 500, size))
        outcomes = b"".join(pool.decide(batch).tobytes() for batch in batches)
        results.add((outcomes, tuple(whole_log(pool).tolist()), pool.steps_taken))
        assert pool.steps_taken > 0
    assert len(results) == 1


@pytest.mark.parametrize("seed", range(5))
def test_shadow_mode_counts_and_logs_what_enforcement_would(seed):
    events = [each for each in packed_events(Random(seed), 800) if each[38] != Op.ADOPT]
    enforced, shadow = (Pool(random_settings(Random(seed), shadow=on)) for on in (False, True))
    strict, lenient = (pool.decide(b"".join(events)) for pool in (enforced, shadow))
    rejected = np.isin(strict, [Outcome.REJECTED_FULL, Outcome.REJECTED_RESERVED])
    assert rejected.any()
    assert (lenient == np.where(rejected, Outcome.SHADOW_REJECTED, strict)).all()
    entries = whole_log(shadow)
    entries = entries[~np.isin(entries["kind"], [log.SHADOW_RELEASED, log.SHADOW_LOST])]
    entries["kind"][entries["kind"] == log.SHADOWED] = log.REJECTED
    same = [name for name in log.ENTRY.names if name != "back"]
    assert entries[same].tolist() == whole_log(enforced)[same].tolist()


@pytest.mark.parametrize("seed", range(5))
def test_the_log_accounts_for_every_slot(seed):
    random = Random(seed)
    pool = Pool(random_settings(random))
    pool.decide(b"".join(packed_events(random, 2000)))
    entries = whole_log(pool)
    slots = log.slot_change(entries["kind"])
    assert np.cumsum(slots).tolist() == [*entries["occupancy"][1:], pool.engine.occupancy]
    assert all(earlier <= later for earlier, later in pairwise(entries["time_us"]))
    departures = np.flatnonzero(slots < 0)
    starts = departures - entries["back"][departures]
    assert len(set(starts)) == len(starts) > 0
    assert (slots[starts] == 1).all()
    assert (entries["class_id"][starts] == entries["class_id"][departures]).all()
    measured = entries["kind"][departures] == log.RELEASED
    held_us = entries["time_us"][departures] - entries["time_us"][starts]
    assert entries["held_us"][departures][measured] == pytest.approx(held_us[measured])
