"""Rates that change with time, as a change of clock.

A steady stream whose clock runs f(t) times as fast as real time has f(t) times its rate. So an
arrival at steady time u comes at the real time t where the area under f reaches u.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]


class RateCurve:
    """Straight lines between points of (seconds, factor); level outside them, or repeating."""

    def __init__(self, points: Sequence[tuple[float, float]], period: float | None) -> None:
        (first_time, first), (last_time, last) = points[0], points[-1]
        if period:
            across = first_time + period - last_time
            at_wrap = first + (last - first) * first_time / across if across else first
            corners = [(0.0, at_wrap), *points, (period, at_wrap)]
        else:
            corners = [(0.0, first), *points]
        self._period = period
        self._times, self._factors = np.array(corners).T
        widths, rises = np.diff(self._times), np.diff(self._factors)
        slopes = np.divide(rises, widths, out=np.zeros_like(rises), where=widths > 0)
        self._slopes = np.append(slopes, 0)
        self._areas = np.append(0, np.cumsum(widths * (self._factors[:-1] + rises / 2)))

    @property
    def mean_factor(self) -> float:
        """In the long run."""
        return float(self._areas[-1] / self._period if self._period else self._factors[-1])

    def real_times(self, steady: Floats) -> Floats:
        """Infinite where the factor has fallen to 0 for good."""
        if not self._period:
            return self._where_area_reaches(steady)
        if not self._areas[-1]:
            return np.full_like(steady, np.inf)
        cycles, within = np.divmod(steady, self._areas[-1])
        return cycles * self._period + self._where_area_reaches(within)

    def _where_area_reaches(self, areas: Floats) -> Floats:
        corner = np.searchsorted(self._areas, areas, side="right") - 1
        rest, factor = areas - self._areas[corner], self._factors[corner]
        factor_then = np.sqrt(np.maximum(factor**2 + 2 * self._slopes[corner] * rest, 0))
        with np.errstate(divide="ignore"):
            since = np.divide(2 * rest, factor + factor_then, out=rest.copy(), where=rest > 0)
        return self._times[corner] + since
