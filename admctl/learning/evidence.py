"""The log as a learner is shown it, less three things that would mislead it.

In shadow mode the log also says how long rejected flows ran. Without that, a learner does just
what it would under enforcement, so shadow mode foretells the real refusals.

A source that is mostly refused by its own bounds is flooding. Slots kept free for it would only
feed the flood, so its flows are no demand: those refused become FLOOD, and those admitted are
treated as adopted, which hold their slots whatever the limits.

A request that could never fit is no demand either, and becomes OVERSIZED.
"""

from collections.abc import Sequence

import numpy as np

from admctl.config import PoolConfig
from admctl.core.jit import Array
from admctl.core.objective import Objective
from admctl.engine import log
from admctl.events import Cause
from admctl.learning.history import History, Moment
from admctl.solver.replay.timeline import caps_of

FLOOD, OVERSIZED = log.KINDS, log.KINDS + 1  # kinds of entry that are neither arrivals nor ends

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
        _disown_oversized(self._pool, entries)
        if self._pool.counts_sources:
            _disown_floods(self._pool, self.moment.tenants, entries)
        return entries


def _as_enforced(entries: Array) -> Array:
    kind = entries["kind"]
    kept = ~log.is_end(kind) | log.frees_slots(kind)
    place, origin = np.cumsum(kept), np.arange(len(entries)) - entries["back"]
    back = np.where(origin >= 0, place - place[origin.clip(0)], log.FAR_BACK)
    entries["back"] = np.where(log.is_decision(kind), entries["back"], back)
    kind[log.is_rejection(kind)] = log.REJECTED
    return entries[kept]


def _disown_oversized(pool: PoolConfig, entries: Array) -> None:
    large = np.flatnonzero(entries["size"] > min(pool.sizes))
    if not len(large):
        return
    refused = large[log.is_rejection(entries["kind"][large])]
    columns = (entries[field][refused] for field in ("class_id", "size", "source"))
    entries["kind"][refused[Objective.of(pool).is_oversized(*columns)]] = OVERSIZED


def _disown_floods(pool: PoolConfig, tenants: Sequence[int], entries: Array) -> None:
    kind, rejected = entries["kind"], log.is_rejection(entries["kind"])
    caps = np.take([most for _, _, most in pool.class_bounds], entries["class_id"], mode="clip")
    if pool.caps_sources:
        caps = np.minimum(caps, caps_of(pool, tenants, entries["source"]))
    over_cap = (entries["source"] > 0) & (entries["source_slots"] > caps - entries["size"])
    bounded = rejected & (over_cap | (entries["cause"] == Cause.FAIR_SHARE))
    if not bounded.any():
        return
    marks = (entries["source"] + entries["class_id"]) % _MARKS
    balance = np.bincount(marks, 1.0 * bounded - log.takes_slots(kind))
    flooding = balance[marks] > 0
    kind[flooding & log.takes_slots(kind)] = log.ADOPTED
    kind[flooding & rejected] = FLOOD
