"""SAGE on its slides' two examples: its gradient, and its race with actor-critic."""

from collections.abc import Iterator
from itertools import islice, product
from typing import NamedTuple

import numpy as np

from admctl.jit import Array
from admctl.learning import sage
from admsim.dispatch import actor_critic, exact
from admsim.dispatch.actor_critic import Steps
from admsim.dispatch.system import Dispatcher, Example, admission, balancing
from admsim.experiments.report import (
    GOOD_ENOUGH,
    Claim,
    Effort,
    Panel,
    Report,
    first_good,
    line,
    median,
    percent,
)

_LOOK_EVERY = 1000
_STEP_GRID = [Steps(*pair) for pair in product((0.001, 0.01, 0.1), (0.01, 0.1, 0.5))]
_TUNING_SEED = 1000
# With one θ for all lengths, a long step can make the queue unstable.
_CAUTIOUS = sage.Schedule(1000, 0.1, longest_gradient=1, halving_batches=100)
_GRADIENT_TOLERANCE = 0.05


class _Race(NamedTuple):
    name: str
    best: float
    steps: Steps
    arrivals: Array
    shares: dict[str, Array]  # by method: a row a seed

    def needed(self, method: str) -> float:
        return median([first_good(self.arrivals, run) for run in self.shares[method]])

    def final(self, method: str) -> float:
        return median(self.shares[method][:, -1])


def gradients(effort: Effort) -> Report:
    examples = {
        "M/M/1, λ 0.7, k 0": admission(0.7, 0),
        "M/M/1, λ 1.4, k 3": admission(1.4, 3),
        "4 servers, load 0.7, cost 0": balancing(4, 2, 0.7, 0),
        "20 servers, load 1.4, cost 0.1": balancing(20, 2, 1.4, 0.1),
    }
    sizes = effort.pick([1000, 10_000, 100_000, 1_000_000], [1000, 100_000])
    lines = [
        line(name, sizes, [_gradient_errors(example, sizes, seed) for seed in effort.seeds])
        for name, example in effort.track(list(examples.items()))
    ]
    worst = max(each.y[-1] for each in lines)
    return Report(
        "The distance of SAGE's estimate from central differences of the exact reward, relative to "
        f"their length, by batch size. Medians of {len(effort.seeds)} seeds, each with its own θ.",
        ["case", *(f"{size:,}" for size in sizes)],
        [[each.label, *map(percent, each.y)] for each in lines],
        [
            Panel(
                "SAGE against finite differences",
                "decisions",
                "relative error",
                lines,
                log_x=True,
                log_y=True,
            )
        ],
        [
            Claim(
                "SAGE's estimate converges to the true gradient, on both examples",
                worst < _GRADIENT_TOLERANCE,
                f"within {percent(worst)} at {sizes[-1]:,} decisions",
            )
        ],
    )


def queue(effort: Effort) -> Report:
    settings = list(product((0.7, 1.4), effort.pick((0, 1, 3), (1,))))
    races = [
        _race(f"λ {rate}, k {k}", admission(rate, k), effort.seeds, effort)
        for rate, k in effort.track(settings)
    ]
    return _report(
        f"M/M/1 admission, {len(effort.seeds)} seeds.", races, races, {"each M/M/1 case": races}
    )


def load_balancing(effort: Effort) -> Report:
    seeds = effort.pick({4: range(20), 20: range(5), 100: range(3)}, {4: effort.seeds})
    kinds = effort.pick(
        [*product((2, 4), (0.7,), (0, 0.1)), (2, 1.4, 0.1)], [(2, 0.7, 0.1), (2, 1.4, 0.1)]
    )
    races = {
        (servers, imbalance, load, cost): _race(
            f"{servers} servers, δ {imbalance}, load {load}, cost {cost}",
            balancing(servers, imbalance, load, cost),
            seeds[servers],
            effort,
        )
        for (imbalance, load, cost), servers in effort.track(list(product(kinds, seeds)))
    }
    by_size = {
        f"{size} servers": [race for key, race in races.items() if key[0] == size] for size in seeds
    }
    shown = [race for (*_, cost), race in races.items() if cost]
    counts = ", ".join(f"{len(each)} seeds for {size} servers" for size, each in seeds.items())
    return _report(
        f"Load balancing: {counts}.",
        [race for group in by_size.values() for race in group],
        shown,
        by_size,
    )


def _gradient_errors(example: Example, sizes: list[int], seed: int) -> list[float]:
    theta = np.random.default_rng(seed).uniform(-1.5, -0.5, example.parameters)
    system, true = Dispatcher(example, seed), exact.finite_differences(example, theta)
    jacobian = system.log_load_jacobian(theta)
    system.run(theta, sizes[0])
    estimates = [sage.gradient(system.run(theta, size), jacobian) for size in sizes]
    return (np.linalg.norm(estimates - true, axis=1) / np.linalg.norm(true)).tolist()


def _race(name: str, example: Example, seeds: range, effort: Effort) -> _Race:
    best, total = exact.best_value(example), effort.pick(1_000_000, 50_000)
    looks = np.unique(np.geomspace(1, total // _LOOK_EVERY, 60).round().astype(int))

    def shares(thetas: Iterator[Array], looks: Array = looks) -> list[float]:
        seen = list(islice(thetas, looks[-1]))
        return [exact.value(example, seen[look - 1]) / best for look in looks]

    def trial(steps: Steps) -> float:
        thetas = actor_critic.ascend(example, steps, _LOOK_EVERY, _TUNING_SEED)
        return np.nan_to_num(np.mean(shares(thetas, looks[-25:-10])), nan=-np.inf)

    steps = max(_STEP_GRID, key=trial)
    runs = {
        "SAGE": [shares(_sage(example, seed)) for seed in seeds],
        "actor-critic": [
            shares(actor_critic.ascend(example, steps, _LOOK_EVERY, seed)) for seed in seeds
        ],
    }
    return _Race(
        name, best, steps, looks * _LOOK_EVERY, {key: np.array(each) for key, each in runs.items()}
    )


def _sage(example: Example, seed: int) -> Iterator[Array]:
    schedule = _CAUTIOUS if example.parameters == 1 else sage.DEFAULT_SCHEDULE
    thetas = sage.ascend(Dispatcher(example, seed), np.zeros(example.parameters), schedule)
    batches = _LOOK_EVERY // schedule.batch_size
    return islice(thetas, batches - 1, None, batches)


def _report(
    what: str, races: list[_Race], shown: list[_Race], groups: dict[str, list[_Race]]
) -> Report:
    sooner = sum(race.needed("SAGE") < race.needed("actor-critic") for race in races)
    return Report(
        f"{what} Medians of the arrivals until a method first earns 98% of the best value in its "
        f"policy class, and of its share after {races[0].arrivals[-1]:,}. Actor-critic's steps "
        "(actor, critic) are tuned to each case on a further seed; SAGE's are not.",
        [
            "case",
            "best value",
            "SAGE to 98%",
            "at the end",
            "actor-critic to 98%",
            "at the end",
            "its steps",
        ],
        [_row(race) for race in races],
        [_panel(race) for race in shown],
        [
            *(_reaches(name, group) for name, group in groups.items()),
            Claim(
                "SAGE gets there sooner than a tuned actor-critic",
                sooner == len(races),
                f"in {sooner} of {len(races)} cases",
            ),
        ],
    )


def _row(race: _Race) -> list[str | float]:
    results: list[str | float] = []
    for method in race.shares:
        results += [race.needed(method), percent(race.final(method))]
    return [race.name, f"{race.best:.5f}", *results, f"{race.steps.actor:g}, {race.steps.critic:g}"]


def _panel(race: _Race) -> Panel:
    lines = [line(method, race.arrivals, runs) for method, runs in race.shares.items()]
    lowest = max(min(min(each.y) for each in lines), 0)
    return Panel(
        race.name,
        "arrivals",
        "share of the best",
        lines,
        log_x=True,
        y_range=(lowest - 0.01, 1.01),
        target=GOOD_ENOUGH,
    )


def _reaches(name: str, races: list[_Race]) -> Claim:
    worst = min(race.final("SAGE") for race in races)
    return Claim(
        f"SAGE ends at 98% of the best or more: {name}",
        worst >= GOOD_ENOUGH,
        f"at worst {percent(worst)}",
    )
