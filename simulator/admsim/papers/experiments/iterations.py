"""Iterations of the slides' IGA, by estimator, episode length, service rate and size."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from admctl.core.jit import Array
from admctl.core.wording import percent
from admsim.gateway.policy import birth_death
from admsim.papers.baselines.thresholds import Variant, exact_ascent, naive
from admsim.papers.experiments import cases
from admsim.papers.experiments.report import (
    Effort,
    Line,
    Panel,
    PaperClaim,
    Report,
    figure,
    first_good,
    line,
    median,
    share_panel,
)
from admsim.papers.experiments.runs import ascent_shares, play, progress, theta_shares
from admsim.scenario import Scenario

_LAST = 40
_ITERATIONS = np.arange(_LAST + 1)
_TO_GOOD = "iterations to 98%"
_SMART = Variant()
_VARIANTS = {
    "smart windows, whole steps": {"": _SMART},
    "naive windows, whole steps": {
        f"flips {flips}": Variant(naive, flips) for flips in (0.05, 0.1, 0.2, 0.35, 0.5)
    },
    "smart windows, fractional steps": {
        f"step {step}": Variant(step=step) for step in (0.1, 0.3, 1, 3, 10, 30)
    },
}


class _Runs(NamedTuple):
    shares: Array  # of the optimum: a row a seed, a column an iteration

    @property
    def needed(self) -> list[float]:
        return [first_good(np.arange(len(run)), run) for run in self.shares]

    @property
    def settled(self) -> float:
        """Noise can carry a run past 98% for a moment. This is where it stays."""
        return float(self.shares[:, self.shares.shape[1] // 2 :].mean())

    @property
    def cells(self) -> list[str | float]:
        return [median(self.needed), percent(self.settled)]


def estimators(effort: Effort) -> Report:
    case, best = cases.slides(), {}
    for name, settings in effort.track(list(_VARIANTS.items())):
        tried = [(label, _run(case, 1000, effort, each)) for label, each in settings.items()]
        best[name] = max(tried, key=lambda found: found[1].shares.mean())
    smart_runs, naive_runs, fractional_runs = (runs for _, runs in best.values())
    exact = theta_shares(case, exact_ascent(birth_death(case.model)))
    lines = [line(name, _ITERATIONS, runs.shares) for name, (_, runs) in best.items()]
    lines.append(line("exact signs", _ITERATIONS, [exact.take(_ITERATIONS, mode="clip")]))
    stopped = f"{percent(exact[-1])} after {len(exact) - 1} iterations"
    return Report(
        f"The slides' classes on 10 slots, μ = 0.05: {_LAST} episodes of 1,000 arrivals, "
        f"{len(effort.seeds)} seeds. Each rival gets the setting that earns most over the run, and "
        "the naive estimator is not charged for the decisions it flips.",
        ["variant", "best setting", _TO_GOOD, "mean share in the second half"],
        [[name, label, *runs.cells] for name, (label, runs) in best.items()],
        [share_panel("10 slots, μ = 0.05", "iterations", lines, 0.85)],
        [
            PaperClaim(
                "With exact signs, IGA stops at the optimum", exact[-1].item() > 1 - 1e-9, stopped
            ),
            _better("The smart estimator beats the naive one", smart_runs, naive_runs),
            _better("Whole steps beat plain gradient ascent", smart_runs, fractional_runs),
        ],
    )


def episode_length(effort: Effort) -> Report:
    lengths = effort.pick([60, 125, 250, 500, 1000, 2000, 4000], [125, 1000])
    pools = {"μ = 0.05, 10 slots": cases.slides(), "μ = 0.25, 5 slots": cases.slides(5, 0.25)}
    sweeps = {
        name: [_run(case, length, effort) for length in lengths]
        for name, case in effort.track(list(pools.items()))
    }
    claims = [
        _better(f"Longer episodes need fewer iterations ({name})", runs[-1], runs[0])
        for name, runs in sweeps.items()
    ]
    return _sweep_report("episode length", lengths, sweeps, claims, effort)


def service_rate(effort: Effort) -> Report:
    rates = effort.pick([0.025, 0.05, 0.075, 0.1, 0.15, 0.25], [0.05, 0.25])
    sweeps = {
        f"episodes of {length:,}": [_run(cases.slides(10, rate), length, effort) for rate in rates]
        for length in effort.track([1000, 2000])
    }
    claims = []
    for name, runs in sweeps.items():
        needed = [median(each.needed) for each in runs]
        statement = f"IGA reaches 98% at every service rate, on 10 slots ({name})"
        evidence = f"{figure(min(needed))} to {figure(max(needed))} iterations"
        claims.append(PaperClaim(statement, max(needed) < np.inf, evidence))
    return _sweep_report("service rate μ", rates, sweeps, claims, effort)


def slots(effort: Effort) -> Report:
    sizes = effort.pick([5, 10, 20, 40, 80, 160], [5, 10])
    pools = [cases.slides(size, arrival_rate=size / 10) for size in sizes]
    exact = line(
        "exact signs", sizes, [[len(exact_ascent(birth_death(case.model))) - 1 for case in pools]]
    )
    runs = [_run(case, 100 * case.pool.capacity, effort, last=3 * _LAST) for case in pools]
    windows = _needed("smart windows", sizes, runs)
    learners = [
        line(
            name, sizes, [[_arrivals(case, name, seed) for case in pools] for seed in effort.seeds]
        )
        for name in effort.track(["iga", "iga-window", "q-learning"])
    ]
    lines = [exact, windows, *learners]
    return Report(
        "The slides' classes, offering 2 erlangs a slot. First, iterations of the slides' IGA: to "
        "the optimum with exact signs, and to 98% with episodes of 100 arrivals a slot. Then "
        "arrivals until a learner first earns 98% with its defaults, giving up at 5,000 a slot. "
        f"Medians of {len(effort.seeds)} seeds.",
        ["slots", *(each.label for each in lines)],
        [list(row) for row in zip(sizes, *(each.y for each in lines), strict=True)],
        [
            Panel("The slides' IGA", "slots", "iterations", [exact, windows], log_x=True),
            Panel("The learners", "slots", "arrivals to 98%", learners, log_x=True, log_y=True),
        ],
        [_polynomial(sizes, np.multiply(windows.y, sizes))],
    )


def _run(
    case: Scenario,
    episode_length: int,
    effort: Effort,
    variant: Variant = _SMART,
    last: int = _LAST,
) -> _Runs:
    runs = [ascent_shares(case, variant, episode_length, last, seed) for seed in effort.seeds]
    return _Runs(np.array(runs))


def _needed(label: str, x: Sequence[float], runs: list[_Runs]) -> Line:
    return line(label, x, np.transpose([each.needed for each in runs]))


def _arrivals(case: Scenario, learner: str, seed: int) -> float:
    """Until 98%. Most runs are settled early, so short ones come first."""
    for per_slot in (100, 1000, 5000):
        history = play(case, learner, per_slot * case.pool.capacity, seed).history
        needed = first_good(*progress(case, history))
        if needed < np.inf:
            break
    return needed


def _sweep_report(
    x_label: str,
    x: Sequence[float],
    sweeps: dict[str, list[_Runs]],
    claims: list[PaperClaim],
    effort: Effort,
) -> Report:
    lines = [_needed(name, x, runs) for name, runs in sweeps.items()]
    return Report(
        f"Iterations until the slides' IGA first earns 98% of the optimum (median of "
        f"{len(effort.seeds)} seeds), and its mean share over the second half of {_LAST}.",
        [x_label, *(column for name in sweeps for column in (name, "share"))],
        [
            [point, *(cell for runs in sweeps.values() for cell in runs[index].cells)]
            for index, point in enumerate(x)
        ],
        [Panel(each.label, x_label, _TO_GOOD, [each], log_x=True) for each in lines],
        claims,
    )


def _better(statement: str, ours: _Runs, theirs: _Runs) -> PaperClaim:
    fewer, more = median(ours.needed), median(theirs.needed)
    evidence = (
        f"iterations {figure(fewer)} against {figure(more)}; "
        f"later share {percent(ours.settled)} against {percent(theirs.settled)}"
    )
    return PaperClaim(statement, fewer < more and ours.settled > theirs.settled, evidence)


def _polynomial(sizes: list[int], arrivals: Array) -> PaperClaim:
    statement = "IGA's cost is polynomial in the slots: at most their 4th power, for 4 classes"
    if not np.isfinite(arrivals).all():
        return PaperClaim(statement, False, "it did not reach 98% at every size")
    power = float(np.polyfit(np.log(sizes), np.log(arrivals), 1)[0])
    return PaperClaim(statement, power <= 4, f"its arrivals grow as the power {power:.1f}")
