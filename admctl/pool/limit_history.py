"""The history of a pool's limits: a thinned summary of a day, and the latest changes in full.

A learner under load may move a limit several times a second. So of its moves in each five minutes
the summary keeps three: the tightest limits, the loosest and the last. An operator's are all kept.
"""

from collections import deque
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from admctl.events import MICROSECONDS

CHANGES_KEPT = 1000

_PERIOD_US = 300 * MICROSECONDS
_MOVES_PER_PERIOD = 3


class Change(NamedTuple):
    """The limits from some moment on, and why."""

    time_us: int
    limits: dict[str, int]
    reason: str
    learnt: bool = False


class Changes:
    """Iterates over the summary, oldest first. Its last entry is always the latest change."""

    def __init__(self, changes: Iterable[Change] = ()) -> None:
        self._story: list[Change] = []
        self.latest: deque[Change] = deque(maxlen=CHANGES_KEPT)  # with none left out
        self.made = 0  # kept or not
        for change in changes:
            self.add(change)

    def __len__(self) -> int:
        return len(self._story)

    def __iter__(self) -> Iterator[Change]:
        return iter(self._story)

    def __getitem__(self, index: int) -> Change:
        return self._story[index]

    def add(self, change: Change) -> None:
        self.latest.append(change)
        self.made += 1
        story, period = self._story, change.time_us // _PERIOD_US
        moves = story[-_MOVES_PER_PERIOD:]
        rivals = sum(each.learnt and each.time_us // _PERIOD_US == period for each in moves)
        if change.learnt and rivals == _MOVES_PER_PERIOD:
            totals = [sum(each.limits.values()) for each in (*moves, change)]
            extremes = {totals.index(min(totals)), totals.index(max(totals))}
            del story[min({*range(rivals)} - extremes) - rivals]
        story.append(change)
        del story[:-CHANGES_KEPT]

    def in_detail(self) -> list[Change]:
        """The latest changes in full, after as much of the summary as came before them."""
        earlier = (each for each in self._story if each.time_us < self.latest[0].time_us)
        return [*earlier, *self.latest]
