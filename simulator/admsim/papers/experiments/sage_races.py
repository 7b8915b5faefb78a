"""SAGE against actor-critic, on the two examples of its slides."""

from collections.abc import Iterator
from itertools import islice, product
from typing import NamedTuple

import numpy as np

from admctl.core.jit import Array
from admctl.core.wording import percent
from admctl.learning.papers import sage
from admsim.papers.dispatch import actor_critic, exact
from admsim.papers.dispatch.actor_critic import Steps
from admsim.papers.dispatch.system import Dispatcher, Example, admission, balancing
from admsim.papers.experiments.report import (
    GOOD_ENOUGH,
    Effort,
    Panel,
    PaperClaim,
    Report,
    first_good,
    line,
    median,
    share_panel,
)

_LOOK_EVERY = 1000
_STEP_GRID = [Steps(*pair) for pair in product((0.0003, 0.003, 0.03, 0.3), (0.003, 0.03, 0.3))]
_TUNING_SEEDS = range(1000, 1003)
_MOST_PARAMETERS_TUNED_IN_FULL = 4
# With one θ for all lengths, a long step can make the queue unstable.
_CAUTIOUS = sage.Schedule(1000, 0.1, longest_gradient=1, halving_batches=100)


class Race(NamedTuple):
    name: str
    example: Example
    best: float
    steps: Steps
    arrivals: Array
    shares: dict[str, Array]  # by method: a row a seed

    def needed(self, method: str) -> float:
        return median([first_good(self.arrivals, run) for run in self.shares[method]])

    def final(self, method: str) -> float:
        return median(self.shares[method][:, -1])

    @property
    def overloaded(self) -> bool:
        return self.example.arrival_rate > self.example.service_rates.sum()


def queue(effort: Effort) -> Report:
    settings = list(product((0.7, 1.4), effort.pick((0, 1, 3), (1,))))
    races = [
        _race(f"λ {rate}, k {k}", admission(rate, k), effort.seeds, effort)
        for rate, k in effort.track(settings)
    ]
    return _report(f"M/M/1 admission, {len(effort.seeds)} seeds.", {"each case": races}, races)


def load_balancing(effort: Effort) -> Report:
    seeds = effort.pick({4: range(20), 20: range(5), 100: range(3)}, {4: effort.seeds})
    stable = effort.pick(list(product((2, 4), (0.7,), (0, 0.1))), [(2, 0.7, 0.1)])
    by_size: dict[str, list[Race]] = {f"{servers} servers": [] for servers in seeds}
    for kind, servers in effort.track(list(product([*stable, (2, 1.4, 0.1)], seeds))):
        name = "{} servers, δ {}, load {}, cost {}".format(servers, *kind)
        race = _race(name, balancing(servers, *kind), seeds[servers], effort)
        by_size[f"{servers} servers"].append(race)
    by_kind = [race for row in zip(*by_size.values(), strict=True) for race in row]
    shown = [race for race in by_kind if race.example.holding_cost]
    counts = ", ".join(f"{len(each)} seeds for {size} servers" for size, each in seeds.items())
    return _report(f"Load balancing: {counts}.", by_size, shown)


def sage_thetas(example: Example, seed: int) -> Iterator[Array]:
    """θ, from zero, after each thousand arrivals."""
    schedule = _CAUTIOUS if example.parameters == 1 else sage.DEFAULT_SCHEDULE
    thetas = sage.ascend(Dispatcher(example, seed), np.zeros(example.parameters), schedule)
    batches = _LOOK_EVERY // schedule.batch_size
    return islice(thetas, batches - 1, None, batches)


def _race(name: str, example: Example, seeds: range, effort: Effort) -> Race:
    best, last_look = exact.best_value(example), effort.pick(1000, 50)
    looks = np.unique(np.geomspace(1, last_look, 60).round().astype(int))
    steps = max(_STEP_GRID, key=lambda steps: _trial(example, steps, last_look))
    thetas = {
        "SAGE": [sage_thetas(example, seed) for seed in seeds],
        "actor-critic": [actor_critic.train(example, steps, _LOOK_EVERY, seed) for seed in seeds],
    }
    shares = {
        method: np.array([_values(example, run, looks) for run in runs]) / best
        for method, runs in thetas.items()
    }
    return Race(name, example, best, steps, looks * _LOOK_EVERY, shares)


def _trial(example: Example, steps: Steps, last_look: int) -> float:
    """Actor-critic's mean value along a run. A large example gets one short trial."""
    small = example.parameters <= _MOST_PARAMETERS_TUNED_IN_FULL
    seeds, last_look = (_TUNING_SEEDS, last_look) if small else (_TUNING_SEEDS[:1], last_look // 4)
    looks = np.linspace(1, last_look, 20).astype(int)
    runs = [actor_critic.train(example, steps, _LOOK_EVERY, seed) for seed in seeds]
    return float(np.maximum([_values(example, run, looks) for run in runs], 0).mean())


def _values(example: Example, thetas: Iterator[Array], looks: Array) -> list[float]:
    seen = list(islice(thetas, looks[-1]))
    return [exact.value(example, seen[look - 1]) for look in looks]


def _report(what: str, groups: dict[str, list[Race]], shown: list[Race]) -> Report:
    races = [race for group in groups.values() for race in group]
    results = ["SAGE to 98%", "at the end", "actor-critic to 98%", "at the end"]
    return Report(
        f"{what} Medians of the arrivals until a method first earns 98% of the best value in its "
        f"policy class, and of its share after {races[0].arrivals[-1]:,}. Actor-critic's steps "
        "(actor, critic) are tuned to each case on other seeds; SAGE's are not.",
        ["case", "best value", *results, "its steps"],
        [_row(race) for race in races],
        [_panel(race) for race in shown],
        [
            *(_reaches(name, group) for name, group in groups.items()),
            _sooner("stable", [race for race in races if not race.overloaded]),
            _sooner("overloaded", [race for race in races if race.overloaded]),
        ],
    )


def _row(race: Race) -> list[str | float]:
    results: list[str | float] = []
    for method in race.shares:
        results += [race.needed(method), _share_text(race.final(method))]
    return [race.name, f"{race.best:.5f}", *results, "{:g}, {:g}".format(*race.steps)]


def _share_text(share: float) -> str:
    return percent(share) if np.isfinite(share) else "unstable"


def _panel(race: Race) -> Panel:
    lines = [line(method, race.arrivals, runs) for method, runs in race.shares.items()]
    lowest = min(min(each.y) for each in lines)
    return share_panel(race.name, "arrivals", lines, np.clip(lowest, 0, 0.95), log_x=True)


def _reaches(name: str, races: list[Race]) -> PaperClaim:
    worst = min(race.final("SAGE") for race in races)
    statement = f"SAGE ends at 98% of the best or more ({name})"
    return PaperClaim(statement, worst >= GOOD_ENOUGH, f"at worst {_share_text(worst)}")


def _sooner(arrivals: str, races: list[Race]) -> PaperClaim:
    wins = sum(race.needed("SAGE") < race.needed("actor-critic") for race in races)
    statement = f"SAGE reaches 98% before a tuned actor-critic ({arrivals} arrivals)"
    return PaperClaim(statement, wins == len(races), f"in {wins} of {len(races)} cases")
