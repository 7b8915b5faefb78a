"""From a file on disk to rows that duckdb can select from.

duckdb reads a copy, unzipped and with plain line ends, under a name of our own. So the user's
path is never a pattern, a URL or a piece of SQL, and a pipe serves as well as a file.
"""

import csv
import gzip
import io
import json
import re
import shutil
import zlib
from abc import ABC, abstractmethod
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import IO, Any

import duckdb

from admctl.errors import AdmctlError
from admsim.traces.formats import FORMATS, Format, format_of

_SEPARATORS = ",;\t|"
_MOST_TITLE_LINES = 100
_LONGEST_HEADER = 1 << 16
_COPY_BYTES = 1 << 20
_SPARE_COLUMNS = 4
_OTHER_KINDS = {
    (b"\xff\xfe", b"\xfe\xff"): "is UTF-16 text: save it as UTF-8",
    (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"): "is a workbook or a zip archive: save it as CSV",
    (b"\x0c\xa5",): "is nfcapd's own binary: convert it with `nfdump -r FILE -o ndjson`",
    (b"\x28\xb5\x2f\xfd", b"\xfd7zXZ", b"BZh9"): "is compressed, but not by gzip: unpack it",
}


class TraceError(AdmctlError):
    """A trace cannot be used."""


def literal(text: object) -> str:
    return "'" + str(text).replace("'", "''") + "'"


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


class Source(ABC):
    """A trace file's rows."""

    format: Format
    header: list[str]
    rows: str  # SQL
    separator = ""
    blank = "false"  # SQL: the row has nothing in it
    ragged = "false"  # SQL: its cells do not line up with the header

    def __init__(self, path: Path, copy: Path) -> None:
        self.path, self.copy = path, copy

    def cell(self, column: str) -> str:
        """SQL for a column's value."""
        return identifier(column)

    @abstractmethod
    def place(self, row: int) -> str:
        """Where a person finds a row, given its index."""

    def explain(self, error: duckdb.Error) -> TraceError:
        cause = str(error).splitlines()[0].partition("Error: ")[2]
        return TraceError(f"Cannot read {self.path}: {cause.replace(str(self.copy), 'it')}")

    def _recognise(self, header: list[str]) -> None:
        found = format_of(header)
        if not found:
            raise _no_header(self.path, ", ".join(header))
        for columns in found.columns(header).values():
            if len({column.strip().casefold() for column in columns}) < len(columns):
                raise TraceError(f"{self.path} has two columns named {columns[0].strip()!r}.")
        self.header, self.format = header, found


class Delimited(Source):
    def __init__(self, path: Path, copy: Path, text: IO[str]) -> None:
        super().__init__(path, copy)
        self._header_line = self._find_header(text)
        _save(text, copy)
        named = [f"c{index}" for index in range(len(self.header))]
        spare = [f"spare{index}" for index in range(_SPARE_COLUMNS)]
        # No cell is a bare line end, so NULL stands only for a cell that a short row lacks.
        self.rows = f"""read_csv(
            {literal(copy)}, columns = {dict.fromkeys(named + spare, "VARCHAR")},
            delim = {literal(self.separator)}, quote = '"', escape = '"', header = false,
            auto_detect = false, null_padding = true, nullstr = chr(10), parallel = false
        )"""
        self.blank = f"trim(concat({', '.join(named + spare)}), E' \\t') = ''"
        self.ragged = (
            f"{named[-1]} IS NULL OR (spare0 NOT NULL AND trim(concat({', '.join(spare)})) <> '')"
        )

    def _find_header(self, text: IO[str]) -> int:
        lines = []
        for number in range(1, _MOST_TITLE_LINES + 1):
            lines.append(text.readline(_LONGEST_HEADER))
            for separator in _SEPARATORS:
                names = re.sub(r"^#fields\s", "", lines[-1]).rstrip(f"{separator} \n")
                header = next(csv.reader([names], delimiter=separator, skipinitialspace=True))
                if format_of(header):
                    self._recognise(header)
                    self.separator = separator
                    return number
        widest = max(lines[:10], key=lambda line: len(re.findall(r"[^\W\d]+", line)))
        raise _no_header(self.path, widest.strip())

    def cell(self, column: str) -> str:
        return f"c{self.header.index(column)}"

    def place(self, row: int) -> str:
        first_lines = (line for line, cells in self._lines() if cells)
        return f"line {next(islice(first_lines, row, None))}"

    def explain(self, error: duckdb.Error) -> TraceError:
        found = re.search(r"CSV Error on Line: (\d+)", str(error))
        if not found:
            return super().explain(error)
        line, _ = next(islice(self._lines(), int(found[1]) - 1, None))
        too_wide = "Expected Number of Columns" in str(error)
        cause = "it has more cells than the header" if too_wide else "a quote is left open"
        return TraceError(f"{self.path}, line {line}: {cause}.")

    def _lines(self) -> Iterator[tuple[int, list[str]]]:
        """Each row and the line it starts on. duckdb counts rows, which may span lines."""
        with self.copy.open(encoding="utf-8") as text:
            rows, line = csv.reader(text, delimiter=self.separator), 1
            try:
                for cells in rows:
                    yield self._header_line + line, cells
                    line = rows.line_num + 1
            except csv.Error:  # an open quote has swallowed the rest
                yield self._header_line + line, [""]


class Json(Source):
    """An array of records, or one record after another."""

    def __init__(
        self, path: Path, copy: Path, text: IO[str], database: duckdb.DuckDBPyConnection
    ) -> None:
        super().__init__(path, copy)
        _save(text, copy)
        sample = (
            f"SELECT json_keys(json) AS keys FROM read_json_objects({literal(copy)}) LIMIT 1000"
        )
        try:
            keys = database.sql(f"SELECT DISTINCT unnest(keys) FROM ({sample}) ORDER BY 1")
            self._recognise([key for (key,) in keys.fetchall()])
        except duckdb.Error as error:
            raise self.explain(error) from None
        # A key may first turn up late, as src6_addr does.
        usual = [name for names in self.format.names for name in names.split()]
        self.header = sorted({*self.header, *usual})
        self._keys = [key for keys in self.format.columns(self.header).values() for key in keys]
        self.rows = f"""(
            SELECT json_extract_string(json, [{", ".join(map(_pointer, self._keys))}]) AS cells
            FROM read_json_objects({literal(copy)})
        )"""

    def cell(self, column: str) -> str:
        return f"cells[{self._keys.index(column) + 1}]"

    def place(self, row: int) -> str:
        with self.copy.open(encoding="utf-8") as text:
            openings = (
                number for number, line in enumerate(text, 1) if line.lstrip("[ \t")[:1] == "{"
            )
            line = next(islice(openings, row, None), None)
        return f"record {row + 1}" + (f", line {line}" if line else "")

    def explain(self, error: duckdb.Error) -> TraceError:
        """duckdb's own line numbers are often one off."""
        with self.copy.open(encoding="utf-8") as text:
            one_a_line = text.readline().rstrip().endswith("}")
            text.seek(0)
            for lines_before, document in enumerate(text if one_a_line else [text.read()]):
                try:
                    json.loads(document.rstrip() or "0")
                except json.JSONDecodeError as fault:
                    line = lines_before + fault.lineno
                    return TraceError(f"{self.path}, line {line}: not valid JSON ({fault.msg}).")
        return super().explain(error)


class Parquet(Source):
    def __init__(
        self, path: Path, copy: Path, content: IO[bytes], database: duckdb.DuckDBPyConnection
    ) -> None:
        super().__init__(path, copy)
        with copy.open("wb") as file:
            shutil.copyfileobj(content, file, _COPY_BYTES)
        self.rows = f"read_parquet({literal(copy)}, hive_partitioning = false)"
        try:
            self._recognise(database.sql(f"FROM {self.rows}").columns)
        except duckdb.Error as error:
            raise self.explain(error) from None
        self.blank = " AND ".join(f"{identifier(column)} IS NULL" for column in self.header)

    def place(self, row: int) -> str:
        return f"row {row + 1}"


def open_source(path: Path, copy: Path, database: duckdb.DuckDBPyConnection) -> Source:
    """Tell a file's kind by its content, and leave what duckdb is to read at `copy`."""
    try:
        with path.open("rb") as file:
            content: Any = gzip.open(file) if file.peek().startswith(b"\x1f\x8b") else file  # noqa: SIM115
            opening = content.peek(256)
            if opening.startswith(b"PAR1"):
                return Parquet(path, copy, content, database)
            for marks, problem in _OTHER_KINDS.items():
                if opening.startswith(marks):
                    raise TraceError(f"{path} {problem}.")
            text = io.TextIOWrapper(content, encoding="utf-8-sig", errors="replace")
            if re.match(rb'(\xef\xbb\xbf)?\s*(\[\s*)?(\{\s*"|\])', opening):
                return Json(path, copy, text, database)
            return Delimited(path, copy, text)
    except (OSError, EOFError, zlib.error) as error:
        raise TraceError(f"Cannot read {path}: {getattr(error, 'strerror', 0) or error}.") from None


def _save(text: IO[str], copy: Path) -> None:
    with copy.open("w", encoding="utf-8", newline="") as file:
        shutil.copyfileobj(text, file, _COPY_BYTES)


def _pointer(key: str) -> str:
    return literal("/" + key.replace("~", "~0").replace("/", "~1"))


def _no_header(path: Path, found: str) -> TraceError:
    if not found:
        return TraceError(f"{path} is empty.")
    *others, last = dict.fromkeys(each.name for each in FORMATS[1:])
    return TraceError(
        f"{path} needs a column named start and one named duration or end, or the columns that "
        f"{', '.join(others)} or {last} write. It has {found[:200]!r}."
    )
