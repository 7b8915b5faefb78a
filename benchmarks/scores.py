"""What a learner earns from a cold start, as a share of the best fixed stairway in hindsight.

Run from the root of the checkout: python -m benchmarks.scores TRACE_FOLDER
"""

from collections.abc import Iterator
from pathlib import Path
from statistics import mean
from typing import Annotated, NamedTuple

import typer
from msgspec.structs import replace

from admctl import terminal
from admctl.config import ClassConfig, PoolConfig
from admctl.sizing import unbounded
from admsim import scenario
from admsim.hindsight import Hindsight
from admsim.run import simulate, with_limits
from admsim.scenario import Scenario
from admsim.traces import read_trace
from admsim.traffic.flows import Flows
from admsim.traffic.table import Traffic

ARRIVALS = 30_000

OFFICE = {"https": 10, "mail": 8, "dns": 4, "http": 3, "ntp": 2, "other": 1}
BANK = {"prio2": 20, "prio1": 5, "prio0": 2}
SLIDES = {"voice": 20, "video": 15, "web": 4, "bulk": 3}


def pool(
    slots: int, rewards: dict[str, int], unit: str = "reward", order: bool = True
) -> PoolConfig:
    classes = tuple(ClassConfig(name, **{unit: reward}) for name, reward in rewards.items())  # type: ignore[arg-type]
    return PoolConfig("pool", slots, classes, keep_order=order)


def poisson(slots: int, rewards: dict[str, int], rates: list[float], hold: float) -> Scenario:
    return Scenario(pool(slots, rewards), tuple(Traffic(rate, hold) for rate in rates))


REAL = [
    ("office_netflow", pool(60, OFFICE, order=False)),
    ("office_netflow", pool(150, OFFICE, order=False)),
    ("office_netflow", pool(100, OFFICE, "reward_per_second")),
    ("bank_feb1999", pool(3, BANK)),
    ("bank_feb1999", pool(6, BANK)),
    ("azure_llm_modelled", pool(30, {"code": 5, "conv": 1})),
    ("azure_llm_modelled", pool(50, {"conv": 10, "code": 1})),
]
POISSON = [
    poisson(2, BANK, [0.5, 0.5, 1], 1),
    poisson(5, SLIDES, [0.1, 0.2, 0.4, 0.3], 4),
    poisson(10, SLIDES, [0.1, 0.2, 0.4, 0.3], 20),
    poisson(20, SLIDES, [0.1, 0.2, 0.4, 0.3], 20),
    poisson(200, BANK, [1, 1, 1], 100),
]
MADE_UP = [
    "batches",
    "bursty",
    "daily-cycle",
    "flash-crowd",
    "heavy-tailed",
    "light-load",
    "retries",
    "unequal-holds",
]


class Score(NamedTuple):
    group: str
    case: str
    slots: int
    learner: float
    share_all: float
    told_the_rates: float | None = None  # the exact model's optimum, where the model is exact


def scores(folder: Path | None, learner: str, seeds: int) -> Iterator[Score]:
    def score(group: str, name: str, case: Scenario, runs: list[Flows]) -> Score:
        shares = [_shares(case, flows, learner, seed) for seed, flows in enumerate(runs)]
        return Score(group, name, case.pool.capacity, *map(mean, zip(*shares, strict=True)))

    def drawn(case: Scenario) -> list[Flows]:
        return [case.flows(ARRIVALS, seed) for seed in range(seeds)]

    for name, config in REAL if folder else []:
        flows = read_trace(Path(folder or "", f"{name}.csv"), config).flows
        yield score("real", name, Scenario(config, ()), [flows])
    for case in POISSON:
        yield score("Poisson", f"{len(case.traffic)} classes", case, drawn(case))
    for name in MADE_UP:
        case = scenario.load(name)
        yield score("made up", name, case, drawn(case))


def _shares(case: Scenario, flows: Flows, learner: str, seed: int) -> list[float]:
    hindsight = Hindsight(case.pool, flows, case.traffic, seed)
    best = hindsight.run_stairway(hindsight.limits).reward
    rivals = [replace(case.pool, learner=learner), unbounded(case.pool)]
    if case.traffic and case.exact_model:
        rivals.append(with_limits(case.pool, case.exact_model.optimum()))
    return [simulate(each, flows, seed, traffic=case.traffic).reward / best for each in rivals]


app = terminal.new_app(__doc__)


@app.command()
def main(
    traces: Annotated[Path | None, typer.Argument(help="Without it, made-up cases only.")] = None,
    learner: str = "iga",
    seeds: int = 10,
) -> None:
    found = list(scores(traces, learner, seeds))
    rows = []
    for group in dict.fromkeys(each.group for each in found):
        cases = [each for each in found if each.group == group]
        means = mean(each.learner for each in cases), mean(each.share_all for each in cases)
        for _, case, slots, *shares in [*cases, (group, "mean", "", *means, None)]:
            rows.append(
                [group, case, str(slots), *(f"{share:.4f}" if share else "" for share in shares)]
            )
    terminal.show(
        terminal.table(
            ["", "case", "slots", learner, "share-all", "told the rates"], rows, left=(0, 1)
        )
    )


if __name__ == "__main__":
    terminal.run(app)
