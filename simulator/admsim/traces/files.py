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
from collections.abc import Iterator, Sequence
from itertools import islice, takewhile
from pathlib import Path
from typing import IO, Any

import duckdb

from admctl.core.errors import AdmctlError
from admsim.traces.columns import TIMES, Stated, bare
from admsim.traces.formats import PLAIN
from admsim.traces.layout import Layout, layout_of_record, layout_under

_SEPARATORS = ",;\t| "
_MOST_COLUMNS_SHOWN = 30
_MOST_TITLE_LINES = 100
_MOST_CELLS_IN_A_TITLE = 3
_LONGEST_HEADER = 1 << 16
_LONGEST_CELL = 1 << 21  # duckdb's longest row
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

    layout: Layout
    header: Sequence[str]
    rows: str  # SQL
    separator = ""
    blank = "false"  # SQL: the row has nothing in it
    ragged = "false"  # SQL: its cells do not line up with the header

    def __init__(self, path: Path, copy: Path, stated: Stated) -> None:
        self.path, self.copy, self.stated = path, copy, stated

    def cell(self, column: str) -> str:
        """SQL for a column's value."""
        return identifier(column)

    @abstractmethod
    def load(self, content: Any, database: Database, /) -> None:
        """Leave the content at `copy`, and find its layout."""

    @abstractmethod
    def place(self, row: int) -> str:
        """Where a person finds a row, given its index."""

    def explain(self, error: duckdb.Error) -> TraceError:
        cause = str(error).splitlines()[0].partition("Error: ")[2]
        return TraceError(f"Cannot read {self.path}: {cause.replace(str(self.copy), 'it')}")

    def _adopt(self, layout: Layout | None, header: Sequence[str]) -> None:
        if not header:
            raise TraceError(f"{self.path} has no flows.")
        fallback = layout or Layout(PLAIN, header, self.stated)
        if unknown := fallback.unknown_names:
            raise TraceError(f"{self.path} has no column {unknown[0]!r}. {its_columns(header)}")
        if not layout:
            missing = [field for field in TIMES[:2] if field not in fallback.columns]
            raise TraceError(
                f"{self.path} is in no known format, and has no column named "
                f"{' or '.join(missing)}: say which to use, with "
                f"{' '.join(f'--column {field}=NAME' for field in missing)}. {its_columns(header)}"
            )
        for columns in layout.columns.values():
            if len({column.strip().casefold() for column in columns}) < len(columns):
                raise TraceError(f"{self.path} has two columns named {columns[0].strip()!r}.")
        self.layout, self.header = layout, header


class Delimited(Source):
    def load(self, text: IO[str], database: Database) -> None:
        copy, records = self.copy, self._find_layout(text)
        has_quotes = _save(text, copy, records, f"\n{_END_MARK}\n")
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
        """duckdb lets a quote that is never closed silently swallow the rest of the file."""
        try:
            ends = database.sql(f"FROM {marked} WHERE c0 = '{_END_MARK}'").fetchall()
        except duckdb.Error as error:
            raise self.explain(error) from None
        if not ends:
            line = max(line for line, _ in self._lines())
            raise TraceError(f"{self.path}, line {line}: a quote is left open.")

    def _find_layout(self, text: IO[str]) -> str:
        """Read up to the header. Where there is none, return the records read on the way."""
        lines: list[str] = []
        for _ in range(_MOST_TITLE_LINES):
            lines.append(text.readline(_LONGEST_HEADER))
            for separator in _SEPARATORS:
                self.separator = separator
                if layout := layout_of_record(_split(lines[-1], separator), self.stated):
                    self._adopt(layout, layout.header)
                    # An earlier record may be damaged, and must not pass for a title.
                    self._lines_above = len(list(takewhile(self._is_title, lines[:-1])))
                    return "".join(lines[self._lines_above :])
                names = re.sub(r"^#fields\s", "", lines[-1]).rstrip(f"{separator} \n")
                layout = layout_under(_split(names, separator), self.stated)
                if layout and self._is_header(layout):
                    self._adopt(layout, layout.header)
                    self._lines_above = len(lines)
                    return ""
        # To complain, show the line that is most like a header. Spaces also split a title's words.
        rows = [_split(line, each) for each in _SEPARATORS[:-1] for line in lines[:10]]
        rows = [row for row in rows if len(row) > 1] or [line.split() for line in lines[:10]]
        self._adopt(None, max(rows, key=lambda cells: sum(map(_is_word, cells))))
        return ""

    def _is_title(self, line: str) -> bool:
        cells = [cell for cell in _split(line, self.separator) if cell.strip()]
        return len(cells) <= _MOST_CELLS_IN_A_TITLE or all(map(_is_word, cells))

    def _is_header(self, layout: Layout) -> bool:
        """Not a title that happens to have the words "start" and "end"."""
        is_prose = self.separator == " " and len(layout.columns) < len(layout.header)
        return not is_prose or layout.format is not PLAIN or bool(self.stated.columns)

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
                    yield self._lines_above + line, cells
                    line = rows.line_num + 1
            except csv.Error:  # an open quote has swallowed the rest
                yield self._lines_above + line, [""]


class Json(Source):
    """An array of records, or one record after another."""

    def load(self, text: IO[str], database: Database) -> None:
        _save(text, self.copy)
        records = f"read_json_objects({literal(self.copy)})"
        # In a log of many kinds of event, the first flow may come late.
        for sample in (f"(FROM {records} LIMIT {_RECORDS_SAMPLED})", records):
            pointers = self._pointers(database, sample)
            if layout := layout_under(list(pointers), self.stated):
                break
        # duckdb takes arrays that follow each other for records with no keys.
        if not pointers and (fault := self._syntax_error()):
            raise fault
        self._adopt(layout, list(pointers))
        # A key may first turn up late, as src6_addr does.
        names = self.layout.format.names
        usual = (name for field in names.keys() - TIMES for name in names[field].split())
        known = set(map(bare, pointers))
        pointers |= {name: f"/{name}" for name in usual if bare(name) not in known}
        self.layout = self.layout._replace(header=list(pointers))
        self._keys = [key for keys in self.layout.columns.values() for key in keys]
        paths = ", ".join(literal(pointers[key]) for key in self._keys)
        self.rows = f"(SELECT json_extract_string(json, [{paths}]) AS cells FROM {records})"

    def _pointers(self, database: Database, records: str) -> dict[str, str]:
        """Where each key is. One inside another is named as in `flow.start`."""
        try:
            found = database.sql(f"SELECT json_group_structure(json) FROM {records}").fetchall()
        except duckdb.Error as error:
            raise self.explain(error) from None
        return dict(_leaves(json.loads(found[0][0] or "{}")))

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
    def load(self, content: IO[bytes], database: Database) -> None:
        with self.copy.open("wb") as file:
            shutil.copyfileobj(content, file, _COPY_BYTES)
        self.rows = f"read_parquet({literal(self.copy)}, hive_partitioning = false)"
        try:
            header = database.sql(f"FROM {self.rows}").columns
        except duckdb.Error as error:
            raise self.explain(error) from None
        self._adopt(layout_under(header, self.stated), header)
        self.blank = " AND ".join(f"{identifier(column)} IS NULL" for column in header)

    def place(self, row: int) -> str:
        return f"row {row + 1}"


def open_source(path: Path, copy: Path, stated: Stated, database: Database) -> Source:
    """Tell a file's kind by its content, and leave what duckdb is to read at `copy`."""
    try:
        with path.open("rb") as file:
            content: Any = gzip.open(file) if file.peek().startswith(b"\x1f\x8b") else file  # noqa: SIM115
            opening = content.peek(_OPENING_BYTES)[:_OPENING_BYTES]
            for marks, problem in _OTHER_KINDS.items():
                if opening.startswith(marks):
                    raise TraceError(f"{path} {problem}.")
            kind: type[Source] = Parquet
            if not opening.startswith(b"PAR1"):
                kind = Json if _JSON_OPENING.search(opening) else Delimited
                content = io.TextIOWrapper(content, encoding="utf-8-sig", errors="replace")
            source = kind(path, copy, stated)
            source.load(content, database)
            return source
    except (OSError, EOFError, zlib.error) as error:
        raise TraceError(f"Cannot read {path}: {getattr(error, 'strerror', 0) or error}.") from None


def its_columns(header: Sequence[str]) -> str:
    """A sentence that helps to choose one."""
    shown = ", ".join(repr(name.strip()[:40]) for name in header[:_MOST_COLUMNS_SHOWN])
    return f"Its columns are {shown}{' and more' * (len(header) > _MOST_COLUMNS_SHOWN)}."


def _save(text: IO[str], copy: Path, opening: str = "", ending: str = "") -> bool:
    """Write the rest of the text, and say whether it has any quotes."""
    has_quotes = '"' in opening
    with copy.open("w", encoding="utf-8", newline="") as file:
        file.write(opening)
        while piece := text.read(_COPY_BYTES):
            has_quotes |= '"' in piece
            file.write(piece)
        file.write(ending)
    return has_quotes


def _split(line: str, separator: str) -> list[str]:
    return next(csv.reader([line], delimiter=separator, skipinitialspace=separator != " "))


def _is_word(cell: str) -> bool:
    return cell.strip()[:1].isalpha()


def _leaves(shape: object, name: str = "", pointer: str = "") -> Iterator[tuple[str, str]]:
    """The dotted name and the JSON pointer of each value in nested objects."""
    if isinstance(shape, dict):
        for key, inner in shape.items():
            step = key.replace("~", "~0").replace("/", "~1")
            yield from _leaves(inner, f"{name}.{key}" if pointer else key, f"{pointer}/{step}")
    elif pointer:
        yield name, pointer
