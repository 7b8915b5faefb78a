import itertools
import re
from pathlib import Path

import numpy as np
import pytest

from admctl.learning.papers import sage
from admsim.papers.dispatch import actor_critic, exact
from admsim.papers.dispatch.system import Dispatcher, admission, balancing, chances_of
from admsim.papers.experiments.sage_races import sage_thetas


def after(count, thetas):
    return next(itertools.islice(thetas, count - 1, None))


@pytest.mark.parametrize(
    ("arrival_rate", "k", "best"),
    [
        (0.7, 0, 2.18266),
        (0.7, 1, 2.56604),
        (0.7, 3, 2.795105),
        (1.4, 0, 1.09133),
        (1.4, 1, 1.70569),
        (1.4, 3, 1.880734),
    ],
)
def test_the_best_admission_policies_have_their_known_values(arrival_rate, k, best):
    assert exact.best_value(admission(arrival_rate, k)) == pytest.approx(best, abs=1e-5)


def test_a_policy_that_overloads_the_queue_is_worth_minus_infinity():
    assert exact.value(admission(1.4, 0), np.array([2.0])) == -np.inf


def test_the_true_law_gives_buzens_value_and_the_exact_gradient():
    example, theta = balancing(4, 2, 0.7, 0.1), np.array([0.3, -0.2, 0.5, 0.1])
    chances = chances_of(example, theta)[0]
    states = np.array([s for s in itertools.product(range(11), repeat=4) if sum(s) <= 10])
    law = np.prod((example.arrival_rate * chances / example.service_rates) ** states, axis=1)
    jobs = states.sum(axis=1)
    rewards = (jobs < 10) - 0.1 * jobs / example.arrival_rate
    scores = np.eye(4) - chances
    batch = sage.Batch(
        states.repeat(4, axis=0),
        rewards.repeat(4),
        np.tile(scores, (len(states), 1)),
        np.outer(law, chances).ravel(),
    )

    assert exact.value(example, theta) == pytest.approx(law @ rewards / law.sum())
    assert sage.gradient(batch, scores) == pytest.approx(
        exact.finite_differences(example, theta), abs=1e-8
    )


@pytest.mark.parametrize(
    "example", [admission(0.7, 0), admission(1.4, 2), balancing(4, 2, 0.7, 0.1)]
)
def test_the_simulated_estimate_agrees_with_finite_differences(example):
    theta = np.linspace(0.2, -0.8, example.parameters)
    system, true = Dispatcher(example, seed=0), exact.finite_differences(example, theta)

    estimate = sage.gradient(system.run(theta, 1_000_000), system.log_load_jacobian(theta))

    assert np.linalg.norm(estimate - true) < 0.05 * np.linalg.norm(true)


@pytest.mark.parametrize(
    "example",
    [
        *(admission(rate, k) for rate in (0.7, 1.4) for k in (0, 1)),
        balancing(4, 2, 0.7, 0),
        balancing(4, 4, 0.7, 0.1),
    ],
)
def test_sage_reaches_the_best_of_its_policy_class(example):
    theta = after(500, sage_thetas(example, seed=0))
    assert exact.value(example, theta) >= 0.98 * exact.best_value(example)


@pytest.mark.parametrize("example", [admission(0.7, 1), balancing(4, 2, 0.7, 0)])
def test_actor_critic_is_a_real_rival(example):
    thetas = actor_critic.train(example, actor_critic.Steps(0.003, 0.03), 300_000, seed=0)
    assert exact.value(example, next(thetas)) >= 0.98 * exact.best_value(example)


def test_the_schedule_clips_the_gradient_and_shrinks_the_step():
    class Steep:
        def run(self, theta, decisions):
            return sage.Batch(np.zeros((1, 1)), np.array([100.0]), np.ones((1, 1)))

        def log_load_jacobian(self, theta):
            return np.zeros((1, 1))

    thetas = sage.ascend(Steep(), [0], sage.Schedule(1, 0.5, longest_gradient=2, halving_batches=1))
    assert [next(thetas)[0], next(thetas)[0]] == [1.0, 1.5]


def test_the_documented_model_finds_its_exact_answer():
    page = (Path(__file__).parents[2] / "docs" / "papers.md").read_text()
    names = {}

    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], names)

    assert names["sigmoid"](names["theta"][0]) == pytest.approx(3 / 16, abs=0.03)
