"""The default learner, and refusing at once, where flows may wait."""

import pytest

from admctl.solver.sizing import queue_alone, without_waits
from admsim.hindsight import best_stairway
from admsim.run import simulate
from tests.learning.tools import spell
from tests.simulator.helpers import pool_of


def test_it_learns_the_limits_that_suit_the_waits():
    classes = {"reward": 5, "max_wait_seconds": 0.05}, {"reward": 1, "max_wait_seconds": 5}
    config, flows = pool_of(10, *classes, learner="iga"), spell(0, 600, [5, 5], 1)
    earned = simulate(config, flows).reward
    assert earned > 0.99 * best_stairway(config, flows).reward
    assert earned > 1.05 * simulate(queue_alone(config), flows).reward
    assert earned > 1.02 * best_stairway(without_waits(config), flows).reward


def test_a_target_counts_the_waits_that_ran_out():
    classes = {"max_blocking": 0.02, "max_wait_seconds": 0.25}, {"max_wait_seconds": 20}
    config, flows = pool_of(10, *classes, learner="iga"), spell(0, 600, [4, 8], 1)
    assert simulate(queue_alone(config), flows).classes["a"].blocking > 0.1
    assert 0.01 < simulate(config, flows).classes["a"].blocking < 0.025


@pytest.mark.parametrize("rates", [[13], [40], [6, 10]])
def test_in_steady_overload_a_refusal_comes_early_and_no_slot_goes_unused(rates):
    config = pool_of(10, *[{"reward": 1, "max_wait_seconds": 4}] * len(rates))
    result = simulate(config, spell(0, 400, rates, 1))
    *_, last = result.classes.values()
    assert last.blocking > 0.2 and last.mean_seconds_to_refusal < 4 / 3
    assert result.admitted > 0.97 * 10 * 400
