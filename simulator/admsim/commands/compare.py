"""`admsim compare`: learners and static rules on the same flows."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from admctl import terminal
from admctl.config import LEARNERS, PoolConfig
from admctl.errors import BadRequest
from admsim.commands.options import PoolName, ScenarioName, Seed
from admsim.commands.traces import Recorded, with_recorded

if TYPE_CHECKING:
    from admsim.compare.contest import Contest, Standings
    from admsim.scenario import Scenario
    from admsim.traffic.flows import Flows

_ARRIVALS = 30_000
_MOST_ARRIVALS = 10**8  # tuning in hindsight holds them all in memory
_SEEDS = 5
_REPORT = Path("admsim-report.html")

Arrivals = Annotated[
    int | None,
    typer.Option(
        min=1,
        max=_MOST_ARRIVALS,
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
        f"Repeat it, or use commas: {', '.join(LEARNERS)}, or all.",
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
ReportFile = Annotated[
    Path, typer.Option("--report", "--html", metavar="FILE", help="Where to write the HTML report.")
]
NoReport = Annotated[
    bool, typer.Option("--no-report", help="Write none, and skip the runs at other capacities.")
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
    report: ReportFile = _REPORT,
    no_report: NoReport = False,
    as_json: terminal.AsJson = False,
) -> None:
    """Run learners and static rules on the same flows: a table, and an HTML report."""
    from admsim.compare import contest as contests
    from admsim.compare import summary
    from admsim.compare.conclusion import conclusion
    from admsim.scenario import load

    if not no_report:
        _check_report_path(report, [Path(name), recorded.trace])
    scenario = load(name, pool)
    config, remarks = _what_if(scenario.pool, capacity, reward or [], reward_per_second or [])
    chosen = [each.strip() for listed in learners or [] for each in listed.split(",")]
    policies = contests.policies_for(config, chosen, remarks)
    flows, notes = _flows(scenario, arrivals, recorded)
    all_seeds = range(seed, seed + seeds)
    is_recorded = recorded.trace is not None
    contest = contests.Contest(config, flows, scenario.traffic, all_seeds, policies, is_recorded)

    with terminal.progress("Comparing", 1) as advance:
        standings, sweep = contests.hold(contest, not no_report, advance)
    verdict = conclusion(contest, standings, sweep)
    about = [*_about(contest, standings, recorded.trace or Path(name)), *remarks]
    if sweep:
        from admsim.compare.report import render

        page = render(contest, standings, sweep, [*about, *notes], verdict)
        report.write_text(page, encoding="utf-8", errors="replace")
    if as_json:
        written = {"conclusion": verdict, "report": terminal.printable(report) if sweep else None}
        terminal.print_json(summary.as_data(contest, standings, sweep) | written)
        return
    terminal.say(" ".join(about))
    terminal.say()
    _show_tables(standings)
    for sentence in verdict:
        terminal.say(sentence)
    if sweep:
        terminal.say(f"The report is in {report}.")


def _check_report_path(report: Path, inputs: Sequence[Path | None]) -> None:
    """Now, rather than after the work."""
    if report.is_dir() or not report.parent.is_dir():
        raise BadRequest(f"Cannot write the report to {report}: name a file in an existing folder.")
    if report.exists() and any(each and each.exists() and report.samefile(each) for each in inputs):
        raise BadRequest(f"The report would overwrite {report}, which is an input.")


def _what_if(
    pool: PoolConfig, capacity: str | None, per_flow: list[str], per_second: list[str]
) -> tuple[PoolConfig, list[str]]:
    """The changed pool, and a sentence on the changes."""
    from admsim.compare.what_if import capacity_from, with_capacity, with_rewards

    changes = [f"reward {each}" for each in per_flow]
    changes += [f"reward per second {each}" for each in per_second]
    changed = with_rewards(with_rewards(pool, "reward", per_flow), "reward_per_second", per_second)
    if capacity is not None:
        changed = with_capacity(changed, capacity_from(capacity, pool.capacity))
        slots = terminal.count(changed.capacity, "slot")
        changes.insert(0, f"{slots} instead of {pool.capacity:,}")
    if not any(each.reward or each.reward_per_second for each in changed.classes):
        raise BadRequest(
            f"No class of pool {pool.name!r} has a reward, so every policy would earn 0: "
            f"set one, as with --reward {pool.class_names[0]}=1."
        )
    return changed, [f"What if: {'; '.join(changes)}."] if changes else []


def _flows(
    scenario: "Scenario", arrivals: int | None, recorded: Recorded
) -> tuple[Callable[[int], "Flows"], Sequence[str]]:
    """The flows by seed, and the reader's notes."""
    if (trace := recorded.read(scenario.pool)) is None:
        return partial(scenario.flows, arrivals or _ARRIVALS), ()
    flows = trace.flows[:arrivals]
    return lambda seed: flows, (trace.summary, *trace.notes)


def _about(contest: "Contest", standings: "Standings", source: Path) -> list[str]:
    from admsim.compare.summary import arrivals

    pool, seeds = contest.pool, len(contest.seeds)
    span = terminal.duration(standings.timelines[contest.featured].edges_seconds[-1])
    sentences = [
        f"{terminal.count(arrivals(standings), 'flow')} over {span} from {source.name}, "
        f"offered to {terminal.count(pool.capacity, 'slot')}."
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
    blocking = [standings.blocking(name) for name in names]
    rows = [(each, *(summary.percent_text(by[each], 2) for by in blocking)) for each in blocking[0]]
    figures = range(1, len(names) + 1)
    terminal.show(terminal.table(["blocked", *names], _aligned(rows, figures), (0, *figures)))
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
