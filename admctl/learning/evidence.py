"""The log as a learner is shown it, less two things that would mislead it.

In shadow mode the log also says how long rejected flows ran. Without that, a learner does just
what it would under enforcement, so shadow mode foretells the real refusals.

A source that is mostly refused by its own bounds is flooding. Slots kept free for it would only
feed the flood, so its flows are no demand: those refused become FLOOD, and those admitted are
treated as adopted, which hold their slots whatever the limits.
"""

import numpy as np

from admctl.config import PoolConfig
from admctl.engine import log
from admctl.events import Cause
from admctl.jit import Array
from admctl.learning.history import History, Moment

FLOOD = log.KINDS  # a kind of entry that is neither an arrival nor an end

_MARKS = 1 << 16  # sources are told apart by this many remainders


class Evidence(History):
    def __init__(self, pool: PoolConfig, decisions: log.DecisionLog, moment: Moment) -> None:
        super().__init__(decisions, moment)
        self._pool = pool
        self.moment = moment._replace(log_end=moment.log_end - moment.shadow_ends)

    def last(self, count: int) -> Array:
        entries = super().last(count + min(self.moment.shadow_ends, 2 * count))
        if self._pool.shadow or self.moment.shadow_ends:
            entries = _as_enforced(entries)
        entries = entries[max(len(entries) - count, 0) :]
        if self._pool.counts_sources:
            _disown_floods(self._pool, entries)
        return entries


def _as_enforced(entries: Array) -> Array:
    kind = entries["kind"]
    kept = ~log.is_end(kind) | log.frees_slots(kind)
    place, origin = np.cumsum(kept), np.arange(len(entries)) - entries["back"]
    entries["back"] = np.where(origin >= 0, place - place[origin.clip(0)], log.FAR_BACK)
    kind[log.is_rejection(kind)] = log.REJECTED
    return entries[kept]


def _disown_floods(pool: PoolConfig, entries: Array) -> None:
    kind, rejected = entries["kind"], log.is_rejection(entries["kind"])
    caps = np.take([most for _, _, most in pool.class_bounds], entries["class_id"], mode="clip")
    over_cap = (entries["source"] > 0) & (entries["source_slots"] > caps - entries["size"])
    bounded = rejected & (over_cap | (entries["cause"] == Cause.FAIR_SHARE))
    if not bounded.any():
        return
    marks = (entries["source"] + entries["class_id"]) % _MARKS
    balance = np.bincount(marks, 1.0 * bounded - log.takes_slots(kind))
    flooding = balance[marks] > 0
    kind[flooding & log.takes_slots(kind)] = log.ADOPTED
    kind[flooding & rejected] = FLOOD
