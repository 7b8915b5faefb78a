"""The daemon's own messages: JSON lines, or sentences on a terminal. None names a flow.

Each kind of event is rate-limited, and a thread does the writing, so neither a flood of bad
requests nor a reader that has stalled can hold up a decision.
"""

import contextlib
import functools
import json
import logging
import os
import queue
import sys
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from time import monotonic

from admctl.core.wording import printable

LINES_PER_WINDOW = 10
WINDOW_SECONDS = 10.0

_MOST_QUEUED = 1000
_logger = logging.getLogger("admctl")


def _log(level: int, event: str, sentence: str, /, **fields: object) -> None:
    _logger.log(level, "%s", sentence, extra={"event": event, "fields": fields})


info = functools.partial(_log, logging.INFO)
warning = functools.partial(_log, logging.WARNING)


def failure(event: str, sentence: str, error: BaseException) -> None:
    """A fault of the daemon's own, with its traceback."""
    _logger.error("%s", sentence, exc_info=error, extra={"event": event})


@dataclass
class _Budget:
    until: float = 0.0
    lines_left: int = 0
    suppressed: int = 0


class _Handler(logging.Handler):
    def __init__(self, as_json: bool) -> None:
        super().__init__()
        self._as_json = as_json
        self._budgets: dict[str, _Budget] = {}
        self.lines: queue.Queue[str | None] = queue.Queue(_MOST_QUEUED)

    def emit(self, record: logging.LogRecord) -> None:
        event = getattr(record, "event", record.name)
        budget = self._budgets.setdefault(event, _Budget())
        if monotonic() >= budget.until:
            budget.until, budget.lines_left = monotonic() + WINDOW_SECONDS, LINES_PER_WINDOW
        if not budget.lines_left or self.lines.full():
            budget.suppressed += 1
            return
        self.lines.put_nowait(self._line(record, event, budget.suppressed))
        budget.lines_left, budget.suppressed = budget.lines_left - 1, 0

    def _line(self, record: logging.LogRecord, event: str, suppressed: int) -> str:
        fields = dict(getattr(record, "fields", {}))
        if suppressed:
            fields["suppressed"] = suppressed
        if record.exc_info:
            fields["traceback"] = logging.Formatter().formatException(record.exc_info)
        when = datetime.fromtimestamp(record.created, UTC)
        level, message = record.levelname.lower(), record.getMessage()
        if not self._as_json:
            details = "".join(f" {key}={value}" for key, value in fields.items())
            return printable(f"{when.astimezone():%H:%M:%S} {level:7} {message}{details}")
        stamp = when.isoformat(timespec="milliseconds")
        head = {"time": stamp, "level": level, "event": event, "message": message}
        return json.dumps(head | fields, default=str)

    def write_lines(self) -> None:
        while line := self.lines.get():
            with contextlib.suppress(OSError):
                os.write(sys.stderr.fileno(), f"{line}\n".encode())


@contextlib.contextmanager
def to_stderr(as_json: bool) -> Iterator[None]:
    """Send our messages, and libraries' warnings, to standard error."""
    handler = _Handler(as_json)
    writer = threading.Thread(target=handler.write_lines, daemon=True)
    writer.start()
    logging.root.addHandler(handler)
    logging.captureWarnings(True)
    _logger.setLevel(logging.INFO)
    try:
        yield
    finally:
        logging.root.removeHandler(handler)
        with contextlib.suppress(queue.Full):
            handler.lines.put_nowait(None)
        writer.join(timeout=1)
