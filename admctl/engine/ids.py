"""Small numbers that stand for names in the flow table and the log."""

from collections.abc import Callable

import numpy as np

from admctl.core.errors import LimitExceeded
from admctl.core.jit import Array


class Ids:
    """An id is given to another name only once the unused ids have run out."""

    def __init__(self, what: str, count: int, in_use: Callable[[], Array]) -> None:
        """`in_use` gives an array, by id, that is zero where an id may go to a new name."""
        self._what, self._count, self._in_use = what, count, in_use
        self.by_name: dict[str, int] = {}
        self.names: dict[int, str] = {}
        self.changed: dict[int, str] = {}  # assigned since the store last cleared this

    def clear(self) -> None:
        self.by_name, self.names = {}, {}

    def assign(self, name: str, id_: int) -> None:
        if id_ in self.names:
            del self.by_name[self.names.pop(id_)]
        if name in self.by_name:
            del self.names[self.by_name[name]]
        self.names[id_] = self.changed[id_] = name
        self.by_name[name] = id_

    def get(self, name: str) -> int:
        if name not in self.by_name:
            self.assign(name, self._spare())
        return self.by_name[name]

    def _spare(self) -> int:
        if len(self.names) < self._count and len(self.names) not in self.names:
            return len(self.names)
        in_use = self._in_use()
        idle = int(np.argmin(in_use != 0))
        if in_use[idle]:
            raise LimitExceeded(f"The pool has flows of {self._count} {self._what}, its limit.")
        return idle
