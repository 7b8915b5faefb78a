"""JSON: an array of records, or one record after another."""

import json
import re
from collections.abc import Iterator, Sequence
from itertools import islice

import duckdb

from admsim.traces.columns import FIELDS, TIMES, bare
from admsim.traces.errors import TraceError
from admsim.traces.layout import Layout, layout_under
from admsim.traces.sources.source import Database, Source
from admsim.traces.sources.text import PIECE, Text
from admsim.traces.sql import literal

_OPENING = re.compile(r'\s*+(\[\s*+)?(?=\{\s*"|\])')
_RECORD_ON_A_LINE = re.compile(r'^\{ ?"[^"\n].*\}[ \t]*$', re.MULTILINE)
_RECORDS_SAMPLED = 20_000
_MOST_KEYS = 5000
_MOST_BRACKETS = 500  # in a record whose keys are sampled, as that takes recursion
_LONGEST_CHECKED = 16 * PIECE


def looks_like_json(head: str) -> bool:
    return bool(_OPENING.match(head) or _RECORD_ON_A_LINE.search(head))


class Json(Source):
    def load(self, text: Text, database: Database) -> None:
        opening = _OPENING.match(text.head)
        if opening and text.head[opening.end()] == "{":
            self._require_a_first_record(text.head, opening.end())
        text.save(self.copy)
        self._one_a_line = not (opening and opening[1]) and _has_a_record_a_line(text.head, opening)
        self._records = strict = f"read_json_objects({literal(self.copy)})"
        if self._one_a_line:
            self._records = f"read_ndjson_objects({literal(self.copy)}, ignore_errors = true)"
        self._find_layout(database)
        # A proxy's standard output has its own messages too. Elsewhere a bad line is damage.
        if self.layout.format.gateway == "http":
            self.stray = "is_stray"
        else:
            self._records = strict

    def _require_a_first_record(self, head: str, start: int) -> None:
        try:
            json.JSONDecoder(parse_int=str).raw_decode(head, start)
        except (json.JSONDecodeError, RecursionError) as fault:
            raise self._invalid(fault) from None

    def _find_layout(self, database: Database) -> None:
        layout = self._layout_of(database, f"(FROM {self._records} LIMIT {_RECORDS_SAMPLED})")
        # A key that the user names may come late, as may the first flow among Suricata's events.
        is_expected = self.stated.columns or "event_type" in self._pointers
        if is_expected and (not layout or layout.unknown_names):
            layout = self._layout_of(database, self._records)
        # duckdb takes arrays that follow each other for records with no keys.
        if not self._pointers and (fault := self._syntax_error()):
            raise fault
        self._adopt(layout, list(self._pointers))
        # A key may first turn up late, as src6_addr does.
        names, known = self.layout.format.names, set(map(bare, self._pointers))
        late = (field for field in names if field in FIELDS and field not in TIMES)
        usual = (name for field in late for name in names[field].split())
        self._pointers |= {name: f"/{name}" for name in usual if bare(name) not in known}
        self.layout = Layout(self.layout.format, list(self._pointers), self.stated)

    def _layout_of(self, database: Database, records: str) -> Layout | None:
        """Also notes where each key is. One inside another is named as in `flow.start`."""
        brackets = "strlen(json) - strlen(replace(replace(json, '{', ''), '[', ''))"
        # One value that is no object would hide the keys of all the others.
        query = f"""SELECT json_group_structure(json) FROM {records}
            WHERE starts_with(json, '{{') AND {brackets} < $1"""
        try:
            shape = database.execute(query, [_MOST_BRACKETS]).fetchall()[0][0]
        except duckdb.Error as error:
            raise self.explain(error) from None
        self._pointers = dict(islice(_leaves(json.loads(shape or "{}")), _MOST_KEYS))
        return layout_under(list(self._pointers), self.stated, is_json=True)

    def rows_with(self, columns: Sequence[str]) -> str:
        self._keys = list(columns)
        paths = ", ".join(literal(self._pointers[key]) for key in columns)
        return f"""(
            SELECT json_extract_string(json, [{paths}]) AS cells,
                json IS NULL OR NOT starts_with(json, '{{') AS is_stray
            FROM {self._records}
        )"""

    def cell(self, column: str) -> str:
        return f"cells[{self._keys.index(column) + 1}]"

    def place(self, row: int) -> str:
        with self.copy.open(encoding="utf-8") as text:
            openings = (
                number
                for number, line in enumerate(text, 1)
                if (line.strip() if self._one_a_line else line.lstrip("[ \t")[:1] == "{")
            )
            line = next(islice(openings, row, None), None)
        if line and self._one_a_line:
            return f"line {line}"
        return f"record {row + 1}" + (f", line {line}" if line else "")

    def explain(self, error: duckdb.Error) -> TraceError:
        return self._syntax_error() or super().explain(error)

    def _syntax_error(self) -> TraceError | None:
        """duckdb's own line numbers are often one off."""
        with self.copy.open(encoding="utf-8") as text:
            read = text.readline if self._one_a_line else text.read
            for lines_before, document in enumerate(iter(lambda: read(_LONGEST_CHECKED), "")):
                if len(document) == _LONGEST_CHECKED:
                    break
                try:
                    json.loads(document.rstrip() or "0", parse_int=str)
                except (json.JSONDecodeError, RecursionError) as fault:
                    return self._invalid(fault, lines_before)
        return None

    def _invalid(self, fault: Exception, lines_before: int = 0) -> TraceError:
        line = lines_before + getattr(fault, "lineno", 1)
        cause = getattr(fault, "msg", "nested too deeply")
        return TraceError(f"{self.path}, line {line}: not valid JSON ({cause}).")


def _has_a_record_a_line(head: str, opening: re.Match[str] | None) -> bool:
    first_line = head.lstrip().partition("\n")[0].rstrip()
    return not opening or (first_line.endswith("}") and not re.search(r'\} ?\{ ?"', first_line))


def _leaves(shape: object, name: str = "", pointer: str = "") -> Iterator[tuple[str, str]]:
    """The dotted name and the JSON pointer of each value in nested objects."""
    if isinstance(shape, dict):
        for key, inner in shape.items():
            step = key.replace("~", "~0").replace("/", "~1")
            yield from _leaves(inner, f"{name}.{key}" if pointer else key, f"{pointer}/{step}")
    elif pointer:
        yield name, pointer
