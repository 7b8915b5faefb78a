"""What a part reports."""

from typing import TYPE_CHECKING

from msgspec import Struct

from admctl.cli import terminal
from admctl.core.errors import AdmctlError

if TYPE_CHECKING:
    from rich.table import Table


class WrongAnswer(AdmctlError):
    """What was being timed did not do its job, so the timing means nothing."""


def require(holds: object, otherwise: str) -> None:
    if not holds:
        raise WrongAnswer(otherwise)


class Figure(Struct, frozen=True):
    """A target bounds the ratio to the peer if there is one, and else the value."""

    case: str
    value: float
    unit: str
    peer: str = ""
    peer_value: float | None = None
    at_least: float | None = None
    at_most: float | None = None
    note: str = ""

    @property
    def ratio(self) -> float | None:
        return None if self.peer_value is None else self.value / self.peer_value

    @property
    def met(self) -> bool | None:
        judged = self.value if self.ratio is None else self.ratio
        if self.at_least is not None:
            return judged >= self.at_least
        return None if self.at_most is None else judged <= self.at_most

    def verdict(self) -> dict[str, float | None]:
        return {"ratio": self.ratio, "met": self.met}


def as_table(title: str, figures: list[Figure], judged: bool) -> "Table":
    headers = [title, "admctl", "", "peer", "", "ratio", "target", "", ""]
    return terminal.table(headers, [_row(each, judged) for each in figures], left=(0, 2, 4, 7, 8))


def _row(figure: Figure, judged: bool) -> list[str]:
    times = "" if figure.ratio is None else "x"
    bounds = {"≥": figure.at_least, "≤": figure.at_most}
    return [
        figure.case,
        _short(figure.value),
        figure.unit,
        _short(figure.peer_value),
        figure.peer,
        _short(figure.ratio) + times,
        "".join(f"{sign} {_short(bound)}{times}" for sign, bound in bounds.items() if bound),
        {True: "met", False: "MISSED", None: ""}[figure.met if judged else None],
        figure.note,
    ]


def _short(number: float | None) -> str:
    if number is None:
        return ""
    return f"{float(f'{number:.3g}'):,.0f}" if number >= 100 else f"{number:.3g}"
