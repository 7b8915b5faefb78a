import numpy as np
import pytest

from admctl.config import ClassConfig, PoolConfig
from admctl.core.errors import BadRequest
from admctl.solver.sizing import with_capacity
from admsim.compare.estimate import estimate
from admsim.report.timeline import timeline
from admsim.run import simulate
from admsim.traffic.flows import Flows
from admsim.what_if import capacity_from


@pytest.mark.parametrize(("count", "t"), [(2, 12.706), (5, 2.776), (10, 2.262), (31, 2.042)])
def test_an_interval_is_students(count, t):
    values = np.arange(count, dtype=float)
    mean, margin = estimate(values.tolist())
    assert mean == values.mean()
    assert margin == pytest.approx(t * values.std(ddof=1) / count**0.5, rel=2e-3)


def test_one_run_has_no_interval():
    assert estimate([3.0]) == (3.0, None)


@pytest.mark.parametrize(("text", "slots"), [("75", 75), ("+5", 55), ("+20%", 60), ("-10 %", 45)])
def test_a_capacity_is_slots_or_a_change(text, slots):
    assert capacity_from(text, 50) == slots


@pytest.mark.parametrize("text", ["20%", "many", "0", "-100%"])
def test_an_unclear_or_impossible_capacity_is_refused(text):
    with pytest.raises(BadRequest, match="capacity"):
        capacity_from(text, 50)


def test_limits_scale_with_capacity_and_reserves_stay():
    classes = (
        ClassConfig("a", reserve=2),
        ClassConfig("b", limit=8),
        ClassConfig("c", max_limit=4),
    )
    pool = PoolConfig("uplink", 10, classes)
    assert with_capacity(pool, 20).starting_limits == (20, 16, 8)
    assert with_capacity(pool, 5).starting_limits == (5, 3, 2)


def test_a_timeline_shows_who_held_the_slots():
    pool = PoolConfig("uplink", 2, (ClassConfig("a"), ClassConfig("b")), learner="fixed")
    start, hold = np.array([[0, 10, 10.25, 240], [100, 0.5, 50, 1]]) * 10**6
    flows = Flows(start.astype(np.int64), hold.astype(np.int64), np.uint8([0, 1, 1, 0]))
    seen = timeline(pool, flows, simulate(pool, flows))  # a stretch a second; the third is rejected
    assert seen.occupancy[0].tolist() == [1] * 100 + [0] * 140
    assert seen.occupancy[1, 9:12].tolist() == [0, 0.5, 0]
    assert seen.peak[9:12].tolist() == [1, 2, 1]
    assert (seen.limits == 2).all()
