"""A trace's cells, by field, as a duckdb table named `cells`."""

from collections.abc import Callable, Collection
from typing import Any, NamedTuple

import duckdb
import numpy as np

from admctl.core import wording
from admctl.core.errors import BadRequest
from admctl.core.jit import Array
from admsim.traces.files import Source, TraceError, identifier, literal


class Coded(NamedTuple):
    """A column that has few distinct values: row i holds `values[codes[i]]`."""

    values: Array
    codes: Array

    def expanded(self) -> Array:
        return self.values[self.codes]


class Cells:
    """Each cell is trimmed text, or NULL if it is empty. Rows keep the file's order."""

    def __init__(
        self, database: duckdb.DuckDBPyConnection, source: Source, wanted: Collection[str]
    ) -> None:
        self.database, self.source = database, source
        self.layout, self.format = source.layout, source.layout.format
        self.notes: list[str] = []  # for the user, on what was assumed or left out
        found = self.layout.columns
        self.columns = {field: found[field] for field in found if field in (*wanted, "kind")}
        self._load()
        self.count: int = self.one("count(*)")
        if not self.count:
            raise TraceError(f"{source.path} has no flows.")
        if (row := self.one("min(rowid) FILTER (ragged)")) is not None:
            raise self._error(row, f"it does not have the table's {len(source.header)} cells")

    def _load(self) -> None:
        source = self.source
        fields = [f"{self._value(field)} AS {identifier(field)}" for field in self.columns]
        timed = "start" if "start" in self.columns else "end"
        try:
            self.database.execute(f"""
                CREATE TABLE cells AS
                SELECT {", ".join(fields)}, ({source.ragged}) AS ragged,
                    CASE WHEN {self._value(timed)} IS NULL THEN {source.blank} END AS blank
                FROM {source.rows}
            """)
        except duckdb.Error as error:
            raise source.explain(error) from None
        # Files that were joined end to end repeat their header.
        repeats_header = f"{identifier(timed)} = {literal(self.name(timed))}"
        self._delete(f"blank OR {repeats_header} OR {self.format.comments}")
        if "kind" in self.columns and (others := self._delete(self.format.others)):
            self.notes.append(f"Left out {wording.count(others, 'record')} of other kinds.")

    def _delete(self, condition: str) -> int:
        return self.database.execute(f"DELETE FROM cells WHERE {condition}").fetchall()[0][0]

    def _value(self, field: str) -> str:
        unset = ", ".join(map(literal, ("", *self.format.unset)))
        rewrite = self.format.rewrites.get(field, "{}")
        cells = (f"trim({self.source.cell(column)}::VARCHAR)" for column in self.columns[field])
        texts = list(map(rewrite.format, cells))
        if self.layout.joins(field):
            texts = [f"trim(concat_ws(' ', {', '.join(texts)}))"]
        return f"CASE {' '.join(f'WHEN {text} NOT IN ({unset}) THEN {text}' for text in texts)} END"

    def one(self, aggregate: str) -> Any:
        return self.database.sql(f"SELECT {aggregate} FROM cells").fetchall()[0][0]

    def has(self, field: str) -> bool:
        return field in self.columns and self.one(f"count({identifier(field)})") > 0

    def select(self, expression: str) -> Array:
        """An SQL expression's value in each row. It must never be NULL."""
        rows = self.database.sql(f"SELECT {expression} AS value FROM cells")
        return np.asarray(rows.fetchnumpy()["value"])

    def decode(self, field: str, parse: Callable[[str], Any], dtype: Any) -> Coded:
        """Parse each distinct text once. An empty cell is the empty text."""
        text, kind = f"coalesce({identifier(field)}, '')", f"{field}_values"
        distinct = f"SELECT DISTINCT {text} FROM cells"
        self.database.execute(f"CREATE TYPE IF NOT EXISTS {kind} AS ENUM ({distinct})")
        codes = self.select(f"enum_code({text}::{kind})")
        texts = self.database.sql(f"SELECT enum_range(NULL::{kind})").fetchall()[0][0]
        values, faults = [], {}
        for code, each in enumerate(texts):
            try:
                values.append(parse(each))
            except BadRequest as error:
                faults[code] = str(error)
        if faults:
            index = int(np.isin(codes, list(faults)).argmax())
            fault = faults[int(codes[index])]
            raise self.error(index, f"{self.name(field)}: {fault}{self.hint(field)}")
        return Coded(np.array(values, dtype), codes)

    def name(self, field: str) -> str:
        """What the file calls a field."""
        column = self.columns[field][0].strip()
        if self.layout.joins(field):
            return self.layout.stated.columns[field]
        return f"column {column}" if column.isdecimal() else column

    def hint(self, field: str) -> str:
        """What this format's users can do about a field, to follow a sentence."""
        return f" {self.format.hints[field]}" if field in self.format.hints else ""

    def text(self, field: str, index: int) -> str:
        return self._at(index, identifier(field)) or ""

    def error(self, index: int, cause: str) -> TraceError:
        """A complaint about the flow at an index of `select`'s arrays."""
        return self._error(self._at(index, "rowid"), cause)

    def _at(self, index: int, expression: str) -> Any:
        rows = self.database.sql(f"SELECT {expression} FROM cells LIMIT 1 OFFSET {index}")
        return rows.fetchall()[0][0]

    def _error(self, row: int, cause: str) -> TraceError:
        return TraceError(f"{self.source.path}, {self.source.place(row)}: {cause.rstrip('.')}.")
