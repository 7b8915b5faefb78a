"""IGA on the exact signs of a Poisson model fitted to the log."""

import numpy as np

from admctl.config import PoolConfig
from admctl.engine import log
from admctl.learning.history import History
from admctl.learning.step import Step
from admctl.queueing.ascent import climb
from admctl.queueing.model import Model


def learn(pool: PoolConfig, history: History, previous: Step) -> Step:
    entries = history.last(1 << 15)
    ended = np.count_nonzero(entries["kind"] == log.RELEASED)
    if ended < 5 or entries["time_us"][-1] == entries["time_us"][0]:
        return Step(previous.limits, "Keeping the starting limits until flows have ended.")
    gaps = np.diff(entries["time_us"]) / 1e6
    busy = np.minimum(entries["occupancy"][1:], pool.servers or pool.capacity) @ gaps
    arrived = entries["class_id"][entries["kind"] <= log.ADMITTED]
    rates = np.bincount(arrived, minlength=len(pool.classes))[: len(pool.classes)] / gaps.sum()
    limits = climb(
        Model(pool, rates, busy / ended or 1e-6), pool.clamp(map(round, previous.limits))
    )
    wait = max(8, min(history.moment.log_end // 16, 1 << 15))
    return Step(limits, "The best stairway for the fitted rates.", wait_arrivals=wait)
