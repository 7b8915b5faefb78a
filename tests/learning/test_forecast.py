"""When the default learner's limits may follow the load."""

import pytest

from admctl.core.objective import Objective
from admctl.learning.estimate.fit import fit_stretches
from admctl.learning.history import History
from admctl.learning.iga.traffic import LoggedTraffic
from admctl.pool.pool import Pool
from tests.learning.tools import feed, merged, spell
from tests.simulator.helpers import pool_of


def cycle(classes):
    calm, busy = [3 / classes] * classes, [15 / classes] * classes
    return [spell(40 * n, 40, busy if n % 2 else calm, 1, seed=n) for n in range(10)]


def follows_the_load(config, *spells):
    pool = feed(Pool(config), merged(*spells)[0])
    moment = pool.moment()
    *_, fit = fit_stretches(config, History(pool.engine.log, moment).last(10**6), moment)
    forecast, _ = LoggedTraffic(config, fit, moment).forecast(Objective.of(config))
    return forecast is not None


@pytest.mark.parametrize(
    ("long_flows", "classes", "follows"), [(0, 6, True), (10, 6, False), (10, 2, True)]
)
def test_slots_must_turn_over_once_for_each_limit_that_would_slide(long_flows, classes, follows):
    lasting = spell(0, 1, [1] * classes, 1000, hold="fixed", most=10)[:long_flows]
    config = pool_of(100, *({"reward": classes - each} for each in range(classes)))
    assert follows_the_load(config, lasting, *cycle(classes)) == follows


@pytest.mark.parametrize(
    ("slots", "aim", "wait", "follows"),
    [
        (22, {"max_blocking": 0.01}, 1, False),
        (10, {"max_blocking": 0.01}, 1, True),
        (22, {"max_blocking": 0.01}, 0, True),
        (22, {"reward": 5}, 1, True),
    ],
)
def test_with_waits_a_target_is_risked_only_where_many_flows_are_lost(slots, aim, wait, follows):
    config = pool_of(slots, aim | {"max_wait_seconds": wait}, {"reward": 1})
    assert follows_the_load(config, *cycle(2)) == follows
