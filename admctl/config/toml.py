"""TOML files into typed settings, with errors that name the file, the place and the fix."""

import re
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from msgspec import inspect

from admctl.config.names import close_name
from admctl.core.errors import ConfigError

MAX_FILE_BYTES = 4 << 20

_MOST_QUOTED = 100
_KINDS = {
    "int": "a whole number",
    "float": "a number",
    "str": "text",
    "bool": "true or false",
    "array": "a list",
    "object": "a table",
}

T = TypeVar("T")


def read(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_FILE_BYTES + 1)
        if len(content) > MAX_FILE_BYTES:
            raise ConfigError(f"{path} is over the limit of {MAX_FILE_BYTES >> 20} MiB.")
        return tomllib.loads(content.decode("utf-8-sig"))
    except OSError as error:
        raise ConfigError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise ConfigError(f"{path} is not UTF-8 text: save it as UTF-8.") from None
    except (ValueError, RecursionError) as error:
        raise ConfigError(f"{path} is not valid TOML: {error}.{_quote(content, error)}") from None


def convert(table: object, settings: type[T], source: str) -> T:
    """Validate a parsed table. `source` opens any error message."""
    try:
        return msgspec.convert(table, settings)
    except msgspec.ValidationError as error:
        problem, steps = _locate(str(error), table)
        if unknown := re.fullmatch(r"Object contains unknown field `(.*)`", problem, re.DOTALL):
            problem = _unknown_key(unknown[1], settings, steps)
        elif mismatch := re.fullmatch(r"Expected `(.*)`, got `(\w+)`", problem):
            problem = _wrong_kind(mismatch[1].removesuffix(" | null"), mismatch[2], steps)
        elif bound := re.fullmatch(r"Expected `(\w+)` (.*)", problem):
            problem = f"expected {_KINDS.get(bound[1], bound[1])} {bound[2]}"
        problem = problem.replace("Object missing required field", "missing the key")
        raise ConfigError(f"{source}: {_describe(table, steps)}{problem.rstrip('.')}.") from None


def _quote(content: bytes, error: Exception) -> str:
    """The line at fault, with any invisible characters spelt out."""
    found = re.search(r"at line (\d+), column \d+\)$", str(error))
    if not found:
        return ""
    line = content.decode("utf-8-sig").split("\n")[int(found[1]) - 1].removesuffix("\r")
    return f" The line reads {line[:_MOST_QUOTED]!r}."


def _locate(message: str, table: object) -> tuple[str, list[str]]:
    """The problem, and the keys and indices that lead to it."""
    unknown_at_top = message.removeprefix("Object contains unknown field `").removesuffix("`")
    found = re.fullmatch(r"(.*) - at `\$(.*)`", message, re.DOTALL)
    if not found or (isinstance(table, dict) and unknown_at_top in table):
        return message, []
    return found[1], re.findall(r"\w+", found[2])


def _wrong_kind(expected: str, got: str, steps: list[str]) -> str:
    wanted = " or ".join(_KINDS.get(kind, kind) for kind in expected.split(" | "))
    problem = f"expected {wanted}, got {'a decimal' if got == 'float' else _KINDS.get(got, got)}"
    if expected != "array":
        return problem
    return problem + (f"; write [[{_table_name(steps)}]]" if got == "object" else "; put it in [ ]")


def _unknown_key(key: str, settings: type, steps: list[str]) -> str:
    """In TOML a key joins whichever heading came last, so it may be right but misplaced."""
    keys = dict(_keys_by_table(inspect.type_info(settings), []))
    valid = close_name(key, keys[_table_name(steps)])
    problem = f"unknown key {key!r}" + (f"; the nearest valid one is {valid!r}" if valid else "")
    home = next((name for name in keys if key in keys[name]), None)
    if home is None:
        return problem
    place = f"right under the {home!r} heading" if home else "above the first heading"
    return f"{problem}{', or' if valid else ';'} move it {place}"


def _keys_by_table(kind: Any, steps: list[str]) -> Iterator[tuple[str, list[str]]]:
    if isinstance(kind, inspect.StructType):
        yield _table_name(steps), [field.encode_name for field in kind.fields]
        for field in kind.fields:
            yield from _keys_by_table(field.type, [*steps, field.encode_name])
    elif isinstance(kind, inspect.CollectionType):
        yield from _keys_by_table(kind.item_type, steps)
    elif isinstance(kind, inspect.UnionType):
        for each in kind.types:
            yield from _keys_by_table(each, steps)


def _table_name(steps: list[str]) -> str:
    return ".".join(step for step in steps if not step.isdecimal())


def _describe(table: Any, steps: list[str]) -> str:
    """`pool[0].class[1].reward` as a person would say it: pool 'uplink', class 'bulk', reward."""
    words: list[str] = []
    for step in steps:
        if step.isdecimal():
            table = table[int(step)]
            name = table.get("name") if isinstance(table, dict) else None
            named = isinstance(name, str) and name
            words[-1] += f" {name!r}" if named else f" number {int(step) + 1}"
        else:
            table = table[step]
            words.append(step)
    return ", ".join(words) + ": " if words else ""
