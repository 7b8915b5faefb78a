"""What an experiment hands back. The table, the JSON and the plot are all made from it."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, TypeVar

import numpy as np
from msgspec import Struct
from numpy.typing import ArrayLike

from admctl.core.wording import rounded

T = TypeVar("T")

GOOD_ENOUGH = 0.98  # of the optimum


class Effort(NamedTuple):
    """How hard an experiment should try, and where it reports its progress."""

    quick: bool = False
    advance: Callable[[float], None] = lambda share: None

    def pick(self, full: T, quick: T) -> T:
        return quick if self.quick else full

    @property
    def seeds(self) -> range:
        return range(self.pick(20, 3))

    def track(self, parts: Sequence[T]) -> Iterator[T]:
        """The parts of the whole experiment, one by one."""
        for part in parts:
            yield part
            self.advance(1 / len(parts))


class Line(Struct, frozen=True):
    """Medians over seeds, with their quartiles."""

    label: str
    x: list[float]
    y: list[float]
    low: list[float]
    high: list[float]


class Panel(Struct, frozen=True):
    title: str
    x_label: str
    y_label: str
    lines: list[Line]
    log_x: bool = False
    log_y: bool = False
    y_range: tuple[float, float] | None = None
    target: float | None = None  # a level to mark


class PaperClaim(Struct, frozen=True):
    statement: str
    holds: bool
    evidence: str


class Report(Struct, frozen=True):
    method: str
    columns: list[str]
    rows: list[list[str | float]]  # infinity where a goal was not reached
    panels: list[Panel]
    claims: list[PaperClaim]


def line(label: str, x: ArrayLike, runs: ArrayLike) -> Line:
    """`runs` has a row for each seed and a column for each x."""
    low, high = np.quantile(np.asarray(runs), [0.25, 0.75], axis=0, method="nearest").tolist()
    middle = np.median(np.asarray(runs), axis=0).tolist()
    return Line(label, np.asarray(x, float).tolist(), middle, low, high)


def share_panel(
    title: str, x_label: str, lines: list[Line], lowest: float, log_x: bool = False
) -> Panel:
    y_range = (float(lowest) - 0.005, 1.005)
    return Panel(title, x_label, "share of the best", lines, log_x, False, y_range, GOOD_ENOUGH)


def median(values: ArrayLike) -> float:
    return float(np.median(np.asarray(values)))


def first_good(x: ArrayLike, shares: ArrayLike) -> float:
    """The first x at which the share of the optimum is good enough, or infinity."""
    return float(np.min(np.where(np.asarray(shares) >= GOOD_ENOUGH, x, math.inf)))


def first_lasting(x: ArrayLike, shares: ArrayLike) -> float:
    """The first x from which the share stays good enough to the end, or infinity."""
    return first_good(x, np.minimum.accumulate(np.asarray(shares)[::-1])[::-1])


def figure(value: str | float) -> str:
    """A cell or a number in a sentence."""
    if isinstance(value, str):
        return value
    if math.isinf(value):
        return "never" if value > 0 else "unstable"
    return rounded(value)
