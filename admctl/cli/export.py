import sys
from pathlib import Path
from typing import Annotated

from typer import Argument

from admctl.cli import options, terminal
from admctl.core import wording
from admctl.core.errors import AdmctlError, BadRequest
from admctl.events import MICROSECONDS


@options.with_connection
def export(
    connection: options.ConnectionOptions,
    name: Annotated[
        str,
        Argument(
            metavar="FILE",
            help="The CSV file to write: gzipped if it ends in .gz, and - is standard output.",
        ),
    ] = "-",
    pool: options.Pool = "",
    as_json: terminal.AsJson = False,
) -> None:
    """Write a pool's decision log as a trace for admsim.

    Every logged arrival is in it. A flow whose end the daemon did not see has no measured
    duration, so it gets one drawn from those of its class, and measured=false.
    """
    from admctl.cli import log_trace
    from admctl.cli.connection import connect
    from admctl.learning.estimate.durations import logged_flows

    file = None if name == "-" else Path(name)
    if not (file or sys.__stdout__):
        raise BadRequest("Standard output is closed: name a file for the trace.")
    if as_json and not file:
        raise BadRequest("With --json, name a file for the trace.")
    with terminal.progress("Reading the log", None):
        with connect(connection) as daemon:
            history, class_names = log_trace.fetch(daemon, pool)
        flows = logged_flows(history)
    count, measured = len(flows.start_us), int(flows.measured.sum())
    if not count:
        raise AdmctlError("The log holds no arrivals yet.")
    if not measured:
        terminal.warn("No logged flow has been released, so the durations are only guesses.")
    log_trace.write(flows, class_names, file)
    span_seconds = int(flows.start_us[-1] - flows.start_us[0]) / MICROSECONDS
    if as_json:
        counts = {"flows": count, "measured": measured, "drawn": count - measured}
        terminal.print_json({"file": str(file), **counts, "span_seconds": span_seconds})
        return
    (terminal.say if file else terminal.warn)(
        f"Wrote {wording.count(count, 'flow')} that arrived over {wording.duration(span_seconds)}"
        f": {measured:,} with measured durations, and {count - measured:,} (rejected, lost or "
        "still live) with durations drawn from their class's."
    )
