"""A file's format, told from its header, with the user's own statements laid over it."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property, lru_cache

from admsim.traces.arithmetic import Formula, parse_formula
from admsim.traces.columns import TIMES, Stated, bare, split_unit
from admsim.traces.formats import FORMATS, PLAIN, Format

# If the user names a column for one of these, the format's column for the other is ignored.
_STANDS_IN_FOR = {"end": "duration", "duration": "wait", "tos": "dscp", "dscp": "tos"}
_COMPUTABLE = ("duration", "wait", "size")


class _Index:
    """A header's columns by their bare names, which are worked out once for all formats."""

    def __init__(self, header: Sequence[str]) -> None:
        self.by_name: dict[str, list[str]] = defaultdict(list)
        self.by_name_before_unit: dict[str, list[str]] = {}
        for column in header:
            self.by_name[bare(column)].append(column)
        for column in dict.fromkeys(header):
            self.by_name_before_unit.setdefault(bare(split_unit(column)[0]), [column])


_index = lru_cache(maxsize=4)(_Index)


class Layout:
    def __init__(self, format: Format, header: Sequence[str], stated: Stated) -> None:
        self.format, self.header, self.stated = format, header, stated
        self._index = _index(tuple(header))
        self.shown_units: dict[str, str] = {}  # by field, as the file's own rows show

    @cached_property
    def columns(self) -> dict[str, list[str]]:
        """For each field that the file has, the columns that it comes from."""
        stated = {field: self._stated_columns(field) for field in self.stated.columns}
        own = {
            field: self._called(names.split(), field in TIMES)
            for field, names in self.format.names.items()
        }
        if stated.get("end") and stated["end"] == own.get("start"):
            del own["start"]
        has_start = bool((own | stated).get("start"))
        constants = [field for field, formula in self.formulas.items() if not formula.names]
        for field in (*filter(stated.get, stated), *constants):
            if field != "end" or has_start:
                own.pop(_STANDS_IN_FOR.get(field, ""), None)
        return {field: each for field, each in (own | stated).items() if each or field in constants}

    @cached_property
    def formulas(self) -> dict[str, Formula]:
        """By field, where what the user gave is not a column's name but arithmetic."""
        texts = {field: self.stated.columns.get(field, "") for field in _COMPUTABLE}
        return {field: formula for field, text in texts.items() if (formula := self._formula(text))}

    def _formula(self, text: str) -> Formula | None:
        """`a/2` is arithmetic if there is a column a, though it would also pass for a column a2."""
        if not text or text.isdecimal() or text in map(str.strip, self.header):
            return None
        formula = parse_formula(text)
        is_complete = formula and all(map(self.column_named, formula.names))
        return formula if is_complete or not self.column_named(text) else None

    @property
    def has_times(self) -> bool:
        return len(self.columns.keys() & TIMES) >= 2

    @property
    def unknown_names(self) -> list[str]:
        """Those that the user gave, and the file lacks."""
        return [
            name
            for field, text in self.stated.columns.items()
            for name in self._parts(field)
            if text and not self.column_named(name)
        ]

    def joins(self, field: str) -> bool:
        """Whether its columns are parts of one value, as in `start=Date+Time`."""
        return field not in self.formulas and len(self._parts(field)) > 1

    def given_unit(self, field: str) -> str | None:
        """As the user states it, or as the file shows it."""
        if field in self.stated.units or field in self.formulas:
            return self.stated.units.get(field)
        column = self.columns[field][0]
        # nginx's $msec is a time in seconds, to the millisecond.
        is_msec = field in ("start", "end") and bare(column) == "msec"
        return self.shown_units.get(field) or (None if is_msec else split_unit(column)[1])

    def unit(self, field: str) -> str | None:
        """Or else the format's. An end is spelt as a start is, and a wait as a duration."""
        if (given := self.given_unit(field)) or field in self.formulas:
            return given
        if field == "wait":
            return self.unit("duration") if "duration" in self.columns else None
        twin = {"start": "end", "end": "start"}.get(field, field)
        return self.stated.units.get(twin) or self.format.units.get(field)

    def column_named(self, name: str) -> list[str]:
        if not name:
            return []
        exact = [each for each in self._index.by_name.get(bare(name), ()) if each.strip() == name]
        is_number = name.isascii() and name.isdecimal() and len(name) < 9 and int(name) > 0
        numbered = list(self.header[int(name) - 1 : int(name)]) if is_number else []
        # Without its signs, "a * 2" would pass for a column named a2.
        alike = [] if re.search(r"[*+]", name) else self._called([name])
        return exact or alike or numbered

    def _called(self, names: Iterable[str], may_have_unit: bool = False) -> list[str]:
        wanted, index = [bare(name) for name in names], self._index
        exact = [column for name in wanted for column in index.by_name.get(name, ())]
        if exact or not may_have_unit:
            return exact
        return [column for name in wanted for column in index.by_name_before_unit.get(name, ())][:1]

    def _parts(self, field: str) -> list[str]:
        """The names of columns in what the user gave for a field."""
        if field in self.formulas:
            return self.formulas[field].names
        text = self.stated.columns.get(field, "")
        return [text] if self.column_named(text) else [part.strip() for part in text.split("+")]

    def _stated_columns(self, field: str) -> list[str]:
        found = [self.column_named(name) for name in self._parts(field)]
        if len(found) == 1:
            return found[0]
        return list(dict.fromkeys(each[0] for each in found)) if all(found) else []

    @property
    def marks_shown(self) -> int:
        """The size of the largest set of the format's marks that the header has in full."""
        sets = _mark_sets(self.format.marks)
        return max((len(each) for each in sets if each <= self._index.by_name.keys()), default=0)


@lru_cache
def _mark_sets(marks: str) -> list[set[str]]:
    return [set(map(bare, each.split())) for each in marks.split("|")]


def layout_under(header: Sequence[str], stated: Stated, is_json: bool = False) -> Layout | None:
    """Of the format whose marks these columns have, or else the plain one.

    It lacks its times only if the format can say what to do about that.
    """
    header = tuple(header)
    layouts = (Layout(each, header, stated) for each in FORMATS if is_json or not each.only_json)
    marked = [each for each in layouts if each.marks_shown]
    marked.sort(key=lambda each: (len(each.columns), each.marks_shown), reverse=True)
    candidates = (*filter(_has_own_time, marked), Layout(PLAIN, header, stated))
    untimed = (each for each in marked if "duration" in each.format.hints)
    return next((each for each in candidates if each.has_times), next(untimed, None))


def _has_own_time(layout: Layout) -> bool:
    """A file that has none of a format's times must not be read in that format's units."""
    return bool(Layout(layout.format, layout.header, Stated()).columns.keys() & TIMES)


def layout_of_record(cells: Sequence[str], stated: Stated) -> Layout | None:
    """Where there is no header: a format that has such rows, or columns that the user numbers."""
    fitting = [
        (header, each)
        for each in FORMATS
        for header in map(str.split, each.headers)
        if len(cells) >= len(header)
        and not any(cells[len(header) :])
        and all(
            re.fullmatch(pattern, cells[header.index(column)].strip()[:100])
            for column, pattern in each.signature.items()
        )
    ]
    if fitting:
        header, best = max(fitting, key=lambda fit: (len(fit[0]), len(fit[1].signature)))
        return Layout(best, header, stated)
    if not stated.columns:
        return None
    numbered = Layout(PLAIN, [str(at) for at in range(1, len(cells) + 1)], stated)
    times = (each for field in TIMES for each in numbered.columns.get(field, [])[:1])
    is_record = all(re.search(r"\d", cells[int(column) - 1]) for column in times)
    return numbered if numbered.has_times and is_record else None
