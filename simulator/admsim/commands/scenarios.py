"""`admsim scenarios`: the examples that ship with the simulator."""

from pathlib import Path
from typing import Annotated

import typer

from admctl.cli import terminal
from admctl.config import toml


def scenarios(
    name: Annotated[str | None, typer.Argument(help="Print this one, to copy and edit.")] = None,
    as_json: terminal.AsJson = False,
) -> None:
    """List the example scenarios, or print one."""
    from admsim.scenario import BUILT_IN, locate, shipped

    if name and as_json:
        terminal.print_json(toml.read(locate(name)))
    elif name:
        print(locate(name).read_text("utf-8"), end="")
    else:
        summaries = {name: _summary(locate(name)) for name in [*shipped(), BUILT_IN]}
        if as_json:
            terminal.print_json({"scenarios": summaries})
        else:
            terminal.show(terminal.table(["scenario", "about"], summaries.items(), left=(0, 1)))


def _summary(path: Path) -> str:
    with path.open(encoding="utf-8") as file:
        return file.readline().strip("# \n")
