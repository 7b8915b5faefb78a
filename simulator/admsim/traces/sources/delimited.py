"""CSV and its kin."""

import csv
import re
from collections.abc import Iterator
from itertools import islice, takewhile

import duckdb

from admsim.traces.columns import TIMES
from admsim.traces.errors import TraceError
from admsim.traces.layout import Layout, layout_of_record, layout_under
from admsim.traces.sources.source import Database, Source
from admsim.traces.sources.text import Text
from admsim.traces.sql import literal

_SEPARATORS = ",;\t| "
_MOST_TITLE_LINES = 100
_MOST_CELLS_IN_A_TITLE = 3
_MOST_COLUMNS = 2000
_LONGEST_HEADER = 1 << 16  # with the titles above it
_LONGEST_CELL = 1 << 21  # duckdb's longest row
_SPARE_COLUMNS = 8  # past the header's, for stray separators
_END_MARK = "\ue000"  # the last row of a copy; no file has this private character
_TOTALS = r"(?i)(^|\|)\W*((grand |sub-?)?totals?|sum|summe|gesamt|\d+ rows?)\b"
_CSV_FAULTS = {
    "Expected Number of Columns": "it has more cells than the header",
    "unterminated quote": "a quote is left open, or text follows its close",
    "Maximum line size": "it is too long, or a quote is left open",
}


class Delimited(Source):
    def load(self, text: Text, database: Database) -> None:
        copy = self.copy
        self._find_layout(text.head[:_LONGEST_HEADER].split("\n")[:_MOST_TITLE_LINES])
        repair = self.layout.format.repair
        if repair and not re.search(repair[0], text.head):
            repair = None
        has_quotes = text.save(copy, self._lines_above, repair, ending=f"\n{_END_MARK}\n")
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
        self.totals = f"regexp_matches(concat_ws('|', {', '.join(named)}), '{_TOTALS}')"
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

    def _find_layout(self, lines: list[str]) -> None:
        for above, line in enumerate(lines):
            for separator in _SEPARATORS:
                self.separator = separator
                if layout := layout_of_record(_split(line, separator), self.stated):
                    self._adopt(layout, layout.header)
                    # An earlier record may be damaged, and must not pass for a title.
                    self._lines_above = len(list(takewhile(self._is_title, lines[:above])))
                    return
                names = re.sub(r"^#fields\s", "", line).rstrip(f"{separator} \n")
                layout = layout_under(_split(names, separator), self.stated)
                if layout and self._is_header(layout, lines[above + 1 :]):
                    self._adopt(layout, layout.header)
                    self._lines_above = above + 1
                    return
        # To complain, show the line that is most like a header. Spaces also split a title's words.
        rows = [_split(line, each) for each in _SEPARATORS[:-1] for line in lines[:10]]
        rows = [row for row in rows if len(row) > 1] or [line.split() for line in lines[:10]]
        self._adopt(None, max(rows, key=lambda cells: sum(map(_is_word, cells))))
        raise TraceError(
            f"{self.path} has rows that do not line up with its header: "
            "separate the cells with one comma, tab or space."
        )

    def _is_title(self, line: str) -> bool:
        cells = [cell for cell in _split(line, self.separator) if cell.strip()]
        is_short = len(cells) <= _MOST_CELLS_IN_A_TITLE and 2 * len(cells) < len(self.header)
        return is_short or all(map(_is_word, cells))

    def _is_header(self, layout: Layout, below: list[str]) -> bool:
        """Not a damaged record, nor a title that happens to have the words "start" and "end"."""
        numbered = (field for field in TIMES if self.stated.columns.get(field, "").isdecimal())
        if any(name[:1].isdigit() for field in numbered for name in layout.columns.get(field, ())):
            return False
        is_prose = self.separator == " " and len(layout.columns) < len(layout.header)
        if not is_prose or not layout.format.is_generic or self.stated.columns:
            return True
        cells = _split(next(filter(None, below), "").rstrip(), " ")
        return len(cells) == len(layout.header) and all(cells) and not all(map(_is_word, cells))

    def cell(self, column: str) -> str:
        return f"c{self.header.index(column)}"

    def place(self, row: int) -> str:
        first_lines = (line for line, cells in self._lines() if cells)
        return f"line {next(islice(first_lines, row, None), row + 1)}"

    def explain(self, error: duckdb.Error) -> TraceError:
        found = re.search(r"CSV Error on Line: (\d+)", str(error))
        cause = next((cause for sign, cause in _CSV_FAULTS.items() if sign in str(error)), None)
        if not found or not cause:
            return super().explain(error)
        line, _ = next(islice(self._lines(), int(found[1]) - 1, None), (found[1], None))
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


def _split(line: str, separator: str) -> list[str]:
    cells = next(csv.reader([line], delimiter=separator, skipinitialspace=separator != " "))
    return cells[:_MOST_COLUMNS]


def _is_word(cell: str) -> bool:
    return cell.strip()[:1].isalpha()
