"""Which column of a file holds which field, and in what unit."""

import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from admctl.config.names import hint
from admctl.core.errors import BadRequest

TIMES = ("start", "duration", "end")
FIVE_TUPLE = ("src_ip", "dst_ip", "src_port", "dst_port", "protocol")
# Records with the same `id` are parts of one flow.
FIELDS = (*TIMES, "class", "size", "tenant", *FIVE_TUPLE, "dscp", "tos", "id")

MICROSECONDS_IN = {"ns": 1e-3, "us": 1, "ms": 1e3, "s": 1e6, "min": 6e7, "h": 3.6e9, "d": 8.64e10}
DAY_FIRST, MONTH_FIRST = "day-first", "month-first"

_UNIT_WORDS = {
    word: unit
    for unit, words in {
        "ns": "ns nanos nanoseconds",
        "us": "us μs usec micros microseconds",
        "ms": "ms msec millis milliseconds",
        "s": "s sec secs seconds",
        "min": "min mins minutes",
        "h": "h hours",
        "d": "d days",
    }.items()
    for word in words.split()
}


class Stated(NamedTuple):
    """What the user says about a file, by field. It overrides what the file's format implies."""

    columns: Mapping[str, str] = {}  # a name, a number from 1, or "" for none
    units: Mapping[str, str] = {}

    @classmethod
    def parse(cls, columns: Iterable[str], units: Iterable[str]) -> "Stated":
        """From texts such as "start=Begin" and "duration=ms"."""
        named = dict(_assignment(each, "--column", "start=Begin", FIELDS) for each in columns)
        measured = dict(_assignment(each, "--unit", "duration=ms", TIMES) for each in units)
        return cls(named, {field: _unit(field, word) for field, word in measured.items()})


def bare(name: str) -> str:
    """`Start Time` and `start_time` are one name."""
    return re.sub(r"[\W_]", "", name.casefold())


def split_unit(column: str) -> tuple[str, str | None]:
    """A name without the unit that it ends in, as `Duration (ms)` and `duration_ms` do."""
    words = re.split(r"[\W_]+|(?<=[a-z])(?=[A-Z])", column.strip(" )]"))
    unit = _UNIT_WORDS.get(words[-1].casefold())
    return (" ".join(words[:-1]), unit) if unit else (column, None)


def _assignment(text: str, option: str, example: str, fields: tuple[str, ...]) -> tuple[str, str]:
    field, equals, value = (part.strip() for part in text.partition("="))
    if not equals:
        raise BadRequest(f"{text!r} names no field: write it as in {option} {example}.")
    field = field.lower().removesuffix("_slots")
    if field not in fields:
        raise BadRequest(f"{option} has no field {field!r}; {hint(field, fields)}.")
    return field, value


def _unit(field: str, word: str) -> str:
    orders = () if field == "duration" else (DAY_FIRST, MONTH_FIRST)
    unit = _UNIT_WORDS.get(word.casefold(), word)
    if unit not in (units := (*MICROSECONDS_IN, *orders)):
        raise BadRequest(f"{word!r} is not a unit for {field}: use {', '.join(units)}.")
    return unit
