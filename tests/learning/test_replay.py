import heapq

import numpy as np
import pytest

from admctl.core.objective import Objective
from admctl.events import MICROSECONDS
from admctl.learning.estimate.durations import logged_flows
from admctl.learning.estimate.flows import join
from admctl.learning.estimate.replayable import replay_of
from admctl.learning.history import History
from admctl.pool.pool import Pool
from admctl.solver.replay.scan import Replay
from admctl.solver.replay.timeline import STANDING, Arrivals, leaving_order
from admsim.scenario import Scenario
from admsim.traffic.table import Traffic
from tests.engine.tools import admit, adopt, release
from tests.learning.tools import feed
from tests.simulator.helpers import pool_of


def history_of(pool):
    return History(pool.engine.log, pool.moment())


def replayed(pool, limits, entries=10**6):
    """What the pool's log says that these limits would have earned."""
    history, limits = history_of(pool), np.array([limits])
    flows = join(history.last(entries), len(pool.config.classes), history.moment.now_us)
    doubt, busyness = np.ones(len(pool.config.classes)), np.zeros(len(flows.arrivals))
    replay = replay_of(
        pool.config, Objective.of(pool.config), flows, doubt, busyness, history.moment
    )
    return replay.run(limits, limits, 3).rewards.sum()


def test_each_lane_earns_what_a_plain_simulation_does():
    rng = np.random.default_rng(0)
    # Whole numbers, so that starts tie, flows end as others arrive, and some last no time.
    starts, holds = np.sort(rng.integers(0, 150, 400)), rng.integers(0, 12, 400)
    positions, values = rng.integers(0, 3, 400).astype(np.uint8), rng.integers(1, 9, 400) * 1.0
    standing, busyness = rng.integers(0, 3, 400), rng.integers(0, 2, 400) * 1.0
    calm, busy = rng.integers(0, 14, (2, 40, 3))
    calm, busy = np.maximum(calm, busy), np.minimum(calm, busy)
    changes = np.zeros(400, STANDING)
    changes["before"], changes["slots"] = np.arange(400), np.diff(standing, prepend=0)
    arrivals = Arrivals(
        positions, leaving_order(starts, holds), values, np.ones(400, "i4"), busyness, None, changes
    )
    pool = pool_of(14, {}, {}, {})
    replay = Replay(pool, Objective.of(pool), arrivals)

    scores = replay.run(calm, busy, 7, counting=True).scores
    for lane in range(40):
        ends, expected, refused = [], 0, np.zeros(3)
        for flow, start in enumerate(starts):
            while ends and ends[0] <= start:
                heapq.heappop(ends)
            limits = busy if busyness[flow] else calm
            if len(ends) + standing[flow] < limits[lane, positions[flow]]:
                heapq.heappush(ends, start + holds[flow])
                expected += values[flow]
            else:
                refused[positions[flow]] += 1
        assert scores.reward[lane] == expected
        assert scores.blocking[lane] == pytest.approx(refused / np.bincount(positions))


def test_a_replay_starts_from_the_occupancy_that_stood():
    pool = Pool(pool_of(3, {"reward": 1}))
    admit(pool, id=1), adopt(pool, id=2)
    admit(pool, id=3, at=1), release(pool, id=3, at=2)
    assert replayed(pool, [3], entries=2) == 1
    assert replayed(pool, [2], entries=2) == 0


def test_a_flow_that_outlasts_the_log_earns_only_for_the_part_inside_it():
    pool = Pool(pool_of(3, {"reward": 1}))
    admit(pool, id=1), release(pool, id=1, at=100)
    admit(pool, id=2, at=190), release(pool, id=9, at=200)
    assert replayed(pool, [3]) == pytest.approx(1 + 10 / 100)


def test_unfinished_flows_keep_the_drawn_durations_from_being_too_short():
    traffic = (Traffic(arrival_rate=100, mean_hold=50),)
    flows = Scenario(pool_of(2500), traffic).flows(6000, seed=1)
    pool = feed(Pool(pool_of(2500)), flows)
    logged = logged_flows(history_of(pool))
    assert logged.hold_us[logged.measured].mean() < 20 * MICROSECONDS
    assert logged.hold_us.mean() == pytest.approx(50 * MICROSECONDS, rel=0.2)
    unfinished = ~logged.measured[:2500]
    ends_us = (logged.start_us + logged.hold_us)[:2500]
    assert (ends_us[unfinished] >= pool.engine.now_us).all()


def test_an_expired_lease_is_no_measured_duration():
    pool = Pool(pool_of(3, lease_seconds=100))
    admit(pool, id=1), admit(pool, id=2), release(pool, id=2, at=5), release(pool, id=9, at=200)
    logged = logged_flows(history_of(pool))
    assert logged.measured.tolist() == [False, True]
    assert logged.hold_us.tolist() == [5 * MICROSECONDS] * 2


def test_a_rejected_flow_is_not_taken_to_be_like_the_long_ones_that_filled_the_pool():
    pool = Pool(pool_of(1))
    for number in range(10):
        start = 1000 * number
        admit(pool, id=1, at=start), admit(pool, id=100 + number, at=start + 1)
        release(pool, id=1, at=start + 500)
        for short in range(start + 500, start + 580, 2):
            admit(pool, id=2, at=short), release(pool, id=2, at=short + 1)
    logged = logged_flows(history_of(pool))
    assert logged.hold_us[~logged.measured].tolist() == [MICROSECONDS] * 10
