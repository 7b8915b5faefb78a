"""Each learner's default settings, on small pools drawn at random."""

from itertools import islice

import numpy as np

from admctl.core.jit import Array
from admctl.core.wording import percent
from admsim.papers.experiments import cases
from admsim.papers.experiments.report import (
    Effort,
    Panel,
    PaperClaim,
    Report,
    line,
    median,
)
from admsim.papers.experiments.runs import play, progress
from admsim.scenario import Scenario

GOALS = {
    "sage": 0.97,
    "iga-window": 0.93,
    "q-learning": 0.93,
    "reinforce": 0.93,
    "actor-critic": 0.8,
}

_SEED = 3  # the defaults were chosen on the cases of seeds 1 and 2


def run(effort: Effort) -> Report:
    count, looks = effort.pick(20, 1), effort.pick([100_000, 1_000_000], [5000, 20_000])
    pools = [
        case for kind in cases.KINDS for case in islice(cases.random_cases(kind, _SEED), count)
    ]
    shares = {name: _shares(name, pools, looks) for name in effort.track(list(GOALS))}
    share_all = median([cases.share_all(case.model) for case in pools])
    return Report(
        f"{len(pools)} pools on which no control earns under 80% (median {percent(share_all)}): "
        "a third each with rewards per flow, rewards per second, and a queue with a holding cost. "
        "They have 2 to 5 classes, 3 to 30 slots, a load of 0.8 to 4, holds of 0.01 to 10,000 s "
        "and rewards of 0.001 to a million. One run each; the policy in force is valued exactly.",
        ["learner", "arrivals", "goal", "median", "worst", "cases under the goal"],
        [_row(name, look, shares[name][look]) for name in GOALS for look in looks],
        [_panel(look, {name: shares[name][look] for name in GOALS}) for look in looks],
        [_claim(name, looks[-1], shares[name][looks[-1]]) for name in GOALS],
    )


def _shares(learner: str, pools: list[Scenario], looks: list[int]) -> dict[int, Array]:
    """After each number of arrivals, every pool's share of its optimum."""
    by_pool = [
        progress(case, play(case, learner, looks[-1], seed).history).at(np.array(looks))
        for seed, case in enumerate(pools)
    ]
    return dict(zip(looks, np.transpose(by_pool), strict=True))


def _row(name: str, arrivals: int, shares: Array) -> list[str | float]:
    by_kind = (shares < GOALS[name]).reshape(len(cases.KINDS), -1).sum(axis=1)
    under = [f"{count} {kind}" for kind, count in zip(cases.KINDS, by_kind, strict=True) if count]
    spread = map(percent, (median(shares), shares.min()))
    return [name, arrivals, f"{GOALS[name]:.0%}", *spread, ", ".join(under) or "none"]


def _panel(arrivals: int, shares: dict[str, Array]) -> Panel:
    lines = [line(name, np.arange(len(each)) + 1, [np.sort(each)]) for name, each in shares.items()]
    labels = "cases, worst first", "share of the optimum"
    return Panel(f"After {arrivals:,} arrivals", *labels, lines, y_range=(0.8, 1.005))


def _claim(name: str, arrivals: int, shares: Array) -> PaperClaim:
    met = int((shares >= GOALS[name]).sum())
    statement = f"`{name}` earns {GOALS[name]:.0%} on every case after {arrivals:,} arrivals"
    return PaperClaim(statement, met == len(shares), f"on {met} of {len(shares)}")
