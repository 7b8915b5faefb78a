"""A trace's cells, by field, as a duckdb table named `cells`."""

from collections.abc import Callable, Collection
from typing import Any, NamedTuple

import duckdb
import numpy as np

from admctl.core.errors import BadRequest
from admctl.core.jit import Array
from admsim.traces.columns import FIELDS, TIMES
from admsim.traces.errors import TraceError
from admsim.traces.sources import Source
from admsim.traces.sql import identifier, literal

THOUSANDS = r"[1-9]\d?\d?(\.\d\d\d)+"  # as they are written where decimals have a comma
_TAKEN_AS_STATED = (*TIMES, "wait", "backend")  # a format's SQL is for its own columns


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
        self.columns = {
            field: columns
            for field, columns in self.layout.columns.items()
            if field in wanted or field not in FIELDS
        }
        self.anchor = "start" if "start" in self.columns else "end"  # the time that places a flow
        database.execute(f"CREATE TABLE cells AS {self._query()}")
        self.count: int = self.one("count(*)")

    def _query(self) -> str:
        """In layers, so that each value is worked out once."""
        source, stated = self.source, self.layout.stated.columns
        needed = list(dict.fromkeys(each for columns in self.columns.values() for each in columns))
        rows = source.rows_with(needed)
        texts = {column: f"text{index}" for index, column in enumerate(needed)}
        # The format's SQL may speak of fields that this file lacks.
        lacking = (each for each in self.format.names if each in TIMES or each not in FIELDS)
        written = dict.fromkeys(lacking, "NULL::VARCHAR")
        written |= {field: self._value(field, texts) for field in self.columns}
        derived = {
            field: sql
            for field, sql in self.format.derived.items()
            if (field in written or field not in FIELDS)
            and not (field in _TAKEN_AS_STATED and field in stated)
        }
        untimed = f"coalesce({texts[self.columns[self.anchor][0]]}, '') NOT BETWEEN '0' AND ':'"
        # Files that were joined end to end repeat their header.
        is_header = " AND ".join(f"{texts[each]} = {literal(each.strip())}" for each in needed)
        flags = {
            "blank": f"CASE WHEN {untimed} THEN {source.blank} OR {is_header} END",
            "totals": f"CASE WHEN {untimed} THEN {source.totals} END",
            "stray": source.stray,
            "ragged": source.ragged,
        }
        kept = [name for name in written | derived if name in FIELDS or self.format.speaks_of(name)]
        as_is = {name: identifier(name) for name in (*kept, *flags)}
        layers = (
            {texts[each]: source.text(each) for each in needed},
            written | flags,
            as_is | derived,
            as_is
            | {name: f"nullif({as_is[name]}::VARCHAR, '')" for name in FIELDS if name in derived},
        )
        query = f"SELECT *, {_listed(layers[0])} FROM {rows}"
        for layer in layers[1:]:
            query = f"SELECT {_listed(layer)} FROM ({query})"
        return query

    def _value(self, field: str, texts: dict[str, str]) -> str:
        if formula := self.layout.formulas.get(field):
            cells = [texts[self.layout.column_named(name)[0]] for name in formula.names]
            if self.source.separator == ";":
                cells = [
                    f"if({cell} SIMILAR TO '{THOUSANDS}', NULL, replace({cell}, ',', '.'))"
                    for cell in cells
                ]
            value = formula.sql([f"try_cast({cell} AS DOUBLE)" for cell in cells])
            # Half a slot takes a whole one, but a rounding error does not.
            slots = f"coalesce((ceil({value} - 1e-9) + 0)::VARCHAR, 'unknown')"
            return slots if field == "size" else f"({value})::VARCHAR"
        cells = [texts[column] for column in self.columns[field]]
        if self.layout.joins(field) and field in TIMES:  # a date alone would pass for midnight
            cells = [" || ' ' || ".join(f"nullif({cell}, '')" for cell in cells)]
        elif self.layout.joins(field):
            cells = [f"trim(concat_ws(' ', {', '.join(cells)}))"]
        unset = ", ".join(map(literal, ("", *self.format.unset)))
        return f"CASE {' '.join(f'WHEN {cell} NOT IN ({unset}) THEN {cell}' for cell in cells)} END"

    def delete(self, condition: str) -> int:
        deleted = self.database.execute(f"DELETE FROM cells WHERE {condition}").fetchall()[0][0]
        self.count -= deleted
        return int(deleted)

    def one(self, aggregate: str) -> Any:
        return self.database.sql(f"SELECT {aggregate} FROM cells LIMIT 1").fetchall()[0][0]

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
        if field in self.layout.formulas or self.layout.joins(field):
            return self.layout.stated.columns[field]
        column = self.columns[field][0].strip()
        return f"column {column}" if column.isdecimal() else column

    def hint(self, field: str) -> str:
        """What this format's users can do about a field, to follow a sentence."""
        return f" {self.format.hints[field]}" if field in self.format.hints else ""

    def text(self, field: str, index: int) -> str:
        return self._at(index, identifier(field)) or ""

    def error(self, index: int, cause: str) -> TraceError:
        """A complaint about the flow at an index of `select`'s arrays."""
        return self.error_in_row(self._at(index, "rowid"), cause)

    def _at(self, index: int, expression: str) -> Any:
        rows = self.database.sql(f"SELECT {expression} FROM cells LIMIT 1 OFFSET {index}")
        return rows.fetchall()[0][0]

    def error_in_row(self, row: int, cause: str) -> TraceError:
        return TraceError(f"{self.source.path}, {self.source.place(row)}: {cause.rstrip('.')}.")


def _listed(expressions: dict[str, str]) -> str:
    return ", ".join(f"{sql} AS {identifier(name)}" for name, sql in expressions.items())
