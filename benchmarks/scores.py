"""What a learner earns from a cold start, as a share of the best fixed stairway in hindsight.

Run from the root of the checkout: python -m benchmarks.scores TRACE_FOLDER
"""

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from statistics import mean
from typing import Annotated, Any, NamedTuple

import numpy as np
import typer
from msgspec.structs import replace

from admctl.cli import terminal
from admctl.config import ClassConfig, PoolConfig
from admctl.solver.sizing import queue_alone
from admsim import scenario
from admsim.gateway.result import Result
from admsim.hindsight import Hindsight
from admsim.run import simulate, with_limits
from admsim.scenario import Scenario
from admsim.traces import Stated, read_trace
from admsim.traffic.flows import joined
from admsim.traffic.table import Traffic

ARRIVALS = 30_000
# One run rewards luck: which few very long flows got in can be worth a third of the total.
COPIES, LEFT_OUT = 20, 0.05
DRAWS = 5  # of each made-up case

OFFICE = {"https": 10, "mail": 8, "dns": 4, "http": 3, "ntp": 2, "other": 1}
BANK = {"prio2": 20, "prio1": 5, "prio0": 2}
PODS = {"LS": 10, "BE": 1}
SLIDES = {"voice": 20, "video": 15, "web": 4, "bulk": 3}


def pool(
    slots: int,
    values: dict[str, Any],
    key: str = "reward",
    order: bool = True,
    sizes: Sequence[int] = (),
) -> PoolConfig:
    classes = (
        ClassConfig(name, size=size, **{key: value})
        for (name, value), size in zip(values.items(), sizes or [1] * len(values), strict=True)
    )
    return PoolConfig("pool", slots, tuple(classes), keep_order=order)


def promising(slots: int, target: float, *names: str) -> PoolConfig:
    """A target for the first class, and no rewards."""
    return pool(slots, dict.fromkeys(names) | {names[0]: target}, "max_blocking")


def waiting(config: PoolConfig, *seconds: float) -> PoolConfig:
    pairs = zip(config.classes, seconds, strict=True)
    return replace(config, classes=tuple(replace(each, max_wait_seconds=s) for each, s in pairs))


def poisson(config: PoolConfig, erlangs: list[float]) -> Scenario:
    return Scenario(config, tuple(Traffic(each / 20, 20) for each in erlangs))


REAL = [
    ("office_netflow", pool(60, OFFICE, order=False)),
    ("office_netflow", pool(150, OFFICE, order=False)),
    ("office_netflow", pool(100, OFFICE, "reward_per_second")),
    ("bank_feb1999", pool(3, BANK)),
    ("bank_feb1999", pool(6, BANK)),
    ("azure_llm_modelled", pool(30, {"code": 5, "conv": 1})),
    ("azure_llm_modelled", pool(50, {"conv": 10, "code": 1})),
    ("alibaba_gpu_pods", pool(35, PODS)),
    ("alibaba_gpu_pods", pool(25, PODS)),
]
REAL_WITH_SIZES = [
    ("alibaba_gpu_pods", pool(290, PODS)),  # its own, in the column `cores`
    ("office_netflow", pool(6000, OFFICE, order=False, sizes=[100, 40, 1, 64, 1, 192])),
    ("bank_feb1999", pool(24, BANK, sizes=[8, 4, 1])),
    ("azure_llm_modelled", pool(3000, {"code": 5, "conv": 1}, sizes=[192, 32])),
]
REAL_WITH_TARGETS = [
    ("bank_feb1999", promising(10, 0.01, *BANK)),
    ("bank_feb1999", promising(8, 0.03, *BANK)),
    ("office_netflow", promising(150, 0.02, "mail", "https", "dns", "http", "ntp", "other")),
    ("azure_llm_modelled", promising(70, 0.04, "conv", "code")),
    ("alibaba_gpu_pods", promising(42, 0.02, *PODS)),
    ("nasa_ipsc", promising(5, 0.02, "staff", "users")),
]
WITH_WAITS = [
    ("azure_llm_modelled", waiting(pool(30, {"code": 5, "conv": 1}), 2, 10)),
    ("azure_llm_modelled", waiting(pool(30, {"code": 5, "conv": 1}), 0.25, 10)),
    ("azure_llm_modelled", waiting(pool(50, {"conv": 10, "code": 1}), 2, 30)),
    ("bank_feb1999", waiting(pool(3, BANK), 20, 20, 20)),
    ("bank_feb1999", waiting(pool(6, BANK), 20, 60, 60)),
    ("office_netflow", waiting(pool(60, OFFICE, order=False), *[1] * 6)),
    ("alibaba_gpu_pods", waiting(pool(35, PODS), 60, 3600)),
]
POISSON = [
    poisson(pool(2, BANK), [0.5, 0.5, 1]),
    poisson(pool(5, SLIDES), [0.4, 0.8, 1.6, 1.2]),
    poisson(pool(10, SLIDES), [2, 4, 8, 6]),
    poisson(pool(20, SLIDES), [2, 4, 8, 6]),
    poisson(pool(200, BANK), [100, 100, 100]),
]
POISSON_WITH_SIZES = [
    poisson(pool(100, {"video": 20, "voice": 1}, sizes=[8, 1]), [8, 50]),
    poisson(pool(10**9, {"video": 20, "voice": 1}, sizes=[8 * 10**7, 10**7]), [8, 50]),
]
POISSON_WITH_TARGETS = [
    poisson(promising(30, 0.01, "sales", "other"), [12, 25]),
    poisson(promising(300, 0.005, "sales", "other"), [100, 300]),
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
    case: str
    slots: int
    learner: float
    share_all: float  # with waits, that is a queue alone
    told_the_rates: float | None  # the exact model's optimum, where the model is exact
    of_target: float | None  # the learner's blocking of the first class, over its target


def on_trace(path: Path, config: PoolConfig, learner: str, stated: Stated, seed: int) -> Score:
    """With no target, on thinned copies, against the one stairway that is best on them all."""
    flows = read_trace(path, config, stated=stated).flows
    copies = [flows]
    if not config.classes[0].max_blocking:
        luck = (np.random.default_rng(seed + n).random(len(flows)) for n in range(COPIES))
        copies = [flows[each >= LEFT_OUT] for each in luck]
    span_us = int((flows.start_us + flows.hold_us).max()) + 1
    end_to_end = joined(
        dataclasses.replace(copy, start_us=copy.start_us + number * span_us)
        for number, copy in enumerate(copies)
    )
    best = with_limits(config, Hindsight(config, end_to_end).limits)

    def run(rival: PoolConfig | None, number: int) -> Result:
        return simulate(rival or best, copies[number], seed + number)

    return _score(path.stem, Scenario(config, ()), learner, run, len(copies))


def on_scenario(name: str, case: Scenario, learner: str, first_seed: int) -> Score:
    drawn = [case.flows(ARRIVALS, first_seed + number) for number in range(DRAWS)]

    def run(rival: PoolConfig | None, number: int) -> Result:
        flows, seed = drawn[number], first_seed + number
        rival = rival or with_limits(
            case.pool, Hindsight(case.pool, flows, case.traffic, seed).limits
        )
        return simulate(rival, flows, seed, traffic=case.traffic)

    return _score(name, case, learner, run, DRAWS)


def _score(
    name: str,
    case: Scenario,
    learner: str,
    run: Callable[[PoolConfig | None, int], Result],
    runs: int,
) -> Score:
    """`run` takes a pool, or None for the best stairway in hindsight, and the run's number."""

    def earned(rival: PoolConfig | None) -> float:
        return sum(run(rival, number).reward for number in range(runs))

    config, first, best = case.pool, case.pool.classes[0], earned(None)
    learnt = [run(replace(config, learner=learner), number) for number in range(runs)]
    blocking = mean(each.classes[first.name].counted for each in learnt)
    model = case.exact_model if case.traffic else None
    return Score(
        name,
        config.capacity,
        sum(each.reward for each in learnt) / best,
        earned(queue_alone(config)) / best,
        earned(with_limits(config, model.optimum())) / best if model else None,
        blocking / first.max_blocking if first.max_blocking else None,
    )


def groups(folder: Path | None, learner: str, seed: int) -> dict[str, Iterator[Score]]:
    def real(cases: list[tuple[str, PoolConfig]], sized: bool = False) -> Iterator[Score]:
        for name, config in cases if folder else []:
            stated = Stated({"size": "cores"} if sized and max(config.sizes) == 1 else {})
            yield on_trace(Path(folder or "", f"{name}.csv"), config, learner, stated, seed)

    def drawn(cases: list[Scenario]) -> Iterator[Score]:
        return (on_scenario(f"{len(case.traffic)} classes", case, learner, seed) for case in cases)

    return {
        "real": real(REAL),
        "real-sizes": real(REAL_WITH_SIZES, sized=True),
        "real-targets": real(REAL_WITH_TARGETS),
        "real-waits": real(WITH_WAITS),
        "poisson": drawn(POISSON),
        "poisson-sizes": drawn(POISSON_WITH_SIZES),
        "poisson-targets": drawn(POISSON_WITH_TARGETS),
        "made-up": (on_scenario(name, scenario.load(name), learner, seed) for name in MADE_UP),
    }


app = terminal.new_app(__doc__)


@app.command()
def main(
    traces: Annotated[Path | None, typer.Argument(help="Without it, made-up cases only.")] = None,
    learner: str = "iga",
    seed: Annotated[int, typer.Option(help="The first of those used.")] = 7000,
    only: Annotated[str, typer.Option(help="One group, such as real-sizes.")] = "",
) -> None:
    for group, found in groups(traces, learner, seed).items():
        if not (scores := list(found) if only in ("", group) else []):
            continue
        means = mean(each.learner for each in scores), mean(each.share_all for each in scores)
        rows = [
            [case, str(slots), *("" if share is None else f"{share:.4f}" for share in shares)]
            for case, slots, *shares in [*scores, ("mean", "", *means, None, None)]
        ]
        headings = [group, "slots", learner, "share-all", "told the rates", "blocking / target"]
        terminal.show(terminal.table(headings, rows, left=(0,)))


if __name__ == "__main__":
    terminal.run(app)
