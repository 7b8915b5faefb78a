import pytest

from admsim.plan.cases import described
from admsim.scenario import Scenario
from admsim.traffic.table import Traffic
from tests.simulator.helpers import pool_of


@pytest.mark.parametrize(("erlangs", "is_exact"), [(1, True), (20, False)])
def test_unequal_holds_are_exact_only_if_the_pool_that_they_need_is_small(erlangs, is_exact):
    pool = pool_of(5, *[{"max_blocking": 0.01}] * 3)
    traffic = tuple(Traffic(arrival_rate=erlangs / hold, mean_hold=hold) for hold in (1, 2, 3))
    scenario = Scenario(pool, traffic)
    assert not scenario.departures_from_model()
    assert described(scenario, arrivals=100, seed=0).is_exact == is_exact
