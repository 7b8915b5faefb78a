"""Options that several commands share."""

from typing import Annotated

import typer

DEFAULT_ARRIVALS = 100_000
MAX_ARRIVALS = 10**10

ScenarioName = Annotated[
    str,
    typer.Argument(
        metavar="SCENARIO", help="A TOML file, or the name of an example: see `admsim scenarios`."
    ),
]
PoolName = Annotated[
    str | None, typer.Option("--pool", metavar="NAME", help="Which pool. Default: the first.")
]
Seed = Annotated[int, typer.Option(min=0, metavar="N", help="The same seed gives the same flows.")]
