"""The window learner, the soft stairway and the tabular baselines, on real pools."""

import msgspec
import numpy as np
import pytest
from msgspec.structs import replace

from admctl.core.errors import LimitExceeded
from admctl.learning.learners import learner_named
from admctl.learning.papers import window as iga_window
from admctl.learning.papers.episode import Episode
from admctl.learning.papers.sage import soft_stairway
from admctl.learning.step import Step
from admsim.papers.experiments import cases
from admsim.papers.experiments.defaults import GOALS
from admsim.papers.experiments.runs import play, progress
from admsim.run import simulate

IN_THE_DAEMON = ["iga-window", "sage"]
CASES = {
    "slides": cases.slides(),
    "per second, in hours": cases.scenario(6, [1e-3, 4e-3], 3600, [0, 0], [5e-3, 5e-4]),
    "M/M/1": cases.scenario(20, [1.4], 1, [5], [-1], servers=1),
}


def share(case, learner, arrivals):
    return progress(case, play(case, learner, arrivals, seed=0).history).shares[-1]


def with_classes(case, *changes, **settings):
    classes = [replace(each, **new) for each, new in zip(case.pool.classes, changes, strict=True)]
    return type(case)(replace(case.pool, classes=tuple(classes), **settings), case.traffic)


def steps_of(case, name, arrivals):
    """Every step taken, each handed on through JSON as the daemon's would be."""
    steps, learn = [], learner_named(name)

    def recording(pool, history, previous):
        step = learn(pool, history, previous)
        steps.append(msgspec.json.decode(msgspec.json.encode(step), type=Step))
        assert steps[-1] == step
        return steps[-1]

    simulate(case.pool, case.chunks(arrivals, 0), learner=recording)
    return steps


@pytest.mark.parametrize("learner", GOALS)
@pytest.mark.parametrize("name", CASES)
def test_default_settings_earn_most_of_the_optimum(learner, name):
    assert cases.share_all(CASES[name].model) < 0.8
    assert share(CASES[name], learner, 100_000) >= GOALS[learner]


@pytest.mark.parametrize("learner", GOALS)
def test_the_units_of_reward_and_time_change_nothing(learner):
    rates, rewards = np.array([1.0, 3.0]), np.array([8.0, 1.0])
    small = cases.scenario(4, rates.tolist(), 2, rewards.tolist(), [-0.5, -0.25])
    large = cases.scenario(4, (rates / 64).tolist(), 128, (rewards * 1024).tolist(), [-8, -4])
    assert share(small, learner, 5000) == pytest.approx(share(large, learner, 5000), abs=1e-3)


@pytest.mark.parametrize("learner", IN_THE_DAEMON)
def test_every_step_is_inside_the_bounds_in_order_and_explained(learner):
    case = with_classes(
        cases.slides(), {"reserve": 1}, {"reward": 1}, {"reward": 30}, {"min_limit": 6}
    )
    steps = steps_of(case, learner, 20_000)
    assert len({step.policy.limits for step in steps}) > 1
    for step in steps:
        case.pool.check_limits(tuple(map(round, step.policy.limits)))
        assert step.reason.endswith(".")


@pytest.mark.parametrize("learner", IN_THE_DAEMON)
def test_without_keep_order_a_later_class_may_rise_above_an_earlier(learner):
    case = with_classes(cases.scenario(8, [6, 6], 1, [1, 20]), {}, {}, keep_order=False)
    cheap, dear = play(case, learner, 30_000, 0).limits.values()
    assert cheap < 5 < dear


@pytest.mark.parametrize("learner", IN_THE_DAEMON)
def test_a_pool_that_starts_shut_opens(learner):
    case = with_classes(CASES["per second, in hours"], {"limit": 0}, {"limit": 0})
    assert share(case, learner, 50_000) > 0.93


@pytest.mark.parametrize("learner", IN_THE_DAEMON)
def test_the_limits_stand_until_flows_have_ended(learner):
    steps = steps_of(cases.scenario(50, [1, 1], 1e9, [9, 1]), learner, 3000)
    assert {step.policy.limits for step in steps} == {(50, 50)}
    assert "until more flows have ended" in steps[-1].reason


@pytest.mark.parametrize("learner", IN_THE_DAEMON)
def test_a_large_pool_learns_too(learner):
    case = cases.scenario(2000, [1500, 1500], 1, [10, 1])
    assert cases.share_all(case.model) < 0.8
    assert share(case, learner, 500_000) > 0.97


def test_the_window_learner_rejects_nothing_under_light_load():
    result = play(cases.slides(capacity=60), "iga-window", 50_000, 0)
    assert result.admitted == result.arrivals


def test_a_window_ends_so_many_decisions_after_its_own():
    assert iga_window.following_sums(np.array([1, 2, 4, 8, 16]), 2).tolist() == [6, 12, 24]


def test_the_soft_stairways_gradient_is_exact_under_the_true_law():
    case = with_classes(cases.ucrl_ac(0.3), {"max_limit": 12}, {"min_limit": 2})
    model, limits, softness = case.model, np.array([10.3, 6.1]), 1.5

    def solve(limits):
        table = soft_stairway.admit_probabilities(case.pool, limits, softness, np.arange(20))
        return model.evaluate_randomised(table.T)

    visits = np.rint(solve(limits).probabilities * 1e6).astype(int)
    episode = Episode(None, np.arange(21).repeat(visits), None, 1, model, np.full(2, 1 / 0.3))
    changes = [
        solve(limits + nudge).reward_rate - solve(limits - nudge).reward_rate
        for nudge in 1e-5 * np.eye(2)
    ]
    per_arrival = np.array(changes) / 2e-5 / model.arrival_rates.sum()
    assert soft_stairway.gradient(episode, limits, softness) == pytest.approx(per_arrival, rel=2e-3)


@pytest.mark.parametrize("learner", ["q-learning", "reinforce", "actor-critic"])
def test_a_table_has_no_say_outside_the_bounds(learner):
    case = with_classes(cases.scenario(8, [6, 6], 1, [20, 1]), {}, {"min_limit": 5, "max_limit": 6})
    chances = play(case, learner, 5000, 0).policy.admit_probabilities[1]
    assert chances[:5].tolist() == [1] * 5
    assert chances[6:].tolist() == [0] * 2


def test_a_pool_too_large_for_a_table_is_refused():
    with pytest.raises(LimitExceeded, match="over the limit of 250,000"):
        play(cases.slides(capacity=100_000), "q-learning", 10, 0)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("learner", GOALS)
@pytest.mark.parametrize(
    "case",
    [
        cases.scenario(1, [3], 1, [1]),
        cases.scenario(5, [9, 9], 1, [0, 0]),
        cases.scenario(5, [9, 0], 1, [-1, 1e15]),
        cases.scenario(5, [1e9, 1e9], 1e-5, [0, 0], [9, 1]),
        cases.scenario(5, [1, 1], 1e-5, [2, 1], servers=9),
    ],
    ids=["one slot", "no rewards", "a loss and an absent class", "tied times", "always empty"],
)
def test_a_degenerate_pool_keeps_its_limits_in_range(learner, case):
    for adoption in play(case, learner, 2000, 0).history:
        assert all(0 <= round(limit) <= case.pool.capacity for limit in adoption.policy.limits)
