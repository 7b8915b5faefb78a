"""Figures and lists as they read in a sentence."""

from collections.abc import Sequence
from decimal import Decimal


def amount(value: float) -> str:
    """Seven significant digits, or the whole number if that has more."""
    return f"{value:,.0f}" if abs(value) >= 1e6 else f"{value:,.7g}"


def percent(share: float) -> str:
    """Never rounded to none or all, when it is not."""
    if 0 < share < 1e-4:
        return "<0.01%"
    return ">99.99%" if 0.9999 < share < 1 - 1e-12 else f"{share:.2%}"


def share(value: float | None) -> str:
    """A target, or blocking beside one, where 0.004% and 0.01% must look different."""
    if value is None:
        return "none"
    return "<0.00001%" if 0 < value < 1e-7 else f"{rounded(100 * value)}%"


def rounded(value: float, digits: int = 3) -> str:
    """So many significant digits, or the whole number if that has more."""
    if abs(value) >= 10 ** (digits - 1):
        return f"{value:z,.0f}"
    return f"{Decimal(f'{value:z.{digits}g}'):f}"


def listed(items: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(items[:-1]), items[-1]]))


def some(items: Sequence[str], most: int = 5) -> str:
    """The first few, and how many more there are."""
    rest = len(items) - most
    return listed([*items[:most], *[f"{rest} more"] * (rest > 0)])
