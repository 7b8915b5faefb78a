"""One learner's progress on a pool, valued exactly at every change of policy."""

from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from admctl.core.jit import Array
from admsim.gateway.policy import Adoption, ChanceTable, birth_death, reward_rates
from admsim.gateway.result import Result
from admsim.papers.baselines.table import Tuning
from admsim.papers.baselines.tabular import tuned_agent
from admsim.papers.baselines.thresholds import Ascent, Variant, admit_probabilities
from admsim.papers.experiments.cases import best_rate
from admsim.run import simulate
from admsim.scenario import Scenario


class LearningCurve(NamedTuple):
    arrivals: Array  # at each change of policy
    shares: Array  # of the optimum

    def at(self, arrivals: Array) -> Array:
        return self.shares[np.searchsorted(self.arrivals, arrivals, side="right") - 1]


def play(
    case: Scenario, learner: str, arrivals: int, seed: int, tuning: Tuning | None = None
) -> Result:
    agent = tuned_agent(learner, case.pool, seed, tuning) if tuning else None
    pool = replace(case.pool, learner=learner)
    return simulate(pool, case.chunks(arrivals, seed), seed, learner=agent)


def progress(case: Scenario, history: list[Adoption]) -> LearningCurve:
    shares = reward_rates(case.model, history) / best_rate(case.model)
    return LearningCurve(np.array([adoption.arrivals for adoption in history]), shares)


def greedy(history: list[Adoption]) -> list[Adoption]:
    """A tabular learner's policies with exploration taken out: each state's likelier action."""
    return [
        each._replace(
            policy=replace(table, admit_probabilities=1.0 * (table.admit_probabilities >= 0.5))
        )
        for each in history
        if isinstance(table := each.policy, ChanceTable)
    ]


def ascent_shares(
    case: Scenario, variant: Variant, episode_length: int, iterations: int, seed: int
) -> Array:
    """The share of the optimum that the slides' ascent has at the start and after each episode."""
    ascent = Ascent(case.pool, variant, episode_length, seed)
    simulate(case.pool, case.chunks(iterations * episode_length, seed), learner=ascent.agent)
    return theta_shares(case, ascent.thetas)


def theta_shares(case: Scenario, thetas: list[Array]) -> Array:
    policies = (admit_probabilities(theta, len(case.pool.classes)) for theta in thetas)
    rates = [birth_death(case.model).evaluate_randomised(policy).reward_rate for policy in policies]
    return np.array(rates) / best_rate(case.model)
