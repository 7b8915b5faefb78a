"""When each flow starts and how long it lasts, in microseconds, however the file spells them.

The first start shows how times are spelt. If it can be read two ways, as 01/02/2024 can, the whole
file is read both ways, and refused unless one fails or both agree.
"""

from typing import NamedTuple

import numpy as np

from admctl.events import MICROSECONDS
from admctl.jit import Array
from admsim.traces.cells import Cells
from admsim.traces.files import TraceError, identifier

_UNREADABLE = -(1 << 62)
_EMPTY = _UNREADABLE + 1
_LATEST_US = 10**11 * MICROSECONDS  # the year 5138; any later is milliseconds taken for seconds
_EARLIEST_DATE_US = 10**8 * MICROSECONDS  # 1973; any earlier is no count of seconds since 1970
_LONGEST_US = 10**9 * MICROSECONDS  # 31 years

_CLOCKS = ("%H:%M:%S.%n", "%H:%M:%S", "%H:%M", "%I:%M:%S.%n %p", "%I:%M:%S %p", "%I:%M %p")
_DAYS = (
    *("%d/%m/%Y", "%m/%d/%Y", "%d-%m-%Y", "%m-%d-%Y", "%d.%m.%Y", "%Y-%m-%d", "%Y/%m/%d"),
    *("%d %b %Y", "%d-%b-%Y", "%b %d, %Y", "%b %d %Y", "%d %B %Y", "%B %d, %Y"),
)


class Times(NamedTuple):
    start_us: Array  # from the earliest
    hold_us: Array


class _Spelling(NamedTuple):
    sql: str  # microseconds, or NULL, from the text at {}
    like: str


class _Misread(Exception):
    def __init__(self, index: int, field: str, cause: str) -> None:
        self.index, self.field, self.cause = index, field, cause


def read_times(cells: Cells) -> Times:
    readings, failures = [], []
    for spelling in _spellings(cells):
        try:
            readings.append(_read(cells, spelling))
        except _Misread as failure:
            failures.append(failure)
    if not readings:
        raise _complaint(cells, max(failures, key=lambda failure: failure.index))
    if not all(all(map(np.array_equal, readings[0], other)) for other in readings[1:]):
        cause = "may have the day or the month first: write dates as 2024-01-31"
        raise _complaint(cells, _Misread(0, "start", cause))
    return readings[0]


def _spellings(cells: Cells) -> list[_Spelling]:
    """The ways in which the first start can be read."""
    first = cells.text("start", 0)
    number = _number(cells, cells.source.format.time_unit_us)
    iso = (
        "CASE WHEN {0} SIMILAR TO '\\d{{4}}[-/].*' THEN epoch_us(try_cast({0} AS TIMESTAMPTZ)) END"
    )
    dated = [
        f"epoch_us(try_strptime({{0}}, {[day + gap + clock for gap in ' T' for clock in _CLOCKS]}))"
        for day in _DAYS
    ]
    for family, like in (([number], "a number"), ([iso], "a date"), (dated, "a date")):
        readable = ", ".join(f"({sql.format('$1::VARCHAR')}) NOT NULL" for sql in family)
        verdicts = cells.database.execute(f"SELECT {readable}", [first]).fetchall()[0]
        if fitting := [sql for sql, fits in zip(family, verdicts, strict=True) if fits]:
            return [_Spelling(sql, f"{like} like the first start, {first!r}") for sql in fitting]
    cause = f"is neither {_like_seconds(cells)}, nor a date such as 2024-01-31 09:30:00"
    raise _complaint(cells, _Misread(0, "start", cause))


def _number(cells: Cells, unit_us: int) -> str:
    text = "translate({0}, ',.', '.,')" if _has_decimal_commas(cells) else "{0}"
    return f"try_cast(round(try_cast({text} AS DOUBLE) * {unit_us}) AS BIGINT)"


def _like_seconds(cells: Cells) -> str:
    example = "1234,5 (this file has decimal commas)" if _has_decimal_commas(cells) else "1234.5"
    return f"a number of seconds, such as {example}"


def _has_decimal_commas(cells: Cells) -> bool:
    """Spreadsheets separate by semicolons where the comma is the decimal mark."""
    timed = [identifier(field) for field in ("start", "duration", "end") if field in cells.columns]
    commas = " OR ".join(f"{field} SIMILAR TO '[0-9]+,[0-9]+'" for field in timed)
    return cells.source.separator == ";" and bool(cells.one(f"bool_or({commas})"))


def _read(cells: Cells, spelling: _Spelling) -> Times:
    start_us = _instants(cells, "start", spelling)
    hold_us = _durations(cells) if "duration" in cells.columns else np.full_like(start_us, _EMPTY)
    by_end = hold_us == _EMPTY
    if by_end.any() and ("duration" not in cells.columns or cells.has("end")):
        end_us = _instants(cells, "end", spelling, unused=~by_end)
        hold_us = np.where(by_end, end_us - start_us, hold_us)
        _require(hold_us >= 0, "end", "is before the start")
    _require(hold_us != _EMPTY, "duration", "is needed")
    return Times(start_us - start_us.min(), hold_us)


def _instants(cells: Cells, field: str, spelling: _Spelling, unused: Array | bool = False) -> Array:
    at_us = cells.select(f"coalesce({spelling.sql.format(identifier(field))}, {_UNREADABLE})")
    _require(unused | (at_us != _UNREADABLE), field, f"is not {spelling.like}")
    _require(unused | (abs(at_us) < _LATEST_US), field, "is too large: give it in seconds")
    if cells.source.format.since_1970:
        _require(unused | (at_us > _EARLIEST_DATE_US), field, "is not a date after 1973")
    return at_us


def _durations(cells: Cells) -> Array:
    on_a_clock = r"""CASE WHEN duration SIMILAR TO '\d+ days?|(\d+ days? )?\d+:\d\d:\d\d(\.\d+)?'
        THEN epoch_us(try_cast(duration AS INTERVAL)) END"""
    if_empty = 0 if cells.source.format.omits_zero_duration else _EMPTY
    hold_us = cells.select(f"""coalesce(
        {_number(cells, MICROSECONDS).format("duration")}, {on_a_clock},
        if(duration IS NULL, {if_empty}, {_UNREADABLE})
    )""")
    _require(hold_us != _UNREADABLE, "duration", f"is not {_like_seconds(cells)}")
    _require((hold_us >= 0) | (hold_us == _EMPTY), "duration", "is negative")
    _require(hold_us < _LONGEST_US, "duration", "is over 30 years: give it in seconds")
    return hold_us


def _require(sound: Array, field: str, cause: str) -> None:
    if not sound.all():
        raise _Misread(int(sound.argmin()), field, cause)


def _complaint(cells: Cells, failure: _Misread) -> TraceError:
    text = cells.text(failure.field, failure.index)
    cause = f"{text[:64]!r} {failure.cause}" if text else "has no value"
    return cells.error(failure.index, f"{cells.name(failure.field)} {cause}")
