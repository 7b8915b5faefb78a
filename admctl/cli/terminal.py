"""Commands' output: tables and sentences for a person, JSON for a program.

Names come from users, so no text is ever read as markup or reaches the terminal as a control code.
rich is imported where it is used, which keeps `--json` quick to start.
"""

import io
import os
import shutil
import sys
import textwrap
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import msgspec
import typer

from admctl.core.errors import AdmctlError
from admctl.core.wording import printable

if TYPE_CHECKING:
    from rich.console import Console, RenderableType
    from rich.table import Table

AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]

_WIDTH_IN_A_PIPE = 10_000


def new_app(summary: str) -> typer.Typer:
    return typer.Typer(
        help=summary,
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"]},
    )


def run(app: typer.Typer) -> None:
    """Run a command line. Its commands must not have imported numpy yet."""
    # The matrices here are tiny, and BLAS's threads only spin.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # gRPC's core would repeat our errors in its own words, and with no limit on their rate.
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    _open_closed_streams()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        try:
            app()
        finally:
            _flush_output()
    except BrokenPipeError:  # the reader has all that it wants, as `head` does
        sys.exit(1)
    except AdmctlError as error:
        warn(str(error))
        sys.exit(1)
    except UnicodeEncodeError as error:
        warn(f"{error.object[:200]!a} is not valid {error.encoding.upper()} text.")
        sys.exit(1)
    except OSError as error:
        where = f"{error.filename}: " if error.filename else ""
        warn(f"{where}{error.strerror or error}.")
        sys.exit(1)


def _open_closed_streams() -> None:
    """Open them on /dev/null, or a later file, such as the journal, would get their output."""
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            stream = Path(os.devnull).open(mode)  # noqa: SIM115
            os.set_inheritable(stream.fileno(), True)
            setattr(sys, name, stream)


def _flush_output() -> None:
    """Python would do this at its exit, and report a failure in its own words."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise


def say(sentence: str = "") -> None:
    text = printable(sentence)
    if sys.stdout.isatty():
        text = textwrap.fill(text, shutil.get_terminal_size().columns, break_on_hyphens=False)
    print(text)


def warn(sentence: str) -> None:
    print(*map(printable, sentence.split("\n")), sep="\n", file=sys.stderr)


def print_json(value: object) -> None:
    """Print dicts, lists, dataclasses and structs. NaN and infinity become null."""
    sys.stdout.flush()
    sys.stdout.buffer.write(msgspec.json.encode(value) + b"\n")


def console(stderr: bool = False) -> "Console":
    from rich.console import Console

    is_terminal = (sys.stderr if stderr else sys.stdout).isatty()
    width = None if is_terminal else _WIDTH_IN_A_PIPE
    return Console(stderr=stderr, width=width, markup=False, emoji=False, highlight=False)


def show(*renderables: "RenderableType") -> None:
    console().print(*renderables)


def table(
    headers: Sequence[str], rows: Iterable[Sequence[object]], left: Collection[int] = (0,)
) -> "Table":
    """Columns are set to the right, but for those in `left`. A cell may be styled rich `Text`."""
    from rich.table import Table
    from rich.text import Text

    def cell(value: object) -> Text:
        if isinstance(value, Text):
            return value
        return Text(f"{value:,}" if type(value) is int else printable(value))

    result = Table(box=None, pad_edge=False)
    for index, header in enumerate(headers):
        justify_left = index in left
        result.add_column(
            cell(header), justify="left" if justify_left else "right", overflow="fold"
        )
    for row in rows:
        result.add_row(*map(cell, row))
    return result


def print_columns(
    headers: Sequence[str], rows: Iterable[Sequence[str]], left: Collection[int]
) -> None:
    """A plain table, for any number of rows: rich takes a millisecond over each."""
    lines = [headers, *([printable(cell) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    layout = "  ".join(
        f"{{:{'<' if at in left else '>'}{width}}}" for at, width in enumerate(widths)
    )
    sys.stdout.writelines(layout.format(*line) + "\n" for line in lines)


@contextmanager
def progress(description: str, total: float | None) -> Iterator[Callable[[float], None]]:
    """A bar on standard error, if that is a terminal. Call the result with each amount done."""
    if not sys.stderr.isatty():
        yield lambda amount: None
        return
    from rich.markup import escape
    from rich.progress import Progress

    with Progress(console=console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(escape(printable(description)), total=total)
        yield lambda amount: bar.advance(task, amount)
