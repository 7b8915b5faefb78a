"""`admsim compare`: learners and static rules on the same flows."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from admctl.cli import terminal
from admctl.config import PoolConfig
from admctl.core import wording
from admctl.core.errors import BadRequest
from admsim import rivals, waits
from admsim.commands.options import PoolName, ScenarioName, Seed
from admsim.commands.reports import (
    MOST_ARRIVALS,
    MaxBlocking,
    MaxWait,
    NoReport,
    ReportFile,
    check_outputs,
)
from admsim.commands.traces import Recorded, with_recorded
from admsim.wording import target_text

if TYPE_CHECKING:
    from admsim.compare.contest import Standings
    from admsim.scenario import Scenario
    from admsim.traffic.flows import Flows

_ARRIVALS = 30_000
_SEEDS = 5
_REPORT = Path("admsim-report.html")

Arrivals = Annotated[
    int | None,
    typer.Option(
        min=1,
        max=MOST_ARRIVALS,
        metavar="N",
        help=f"Flows in each run. Default: {_ARRIVALS:,}, or all of a trace.",
    ),
]
Seeds = Annotated[
    int, typer.Option(min=1, max=1000, metavar="N", help="Runs of each policy, from --seed on.")
]
Policies = Annotated[
    list[str] | None,
    typer.Option(
        "--learner",
        "--learners",
        metavar="NAME",
        help="In place of the pool's learner; the report follows the first. "
        f"Repeat it, or use commas: {', '.join(rivals.POLICIES)}, or all.",
    ),
]
Capacity = Annotated[
    str | None,
    typer.Option(metavar="SLOTS", help="What if the pool had 120 slots, or +20, or +20%?"),
]
Rewards = Annotated[
    list[str] | None,
    typer.Option(metavar="CLASS=VALUE", help="What if a class earned this? May be repeated."),
]


@with_recorded
def compare(
    recorded: Recorded,
    name: ScenarioName,
    pool: PoolName = None,
    arrivals: Arrivals = None,
    seed: Seed = 0,
    seeds: Seeds = _SEEDS,
    learners: Policies = None,
    capacity: Capacity = None,
    reward: Rewards = None,
    reward_per_second: Rewards = None,
    max_blocking: MaxBlocking = None,
    max_wait: MaxWait = None,
    report: ReportFile = _REPORT,
    no_report: NoReport = False,
    as_json: terminal.AsJson = False,
) -> None:
    """Run learners and static rules on the same flows: a table, and an HTML report."""
    from admsim.compare import contest as contests
    from admsim.compare import summary
    from admsim.compare.conclusion import conclusion
    from admsim.scenario import load

    check_outputs([None if no_report else report], [name, recorded.trace])
    scenario = load(name, pool)
    config, remarks = _what_if(
        scenario.pool,
        capacity,
        reward or [],
        reward_per_second or [],
        max_blocking or [],
        max_wait or [],
    )
    chosen = [each.strip() for listed in learners or [] for each in listed.split(",")]
    flows, notes = _flows(scenario, arrivals, recorded)
    policies = contests.policies_for(config, flows(seed), chosen, remarks)
    all_seeds = range(seed, seed + seeds)
    is_recorded = recorded.trace is not None
    contest = contests.Contest(config, flows, scenario.traffic, all_seeds, policies, is_recorded)

    with terminal.progress("Comparing", 1) as advance:
        standings, sweep = contests.run_contest(contest, not no_report, advance)
    verdict = conclusion(standings, sweep)
    about = [*_about(standings, recorded.trace or Path(name)), *remarks]
    if sweep:
        from admsim.compare.report import render

        page = render(standings, sweep, [*about, *notes], verdict)
        report.write_text(page, encoding="utf-8", errors="replace")
    if as_json:
        written = {"conclusion": verdict, "report": wording.printable(report) if sweep else None}
        terminal.print_json(summary.as_data(standings, sweep) | written)
        return
    terminal.say(" ".join(about))
    terminal.say()
    _show_tables(standings)
    for sentence in verdict:
        terminal.say(sentence)
    if sweep:
        terminal.say(f"The report is in {report}.")


def _what_if(
    pool: PoolConfig,
    capacity: str | None,
    per_flow: list[str],
    per_second: list[str],
    targets: list[str],
    longest_waits: list[str],
) -> tuple[PoolConfig, list[str]]:
    """The changed pool, and a sentence on the changes."""
    from admctl.solver.sizing import with_capacity
    from admsim.what_if import capacity_from, with_rewards, with_targets, with_waits

    changes = [f"reward {each}" for each in per_flow]
    changes += [f"reward per second {each}" for each in per_second]
    changes += [f"target {each}" for each in targets]
    changes += [f"wait {each}" for each in longest_waits]
    changed = with_waits(with_targets(pool, targets), longest_waits)
    changed = with_rewards(
        with_rewards(changed, "reward", per_flow), "reward_per_second", per_second
    )
    if capacity is not None:
        changed = with_capacity(changed, capacity_from(capacity, pool.capacity))
        slots = wording.count(changed.capacity, "slot")
        changes.insert(0, f"{slots} instead of {pool.capacity:,}")
    if not any(
        each.reward or each.reward_per_second or each.max_blocking for each in changed.classes
    ):
        raise BadRequest(
            f"No class of pool {pool.name!r} has a reward or a target, so every policy would "
            f"earn 0: set one, as with --reward {pool.class_names[0]}=1."
        )
    remarks = [f"What if: {'; '.join(changes)}."] * bool(changes)
    if not any(each.reward or each.reward_per_second for each in changed.classes):
        remarks.append("No class has a reward, so each flow admitted earns its class's size.")
    return changed, remarks


def _flows(
    scenario: "Scenario", arrivals: int | None, recorded: Recorded
) -> tuple[Callable[[int], "Flows"], Sequence[str]]:
    """The flows by seed, and the reader's notes."""
    if (trace := recorded.read(scenario.pool)) is None:
        return partial(scenario.flows, arrivals or _ARRIVALS), ()
    flows = trace.flows[:arrivals]
    return lambda seed: flows, (trace.summary, *trace.notes)


def _about(standings: "Standings", source: Path) -> list[str]:
    from admsim.compare.summary import arrivals

    contest = standings.contest
    pool, seeds = contest.pool, len(contest.seeds)
    span = wording.duration(standings.timelines[contest.featured].edges_seconds[-1])
    sentences = [
        f"{wording.count(arrivals(standings), 'flow')} over {span} from {source.name}, "
        f"offered to {wording.count(pool.capacity, 'slot')}."
    ]
    if any(standings.reward(each).margin for each in contest.policies):
        sentences.append(f"Figures with a ± are means of {seeds} seeds, with 95% intervals.")
    return sentences


def _show_tables(standings: "Standings") -> None:
    from admsim.compare import summary

    names = standings.ranked()
    rewards = _aligned([summary.row(standings, each) for each in names], (2, 3, 4))
    terminal.show(terminal.table(summary.HEADERS, rewards, left=range(len(summary.HEADERS))))
    terminal.say()
    blocking, classes = [standings.blocking(name) for name in names], standings.contest.pool.classes
    headers = ["blocked", *names, *["target"] * any(each.max_blocking for each in classes)]
    rows = [
        (
            each.name,
            *(
                summary.blocking_text(by_class[each.name], each.max_blocking)
                for by_class in blocking
            ),
            target_text(each.max_blocking),
        )[: len(headers)]
        for each in classes
    ]
    aligned = _aligned(rows, range(1, len(names) + 1))
    terminal.show(terminal.table(headers, aligned, left=range(len(headers))))
    terminal.say()
    if waiting := summary.wait_rows(standings):
        terminal.show(terminal.table(["policy", "class", *waits.HEADERS], waiting, left=(0, 1)))
        terminal.say()


def _aligned(rows: list[tuple[str, ...]], columns: Iterable[int]) -> list[list[str]]:
    """Line up each column of figures on its means, whatever margins follow them."""
    aligned = [list(row) for row in rows]
    for column in columns:
        width = max(len(row[column].partition(" ")[0]) for row in rows)
        for row in aligned:
            mean, space, margin = row[column].partition(" ")
            row[column] = mean.rjust(width) + space + margin
    return aligned
