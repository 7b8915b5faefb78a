"""`admsim experiment`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from msgspec.structs import asdict

from admctl.cli import terminal
from admctl.core.errors import BadRequest
from admsim.papers.experiments.catalogue import EXPERIMENTS, experiment_named

if TYPE_CHECKING:
    from admsim.papers.experiments.report import Report

_PLOT_SUFFIXES = (".png", ".svg", ".pdf")

Name = Annotated[str | None, typer.Argument(help="Leave it out for a list.", show_default=False)]
Quick = Annotated[bool, typer.Option("--quick", help="A rough look: few seeds, short runs.")]
Plot = Annotated[
    Path | None,
    typer.Option(help="A .png, .svg or .pdf file. Default: NAME.png, or none with --json."),
]


def experiment(
    name: Name = None, quick: Quick = False, plot: Plot = None, as_json: terminal.AsJson = False
) -> None:
    """Run one of the papers' experiments, and judge its claims."""
    if name is None:
        _list(as_json)
        return
    chosen = experiment_named(name)
    if plot is None and not as_json:
        plot = Path(f"{name}.png")
    if plot:
        _check_destination(plot)
    from admsim.papers.experiments.report import Effort

    with terminal.progress(chosen.summary, 1) as advance:
        report = chosen.run(Effort(quick, advance))
    if as_json:
        terminal.print_json(
            {"experiment": name, "quick": quick, "plot": plot and str(plot)} | asdict(report)
        )
    else:
        _show(report, quick)
    if plot:
        from admsim.papers.experiments.plot import draw

        draw(report.panels, plot)
        terminal.warn(f"The plot is in {plot}.")


def _list(as_json: bool) -> None:
    summaries = {name: each.summary for name, each in EXPERIMENTS.items()}
    if as_json:
        terminal.print_json({"experiments": summaries})
    else:
        terminal.show(
            terminal.table(["experiment", "what it shows"], summaries.items(), left=(0, 1))
        )


def _check_destination(plot: Path) -> None:
    """Refuse a bad path before the experiment runs."""
    if plot.suffix.lower() not in _PLOT_SUFFIXES:
        raise BadRequest(f"The plot's name must end in one of {', '.join(_PLOT_SUFFIXES)}: {plot}.")
    if not plot.parent.is_dir():
        raise BadRequest(f"There is no folder {plot.parent} for the plot.")


def _show(report: "Report", quick: bool) -> None:
    from admsim.papers.experiments.report import figure

    rows = ([figure(cell) for cell in row] for row in report.rows)
    terminal.show(report.method, "")
    terminal.show(terminal.table(report.columns, rows))
    terminal.say()
    if quick:
        terminal.say("A quick run is too short to judge the claims: leave out --quick for that.")
        return
    claims = (
        [each.statement, "yes" if each.holds else "no", each.evidence] for each in report.claims
    )
    terminal.show(terminal.table(["claim", "holds", "evidence"], claims, left=(0, 1, 2)))
