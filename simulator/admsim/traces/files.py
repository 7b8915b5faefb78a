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
_LONGEST_CELL = 1 << 21  # duckdb reads no longer row
_OPENING_BYTES = 1024
_COPY_BYTES = 1 << 20
_SPARE_COLUMNS = 8  # past the header's, for stray separators
_END_MARK = "\ue000"  # the last row of a copy; no file has this private character
_RECORDS_SAMPLED = 20_000
_JSON_OPENING = re.compile(rb'^(\xef\xbb\xbf)?\s*(\[\s*)?(\{\s*"|\])', re.MULTILINE)
_CSV_FAULTS = {
    "Expected Number of Columns": "it has more cells than the header",
    "unterminated quote": "a quote is left open, or text follows its close",
    "Maximum line size": "it is too long, or a quote is left open",
}
_OTHER_KINDS = {
    (b"\xff\xfe", b"\xfe\xff"): "is UTF-16 text: save it as UTF-8",
    (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"): "is a workbook or a zip archive: save it as CSV",
    (b"\x0c\xa5",): "is nfcapd's own binary: convert it with `nfdump -r FILE -o ndjson`",
    (b"\x28\xb5\x2f\xfd", b"\xfd7zXZ", b"BZh9"): "is compressed, but not by gzip: unpack it",
}

Database = duckdb.DuckDBPyConnection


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
    def __init__(self, path: Path, copy: Path, text: IO[str], database: Database) -> None:
        super().__init__(path, copy)
        self._header_line = self._find_header(text)
        has_quotes = _save(text, copy, f"\n{_END_MARK}\n")
        named = [f"c{index}" for index in range(len(self.header))]
        spare = [f"spare{index}" for index in range(_SPARE_COLUMNS)]
        # No cell is a bare line end, so NULL stands only for a cell that a short row lacks.
        # duckdb cannot pad such rows on several threads if a quoted cell might span lines.
        marked = f"""read_csv(
            {literal(copy)}, columns = {dict.fromkeys(named + spare, "VARCHAR")},
            delim = {literal(self.separator)}, quote = '"', escape = '"', header = false,
            auto_detect = false, null_padding = true, nullstr = chr(10),
            parallel = {not has_quotes}
        )"""
        self.rows = f"(FROM {marked} WHERE c0 IS DISTINCT FROM '{_END_MARK}')"
        self.blank = f"trim(concat({', '.join(named + spare)}), E' \\t') = ''"
        too_wide = f"spare0 NOT NULL AND trim(concat({', '.join(spare)})) <> ''"
        self.ragged = f"{named[-1]} IS NULL OR {too_wide}"
        if has_quotes:
            self._require_closed_quotes(database, marked)

    def _require_closed_quotes(self, database: Database, marked: str) -> None:
        """duckdb lets a quote that is never closed swallow the rest of the file without a word."""
        try:
            ends = database.sql(f"FROM {marked} WHERE c0 = '{_END_MARK}'").fetchall()
        except duckdb.Error as error:
            raise self.explain(error) from None
        if not ends:
            line = max(line for line, _ in self._lines())
            raise TraceError(f"{self.path}, line {line}: a quote is left open.")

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
        cause = next((cause for sign, cause in _CSV_FAULTS.items() if sign in str(error)), None)
        if not found or not cause:
            return super().explain(error)
        line, _ = next(islice(self._lines(), int(found[1]) - 1, None))
        return TraceError(f"{self.path}, line {line}: {cause}.")

    def _lines(self) -> Iterator[tuple[int, list[str]]]:
        """Each row and the line it starts on. duckdb counts rows, which may span lines."""
        csv.field_size_limit(_LONGEST_CELL)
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

    def __init__(self, path: Path, copy: Path, text: IO[str], database: Database) -> None:
        super().__init__(path, copy)
        _save(text, copy)
        records = f"read_json_objects({literal(copy)})"
        sample = f"SELECT json_keys(json) AS keys FROM {records} LIMIT {_RECORDS_SAMPLED}"
        try:
            found = database.sql(f"SELECT DISTINCT unnest(keys) FROM ({sample}) ORDER BY 1")
            keys = [key for (key,) in found.fetchall()]
        except duckdb.Error as error:
            raise self.explain(error) from None
        # duckdb takes arrays that follow each other for records with no keys.
        if not keys and (fault := self._syntax_error()):
            raise fault
        self._recognise(keys)
        # A key may first turn up late, as src6_addr does.
        usual = [name for names in self.format.names for name in names.split()]
        self.header = sorted({*self.header, *usual})
        self._keys = [key for keys in self.format.columns(self.header).values() for key in keys]
        self.rows = f"""(
            SELECT json_extract_string(json, [{", ".join(map(_pointer, self._keys))}]) AS cells
            FROM {records}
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
        return self._syntax_error() or super().explain(error)

    def _syntax_error(self) -> TraceError | None:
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
        return None


class Parquet(Source):
    def __init__(self, path: Path, copy: Path, content: IO[bytes], database: Database) -> None:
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


def open_source(path: Path, copy: Path, database: Database) -> Source:
    """Tell a file's kind by its content, and leave what duckdb is to read at `copy`."""
    try:
        with path.open("rb") as file:
            content: Any = gzip.open(file) if file.peek().startswith(b"\x1f\x8b") else file  # noqa: SIM115
            opening = content.peek(_OPENING_BYTES)
            if opening.startswith(b"PAR1"):
                return Parquet(path, copy, content, database)
            for marks, problem in _OTHER_KINDS.items():
                if opening.startswith(marks):
                    raise TraceError(f"{path} {problem}.")
            text = io.TextIOWrapper(content, encoding="utf-8-sig", errors="replace")
            if _JSON_OPENING.search(opening[:_OPENING_BYTES]):
                return Json(path, copy, text, database)
            return Delimited(path, copy, text, database)
    except (OSError, EOFError, zlib.error) as error:
        raise TraceError(f"Cannot read {path}: {getattr(error, 'strerror', 0) or error}.") from None


def _save(text: IO[str], copy: Path, ending: str = "") -> bool:
    """Write the rest of the text, and say whether it has any quotes."""
    has_quotes = False
    with copy.open("w", encoding="utf-8", newline="") as file:
        while piece := text.read(_COPY_BYTES):
            has_quotes |= '"' in piece
            file.write(piece)
        file.write(ending)
    return has_quotes


def _pointer(key: str) -> str:
    return literal("/" + key.replace("~", "~0").replace("/", "~1"))


def _no_header(path: Path, found: str) -> TraceError:
    if not found:
        return TraceError(f"{path} has no flows.")
    *others, last = dict.fromkeys(each.name for each in FORMATS[1:])
    return TraceError(
        f"{path} needs a column named start and one named duration or end, or the columns that "
        f"{', '.join(others)} or {last} write. It has {found[:200]!r}."
    )
