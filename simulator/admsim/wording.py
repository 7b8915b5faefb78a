"""Figures and lists as they read in a sentence."""

from collections.abc import Sequence

from admctl.core.wording import percent


def amount(value: float) -> str:
    """Seven significant digits, or the whole number if that has more."""
    return f"{value:,.0f}" if abs(value) >= 1e6 else f"{value:,.7g}"


def target_text(max_blocking: float | None) -> str:
    return percent(max_blocking) if max_blocking else "none"


def listed(items: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(items[:-1]), items[-1]]))


def some(items: Sequence[str], most: int = 5) -> str:
    """The first few, and how many more there are."""
    rest = len(items) - most
    return listed([*items[:most], *[f"{rest} more"] * (rest > 0)])
