"""How busy the pool is about to be, from 0 to 1, judged by the value that has lately arrived.

Under Poisson traffic the recent past says nothing of the next moment. In a daily cycle or a burst
it does, and slots are then worth keeping only while demand is high. The forecast is a decaying
sum, with whichever memory would best have foretold the next holding time's demand in the log.
"""

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from admctl.core.jit import Array, kernel
from admctl.engine import log
from admctl.learning.estimate.fit import Fit
from admctl.learning.history import History

_MEMORIES = (0.25, 1, 4, 16)  # in mean holds
_LEAST_CORRELATION = 0.15  # with the demand that followed; below it, the limits stay still
_CALM, _BUSY = 0.1, 0.9  # the quantiles that count as 0 and 1
_FEWEST_SAMPLES, _MOST_SAMPLES = 8, 1000  # to judge that correlation by


class Forecast(Struct, frozen=True):
    worth: tuple[float, ...]  # of an arrival, by class
    memory_us: float
    calm_level: float
    busy_level: float
    level: float
    time_us: int
    log_end: int  # it has seen the entries before this

    @property
    def busyness(self) -> float:
        return min(max((self.level - self.calm_level) / (self.busy_level - self.calm_level), 0), 1)

    def updated(self, history: History) -> "Forecast":
        entries = history.since(self.log_end)
        arrived = log.is_arrival(entries["kind"]) & (entries["class_id"] < len(self.worth))
        if not len(start_us := entries["time_us"][arrived]):
            return self
        worth = np.array(self.worth).take(entries["class_id"][arrived])
        level = float(_levels(start_us, worth, self.memory_us, self.level, self.time_us)[-1])
        return replace(self, level=level, time_us=int(start_us[-1]), log_end=history.moment.log_end)


def update_stride(fit: Fit, log_end: int) -> int:
    """Arrivals between updates: four a holding time, but fewer once a pool has seen very many."""
    per_hold = fit.arrivals * fit.common_hold_us / fit.span_us
    return int(max(min(per_hold / 4, fit.arrivals / 24), min(log_end >> 16, 64), 2))


def fit_forecast(
    start_us: Array, position: Array, worth: Array, fit: Fit, log_end: int
) -> tuple[Forecast, Array] | None:
    """The best forecast, and the busyness that each arrival would have met."""
    worths, hold_us, stride = worth.take(position), fit.common_hold_us, update_stride(fit, log_end)
    samples = np.arange(0, len(start_us), max(stride, len(start_us) // _MOST_SAMPLES))
    samples = samples[start_us[samples] + hold_us < start_us[-1]]
    if len(samples) < _FEWEST_SAMPLES:
        return None
    total = np.cumsum(worths)
    horizon = np.searchsorted(start_us, start_us[samples] + round(hold_us), "right") - 1
    demand = total[horizon] - total[samples]

    best, best_correlation = None, _LEAST_CORRELATION
    for memory in _MEMORIES:
        levels = _levels(start_us, worths, memory * hold_us, 0.0, start_us[0])
        ranked = np.sort(levels[samples])
        calm, busy = (float(ranked[int(share * len(ranked))]) for share in (_CALM, _BUSY))
        if calm < busy and demand.std():
            correlation = np.corrcoef(np.clip(levels[samples], calm, busy), demand)[0, 1]
            if correlation > best_correlation:
                best, best_correlation = (memory * hold_us, calm, busy, levels), correlation
    if best is None:
        return None
    memory_us, calm, busy, levels = best
    updates = np.clip((levels[::stride] - calm) / (busy - calm), 0, 1)
    forecast = Forecast(
        tuple(worth.tolist()), memory_us, calm, busy, float(levels[-1]), int(start_us[-1]), log_end
    )
    return forecast, np.concatenate([[0], updates.repeat(stride)[: len(levels) - 1]])


@kernel
def _levels(start_us: Array, worth: Array, memory_us: float, level: float, time_us: int) -> Array:
    levels = np.empty(len(start_us))
    for flow in range(len(start_us)):
        x = (start_us[flow] - time_us) / memory_us
        level = level * (1 / (1 + x + x * x / 2)) + worth[flow]  # near enough to exp(−x)
        levels[flow], time_us = level, start_us[flow]
    return levels
