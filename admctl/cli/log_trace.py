"""A daemon's decision log: fetched, and written out as a trace."""

import csv
import gzip
import sys
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import TextIO

import numpy as np

from admctl.cli import terminal
from admctl.config import MAX_CAPACITY
from admctl.core.jit import Array
from admctl.engine.engine import private_buffer
from admctl.engine.log import ENTRY, DecisionLog, buffer_bytes
from admctl.events import MICROSECONDS
from admctl.learning.estimate.durations import FilledFlows
from admctl.learning.history import History, Moment
from admctl.v1.admission_pb2 import ExportLogRequest, ExportLogResponse
from admctl.v1.admission_pb2_grpc import AdmissionStub

_ROWS_PER_WRITE = 1 << 16
_GZIP_LEVEL = 6  # as the gzip command's; Python's 9 is far slower, for little
_STARTS_A_FORMULA = ("=", "+", "-", "@", "'", "\t", "\r")


def fetch(daemon: AdmissionStub, pool: str) -> tuple[History, list[str]]:
    """The log, and the names of the classes in order."""
    layout = ExportLogResponse.ENTRIES_FIELD_NUMBER
    parts = daemon.ExportLog(ExportLogRequest(pool=pool, layout=layout))
    at = next(parts).moment
    log = DecisionLog(private_buffer(buffer_bytes(MAX_CAPACITY)))
    for part in parts:
        log.write(part.start, np.frombuffer(part.entries, ENTRY))
    moment = Moment(log.end, at.time_us, at.occupancy, tuple(at.class_ids), tuple(at.live), seed=0)
    return History(log, moment), list(at.class_names)


def write(flows: FilledFlows, class_names: Sequence[str], file: Path | None) -> None:
    """As CSV, in seconds from the first arrival. With no file, to standard output."""
    names = np.array([_as_text(name) for name in class_names], object)
    columns: dict[str, tuple[Array, Callable[[Array], Iterable[object]]]] = {
        "start": (flows.start_us - flows.start_us[0], _seconds),
        "duration": (flows.hold_us, _seconds),
        "class": (flows.position, names.take),
        "measured": (flows.measured, lambda part: np.where(part, "true", "false").tolist()),
    }
    if (flows.size != 1).any():
        # A request may ask for more than any pool has, which a trace may not.
        columns["size_slots"] = np.minimum(flows.size, MAX_CAPACITY), np.ndarray.tolist
    if flows.source.any():
        columns["tenant"] = flows.source, _Pseudonyms().of
    with _opened(file) as out, terminal.progress("Writing", len(flows.start_us)) as advance:
        rows = csv.writer(out, lineterminator="\n")
        rows.writerow(columns)
        for first in range(0, len(flows.start_us), _ROWS_PER_WRITE):
            part = slice(first, first + _ROWS_PER_WRITE)
            cells = (as_text(column[part]) for column, as_text in columns.values())
            rows.writerows(zip(*cells, strict=True))
            advance(_ROWS_PER_WRITE)


class _Pseudonyms(dict[int, str]):
    """Sources are numbered as they appear, so that two exports cannot be matched by them."""

    def of(self, marks: Array) -> list[str]:
        return [self[mark] if mark else "" for mark in marks.tolist()]

    def __missing__(self, mark: int) -> str:
        return self.setdefault(mark, f"source-{len(self) + 1}")


def _opened(file: Path | None) -> AbstractContextManager[TextIO]:
    if not file:
        sys.stdout.reconfigure(encoding="utf-8")  # type: ignore[union-attr]
        return nullcontext(sys.stdout)
    if file.suffix.lower() == ".gz":
        return gzip.open(file, "wt", _GZIP_LEVEL, encoding="utf-8", newline="")
    return file.open("w", encoding="utf-8", newline="")


def _seconds(times_us: Array) -> list[str]:
    return [f"{seconds:.6f}" for seconds in (times_us / MICROSECONDS).tolist()]


def _as_text(name: str) -> str:
    return f"'{name}" if name.startswith(_STARTS_A_FORMULA) else name
