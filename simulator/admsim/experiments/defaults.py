"""Each learner's default settings, on small pools drawn at random."""

from itertools import islice

import numpy as np

from admctl.jit import Array
from admsim.experiments import cases
from admsim.experiments.report import Claim, Effort, Panel, Report, line, median, percent
from admsim.experiments.runs import play, progress

_GOALS = {
    "sage": 0.97,
    "iga-window": 0.93,
    "q-learning": 0.93,
    "reinforce": 0.93,
    "actor-critic": 0.8,
}
_SEED = 2  # the defaults were chosen on the cases of seed 1


def run(effort: Effort) -> Report:
    each_kind, looks = effort.pick(15, 1), effort.pick([100_000, 1_000_000], [5000, 20_000])
    pools = [
        case for kind in cases.KINDS for case in islice(cases.random_cases(kind, _SEED), each_kind)
    ]
    shares = {
        name: np.array(
            [
                progress(case, play(case, name, looks[-1], seed).history).at(np.array(looks))
                for seed, case in enumerate(pools)
            ]
        )
        for name in effort.track(list(_GOALS))
    }
    share_all = np.array([cases.share_all(case.model) for case in pools])
    return Report(
        f"{len(pools)} pools on which no control earns under 80% (median {percent(median(share_all))}), "
        "a third each with rewards per flow, rewards per second, and a queue with a holding cost. "
        "They have 2 to 5 classes, 3 to 30 slots, a load of 0.8 to 4, holds of 0.01 to 10,000 s and "
        "rewards of 0.001 to a million. One run each; the policy in force is valued exactly.",
        ["learner", "arrivals", "median", "worst", "goal", "cases under it"],
        [
            _row(name, arrivals, found[:, look])
            for name, found in shares.items()
            for look, arrivals in enumerate(looks)
        ],
        [
            _panel(arrivals, {name: found[:, look] for name, found in shares.items()})
            for look, arrivals in enumerate(looks)
        ],
        [
            Claim(
                f"`{name}` earns {goal:.0%} on every case after {looks[-1]:,} arrivals",
                bool(shares[name][:, -1].min() >= goal),
                f"at worst {percent(shares[name][:, -1].min())}",
            )
            for name, goal in _GOALS.items()
        ],
    )


def _row(name: str, arrivals: int, shares: Array) -> list[str | float]:
    goal = _GOALS[name]
    return [
        name,
        arrivals,
        percent(median(shares)),
        percent(shares.min()),
        f"{goal:.0%}",
        int((shares < goal).sum()),
    ]


def _panel(arrivals: int, shares: dict[str, Array]) -> Panel:
    lines = [
        line(name, np.arange(len(found)) + 1, [np.sort(found)]) for name, found in shares.items()
    ]
    return Panel(
        f"After {arrivals:,} arrivals",
        "cases, worst first",
        "share of the optimum",
        lines,
        y_range=(0.8, 1.005),
    )
