import msgspec
import pytest

from admctl.learning.baseline import Comparison, compare
from admctl.learning.history import History
from admctl.pool.pool import Pool
from admsim.run import simulate, with_limits
from admsim.scenario import Scenario
from admsim.traffic.table import Traffic
from tests.learning.tools import feed
from tests.simulator.helpers import pool_of

TRAFFIC = (Traffic(arrival_rate=12, mean_hold=1), Traffic(arrival_rate=25, mean_hold=1))


def compared(first, second, arrivals=20_000, **settings):
    config = pool_of(30, first, second, **settings)
    flows = Scenario(config, TRAFFIC).flows(arrivals, seed=0)
    pool = feed(Pool(config), flows)
    return compare(config, History(pool.engine.log, pool.moment())), config, flows


def test_each_rival_scores_about_what_it_would_have_in_the_engine():
    found, config, flows = compared(
        {"reward": 10}, {"reward": 1, "limit": 26, "baseline_limit": 15}
    )
    scores = {(30, 26): found.actual, (30, 15): found.baseline, (30, 30): found.no_control}
    for limits, score in scores.items():
        result = simulate(with_limits(config, limits), flows)
        assert score.reward == pytest.approx(result.reward, rel=0.02)
        blocking = {name: each.blocking for name, each in result.classes.items()}
        assert score.blocking == pytest.approx(blocking, abs=0.015)
    assert (found.arrivals, found.behind_baseline, found.behind_no_control) == (
        20_000,
        False,
        False,
    )
    assert msgspec.json.decode(msgspec.json.encode(found), type=Comparison) == found


def test_limits_that_earn_clearly_less_are_behind():
    found, *_ = compared({"reward": 1}, {"reward": 1, "limit": 10, "baseline_limit": 28})
    assert found.behind_baseline and found.behind_no_control


def test_a_learner_is_not_behind_the_best_limits_by_chance():
    found, *_ = compared({"reward": 10}, {"reward": 1, "baseline_limit": 26}, learner="iga")
    assert not found.behind_baseline


@pytest.mark.parametrize(("limit", "baseline", "behind"), [(25, 30, False), (30, 25, True)])
def test_a_target_comes_before_reward(limit, baseline, behind):
    first = {"reward": 1, "max_blocking": 0.01}
    found, *_ = compared(first, {"reward": 1, "limit": limit, "baseline_limit": baseline})
    assert (found.baseline.reward > found.actual.reward) != behind
    assert found.behind_baseline == behind


def test_without_a_baseline_limit_there_is_only_no_control():
    found, *_ = compared({"reward": 1}, {"reward": 1}, arrivals=500)
    assert found.baseline is None
    assert found.no_control == found.actual


def test_a_few_flows_say_nothing():
    assert compared({"reward": 1}, {"reward": 1}, arrivals=20)[0] is None
