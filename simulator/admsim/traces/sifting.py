"""Taking out the rows that are not flows, and saying so wherever they might have been."""

import re

import numpy as np

from admctl.core import wording
from admsim.traces.cells import Cells
from admsim.traces.columns import TIMES, unit_named
from admsim.traces.errors import TraceError
from admsim.traces.sql import identifier, literal

# What a row under the header may say of a time, other than its unit.
_TYPE = re.compile(
    r"(u?(big|small)?int(eger)?|float|double|real|long|n?(var)?char|text|str(ing)?|number|numeric"
    r"|decimal|date|(date)?time(stamp(tz)?)?|interval|utc|epoch|iso ?8601|[ymdhs]{1,4}([-/:. T]+"
    r"[ymdhs]{1,4})+)\d* ?(\([\d, ]+\))?|[-=]+",
    re.IGNORECASE,
)
_LIKE_A_TIME = re.compile(r"^[-+.]*\d|\d:\d\d")


def sift(cells: Cells) -> None:
    cells.delete(f"blank OR {cells.format.comments}")
    _drop_stray_lines(cells)
    if cells.count and cells.source.separator:
        _drop_row_of_units(cells)
        _drop_totals(cells)
    if (row := cells.one("min(rowid) FILTER (ragged)")) is not None:
        raise cells.error_in_row(
            row, f"it does not have the table's {len(cells.source.header)} cells"
        )
    condition, why = cells.format.others
    if others := cells.delete(condition):
        cells.notes.append(f"Left out {wording.count(others, 'record')} {why}.")
    if cells.format.interim:
        _drop_interim_records(cells)
    if not cells.count:
        raise TraceError(" ".join([f"{cells.source.path} has no flows.", *cells.notes]))


def _drop_stray_lines(cells: Cells) -> None:
    if (row := cells.one("min(rowid) FILTER (stray)")) is not None:
        total, lines = cells.count, cells.delete("stray")
        cells.notes.append(
            f"Left out {lines:,} of {wording.count(total, 'line')} as not in this format, "
            f"first {cells.source.place(row)}."
        )


def _drop_row_of_units(cells: Cells) -> None:
    """Or of types. Units that it gives are used."""
    fields = [each for each in TIMES if each in cells.columns and each not in cells.layout.formulas]
    words = {field: cells.text(field, 0)[:40] for field in fields}
    units = {field: unit_named(word) for field, word in words.items()}
    if any(words.values()) and all(
        units[field] or not word or _TYPE.fullmatch(word.strip("[]"))
        for field, word in words.items()
    ):
        alike = (f"coalesce({identifier(each)}, '') = {literal(words[each])}" for each in fields)
        rows = cells.delete(" AND ".join(alike))
        if set(words.values()) <= {"", "-"}:  # no unit, or else a record with no times
            cells.notes.append(f"Left out {wording.count(rows, 'row')} with a dash for a time.")
        cells.layout.shown_units |= {field: unit for field, unit in units.items() if unit}


def _drop_totals(cells: Cells) -> None:
    """A last row with no time, that says it has the totals or has the sum of the durations."""
    last_time = cells.text(cells.anchor, cells.count - 1) if cells.count else ""
    if _LIKE_A_TIME.search(last_time):
        return
    is_totals = "totals"
    if "duration" in cells.columns:
        number = "try_cast(replace(duration, ',', '.') AS DOUBLE)"
        is_half = f"abs(2 * {number} / (SELECT sum({number}) FROM cells) - 1) < 1e-4"
        if cells.count > 2 and not last_time:
            is_totals += f" OR {is_half}"
    if cells.delete(f"rowid = (SELECT max(rowid) FROM cells) AND ({is_totals})"):
        cells.notes.append("Left out the last row, which has totals.")


def _drop_interim_records(cells: Cells) -> None:
    # Few streams have several records, and sorting is the cheapest way to find those.
    streams = np.sort(cells.select("stream"))
    cells.database.register("repeated", {"stream": streams[1:][streams[1:] == streams[:-1]]})
    lasts = """SELECT stream, max(rowid) AS place, arg_max(duration, rowid) AS duration FROM cells
        WHERE stream IN (FROM repeated) GROUP BY stream"""
    replaced = f"""SELECT cells.rowid FROM cells JOIN ({lasts}) AS last USING (stream)
        WHERE cells.rowid < place AND ({cells.format.interim})"""
    if interim := cells.delete(f"rowid IN ({replaced})"):
        records = wording.count(interim, "periodic record")
        cells.notes.append(f"Left out {records} of streams that were logged again later.")
