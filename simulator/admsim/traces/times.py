"""When each flow starts and how long it lasts, in microseconds, however the file spells them.

Any two of start, duration and end will do. The first start shows how times are spelt. If it can be
read two ways, as 01/02/2024 can, the whole file is read both ways, and refused unless one fails or
both agree.
"""

from typing import NamedTuple

import numpy as np

from admctl.core.jit import Array
from admctl.events import MICROSECONDS
from admsim.traces.cells import Cells
from admsim.traces.columns import DAY_FIRST, MICROSECONDS_IN, MONTH_FIRST
from admsim.traces.files import TraceError, identifier

_UNREADABLE = -(1 << 62)
_EMPTY = _UNREADABLE + 1
_LATEST_US = 10**11 * MICROSECONDS  # the year 5138; any later is milliseconds taken for seconds
_EARLIEST_DATE_US = 10**8 * MICROSECONDS  # 1973; any earlier is not Unix time
_LONGEST_US = 10**9 * MICROSECONDS  # 31 years

_CLOCKS = ("%H:%M:%S.%n", "%H:%M:%S", "%H:%M", "%I:%M:%S.%n %p", "%I:%M:%S %p", "%I:%M %p")
_DAYS = (
    *("%d/%m/%Y", "%m/%d/%Y", "%d-%m-%Y", "%m-%d-%Y", "%d.%m.%Y", "%Y-%m-%d", "%Y/%m/%d"),
    *("%Y%m%d", "%d %b %Y", "%d-%b-%Y", "%b %d, %Y", "%b %d %Y", "%d %B %Y", "%B %d, %Y"),
)
_RULED_OUT = {DAY_FIRST: ("%m/", "%m-"), MONTH_FIRST: ("%d/", "%d-%m", "%d.")}
# 20240131, and that with an hour or more after it.
_DIGITS_OF_A_DATE = r"(19|20)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])(([01]\d|2[0-3])([0-5]\d)*)?"
_DAY_ALONE = r"\d+[-/.]\w+[-/.]\d+"
_RUN_TOGETHER = [f"%Y%m%d{gap}%H%M%S{tail}" for gap in ("", "T", " ") for tail in ("", "Z", ".%n")]


class Times(NamedTuple):
    start_us: Array  # from the earliest
    hold_us: Array


class _Spelling(NamedTuple):
    sql: str  # microseconds, or NULL, from the text at {0}; a number is of {unit_us}
    like: str


class _Misread(Exception):
    def __init__(self, index: int, field: str, cause: str) -> None:
        self.index, self.field, self.cause = index, field, cause


def read_times(cells: Cells) -> Times:
    anchor = "start" if "start" in cells.columns else "end"
    readings, failures = [], []
    for spelling in _spellings(cells, anchor):
        try:
            readings.append(_read(cells, spelling))
        except _Misread as failure:
            failures.append(failure)
    if not readings:
        raise _complaint(cells, max(failures, key=lambda failure: failure.index))
    if not all(all(map(np.array_equal, readings[0], other)) for other in readings[1:]):
        cause = (
            "may have the day or the month first: "
            f"add --unit {anchor}={DAY_FIRST} or --unit {anchor}={MONTH_FIRST}"
        )
        raise _complaint(cells, _Misread(0, anchor, cause))
    return readings[0]


def _spellings(cells: Cells, field: str) -> list[_Spelling]:
    """The ways in which the field's first value can be read."""
    first, unit = cells.text(field, 0), cells.layout.unit(field)
    like = f"like the first {field}, {first!r}"
    iso = (
        "CASE WHEN {0} SIMILAR TO '\\d{{4}}[-/].*' THEN epoch_us(try_cast({0} AS TIMESTAMPTZ)) END"
    )
    dated = [
        _parsed([day + gap + clock for gap in " T" for clock in _CLOCKS])
        for day in _DAYS
        if not day.startswith(_RULED_OUT.get(unit or "", ()))
    ]
    families = [([iso], "a date"), ([*dated, _parsed(_RUN_TOGETHER)], "a date")]
    is_date = f"{identifier(field)} SIMILAR TO '{_DIGITS_OF_A_DATE}(\\.\\d+)?'"
    if unit in MICROSECONDS_IN or not cells.one(f"bool_and({is_date})"):
        families.insert(0, ([_number(cells)], "a number"))
    elif len(first) < len("20240131093000"):
        cause = f"looks like a date with no full time of day. {_join_the_time(field)}"
        raise _complaint(cells, _Misread(0, field, f"{cause}; if it is seconds, --unit {field}=s"))
    if cells.one(f"bool_and({identifier(field)} SIMILAR TO '{_DAY_ALONE}')"):
        raise _complaint(cells, _Misread(0, field, f"has no time of day. {_join_the_time(field)}"))
    for family, kind in families:
        tests = (f"({sql.format('$1::VARCHAR', unit_us=1)}) NOT NULL" for sql in family)
        verdicts = cells.database.execute(f"SELECT {', '.join(tests)}", [first]).fetchall()[0]
        if fitting := [sql for sql, fits in zip(family, verdicts, strict=True) if fits]:
            return [_Spelling(sql, f"{kind} {like}") for sql in fitting]
    cause = f"is neither {_like_number(cells)}, nor a date such as 2024-01-31 09:30:00"
    raise _complaint(cells, _Misread(0, field, cause))


def _join_the_time(field: str) -> str:
    return f"If another column has that, add --column {field}=DATE+TIME"


def _parsed(patterns: list[str]) -> str:
    return f"epoch_us(try_strptime({{0}}, {patterns}))"


def _number(cells: Cells) -> str:
    text = "translate({0}, ',.', '.,')" if _has_decimal_commas(cells) else "{0}"
    # A number too large for the result stays too large, and does not become unreadable.
    scaled = f"try_cast({text} AS DOUBLE) * {{unit_us}}"
    return f"CASE WHEN isfinite({scaled}) THEN greatest(least({scaled}, 1e18), -1e18)::BIGINT END"


def _microseconds(cells: Cells, field: str, sql: str) -> str:
    unit_us = MICROSECONDS_IN.get(cells.layout.unit(field) or "", MICROSECONDS)
    return sql.format(identifier(field), unit_us=unit_us)


def _like_number(cells: Cells) -> str:
    example = "1234,5 (this file has decimal commas)" if _has_decimal_commas(cells) else "1234.5"
    return f"a number, such as {example}"


def _has_decimal_commas(cells: Cells) -> bool:
    """Spreadsheets separate by semicolons where the comma is the decimal mark."""
    timed = [identifier(field) for field in ("start", "duration", "end") if field in cells.columns]
    commas = " OR ".join(f"{field} SIMILAR TO '[0-9]+,[0-9]+'" for field in timed)
    return cells.source.separator == ";" and bool(cells.one(f"bool_or({commas})"))


def _read(cells: Cells, spelling: _Spelling) -> Times:
    if "start" not in cells.columns:
        hold_us = _durations(cells)
        _require(hold_us != _EMPTY, "duration", "is needed")
        start_us = _instants(cells, "end", spelling) - hold_us
        return Times(start_us - start_us.min(), hold_us)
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
    at_us = cells.select(f"coalesce({_microseconds(cells, field, spelling.sql)}, {_UNREADABLE})")
    _require(unused | (at_us != _UNREADABLE), field, f"is not {spelling.like}")
    _require(unused | (abs(at_us) < _LATEST_US), field, f"is too large: {_in_another_unit(field)}")
    if cells.format.since_1970:
        _require(unused | (at_us > _EARLIEST_DATE_US), field, "is not a date after 1973")
    return at_us


def _durations(cells: Cells) -> Array:
    on_a_clock = r"""CASE WHEN duration SIMILAR TO '\d+ days?|(\d+ days? )?\d+:\d\d:\d\d(\.\d+)?'
        THEN epoch_us(try_cast(duration AS INTERVAL)) END"""
    if_empty = 0 if cells.format.omits_zero_duration else _EMPTY
    hold_us = cells.select(f"""coalesce(
        {_microseconds(cells, "duration", _number(cells))}, {on_a_clock},
        if(duration IS NULL, {if_empty}, {_UNREADABLE})
    )""")
    _require(hold_us != _UNREADABLE, "duration", f"is not {_like_number(cells)}")
    _require((hold_us >= 0) | (hold_us == _EMPTY), "duration", "is negative")
    _require(hold_us < _LONGEST_US, "duration", f"is over 30 years: {_in_another_unit('duration')}")
    return hold_us


def _in_another_unit(field: str) -> str:
    return f"state its unit, as in --unit {field}=ms"


def _require(sound: Array, field: str, cause: str) -> None:
    if not sound.all():
        raise _Misread(int(sound.argmin()), field, cause)


def _complaint(cells: Cells, failure: _Misread) -> TraceError:
    field, text = failure.field, cells.text(failure.field, failure.index)
    cause = f"{text[:64]!r} {failure.cause}" if text else "has no value"
    return cells.error(failure.index, f"{cells.name(field)} {cause}.{cells.hint(field)}")
