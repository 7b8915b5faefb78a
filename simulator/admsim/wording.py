"""Figures and lists as they read in a sentence."""

from collections.abc import Sequence


def amount(value: float) -> str:
    """Seven significant digits, or the whole number if that has more."""
    return f"{value:,.0f}" if abs(value) >= 1e6 else f"{value:,.7g}"


def percent(share: float) -> str:
    """Never rounded to none or all, when it is not."""
    if 0 < share < 1e-4:
        return "<0.01%"
    return ">99.99%" if 0.9999 < share < 1 - 1e-12 else f"{share:.2%}"


def listed(items: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(items[:-1]), items[-1]]))
