"""Regret on the queue of the UCRL-AC paper."""

from itertools import product

import numpy as np

from admctl.core.jit import Array
from admctl.events import MICROSECONDS
from admsim.gateway.policy import reward_rates
from admsim.papers.experiments import cases
from admsim.papers.experiments.report import Effort, Panel, PaperClaim, Report, figure, line
from admsim.papers.experiments.runs import play
from admsim.scenario import Scenario

_LEARNERS = ("iga", "iga-model", "iga-window", "sage", "q-learning", "reinforce", "actor-critic")
_SERVICE_RATES = (0.3, 0.4)
_MOST_REGRET = 300


def run(effort: Effort) -> Report:
    times = np.geomspace(10, effort.pick(100_000, 2000), 50)
    runs = {
        (name, rate): np.array(
            [regrets(cases.ucrl_ac(rate), name, times, seed) for seed in effort.seeds]
        )
        for name, rate in effort.track(list(product(_LEARNERS, _SERVICE_RATES)))
    }
    means = {key: float(found[:, -1].mean()) for key, found in runs.items()}
    return Report(
        f"Regret at time {times[-1]:,.0f}, as the mean of {len(effort.seeds)} seeds, with every "
        "learner at its defaults. The plot has medians.",
        ["learner", *(f"μ = {rate}" for rate in _SERVICE_RATES)],
        [[name, *(means[name, rate] for rate in _SERVICE_RATES)] for name in _LEARNERS],
        [
            Panel(
                f"μ = {rate}",
                "time",
                "regret",
                [line(name, times, runs[name, rate]) for name in _LEARNERS],
                log_x=True,
                log_y=True,
                y_range=(1, 1e6),
                target=_MOST_REGRET,
            )
            for rate in _SERVICE_RATES
        ],
        [
            PaperClaim(
                f"The regret of `iga` is at most {_MOST_REGRET} with μ = {rate}",
                means["iga", rate] <= _MOST_REGRET,
                figure(means["iga", rate]),
            )
            for rate in _SERVICE_RATES
        ],
    )


def regrets(case: Scenario, learner: str, times: Array, seed: int) -> Array:
    """The optimum's reward rate less that of the policy in force, integrated up to each time."""
    expected = times[-1] * sum(case.arrival_rates)
    history = play(case, learner, round(expected + 6 * np.sqrt(expected)), seed).history
    shortfalls = cases.best_rate(case.model) - reward_rates(case.model, history)
    changes = np.minimum([*(each.time_us / MICROSECONDS for each in history), np.inf], times[-1])
    return np.interp(times, changes, np.cumsum([0, *(shortfalls * np.diff(changes))]))
