"""IGA against Q-learning, REINFORCE and actor-critic, on the slides' case."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from admsim.papers.baselines.tabular import METHODS
from admsim.papers.experiments import cases
from admsim.papers.experiments.report import (
    Effort,
    PaperClaim,
    Report,
    figure,
    first_good,
    first_lasting,
    line,
    median,
    share_panel,
)
from admsim.papers.experiments.runs import LearningCurve, greedy, play, progress

_OURS = ("iga", "iga-model", "iga-window", "sage")


class _Entry(NamedTuple):
    """One setting of a learner, and its median arrivals to 98%."""

    arrivals: float
    setting: str
    runs: list[LearningCurve]


def run(effort: Effort) -> Report:
    arrivals = effort.pick(30_000, 3000)
    first, lasting = {}, {}
    for name in effort.track([*_OURS, *METHODS]):
        settings = _settings(name, arrivals, effort)
        first[name], lasting[name] = (
            min(
                _Entry(median([measure(*run) for run in runs]), setting, runs)
                for setting, runs in settings.items()
            )
            for measure in (first_good, first_lasting)
        )
    x = np.geomspace(5, arrivals, 80).round()
    lines = [line(name, x, [run.at(x) for run in each.runs]) for name, each in lasting.items()]
    return Report(
        "The slides' classes on 10 slots, μ = 0.05: arrivals until the policy earns 98% of the "
        f"optimum, first and for good, as medians of {len(effort.seeds)} seeds of {arrivals:,} "
        "arrivals. Each baseline gets the best of its grid for each column, judged on these very "
        "seeds, and is valued with its exploration or without (greedy), whichever suits it.",
        ["learner", "first", "setting", "for good", "setting"],
        [[name, *first[name][:2], *lasting[name][:2]] for name in first],
        [share_panel("10 slots, μ = 0.05", "arrivals", lines, 0.6, log_x=True)],
        [
            _lead(
                "IGA on windows is at 98% for good before Q-learning",
                lasting,
                "iga-window",
                ["q-learning"],
            ),
            _lead(
                "IGA on windows is at 98% for good before REINFORCE",
                lasting,
                "iga-window",
                ["reinforce"],
            ),
            _lead("`iga` first reaches 98% in a tenth of the arrivals", first, "iga", METHODS, 10),
            _lead(
                "`iga` is there for good in a tenth of the arrivals", lasting, "iga", METHODS, 10
            ),
        ],
    )


def _settings(name: str, arrivals: int, effort: Effort) -> dict[str, list[LearningCurve]]:
    case = cases.slides()
    if name not in METHODS:
        histories = [play(case, name, arrivals, seed).history for seed in effort.seeds]
        return {"default": [progress(case, history) for history in histories]}
    settings = {}
    for tuning in effort.pick(METHODS[name].grid, [METHODS[name].default]):
        histories = [play(case, name, arrivals, seed, tuning).history for seed in effort.seeds]
        settings[f"{tuning}"] = [progress(case, history) for history in histories]
        settings[f"{tuning}, greedy"] = [progress(case, greedy(history)) for history in histories]
    return settings


def _lead(
    statement: str, entries: dict[str, _Entry], name: str, rivals: Iterable[str], factor: int = 1
) -> PaperClaim:
    rival = min(rivals, key=lambda each: entries[each].arrivals)
    ours, theirs = entries[name].arrivals, entries[rival].arrivals
    evidence = f"{figure(ours)} arrivals, against {figure(theirs)} for {rival}"
    return PaperClaim(statement, ours < np.inf and factor * ours <= theirs, evidence)
