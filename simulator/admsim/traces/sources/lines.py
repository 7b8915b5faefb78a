"""Text logs: those in the table of formats, and those that the user gives a pattern for."""

import re
from collections.abc import Collection, Sequence
from statistics import mode

import duckdb

from admsim.traces.columns import TIMES, Stated
from admsim.traces.errors import TraceError
from admsim.traces.formats import PLAIN, Format
from admsim.traces.formats.text_logs import TEXT_LOGS, WHOLE_LINE, Line, combined_log
from admsim.traces.layout import Layout, layout_under
from admsim.traces.sources.source import Database, Source
from admsim.traces.sources.text import PIECE, Text
from admsim.traces.sql import literal

_LINES_SAMPLED = 2000
_LONGEST_SAMPLED = 1 << 14
_MOST_PIECES = 64
_NOWHERE = "\U0010ffff"  # a separator that leaves lines whole, as it is no character
_NO_BREAK_SPACES = ("\xa0", " ")  # as in a log that was copied from a web page
_ESCAPED_QUOTE = r"\x22"
# An escape, a set of characters, or the opening of a group that captures.
_TOKEN = re.compile(
    r"\\Q.*?(?:\\E|$)|\\.|\[\^?\]?(?:\[:\^?\w+:\]|\\.|[^\]\\])*+\]|\((?:\?P?<(\w+)>|(?!\?))", re.S
)
_PATTERNED = PLAIN._replace(
    name="a text log",
    names={**PLAIN.names, **{field: field for field in ("wait", "backend", "id")}}
    | {"size": "size size_slots"},
    unset=("-",),
)


class Lines(Source):
    def load(self, text: Text, database: Database) -> None:
        if (pattern := self.stated.pattern) is not None:
            self._adopt_pattern(pattern, text.head, database)
            text.save(self.copy, repair=_NO_BREAK_SPACES)
            return
        text.save(self.copy, repair=_NO_BREAK_SPACES)
        # A log's format may have gained its duration only lately.
        logs = [(log, each) for each in (text.head, self._tail()) if (log := log_format(each))]
        log, sample = max(logs, key=lambda each: _layout(each[0], self.stated).has_times)
        layout = _layout(log, self.stated)
        self._adopt(layout, layout.header)
        self._pieces = log.pieces
        self._usual_pieces = mode(map(len, _records(log, _first_lines(sample))))

    def _tail(self) -> str:
        with self.copy.open("rb") as file:
            file.seek(max(0, self.copy.stat().st_size - PIECE // 16))
            return file.read().decode(errors="replace")

    def _adopt_pattern(self, pattern: str, head: str, database: Database) -> None:
        """Only RE2 ever runs it, which takes time in proportion to the text."""
        query = "SELECT bool_or(regexp_matches(line, {})) FROM unnest($1::VARCHAR[]) AS t(line)"
        lines = _first_lines(head)
        try:
            matches = database.execute(query.format(literal(_only(pattern, ()))), [lines])
        except duckdb.Error as error:
            cause = str(error).splitlines()[0].partition("Error: ")[2][:200]
            raise TraceError(f"--pattern is not in RE2's syntax: {cause}") from None
        header = _groups(pattern)
        layout = layout_under(header, self.stated)
        if not layout or layout.format is PLAIN:
            layout = Layout(_PATTERNED, header, self.stated)
        if not layout.has_times and not layout.unknown_names:
            raise TraceError(
                "--pattern needs groups named for two of start, duration and end, "
                r"as in '^(?P<start>\S+) .* (?P<duration_ms>\d+)$'."
            )
        if not matches.fetchall()[0][0]:
            raise TraceError(
                f"--pattern matches none of the first lines of {self.path}, "
                f"such as {lines[0][:200]!r}."
            )
        self._adopt(layout, header)
        self._pieces = ((WHOLE_LINE, pattern),)

    def rows_with(self, columns: Sequence[str]) -> str:
        """Each pattern is run once, and captures only what is needed."""
        times = [each for field in TIMES for each in self.layout.columns.get(field, [])[:1]]
        self._cells: dict[str, str] = {}
        found, unmatched = [], []
        for number, (at, pattern) in enumerate(self._pieces):
            piece = "line" if at == WHOLE_LINE else f"pieces[{at + 1}]"
            names = [name for name in _groups(pattern) if name in columns]
            if pattern.isidentifier():
                found.append(f"{piece} AS found{number}")
                self._cells[pattern] = f"found{number}"
            elif names:
                keys = [f"g{index}" for index in range(len(names))]
                captures = literal(_only(pattern, names))
                found.append(f"regexp_extract({piece}, {captures}, {keys}) AS found{number}")
                cells = {
                    name: f"found{number}.{key}" for name, key in zip(names, keys, strict=True)
                }
                self._cells |= cells
                if empty := [
                    f"coalesce({cells[name]}, '') = ''" for name in cells if name in times
                ]:
                    unmatched.append(" AND ".join(empty))
        self.blank, self.stray = "is_blank", " OR ".join(unmatched) or "false"
        return f"""(
            SELECT {", ".join(found)}, coalesce(line, '') IN ('', ' ') AS is_blank
            FROM ({self._cut_lines()})
        )"""

    def _cut_lines(self) -> str:
        """SQL for each `line` and its `pieces`. Only a line with too many is escaped."""
        lines = f"""FROM read_csv(
            {literal(self.copy)}, columns = {{line: 'VARCHAR'}}, delim = '{_NOWHERE}',
            quote = '', escape = '', header = false, auto_detect = false, strict_mode = false,
            new_line = '\\n', compression = 'none'
        )"""
        log = self.layout.format
        cut = f"string_split(line, {literal(log.cut_at)})"
        if log.clients_own:
            lines = f"SELECT line, len({cut}) > {self._usual_pieces} AS has_more {lines}"
        for pattern in _around_clients_own(log):
            parts = f"regexp_extract(line, {literal(pattern)}, ['head', 'own', 'tail'])"
            escaped = f"""parts.head || replace(parts.own, '"', '{_ESCAPED_QUOTE}') || parts.tail"""
            lines = f"""SELECT if(parts.head <> '', {escaped}, line) AS line, has_more
                FROM (SELECT *, CASE WHEN has_more THEN {parts} END AS parts FROM ({lines}))"""
        return f"SELECT line, {cut} AS pieces FROM ({lines})"

    def text(self, column: str) -> str:
        return f"trim({self._cells[column]})" if self.stated.pattern else self._cells[column]

    def place(self, row: int) -> str:
        return f"line {row + 1}"

    def explain(self, error: duckdb.Error) -> TraceError:
        if "Maximum line size" in str(error):
            return TraceError(f"{self.path} has a line that is too long to be a log's.")
        return super().explain(error)


def log_format(sample: str) -> Format | None:
    """The one whose times are on most of these lines."""
    lines = _first_lines(sample)
    counts = [len(_records(each, lines)) for each in TEXT_LOGS]
    combined = _records(combined_log([]), lines)
    if max(counts) and 2 * max(counts) >= len(combined):
        return TEXT_LOGS[counts.index(max(counts))]
    return combined_log(combined) if combined else None


def _first_lines(text: str) -> list[str]:
    return [line[:_LONGEST_SAMPLED] for line in text.split("\n", _LINES_SAMPLED)[:_LINES_SAMPLED]]


def _records(log: Format, texts: list[str]) -> list[Line]:
    """The pieces of those lines that have the format's times."""
    times = {name for field in TIMES for name in log.names.get(field, "").split()} | {"status"}
    tests = [(at, re.compile(each).search) for at, each in log.pieces if times & {*_groups(each)}]
    # Most formats are ruled out by the first piece, which no quote can shift.
    for search in (search for at, search in tests if at == 0):
        texts = [text for text in texts if search(text.partition(log.cut_at)[0])]
    for pattern in map(re.compile, _around_clients_own(log)):
        texts = [pattern.sub(_escaped, text) for text in texts]
    lines = [text.split(log.cut_at, _MOST_PIECES) for text in texts]
    for at, search in tests:
        lines = [line for line in lines if at < len(line) and search(line[at])]
    return lines


def _around_clients_own(log: Format) -> list[str]:
    """For each such piece, a pattern whose groups are the text before it, itself, and the rest."""
    own = r'[^"\\]*(?:(?:\\.|")[^"\\]*)*?'
    return [f'^((?:[^"]*"){{{at}}})({own})("(?:{after}).*)' for at, after in log.clients_own]


def _escaped(parts: re.Match[str]) -> str:
    return parts[1] + parts[2].replace('"', _ESCAPED_QUOTE) + parts[3]


def _layout(log: Format, stated: Stated) -> Layout:
    header = [name for _, pattern in log.pieces for name in _groups(pattern) or [pattern]]
    return Layout(log, header, stated)


def _groups(pattern: str) -> list[str]:
    return [token[1] for token in _TOKEN.finditer(pattern) if token[1]]


def _only(pattern: str, names: Collection[str]) -> str:
    """The same pattern, in which only these groups capture."""

    def rewritten(token: re.Match[str]) -> str:
        return token[0] if token[0][0] != "(" else "(" if token[1] in names else "(?:"

    return _TOKEN.sub(rewritten, pattern)
