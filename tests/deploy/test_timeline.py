"""What the status page's chart is drawn from."""

import numpy as np

from admctl.config import ClassConfig, PoolConfig
from admctl.engine.records import EVENT_DTYPE
from admctl.events import MICROSECONDS, Op
from admctl.pool.pool import Pool
from admctl.server.fronts.page.timeline import SAMPLES, timeline

EPOCH_US = 1_700_000_000 * MICROSECONDS


def new_pool():
    return Pool(PoolConfig("uplink", 4, (ClassConfig("voice"), ClassConfig("bulk")), 1e9, "fixed"))


def tell(pool, ops, ids, seconds):
    events = np.zeros(len(ids), EVENT_DTYPE)
    events["op"], events["id"] = ops, ids
    events["time_us"] = EPOCH_US + np.multiply(seconds, MICROSECONDS).astype(np.int64)
    pool.decide(events)


def test_it_runs_from_the_first_event_and_shows_each_level_for_as_long_as_it_stood():
    pool = new_pool()
    tell(pool, Op.ADMIT, [1, 2], [0, 25])
    pool.set_limits({"bulk": 3}, "by hand")
    tell(pool, Op.RELEASE, [1, 2], [75, 100])
    drawn, quarter = timeline(pool, most_seconds=3600), SAMPLES // 4
    assert drawn["seconds"] == 100
    assert drawn["occupancy"] == [1] * quarter + [2] * 2 * quarter + [1] * (quarter - 1) + [0]
    assert drawn["classes"][1] == {"name": "bulk", "limits": [4] * quarter + [3] * 3 * quarter}
    assert set(timeline(pool, most_seconds=20)["occupancy"]) == {1, 0}


def test_what_the_log_has_forgotten_is_left_blank():
    pool = new_pool()
    tell(pool, Op.ADMIT, [1], [0])
    pool.set_limits({"bulk": 3}, "by hand")
    count = 2 * len(pool.engine.log.ring)
    ops = np.tile([Op.ADMIT, Op.RELEASE], count // 2)
    tell(pool, ops, np.full(count, 2), np.linspace(0, 100, count))
    levels = timeline(pool, most_seconds=3600)["occupancy"]
    assert set(levels[: SAMPLES // 2]) == {None}
    assert set(levels[SAMPLES // 2 :]) == {1, 2}
