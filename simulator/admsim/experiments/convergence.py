"""IGA against Q-learning, REINFORCE and actor-critic, on the slides' case."""

from typing import NamedTuple

import numpy as np

from admsim.baselines.tabular import METHODS
from admsim.experiments import cases
from admsim.experiments.report import (
    GOOD_ENOUGH,
    Claim,
    Effort,
    Panel,
    Report,
    figure,
    first_good,
    good_for_good,
    line,
    median,
)
from admsim.experiments.runs import Progress, greedy, play, progress

_OURS = ("iga", "iga-model", "iga-window", "sage")
_LEAD = 10


class _Entry(NamedTuple):
    setting: str
    runs: list[Progress]

    @property
    def first(self) -> float:
        return median([first_good(*run) for run in self.runs])

    @property
    def for_good(self) -> float:
        return median([good_for_good(*run) for run in self.runs])


def run(effort: Effort) -> Report:
    arrivals = effort.pick(30_000, 3000)
    entries = {name: _entries(name, arrivals, effort) for name in effort.track([*_OURS, *METHODS])}
    first = {name: min(found, key=lambda each: each.first) for name, found in entries.items()}
    lasting = {name: min(found, key=lambda each: each.for_good) for name, found in entries.items()}
    x = np.geomspace(5, arrivals, 80).round()
    lines = [line(name, x, [run.at(x) for run in each.runs]) for name, each in lasting.items()]
    to_first = {name: each.first for name, each in first.items()}
    to_last = {name: each.for_good for name, each in lasting.items()}
    return Report(
        f"The slides' classes on 10 slots, μ = 0.05: arrivals until the policy earns 98% of the "
        f"optimum, first and for good, as medians of {len(effort.seeds)} seeds of {arrivals:,} "
        "arrivals. Each baseline gets the best of its grid for each column, judged on these very "
        "seeds, and is valued with or without its exploration, whichever suits it.",
        ["learner", "first", "setting", "for good", "setting"],
        [
            [name, to_first[name], first[name].setting, to_last[name], lasting[name].setting]
            for name in entries
        ],
        [
            Panel(
                "10 slots, μ = 0.05",
                "arrivals",
                "share of the optimum",
                lines,
                log_x=True,
                y_range=(0.6, 1.01),
                target=GOOD_ENOUGH,
            )
        ],
        [
            _lead(
                "IGA on window estimates reaches 98% sooner than Q-learning",
                "iga-window",
                ["q-learning"],
                to_first,
                1,
            ),
            _lead(
                "IGA on window estimates reaches 98% sooner than REINFORCE",
                "iga-window",
                ["reinforce"],
                to_first,
                1,
            ),
            _lead(
                "`iga` first reaches 98% in a tenth of the best baseline's arrivals",
                "iga",
                list(METHODS),
                to_first,
                _LEAD,
            ),
            _lead(
                "`iga` is there for good in a tenth of the best baseline's arrivals",
                "iga",
                list(METHODS),
                to_last,
                _LEAD,
            ),
        ],
    )


def _entries(name: str, arrivals: int, effort: Effort) -> list[_Entry]:
    case = cases.slides()
    if name not in METHODS:
        histories = [play(case, name, arrivals, seed).history for seed in effort.seeds]
        return [_Entry("default", [progress(case, history) for history in histories])]
    entries = []
    for tuning in effort.pick(METHODS[name].grid, [METHODS[name].default]):
        histories = [play(case, name, arrivals, seed, tuning).history for seed in effort.seeds]
        entries += [
            _Entry(f"{tuning}", [progress(case, history) for history in histories]),
            _Entry(f"{tuning}, greedy", [progress(case, greedy(history)) for history in histories]),
        ]
    return entries


def _lead(
    statement: str, name: str, rivals: list[str], arrivals: dict[str, float], factor: int
) -> Claim:
    rival = min(rivals, key=arrivals.__getitem__)
    evidence = f"{figure(arrivals[name])} arrivals, against {figure(arrivals[rival])} for {rival}"
    return Claim(
        statement, arrivals[name] < np.inf and factor * arrivals[name] <= arrivals[rival], evidence
    )
