"""A trace's cells, by field, as a duckdb table named `cells`."""

from collections.abc import Callable, Collection
from typing import Any, NamedTuple

import duckdb
import numpy as np

from admctl.errors import BadRequest
from admctl.jit import Array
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
        found = source.format.columns(source.header)
        self.columns = {field: columns for field, columns in found.items() if field in wanted}
        self._load()
        self.count = self.one("count(*)")
        if not self.count:
            raise TraceError(f"{source.path} has no flows.")
        if (row := self.one("min(rowid) FILTER (ragged)")) is not None:
            raise self._error(row, f"it does not have the header's {len(source.header)} cells")

    def _load(self) -> None:
        source = self.source
        fields = [f"{self._value(field)} AS {identifier(field)}" for field in self.columns]
        try:
            self.database.execute(f"""
                CREATE TABLE cells AS
                SELECT {", ".join(fields)}, ({source.ragged}) AS ragged,
                    CASE WHEN {self._value("start")} IS NULL THEN {source.blank} END AS blank
                FROM {source.rows}
            """)
        except duckdb.Error as error:
            raise source.explain(error) from None
        self.database.execute(f"DELETE FROM cells WHERE blank OR {source.format.remarks}")

    def _value(self, field: str) -> str:
        unset = ", ".join(map(literal, ("", *self.source.format.unset)))
        texts = (f"trim({self.source.cell(column)}::VARCHAR)" for column in self.columns[field])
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
        self.database.execute(f"CREATE TYPE {kind} AS ENUM (SELECT DISTINCT {text} FROM cells)")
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
            raise self.error(index, f"{self.name(field)}: {faults[int(codes[index])]}")
        return Coded(np.array(values, dtype), codes)

    def name(self, field: str) -> str:
        """What the file calls a field."""
        return self.columns[field][0].strip()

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
