import numpy as np
import pytest
from pytest import approx

from admctl.core.errors import LimitExceeded
from admsim import scenario
from admsim.scenario import Scenario
from admsim.traffic.table import Traffic
from tests.simulator.helpers import pool_of


def generated(*tables, arrivals=200_000, seed=0):
    """Starts and holds in seconds, and positions."""
    traffic = tuple(Traffic(**{"arrival_rate": 2, "mean_hold": 5, **table}) for table in tables)
    flows = Scenario(pool_of(1, *[{}] * len(tables)), traffic).flows(arrivals, seed)
    return flows.start_us / 1e6, flows.hold_us / 1e6, flows.position


def dispersion(starts, window):
    """The variance of the count in a window, over its mean."""
    counts = np.bincount((starts // window).astype(int))[:-1]
    return counts.var() / counts.mean()


def test_each_class_gets_its_own_rate_and_hold():
    starts, holds, positions = generated(
        {"arrival_rate": 1, "mean_hold": 50},
        {"arrival_rate": 0},
        {"arrival_rate": 3, "mean_hold": 1},
        {"arrival_rate": 2, "hold": "fixed"},
    )
    assert np.bincount(positions) / starts[-1] == approx([1, 0, 3, 2], rel=0.02)
    assert [holds[positions == each].mean() for each in (0, 2, 3)] == approx([50, 1, 5], rel=0.02)
    assert dispersion(starts, 0.25) == approx(1, rel=0.02)


@pytest.mark.parametrize(
    ("table", "median", "top_percentile"),
    [
        ({}, 5 * np.log(2), 5 * np.log(100)),
        ({"hold": "fixed"}, 5, 5),
        ({"hold": "lognormal", "sigma": 1}, 5 * np.exp(-0.5), 5 * np.exp(2.3263 - 0.5)),
        ({"hold": "pareto", "alpha": 2.5}, 3 * 2**0.4, 3 * 100**0.4),
    ],
)
def test_holds_have_their_shape_and_keep_their_mean(table, median, top_percentile):
    _, holds, _ = generated(table)
    assert holds.mean() == approx(5, rel=0.02)
    assert np.quantile(holds, [0.5, 0.99]) == approx([median, top_percentile], rel=0.03)


def test_bursts_keep_the_mean_rate_and_vary_as_an_interrupted_poisson_process_does():
    starts, _, _ = generated({"mean_on": 1, "mean_off": 3})
    assert len(starts) / starts[-1] == approx(2, rel=0.03)
    # 1 + 2·rate·off² / (on + off), for windows much longer than a burst
    assert dispersion(starts, 50) == approx(10, rel=0.1)


def test_batches_keep_the_mean_rate_and_arrive_almost_at_once():
    starts, _, _ = generated({"mean_batch": 5})
    assert len(starts) / starts[-1] == approx(2, rel=0.03)
    assert np.mean(np.diff(starts) < 0.005) == approx(0.8, abs=0.01)


def test_a_repeating_schedule_joins_its_points_around_the_period():
    starts, _, _ = generated({"schedule": ((25, 0), (75, 4)), "period": 100})
    rates = np.bincount((starts % 100 // 25).astype(int)) / (starts[-1] / 4)
    assert rates == approx([2, 2, 6, 6], rel=0.03)


def test_a_schedule_can_jump_fall_silent_and_stay_level_outside_its_points():
    points = ((5000, 1), (5000, 0), (10_000, 0), (10_000, 3))
    starts, _, _ = generated({"schedule": points})
    counts, _ = np.histogram(starts, [0, 5000, 10_000, 15_000, 20_000])
    assert counts == approx([10_000, 0, 30_000, 30_000], rel=0.04)


def test_flows_stop_when_every_schedule_has_ended_at_zero():
    starts, _, _ = generated({"schedule": ((0, 1), (1000, 0))}, {"schedule": ((500, 1), (500, 0))})
    assert len(starts) == approx(2000, rel=0.1)
    assert starts[-1] <= 1000


def test_arrivals_past_the_end_of_time_are_refused():
    with pytest.raises(LimitExceeded, match="30,000 years"):
        generated({"arrival_rate": 1e-9})


@pytest.mark.parametrize("name", scenario.shipped())
def test_a_short_run_is_a_prefix_of_a_long_one_in_order_of_arrival(name):
    example = scenario.load(name)
    short, long, other = example.flows(1234, 7), example.flows(100_000, 7), example.flows(1234, 8)
    assert (len(short), len(long)) == (1234, 100_000)
    assert (np.diff(long.start_us) >= 0).all()
    for column in ("start_us", "hold_us", "position"):
        assert (getattr(short, column) == getattr(long, column)[:1234]).all()
    assert (short.start_us != other.start_us).any()
