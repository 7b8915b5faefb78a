"""The options shared by the commands that write a report."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

from typer import Option

from admctl.core.errors import BadRequest

MOST_ARRIVALS = 10**8  # tuning in hindsight holds them all in memory

MaxBlocking = Annotated[
    list[str] | None,
    Option(
        metavar="CLASS=SHARE",
        help="A target, such as voice=0.1%, or bulk=none, or 1% for every class. May be repeated.",
    ),
]
MaxWait = Annotated[
    list[str] | None,
    Option(
        metavar="CLASS=SECONDS",
        help="How long a refused flow may wait, such as batch=60, or 10 for every class. "
        "May be repeated.",
    ),
]
ReportFile = Annotated[
    Path, Option("--report", "--html", metavar="FILE", help="Where to write the HTML report.")
]
NoReport = Annotated[bool, Option("--no-report", help="Write no report.")]


def check_outputs(outputs: Iterable[Path | None], inputs: Iterable[Path | str | None]) -> None:
    """Refuse a path that cannot be written, or is in use, before the work starts."""
    taken = [Path(each) for each in inputs if each]
    for output in filter(None, outputs):
        if output.is_dir() or not output.parent.is_dir():
            raise BadRequest(f"Cannot write to {output}: name a file in an existing folder.")
        if any(_same(output, each) for each in taken):
            raise BadRequest(f"That would overwrite {output}, which this command also uses.")
        taken.append(output)


def _same(one: Path, other: Path) -> bool:
    both_exist = one.exists() and other.exists()
    return one.samefile(other) if both_exist else one.resolve() == other.resolve()
