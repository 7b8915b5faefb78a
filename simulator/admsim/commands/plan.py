"""`admsim plan`: how many slots meet the blocking targets."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from admctl.cli import terminal
from admctl.core import wording
from admctl.core.errors import BadRequest
from admsim.commands.options import PoolName, Seed
from admsim.commands.reports import (
    MOST_ARRIVALS,
    MaxBlocking,
    MaxWait,
    NoReport,
    ReportFile,
    check_outputs,
)
from admsim.commands.traces import Recorded, with_recorded

if TYPE_CHECKING:
    from admsim.plan.planner import Case, Plan

_REPORT = Path("admsim-plan.html")

Source = Annotated[
    str | None,
    typer.Argument(
        metavar="[SCENARIO]",
        help="A .toml file or the name of an example; or a trace, to propose a configuration for.",
        show_default=False,
    ),
]
Arrivals = Annotated[
    int | None,
    typer.Option(
        min=1,
        max=MOST_ARRIVALS,
        metavar="N",
        help="How many flows. Default: all of a trace, or enough to test the targets.",
    ),
]
ConfigFile = Annotated[
    Path | None,
    typer.Option(
        metavar="FILE", help="Write the proposed configuration here, and do not print it."
    ),
]


@with_recorded
def plan(
    recorded: Recorded,
    name: Source = None,
    pool: PoolName = None,
    max_blocking: MaxBlocking = None,
    max_wait: MaxWait = None,
    arrivals: Arrivals = None,
    seed: Seed = 0,
    write_config: ConfigFile = None,
    report: ReportFile = _REPORT,
    no_report: NoReport = False,
    as_json: terminal.AsJson = False,
) -> None:
    """Find the fewest slots that meet the blocking targets, from a scenario or a trace."""
    from admsim.plan import summary
    from admsim.plan.planner import make_plan
    from admsim.plan.report import render

    if name and not recorded.trace and Path(name).suffix not in ("", ".toml"):
        recorded = recorded._replace(trace=Path(name))
        name = None
    if name and write_config:
        raise BadRequest("--write-config applies only to a trace with no scenario.")
    if pool and not name:
        raise BadRequest("--pool applies only with a scenario.")
    check_outputs([None if no_report else report, write_config], [name, recorded.trace])
    targets, waits = max_blocking or [], max_wait or []
    assumptions: list[str] = []
    if name:
        case, about = _from_scenario(name, pool, recorded, targets, waits, arrivals, seed)
    else:
        case, about, assumptions = _from_trace(recorded, targets, waits, arrivals, seed)
    if not any(each.max_blocking for each in case.pool.classes):
        raise BadRequest(
            f"No class of pool {case.pool.name!r} has a target: set max_blocking, or add "
            f"--max-blocking {case.pool.class_names[0]}=1%, or --max-blocking 1% for every class."
        )
    with terminal.progress("Planning", 1) as advance:
        made = make_plan(case, advance)

    config = None if name else _proposed(made, [about[0], *assumptions])
    if config and write_config:
        write_config.write_text(config, encoding="utf-8", errors="replace")
    if not no_report:
        page = render(made, [*about, _method(case)], assumptions, config and _proposed(made, []))
        report.write_text(page, encoding="utf-8", errors="replace")
    if as_json:
        written = None if no_report else wording.printable(report)
        more = {"assumptions": assumptions, "config": config, "report": written}
        terminal.print_json(summary.as_data(made) | more)
        return
    _show(made)
    if config:
        _show_proposal(made, assumptions, write_config)
    if not no_report:
        terminal.say(f"The report is in {report}.")


def _from_scenario(
    name: str,
    pool: str | None,
    recorded: Recorded,
    targets: list[str],
    waits: list[str],
    arrivals: int | None,
    seed: int,
) -> tuple["Case", list[str]]:
    """The case, and sentences on where its flows came from."""
    from admsim.plan import cases
    from admsim.scenario import load
    from admsim.what_if import with_targets, with_waits

    scenario = load(name, pool)
    scenario = replace(scenario, pool=with_waits(with_targets(scenario.pool, targets), waits))
    if trace := recorded.read(scenario.pool):
        case = cases.recorded(scenario.pool, trace.flows[:arrivals], scenario, seed)
        return case, [trace.summary, *trace.notes]
    about = f"The traffic is as {wording.printable(Path(name).name)} describes it."
    return cases.described(scenario, arrivals, seed), [about]


def _from_trace(
    recorded: Recorded, targets: list[str], waits: list[str], arrivals: int | None, seed: int
) -> tuple["Case", list[str], list[str]]:
    """The same for a pool made to suit the trace, and what that assumes."""
    from admsim.plan import cases
    from admsim.plan.proposal import Proposer

    proposer = Proposer(targets, waits)
    if not (trace := recorded.read(proposer.classes_for)):
        raise BadRequest("Name a scenario, or a trace with --trace FILE.")
    flows = trace.flows[:arrivals]
    case = cases.recorded(proposer.pool_for(flows), flows, None, seed)
    return case, [trace.summary, *trace.notes], proposer.assumptions


def _proposed(made: "Plan", comments: Sequence[str]) -> str:
    from admsim.plan.proposal import as_toml

    return as_toml(made.advised, comments)


def _method(case: "Case") -> str:
    flows = wording.count(len(case.flows), "flow")
    if case.is_exact:
        return f"The figures are from the exact model; the learner's, from a run of {flows}."
    replayed = wording.count(case.replayed, "flow")
    method = f"The figures are from replaying {replayed}. The limits are tuned on those very flows."
    if case.steady_load is not None:
        method += " Those without waits are from the exact model."
    return method + f" The learner ran on the first {flows}." * case.is_sample


def _show(made: "Plan") -> None:
    from admsim.plan import summary

    answer, *remarks = summary.conclusion(made)
    terminal.say(answer)
    terminal.say()
    tables = [summary.by_class(made)]
    if made.halves:
        tables = [summary.by_control(made), *tables, summary.waits_by_class(made)]
    for table in tables:
        terminal.show(terminal.table(*table))
        terminal.say()
    terminal.say("What each further slot buys, as the share of flows refused:")
    terminal.show(terminal.table(*summary.by_capacity(made), left=()))
    terminal.say()
    for sentence in (*remarks, _method(made.case)):
        terminal.say(sentence)


def _show_proposal(made: "Plan", assumptions: Sequence[str], written_to: Path | None) -> None:
    terminal.say()
    for sentence in assumptions:
        terminal.say(sentence)
    if written_to:
        terminal.say(f"The configuration is in {written_to}.")
        return
    terminal.say("Here is a configuration to start from; --write-config FILE would save it.")
    terminal.say()
    print(*map(wording.printable, _proposed(made, []).split("\n")), sep="\n")
