"""How long a rejected caller should wait before it asks again.

A flow of a given age will, on the whole, last as long again. So the median age of the live
flows is about the time in which the pool turns over. A class that is always refused should wait
that long, and one that is seldom refused only until the next flow ends. Jitter then multiplies the
wait by 1 to 2, so that callers who were refused together do not return together.
"""

import random

import numpy as np

from admctl.core.request import RESULT, RESULT_DTYPE
from admctl.engine.engine import Engine
from admctl.engine.records import CLASS_IDS
from admctl.engine.table import is_running
from admctl.events import MICROSECONDS, Outcome

LONGEST_SECONDS = 60  # common HTTP clients ignore a longer one

_REJECTED = Outcome.REJECTED_RESERVED, Outcome.REJECTED_FULL
_ROWS_SAMPLED = 2048
_STRETCHES = np.linspace(1, 2, 16)


class RetryAfter:
    """Whole seconds, or 0 for a flow that was not rejected."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._counted = np.zeros((2, CLASS_IDS), np.int64)  # rejected and admitted
        self._choices = np.zeros((CLASS_IDS, len(_STRETCHES)), np.uint8)
        self._stale_at_us = 0
        self._generator = np.random.default_rng()

    def for_one(self, result: bytes) -> int:
        outcome, _, _, class_id, *_ = RESULT.unpack(result)
        if outcome not in _REJECTED:
            return 0
        self._refresh()
        return self._choices.item(class_id, int(random.random() * len(_STRETCHES)))

    def for_each(self, results: bytes) -> bytes:
        self._refresh()
        each = np.frombuffer(results, RESULT_DTYPE)
        draws = self._generator.integers(len(_STRETCHES), size=len(each), dtype=np.uint8)
        rejected = (each["outcome"] == _REJECTED[0].value) | (each["outcome"] == _REJECTED[1].value)
        return (self._choices[each["class_id"], draws] * rejected).tobytes()

    def _refresh(self) -> None:
        """At most once a second, from the share of each class that was refused since last time."""
        state, now_us = self._engine.state, self._engine.now_us
        if now_us < self._stale_at_us:
            return
        self._stale_at_us = now_us + MICROSECONDS
        outcomes = state.classes["outcomes"]
        counted = np.stack([outcomes[:, _REJECTED].sum(axis=1), outcomes[:, Outcome.ADMITTED]])
        (rejected, admitted), self._counted = counted - self._counted, counted
        one_flow = 1 / max(state.pool[0]["live"], 1)
        share = np.maximum(rejected / np.maximum(rejected + admitted, 1), one_flow)
        seconds = np.clip(share * self._median_age_seconds(), 1, LONGEST_SECONDS / _STRETCHES[-1])
        self._choices[:] = np.outer(seconds, _STRETCHES).round()

    def _median_age_seconds(self) -> float:
        state = self._engine.state
        used = state.pool[0]["rows_used"]
        rows = state.flows[: used : used // _ROWS_SAMPLED + 1]
        started_us = rows["started_us"][is_running(rows["status"])]
        age_us = self._engine.now_us - np.median(started_us) if len(started_us) else 0
        return float(age_us / MICROSECONDS)
