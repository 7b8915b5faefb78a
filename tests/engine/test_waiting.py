"""Flows that wait for a slot: by hand, and against the dictionary model."""

from contextlib import closing
from random import Random

import numpy as np
import pytest
from msgspec.structs import replace

from admctl.config import MAX_WAITING
from admctl.engine import log
from admctl.events import MICROSECONDS, Op, Outcome
from admctl.pool.pool import Pool
from admctl.store.folder import StateFolder
from admctl.store.journal import Journal
from admctl.store.recovery import Recovery
from tests.engine.model import flows_in, random_detail, random_flow
from tests.engine.test_properties import random_settings
from tests.engine.tools import (
    BULK,
    GOLD,
    admit,
    check_consistent,
    event,
    identities,
    live_ids,
    many,
    new_pool,
    release,
    renew,
    requests,
    whole_log,
)
from tests.engine.waiting_model import WaitingModel


def patient_pool(gold=(), bulk=(), **keys):
    named = {"gold": gold, "bulk": bulk}.items()
    return new_pool(
        *({"name": name, "max_wait_seconds": 50, **dict(k)} for name, k in named), **keys
    )


def wait(pool, id, number=BULK, **fields):
    assert admit(pool, id, number, **{"wait": 50, **fields}) == Outcome.WAITING


def test_when_a_large_flow_at_the_front_leaves_the_small_ones_behind_it_get_in():
    pool = patient_pool()
    admit(pool, 1, BULK, size=2)
    wait(pool, 2, size=4), wait(pool, 3), wait(pool, 4)
    release(pool, 2)
    assert live_ids(pool) == [1, 3, 4]


def test_the_same_when_its_wait_runs_out():
    pool = patient_pool()
    admit(pool, 1, BULK, size=2)
    wait(pool, 2, size=4, wait=5), wait(pool, 3)
    renew(pool, 1, at=20)
    assert pool.engine.take_endings()["waited_us"].tolist() == [5 * MICROSECONDS] * 2
    assert live_ids(pool) == [1, 3]


def test_a_release_wakes_a_waiter_though_the_pool_was_never_full():
    pool = patient_pool(bulk={"limit": 1})
    admit(pool, 1, BULK), wait(pool, 2)
    release(pool, 1)
    assert live_ids(pool) == [2]


def test_no_flow_waits_while_there_is_room_for_it_after_a_limit_is_raised():
    pool = patient_pool(bulk={"limit": 0})
    wait(pool, 1), wait(pool, 2), wait(pool, 3)
    pool.set_limits({"bulk": 2}, "")
    assert live_ids(pool) == [1, 2]


@pytest.mark.parametrize("small_class", [GOLD, BULK])
def test_small_flows_do_not_starve_a_large_one(small_class):
    pool = patient_pool()
    for id in (1, 2, 3, 4):
        admit(pool, id, small_class)
    wait(pool, 100, GOLD, size=4)
    for id in (1, 2, 3, 4):
        release(pool, id), wait(pool, 10 + id, small_class)
    assert live_ids(pool) == [100]


def test_a_flow_that_only_its_source_s_or_its_class_s_cap_holds_back_blocks_no_one():
    pool = patient_pool(gold={"max_slots": 2}, bulk={"max_per_source": 1}, capacity=9)
    admit(pool, 1, GOLD), wait(pool, 2, GOLD, size=2)
    admit(pool, 3, BULK, tenant=7), wait(pool, 4, tenant=7)
    assert admit(pool, 5, BULK, tenant=8) == Outcome.ADMITTED


def test_a_flow_that_could_never_fit_is_refused_at_once():
    assert admit(patient_pool(), 1, BULK, size=5, wait=50) == Outcome.REJECTED_FULL


def test_under_fair_share_the_source_that_holds_least_goes_first():
    pool = patient_pool(fair_share=True, capacity=2)
    admit(pool, 1, BULK, tenant=7), admit(pool, 2, BULK, tenant=7)
    wait(pool, 3, tenant=7), wait(pool, 4, tenant=8)
    release(pool, 1)
    assert live_ids(pool) == [2, 4]


def test_a_flow_is_logged_once_with_its_wait_and_its_patience():
    pool = patient_pool(capacity=1)
    admit(pool, 1, BULK), wait(pool, 2, at=1), wait(pool, 3, at=1, wait=0.25)
    release(pool, 1, at=4)
    assert whole_log(pool)[["kind", "held_us", "back"]][1::2].tolist() == [
        (log.REJECTED, 250_000, 250),
        (log.ADMITTED, 3_000_000, 50_000),
    ]
    counts = pool.engine.counts()["bulk"]
    assert (sum(counts.waits), counts.ran_out, counts.waited_seconds) == (2, 1, 3.25)


def test_past_the_bound_the_lowest_class_s_newest_flow_gives_way():
    pool, count = patient_pool(capacity=1), 3 * MAX_WAITING
    admit(pool, count + 9, GOLD)
    pool.answer(requests(many(Op.ADMIT, range(1, count + 1), BULK), wait=50))
    assert len(pool.engine.take_endings()) == count - MAX_WAITING
    wait(pool, count + 1, GOLD)
    assert pool.engine.take_endings()["request"]["id"].tolist() == [MAX_WAITING]
    renew(pool, count + 9, at=60)
    assert len(pool.engine.take_endings()) == MAX_WAITING
    check_consistent(pool.engine)


def with_waits(random, shadow=False):
    config = random_settings(random, random.random() < 0.75, shadow=shadow)
    classes = [replace(each, max_wait_seconds=random.choice([0, 2, 9])) for each in config.classes]
    classes = random.sample(classes, random.choice([2, 3, 3]))
    keys = {"keep_order": False, "max_waiting": random.choice([6, 40])}
    return replace(config, classes=tuple(classes), **keys)


def restarted(pool, journal, folder):
    journal.close()
    journal = Journal(Recovery(folder, pool := Pool(pool.config)))
    return pool, journal


def agree(seed, folder):
    """Returns the ways in which waits went."""
    random = Random(seed)
    journal = Journal(Recovery(folder, pool := Pool(with_waits(random))))
    model, now_us = WaitingModel(pool.config, pool.engine.limits), 0
    is_steady = seed % 4 == 1  # many flows and no upsets, so that overload lasts
    flows = [random_flow(random) for _ in range(400 if is_steady else 80)]
    tick = 0.2 if is_steady else random.choice([0.1, 1])
    for _ in range(500):
        if (luck := random.random() + is_steady) < 0.01:
            pool.reconfigure(with_waits(random, shadow=luck < 0.002))
            model.reload(pool.config, pool.engine.limits)
        elif luck < 0.013:
            pool, journal = restarted(pool, journal, folder)
            model.queue.clear(), model.backlogs.clear()
            assert flows_in(pool.engine) == model.flows, seed
            model.flows = flows_in(pool.engine)  # leases that began together now lapse by row
        else:
            now_us += round(random.choice([0, 0, tick]) * MICROSECONDS)
            op, name = random.choices(list(Op), [12, 6, 1, 0.3])[0], random.choice([*model.limits])
            number, at = pool.config.position(name) + 1, now_us / MICROSECONDS
            packed = event(op, number=number, at=at, **random.choice(flows))
            detail, seconds = random_detail(random), random.choice([0, 1, 60, 60])
            (result,) = pool.answer(requests(packed, *detail, wait=seconds))
            model.pass_time(now_us)
            expected = model.ask(op, *identities(packed), name, *detail, seconds)
            assert (result["outcome"], result["cause"]) == expected, seed
        endings = pool.engine.take_endings()
        told = identities(endings["request"]), *(endings["result"][k] for k in ("outcome", "cause"))
        assert [*zip(*told, endings["waited_us"], strict=True)] == model.endings, seed
        assert flows_in(pool.engine) == model.flows, seed
        assert pool.engine.waiting_flows == len(model.queue), seed
        model.endings.clear()
        journal.commit()
    journal.close()
    pool.reconfigure(replace(pool.config, shadow=True))
    check_consistent(pool.engine)
    assert not np.any(pool.engine.state.classes["lanes"])
    return model.seen


def test_the_engine_does_what_the_dictionary_does(tmp_path):
    seen = set()
    for seed in range(16):
        with closing(StateFolder(tmp_path / str(seed))) as folder:
            seen |= agree(seed, folder)
    ends = {"granted", "ran out", "left", "gave way", "out of reach"}
    assert seen == ends | {"hopeless", "gathering"}
