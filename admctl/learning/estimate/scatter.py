"""Whether arrivals are as even as Poisson ones."""

import numpy as np

from admctl.core.jit import Array
from admctl.learning.estimate.fit import Fit, is_beyond_chance

_PERIODS = (1024, 256, 64, 16, 4)


def looks_poisson(start_us: Array, position: Array, fit: Fit) -> bool:
    """Whether counts scatter no more than Poisson ones, over long periods and short."""
    classes = len(fit.arrived)
    period = ((start_us - start_us[0]) * (_PERIODS[0] / (fit.span_us + 1))).astype(np.int64)
    cells = np.minimum(period, _PERIODS[0] - 1) * classes + position
    counts = np.bincount(cells, minlength=_PERIODS[0] * classes).reshape(-1, classes)
    for periods in _PERIODS:
        counts = counts.reshape(periods, -1, classes).sum(axis=1)
        enough = counts[:, counts.mean(axis=0) >= 1]
        scatter = (enough.var(axis=0) / enough.mean(axis=0)).sum() * periods
        if is_beyond_chance(scatter, (periods - 1) * enough.shape[1]):
            return False
    return True
