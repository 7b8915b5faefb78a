"""The ways in which a file may spell a time or a duration, each as SQL that gives microseconds."""

import re
from typing import NamedTuple

import duckdb

from admsim.traces.cells import THOUSANDS, Cells
from admsim.traces.columns import DAY_FIRST, MICROSECONDS_IN, MONTH_FIRST, TIMES
from admsim.traces.errors import TraceError
from admsim.traces.sql import identifier, literal

_CLOCKS = ("%H:%M:%S.%n", "%H:%M:%S", "%H:%M", "%I:%M:%S.%n %p", "%I:%M:%S %p", "%I:%M %p")
_DAYS = (
    *("%d/%m/%Y", "%m/%d/%Y", "%d-%m-%Y", "%m-%d-%Y", "%d.%m.%Y", "%Y-%m-%d", "%Y/%m/%d"),
    *("%Y%m%d", "%d %b %Y", "%d-%b-%Y", "%b %d, %Y", "%b %d %Y", "%d %B %Y", "%B %d, %Y"),
)
_RULED_OUT = {DAY_FIRST: ("%m/", "%m-", "%y"), MONTH_FIRST: ("%d/", "%d-%m", "%d.", "%y")}
_IN_LOGS = ("%d/%b/%Y:%H:%M:%S %z", "%d/%b/%Y:%H:%M:%S.%n", "%d/%b/%Y:%H:%M:%S")
_RUN_TOGETHER = [f"%Y%m%d{gap}%H%M%S{tail}" for gap in ("", "T", " ") for tail in ("", "Z", ".%n")]
# 20240131, and that with an hour or more after it.
_DIGITS_OF_A_DATE = (
    r"(19|20)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])(([01]\d|2[0-3])([0-5]\d)*)?(\.\d+)?"
)
_DAY_ALONE = r"\d+[-/.]\w+[-/.]\d+"
# A cast with a time zone is several times slower, so it is kept for the times that may need one.
_ISO = r"""CASE WHEN {0} LIKE '____-__-__T%Z' OR {0} LIKE '____-__-_____:__:__'
        THEN epoch_us(try_cast({0} AS TIMESTAMP))
    WHEN {0} SIMILAR TO '\d\d\d\d[-/].*' THEN epoch_us(try_cast({0} AS TIMESTAMPTZ)) END"""
# 0:01:30.5, or as Go writes it: 1m30.5s, 250µs.
_WITH_UNITS = r"""CASE WHEN {0} SIMILAR TO '\d+ days?|(\d+ days? )?\d+:\d\d:\d\d(\.\d+)?'
        THEN epoch_us(try_cast({0} AS INTERVAL))
    WHEN {0} SIMILAR TO '(\d+(\.\d+)? ?(h|m|s|ms|us|µs|ns) ?)+' THEN try(list_sum(list_transform(
        regexp_extract_all({0}, '([\d.]+) ?([a-zµ]+)', ['number', 'unit']),
        lambda part: part.number::DOUBLE * [3.6e9, 6e7, 1e6, 1e3, 1, 1, 1e-3][
            list_position(['h', 'm', 's', 'ms', 'us', 'µs', 'ns'], part.unit)
        ]
    ))::BIGINT) END"""


class Spelling(NamedTuple):
    sql: str  # microseconds, or NULL, from the text at {0}; a number is of {unit_us}
    like: str
    is_number: bool = False
    has_short_year: bool = False

    def of(self, field: str, unit: str | None) -> str:
        unit_us = MICROSECONDS_IN.get(unit or "", MICROSECONDS_IN["s"])
        return self.sql.format(identifier(field), unit_us=unit_us)


class Misread(Exception):
    def __init__(self, index: int, field: str, cause: str) -> None:
        self.index, self.field, self.cause = index, field, cause


def of_durations(cells: Cells, field: str) -> Spelling:
    if is_as_written := field not in cells.layout.formulas:
        _require_no_thousands(cells, field)
    number = _number(cells, is_as_written)
    return number._replace(sql=f"coalesce({number.sql}, {_WITH_UNITS})")


def of_times(cells: Cells) -> list[Spelling]:
    """The ways in which the first time can be read."""
    field = cells.anchor
    first, unit = cells.text(field, 0)[:100], cells.layout.unit(field)
    if (date_format := cells.layout.stated.date_format) is not None:
        return [_as_stated(cells, date_format)]
    like, number = f"like the first {field}, {first!r}", _number(cells)
    has_short_year = not re.search(r"\d{4}", first.partition(":")[0])
    days = [day.replace("%Y", "%y") if has_short_year else day for day in _DAYS]
    dated = [
        _parsed([day + gap + clock for gap in (" ", "T", ", ") for clock in _CLOCKS])
        for day in days
        if not day.startswith(_RULED_OUT.get(unit or "", ()))
    ]
    families = [[_ISO], [_parsed([each]) for each in _IN_LOGS], [*dated, _parsed(_RUN_TOGETHER)]]
    join_the_time = f"If another column has that, add --column {field}=DATE+TIME"
    if unit in MICROSECONDS_IN or not _all_match(cells, first, _DIGITS_OF_A_DATE):
        if _fitting(cells, [number.sql], first):
            _require_no_thousands(cells, field)
            return [number._replace(like=f"a number {like}")]
    elif len(first) < len("20240131093000"):
        cause = f"looks like a date with no full time of day. {join_the_time}"
        raise Misread(0, field, f"{cause}; if it is seconds, --unit {field}=s")
    if _all_match(cells, first, _DAY_ALONE):
        raise Misread(0, field, f"has no time of day. {join_the_time}")
    for family in families:
        if fitting := _fitting(cells, family, first):
            return [Spelling(sql, f"a date {like}", False, has_short_year) for sql in fitting]
    cause = f"is neither {number.like}, nor a date such as 2024-01-31 09:30:00"
    raise Misread(0, field, f"{cause}. For another kind of date, give a --date-format")


def _as_stated(cells: Cells, date_format: str) -> Spelling:
    # duckdb's %f takes no more than six digits.
    sql = _parsed([date_format, date_format.replace("%f", "%n")])
    try:
        _fitting(cells, [sql], "")
    except duckdb.Error as error:
        cause = str(error).splitlines()[0].rpartition(": ")[2][:200]
        raise TraceError(f"Cannot use --date-format {date_format!r}: {cause}.") from None
    return Spelling(sql, f"a date in the format {date_format!r}")


def _all_match(cells: Cells, first: str, pattern: str) -> bool:
    every = f"bool_and({identifier(cells.anchor)} SIMILAR TO '{pattern}')"
    return bool(re.fullmatch(pattern, first) and cells.one(every))


def _fitting(cells: Cells, family: list[str], text: str) -> list[str]:
    tests = (f"({sql.format('$1::VARCHAR', unit_us=1)}) NOT NULL" for sql in family)
    verdicts = cells.database.execute(f"SELECT {', '.join(tests)}", [text]).fetchall()[0]
    return [sql for sql, fits in zip(family, verdicts, strict=True) if fits]


def _parsed(patterns: list[str]) -> str:
    listed = ", ".join(map(literal, patterns)).replace("{", "{{").replace("}", "}}")
    return f"epoch_us(try_strptime({{0}}, [{listed}]))"


def _number(cells: Cells, is_as_written: bool = True) -> Spelling:
    has_commas = is_as_written and _has_decimal_commas(cells)
    text = "translate({0}, ',.', '.,')" if has_commas else "{0}"
    # A number too large for the result stays too large, and does not become unreadable.
    scaled = f"try_cast({text} AS DOUBLE) * {{unit_us}}"
    sql = f"CASE WHEN isfinite({scaled}) THEN greatest(least({scaled}, 1e18), -1e18)::BIGINT END"
    example = "1234,5 (this file has decimal commas)" if has_commas else "1234.5"
    return Spelling(sql, f"a number, such as {example}", is_number=True)


def _require_no_thousands(cells: Cells, field: str) -> None:
    """Among whole numbers, and between semicolons, 1.370 is likely to be 1370."""
    if cells.source.separator != ";" or _has_decimal_commas(cells):
        return
    cell = identifier(field)
    is_grouped = f"coalesce({cell} SIMILAR TO '{THOUSANDS}', false)"
    is_whole = f"{cell} SIMILAR TO '[0-9]{{1,3}}'"
    if cells.one(
        f"bool_or({is_whole}) AND bool_or({is_grouped}) AND bool_and({is_whole} OR {is_grouped})"
    ):
        cause = "may have a point for its thousands: write it without, or with a decimal comma"
        raise Misread(int(cells.select(is_grouped).argmax()), field, cause)


def _has_decimal_commas(cells: Cells) -> bool:
    """Spreadsheets separate by semicolons where the comma is the decimal mark."""
    timed = [identifier(field) for field in (*TIMES, "wait") if field in cells.columns]
    commas = " OR ".join(f"{field} SIMILAR TO '[0-9]+,[0-9]+'" for field in timed)
    return cells.source.separator == ";" and bool(cells.one(f"bool_or({commas})"))
