"""When each flow starts and how long it holds its slot, in microseconds.

Any two of start, duration and end will do. The first start shows how times are spelt. If it can be
read two ways, as 01/02/2024 can, the whole file is read both ways, and refused unless one fails or
both agree.
"""

import re
from typing import NamedTuple

import numpy as np

from admctl.core import wording
from admctl.core.jit import Array
from admctl.events import MICROSECONDS
from admsim.traces import plausibility, spellings
from admsim.traces.cells import Cells
from admsim.traces.columns import DAY_FIRST, MONTH_FIRST
from admsim.traces.spellings import Misread, Spelling

_UNREADABLE = -(1 << 62)
_EMPTY = _UNREADABLE + 1
_LATEST_US = 10**11 * MICROSECONDS  # the year 5138; any later is milliseconds taken for seconds
_EARLIEST_DATE_US = 10**8 * MICROSECONDS  # 1973; any earlier is not Unix time
_LONGEST_US = 10**9 * MICROSECONDS  # 31 years
_YEAR_US = 364 * 86_400 * MICROSECONDS


class Times(NamedTuple):
    start_us: Array  # from the earliest
    hold_us: Array


class _Reading(NamedTuple):
    anchor_us: Array  # the starts, or the ends if the file has no starts
    duration_us: Array


def read_times(cells: Cells) -> Times:
    plausibility.settle_duration_unit(cells)
    try:
        at_us, duration_us = _only_reading(cells, spellings.of_times(cells))
        hold_us = _without_waits(cells, duration_us)
    except Misread as failure:
        field, text = failure.field, cells.text(failure.field, failure.index)
        empty = "lacks a number" if field in cells.layout.formulas else "has no value"
        cause = f"{text[:64]!r} {failure.cause}" if text else empty
        hint = cells.hint(field) * (field != "end")
        raise cells.error(failure.index, f"{cells.name(field)} {cause}.{hint}") from None
    if "duration" in cells.columns:
        plausibility.check_durations(cells, at_us, duration_us)
    at_us = _spread_over_seconds(cells, at_us, duration_us)
    start_us = at_us if cells.anchor == "start" else at_us - duration_us
    return Times(start_us - start_us.min(), _without_unserved(cells, hold_us))


def _only_reading(cells: Cells, ways: list[Spelling]) -> _Reading:
    readings, failures = [], []
    for spelling in ways:
        try:
            readings.append(_read(cells, spelling))
        except Misread as failure:
            failures.append(failure)
    if not readings:
        raise max(failures, key=lambda failure: failure.index)
    if ways[0].has_short_year and len(readings) > 1:
        # To take 30/01/24 and 31/01/24 for the years 2030 and 2031 turns days into years.
        spans_us = [np.ptp(at_us) + duration_us.max() for at_us, duration_us in readings]
        longest_us = max(_YEAR_US, 10 * min(spans_us))
        readings = [each for each, us in zip(readings, spans_us, strict=True) if us <= longest_us]
    first = readings[0]
    for other in readings[1:]:
        is_shifted = not np.ptp(other.anchor_us - first.anchor_us)
        if not is_shifted or not np.array_equal(other.duration_us, first.duration_us):
            options = (f"--unit {cells.anchor}={order}" for order in (DAY_FIRST, MONTH_FIRST))
            cause = f"may have the day or the month first: add {' or '.join(options)}"
            raise Misread(0, cells.anchor, f"{cause}, or a --date-format")
    return first


def _read(cells: Cells, spelling: Spelling) -> _Reading:
    at_us = _instants(cells, cells.anchor, spelling)
    if spelling.is_number:
        plausibility.check_numbered_times(cells, at_us)
    else:
        # Programs write the year 1 or 1970 for a time that was never set.
        cause = "is over 30 years before the latest"
        _require(at_us.max() - at_us < _LONGEST_US, cells.anchor, cause)
    has_durations = "duration" in cells.columns
    duration_us = _lengths(cells, "duration") if has_durations else np.full_like(at_us, _EMPTY)
    by_end = duration_us == _EMPTY
    may_use_end = cells.anchor == "start" and "duration" not in cells.layout.formulas
    if may_use_end and by_end.any() and (not has_durations or cells.has("end")):
        end_us = _instants(cells, "end", spelling, unused=~by_end)
        duration_us = np.where(by_end, end_us - at_us, duration_us)
        _require(duration_us >= 0, "end", "is before the start")
        _require(duration_us < _LONGEST_US, "end", "is over 30 years after the start")
    _require(duration_us != _EMPTY, "duration", "is needed")
    return _Reading(at_us, duration_us)


def _instants(cells: Cells, field: str, spelling: Spelling, unused: Array | bool = False) -> Array:
    at_us = cells.select(f"coalesce({spelling.of(field, cells.layout.unit(field))}, {_UNREADABLE})")
    _require(unused | (at_us != _UNREADABLE), field, f"is not {spelling.like}")
    _require(unused | (abs(at_us) < _LATEST_US), field, f"is too large: {_in_another_unit(field)}")
    if cells.format.since_1970 and not cells.layout.stated.date_format:
        cause = f"is not a date after 1973: {_in_another_unit(field)}"
        _require(unused | (at_us > _EARLIEST_DATE_US), field, cause)
    return at_us


def _lengths(cells: Cells, field: str) -> Array:
    spelling = spellings.of_durations(cells, field)
    if_empty = 0 if field == "wait" or cells.format.omits_zero_duration else _EMPTY
    unit = cells.layout.unit(field)
    length_us = cells.select(
        f"coalesce({spelling.of(field, unit)}, if({field} IS NULL, {if_empty}, {_UNREADABLE}))"
    )
    _require(length_us != _UNREADABLE, field, f"is not {spelling.like}")
    _require((length_us >= 0) | (length_us == _EMPTY), field, "is negative")
    _require(length_us < _LONGEST_US, field, f"is over 30 years: {_in_another_unit(field)}")
    return length_us


def _without_waits(cells: Cells, duration_us: Array) -> Array:
    """A flow holds no slot while it queues."""
    if "wait" not in cells.columns or not (wait_us := _lengths(cells, "wait")).any():
        return duration_us
    _require(wait_us <= duration_us, "wait", "is longer than the duration that it is part of")
    cells.notes.append(
        f"Took the time spent queueing, {wording.duration(wait_us.sum() / MICROSECONDS)} in all, "
        f"out of {wording.count(int((wait_us > 0).sum()), 'duration')}."
    )
    return duration_us - wait_us


def _without_unserved(cells: Cells, hold_us: Array) -> Array:
    """In a log where no request has a backend, the server that wrote it is the backend."""
    if not cells.has("backend") or not (unserved := cells.select("backend IS NULL")).any():
        return hold_us
    cells.notes.append(
        f"{unserved.sum():,} of {cells.count:,} requests never reached a backend, and count as "
        f"0 s: the {wording.duration(hold_us[unserved].sum() / MICROSECONDS)} that they took "
        "held no slot. --column backend= would count that too."
    )
    return np.where(unserved, 0, hold_us)


def _spread_over_seconds(cells: Cells, at_us: Array, duration_us: Array) -> Array:
    """A second's requests did not all come at one instant, and would need far more slots if so.

    Given their number, Poisson arrivals fall uniformly within the second.
    """
    is_log = cells.format.gateway == "http" or cells.layout.stated.pattern is not None
    if (
        re.search(r"[.,]\d+\D*$", cells.text(cells.anchor, 0))
        or (at_us % MICROSECONDS).any()
        or not (duration_us % MICROSECONDS).any()
        or (at_us[1:] != at_us[:-1]).all()
    ):
        return at_us
    if is_log and "start" not in cells.format.units:
        cells.notes.append(
            "The times are whole seconds, so each is placed at random within its second."
            + cells.hint("end")
        )
        return at_us + np.random.default_rng(0).integers(MICROSECONDS, size=len(at_us))
    if np.median(duration_us) < MICROSECONDS and len(at_us) > 10 * len(np.unique(at_us)) > 10:
        cells.notes.append(
            "The times are whole seconds and most flows are shorter than that, so they seem to "
            "come in bunches, which need more slots."
        )
    return at_us


def _in_another_unit(field: str) -> str:
    return f"state its unit, as in --unit {field}=ms"


def _require(sound: Array, field: str, cause: str) -> None:
    if not sound.all():
        raise Misread(int(sound.argmin()), field, cause)
