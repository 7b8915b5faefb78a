"""How many iterations the slides' IGA needs: by estimator, episode length, service rate and size."""

import numpy as np

from admctl.jit import Array
from admsim.baselines.thresholds import Variant, admit_probabilities, integer_step, naive
from admsim.experiments import cases
from admsim.experiments.report import (
    GOOD_ENOUGH,
    Claim,
    Effort,
    Line,
    Panel,
    Report,
    figure,
    first_good,
    line,
    median,
    percent,
)
from admsim.experiments.runs import ascent_shares, play, progress, theta_shares
from admsim.scenario import Scenario

_ITERATIONS = 40
_TO_GOOD = "iterations to 98%"
_SMART = Variant()
_VARIANTS = {
    "smart windows, whole steps": {"": _SMART},
    "naive windows, whole steps": {
        f"flips {flips}": Variant(naive, flips) for flips in (0.05, 0.1, 0.2, 0.35, 0.5)
    },
    "smart windows, fractional steps": {
        f"step {step}": Variant(step=step) for step in (0.3, 1, 3, 10, 30, 100)
    },
}


def estimators(effort: Effort) -> Report:
    case, x = cases.slides(), np.arange(_ITERATIONS + 1)
    rows: list[list[str | float]] = []
    lines, needed, late = [], [], []
    for name, settings in effort.track(list(_VARIANTS.items())):
        tried = {setting: _shares(case, each, 1000, effort) for setting, each in settings.items()}
        best = max(tried, key=lambda setting: tried[setting].mean())
        lines.append(line(name, x, tried[best]))
        needed.append(median([first_good(x, shares) for shares in tried[best]]))
        late.append(tried[best][:, _ITERATIONS // 2 :].mean())
        rows.append([name, best, needed[-1], percent(late[-1])])
    exact = theta_shares(case, _exact_ascent(case))
    lines.append(line("exact signs, whole steps", x, [exact[np.minimum(x, len(exact) - 1)]]))
    return Report(
        f"The slides' classes on 10 slots, μ = 0.05: {_ITERATIONS} episodes of 1,000 arrivals, "
        f"{len(effort.seeds)} seeds. Each rival gets the setting that earns most over the run.",
        ["variant", "best setting", _TO_GOOD, "mean over the second half"],
        rows,
        [
            Panel(
                "10 slots, μ = 0.05",
                "iterations",
                "share of the optimum",
                lines,
                y_range=(0.85, 1.005),
                target=GOOD_ENOUGH,
            )
        ],
        [
            Claim(
                "With exact signs, IGA stops at the optimum",
                bool(np.isclose(exact[-1], 1)),
                f"{percent(exact[-1])} after {len(exact) - 1} iterations",
            ),
            _fewer("The smart estimator beats the naive one", needed[0], needed[1]),
            _fewer("Whole steps beat plain gradient ascent", needed[0], needed[2]),
        ],
    )


def episode_length(effort: Effort) -> Report:
    lengths = effort.pick([60, 125, 250, 500, 1000, 2000, 4000], [125, 1000])
    pools = {"μ = 0.05, 10 slots": cases.slides(), "μ = 0.25, 5 slots": cases.slides(5, 0.25)}
    lines = [
        _needed(name, lengths, [(case, length) for length in lengths], effort)
        for name, case in effort.track(list(pools.items()))
    ]
    claims = [
        _fewer(f"Longer episodes need fewer iterations ({each.label})", each.y[-1], each.y[0])
        for each in lines
    ]
    return _sweep("episode length", lines, claims, effort)


def service_rate(effort: Effort) -> Report:
    rates = effort.pick([0.025, 0.05, 0.075, 0.1, 0.15, 0.25], [0.05, 0.25])
    lines = [
        _needed(
            f"episodes of {length:,}",
            rates,
            [(cases.slides(10, rate), length) for rate in rates],
            effort,
        )
        for length in effort.track([1000, 2000])
    ]
    claims = [
        Claim(
            f"IGA reaches 98% at every service rate on 10 slots ({each.label})",
            max(each.y) < np.inf,
            f"{figure(min(each.y))} to {figure(max(each.y))} iterations",
        )
        for each in lines
    ]
    return _sweep("service rate μ", lines, claims, effort)


def slots(effort: Effort) -> Report:
    sizes = effort.pick([5, 10, 20, 40, 80, 160], [5, 10])
    pools = [cases.slides(size, arrival_rate=size / 10) for size in sizes]
    exact = line(
        "exact signs, to the optimum", sizes, [[len(_exact_ascent(case)) - 1 for case in pools]]
    )
    windows = _needed(
        "smart windows, to 98%", sizes, [(case, 100 * case.pool.capacity) for case in pools], effort
    )
    learners = [
        line(
            name,
            sizes,
            [[_arrivals_needed(case, name, seed) for case in pools] for seed in effort.seeds],
        )
        for name in effort.track(["iga", "iga-window", "q-learning"])
    ]
    lines = [exact, windows, *learners]
    power = np.polyfit(np.log(sizes), np.log(np.multiply(windows.y, sizes)), 1)[0]
    return Report(
        "The slides' classes, offering 2 erlangs a slot. The first two columns count iterations, of "
        "100 arrivals a slot for the windows. The others count arrivals until a learner, with its "
        f"defaults, first earns 98%, giving up at 5,000 a slot. Medians of {len(effort.seeds)} seeds.",
        ["slots", *(each.label for each in lines)],
        _rows(lines),
        [
            Panel("The slides' IGA", "slots", "iterations", lines[:2], log_x=True),
            Panel("The learners", "slots", "arrivals to 98%", learners, log_x=True, log_y=True),
        ],
        [
            Claim(
                "IGA's cost is polynomial in the slots: at most their 4th power, for 4 classes",
                bool(power <= 4),
                f"its arrivals grow as the power {power:.1f}",
            )
        ],
    )


def _exact_ascent(case: Scenario) -> list[Array]:
    model, thetas = case.model, [np.ones(case.pool.capacity)]
    while True:
        policy = admit_probabilities(thetas[-1], len(model.rewards))
        differences = model.rewards[:, None] - model.evaluate_randomised(policy).slot_costs
        theta = integer_step(thetas[-1], differences)
        if any(np.array_equal(theta, earlier) for earlier in thetas):
            return thetas
        thetas.append(theta)


def _shares(case: Scenario, variant: Variant, length: int, effort: Effort) -> Array:
    return np.array(
        [ascent_shares(case, variant, length, _ITERATIONS, seed) for seed in effort.seeds]
    )


def _needed(
    label: str, x: list[int] | list[float], points: list[tuple[Scenario, int]], effort: Effort
) -> Line:
    """Iterations to 98% at each point, which is a case and an episode length."""
    iterations = np.arange(_ITERATIONS + 1)
    counts = [
        [first_good(iterations, run) for run in _shares(case, _SMART, length, effort)]
        for case, length in points
    ]
    return line(label, x, np.transpose(counts))


def _arrivals_needed(case: Scenario, learner: str, seed: int) -> float:
    """Most runs are settled early, so a short one comes first."""
    for per_slot in (100, 1000, 5000):
        history = play(case, learner, per_slot * case.pool.capacity, seed).history
        needed = first_good(*progress(case, history))
        if needed < np.inf:
            break
    return needed


def _sweep(x_label: str, lines: list[Line], claims: list[Claim], effort: Effort) -> Report:
    return Report(
        f"Iterations until the slides' IGA, with smart windows, first earns 98% of the optimum: "
        f"medians of {len(effort.seeds)} seeds, giving up at {_ITERATIONS}.",
        [x_label, *(each.label for each in lines)],
        _rows(lines),
        [Panel(each.label, x_label, _TO_GOOD, [each], log_x=True) for each in lines],
        claims,
    )


def _rows(lines: list[Line]) -> list[list[str | float]]:
    return [list(row) for row in zip(lines[0].x, *(each.y for each in lines), strict=True)]


def _fewer(statement: str, fewer: float, more: float) -> Claim:
    return Claim(
        statement, fewer < more, f"iterations to 98%: {figure(fewer)} against {figure(more)}"
    )
