"""A file in, flows out. Every row becomes a flow, is blank, or stops the reading."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import duckdb
import numpy as np

from admctl.config import PoolConfig
from admctl.events import MICROSECONDS
from admsim.traces.cells import Cells
from admsim.traces.classing import fields_matched_on, read_positions
from admsim.traces.fields import FIVE_TUPLE, read_fields
from admsim.traces.files import TraceError, open_source
from admsim.traces.merging import connections
from admsim.traces.times import read_times
from admsim.traffic.flows import Flows

_LONGEST_GAP_SECONDS = 10**9


class Trace(NamedTuple):
    flows: Flows  # the first starts at 0
    notes: tuple[str, ...]  # what was assumed or merged, for the user to see


def read_trace(path: Path, pool: PoolConfig, merge_within_seconds: float | None = None) -> Trace:
    """Each record is a flow. With `merge_within_seconds`, records between the same two ends that
    overlap, or are at most so far apart, are one.
    """
    wanted = {"start", "duration", "end", "class", *fields_matched_on(pool)}
    if "dscp" in wanted:
        wanted.add("tos")
    if merge_within_seconds is not None:
        if not 0 <= merge_within_seconds <= _LONGEST_GAP_SECONDS:
            raise TraceError(f"Cannot merge within {merge_within_seconds} seconds: give 0 or more.")
        wanted.update(FIVE_TUPLE)
    with TemporaryDirectory(prefix="admsim-") as folder, _connect(folder) as database:
        source = open_source(path, Path(folder, "trace"), database)
        return _flows_in(Cells(database, source, wanted), pool, merge_within_seconds)


def _connect(folder: str) -> duckdb.DuckDBPyConnection:
    database = duckdb.connect(
        config={
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "temp_directory": folder,
        }
    )
    return database.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")


def _flows_in(cells: Cells, pool: PoolConfig, merge_within_seconds: float | None) -> Trace:
    start_us, hold_us = times = read_times(cells)
    fields, notes = read_fields(cells), _notes_on_durations(cells)
    position = read_positions(cells, fields, pool, notes)
    if merge_within_seconds is not None:
        if missing := [field for field in FIVE_TUPLE if field not in fields]:
            raise TraceError(f"{cells.source.path} has no {' or '.join(missing)} to merge by.")
        gap_us = round(merge_within_seconds * MICROSECONDS)
        first, hold_us = connections(cells.database, times, fields, gap_us)
        start_us, position = start_us[first], position[first]
        notes.append(f"Merged {cells.count:,} records into {len(first):,} flows.")
    elif cells.source.format.one_way:
        notes.append("Each record counts as a flow; --merge SECONDS would join the two directions.")
    order = np.argsort(start_us, kind="stable")
    return Trace(Flows(start_us[order], hold_us[order], position[order]), tuple(notes))


def _notes_on_durations(cells: Cells) -> list[str]:
    unset = cells.source.format.omits_zero_duration and cells.one("countif(duration IS NULL)")
    note = f"{unset:,} of {cells.count:,} records have no duration, and count as 0 s."
    return [note] if unset else []
