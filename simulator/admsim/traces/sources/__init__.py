"""From a file on disk to rows that duckdb can select from.

duckdb reads a copy, unzipped and with plain line ends, under a name of our own. So the user's
path is never a pattern, a URL or a piece of SQL, and a pipe serves as well as a file. A file's kind
is told from its head, so junk is refused before the rest of it is read.
"""

import gzip
import zlib
from pathlib import Path
from typing import Any

from admsim.traces.columns import Stated
from admsim.traces.errors import TraceError
from admsim.traces.sources.delimited import Delimited
from admsim.traces.sources.json_records import Json, looks_like_json
from admsim.traces.sources.lines import Lines, log_format
from admsim.traces.sources.parquet import Parquet
from admsim.traces.sources.source import Database, Source
from admsim.traces.sources.text import Text

__all__ = ["Source", "open_source"]

_OTHER_KINDS = {
    (b"\xff\xfe", b"\xfe\xff"): "is UTF-16 text: save it as UTF-8",
    (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"): "is a workbook or a zip archive: save it as CSV",
    (b"\x0c\xa5",): "is nfcapd's own binary: convert it with `nfdump -r FILE -o ndjson`",
    (b"\x28\xb5\x2f\xfd", b"\xfd7zXZ", b"BZh9"): "is compressed, but not by gzip: unpack it",
}


def open_source(path: Path, copy: Path, stated: Stated, database: Database) -> Source:
    """Tell a file's kind by its content, and leave what duckdb is to read at `copy`."""
    try:
        with path.open("rb") as file:
            content: Any = gzip.open(file) if file.peek().startswith(b"\x1f\x8b") else file  # noqa: SIM115
            opening = content.peek(8)
            for marks, problem in _OTHER_KINDS.items():
                if opening.startswith(marks):
                    raise TraceError(f"{path} {problem}.")
            kind: type[Source] = Parquet
            if not opening.startswith(b"PAR1"):
                content = Text(content)
                kind = _kind_of(content, stated)
            source = kind(path, copy, stated)
            source.load(content, database)
            return source
    except (OSError, EOFError, zlib.error) as error:
        raise TraceError(f"Cannot read {path}: {getattr(error, 'strerror', 0) or error}.") from None


def _kind_of(text: Text, stated: Stated) -> type[Source]:
    if stated.pattern is not None or log_format(text.head):
        return Lines
    return Json if looks_like_json(text.head) else Delimited
