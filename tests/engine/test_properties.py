"""Random events, against the dictionary model and against the log's own account."""

from collections import Counter
from itertools import pairwise
from random import Random

import numpy as np
import pytest

from admctl.core.policy import Policy
from admctl.engine import log
from admctl.events import MICROSECONDS, Cause, Op, Outcome
from admctl.learning.step import Step
from admctl.pool.pool import Pool
from tests.engine.model import Model, flows_in, random_bounds, random_detail, random_flow
from tests.engine.tools import check_consistent, event, identities, requests, settings, whole_log

NAMES = ["gold", "silver", "bulk"]


def random_settings(random, bounded=True, **keys):
    capacity = random.choice([1, 2, 5, 20, 60, 200])
    limits = sorted((min(random.randint(0, 2 * capacity), capacity) for _ in NAMES), reverse=True)
    classes = [{"name": name, "limit": limit} for name, limit in zip(NAMES, limits, strict=True)]
    if bounded:
        bounds, by_class = random_bounds(random, capacity, len(NAMES))
        keys, classes = keys | bounds, list(map(dict.__or__, classes, by_class))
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


def agree(seed):
    """Returns the causes that came up."""
    random, plain = Random(seed), seed % 4 == 0
    pool = Pool(random_settings(random, not plain, shadow=seed % 3 == 0))
    engine, now_us, causes = pool.engine, 0, set()
    model = Model(pool.config, engine.limits)
    for op, number, at, packed in random_events(random, 600):
        now_us, owner = max(now_us, at * MICROSECONDS), random.choice(["", "east", "west"])
        size, tenant = (0, 0) if plain else random_detail(random)
        model.expire(now_us)
        (result,) = pool.answer(requests(packed, size, tenant, engine.owner_id(owner)))
        outcome, cause = model.apply(
            op, *identities(packed), NAMES[number - 1], owner, now_us, size, tenant
        )
        assert (result["outcome"], result["cause"]) == (outcome, cause), seed
        assert result["occupancy"] == engine.occupancy == model.occupancy, seed
        assert outcome != Outcome.ADMITTED or engine.occupancy <= pool.config.capacity
        causes.add(cause)
    assert flows_in(engine) == model.flows, seed
    check_consistent(engine)
    return causes


def test_the_engine_does_what_the_dictionary_does():
    assert set().union(*map(agree, range(60))) == set(Cause)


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
        pool.engine.source_key = bytes(range(24))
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
    same = [name for name in log.ENTRY.names if name not in ("back", "source")]
    assert entries[same].tolist() == whole_log(enforced)[same].tolist()


@pytest.mark.parametrize("seed", range(5))
def test_the_log_accounts_for_every_slot(seed):
    random = Random(seed)
    pool = Pool(random_settings(random))
    sizes = np.array([random_detail(random)[0] for _ in range(2000)], "<u4")
    pool.decide(b"".join(packed_events(random, 2000)), sizes=sizes.tobytes())
    entries = whole_log(pool)
    slots = log.slot_change(entries["kind"]) * entries["size"]
    assert np.cumsum(slots).tolist() == [*entries["occupancy"][1:], pool.engine.occupancy]
    assert all(earlier <= later for earlier, later in pairwise(entries["time_us"]))
    departures = np.flatnonzero(log.frees_slots(entries["kind"]))
    starts = departures - entries["back"][departures]
    assert len(set(starts)) == len(starts) > 0
    by_flow = np.bincount(np.arange(len(slots)) - entries["back"], slots)
    assert not by_flow[starts].any()
    assert (entries["class_id"][starts] == entries["class_id"][departures]).all()
    held = Counter()
    for change, (*key, source_slots) in zip(
        slots, entries[["class_id", "source", "source_slots"]].tolist(), strict=True
    ):
        assert source_slots == (held[*key] if key[1] else 0)
        held[*key] += change
    measured = entries["kind"][departures] == log.RELEASED
    held_us = entries["time_us"][departures] - entries["time_us"][starts]
    assert entries["held_us"][departures][measured] == pytest.approx(held_us[measured])
