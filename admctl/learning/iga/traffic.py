"""The flows in a stretch of the log, as a review forecasts and replays them."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from admctl.config import PoolConfig
from admctl.core.jit import Array
from admctl.core.objective import Objective, Scores
from admctl.events import MICROSECONDS
from admctl.learning.estimate.fit import Fit, is_beyond_chance
from admctl.learning.estimate.flows import join
from admctl.learning.estimate.forecast import Forecast, fit_forecast
from admctl.learning.estimate.replayable import replay_of
from admctl.learning.history import Moment
from admctl.solver.replay.ascent import STRETCHES
from admctl.solver.replay.scan import Replay
from admctl.solver.search import Search, Space
from admctl.solver.sizing import Judge

_PERIODS = (1024, 256, 64, 16, 4)  # that the stretch is cut into, to find bursts of any length
_FEW_LOST = 0.05  # of all flows: the most that following the load could then win back
_SIZING_CANDIDATES = 32  # which a replay tries for the price of one


class LoggedTraffic:
    def __init__(self, pool: PoolConfig, fit: Fit, moment: Moment) -> None:
        self._fit, self._moment, self._holds = fit, moment, fit.mean_holds(pool)
        self._sizes, self._has_waits = fit.mean_sizes(pool), pool.has_waits
        self._sliding_limits = len(pool.classes) - pool.keep_order  # in order, the first stays put
        remembered = np.flatnonzero(fit.remembered)
        flows = join(fit.entries, len(pool.classes), moment.now_us)
        self._flows = flows.with_remembered(remembered, self._holds[remembered] * MICROSECONDS)
        self._start_us = flows.arrivals["start_us"].copy()
        self._position = flows.arrivals["position"].copy()

    @cached_property
    def is_poisson(self) -> bool:
        """Whether counts scatter no more than Poisson ones, over long periods and short."""
        start_us, fit, classes = self._start_us, self._fit, len(self._holds)
        period = ((start_us - start_us[0]) * (_PERIODS[0] / (fit.span_us + 1))).astype(np.int64)
        cells = np.minimum(period, _PERIODS[0] - 1) * classes + self._position
        counts = np.bincount(cells, minlength=_PERIODS[0] * classes).reshape(-1, classes)
        for periods in _PERIODS:
            counts = counts.reshape(periods, -1, classes).sum(axis=1)
            enough = counts[:, counts.mean(axis=0) >= 1]
            scatter = (enough.var(axis=0) / enough.mean(axis=0)).sum() * periods
            if is_beyond_chance(scatter, (periods - 1) * enough.shape[1]):
                return False
        return True

    @property
    def turnovers(self) -> float:
        """How often the slots changed hands. Each hold is weighted by its length, as in a slot."""
        held_us = self._flows.arrivals["held_us"]
        return float(self._fit.span_us * held_us.sum() / max(np.square(held_us).sum(), 1))

    def forecast(self, objective: Objective) -> tuple[Forecast | None, Array]:
        """And how busy it would have said that each arrival's moment was.

        There is none until the slots have turned over once for each limit that would follow it.
        With fewer samples than unknowns, a replay would fit the luck of a few long flows.

        Waiting flows take at once whatever a calm moment offers, and still hold it when the next
        burst comes. A target is not put at that risk while there is little to win.
        """
        fit, found = self._fit, None
        loses_few = fit.crowded_out.sum() < _FEW_LOST * fit.arrived.sum()
        is_rash = self._has_waits and objective.targeted and loses_few
        if not is_rash and self.turnovers >= self._sliding_limits and not self.is_poisson:
            worth = objective.worth(range(len(self._holds)), self._holds, self._sizes).clip(0)
            found = fit_forecast(self._start_us, self._position, worth, fit, self._moment.log_end)
        return found or (None, np.zeros(len(self._start_us)))

    def replay(self, pool: PoolConfig, objective: Objective, busyness: Array) -> Replay:
        doubt = self._fit.benefit_of_doubt() * self._fit.size_drift
        return replay_of(pool, objective, self._flows, doubt, busyness, self._moment)

    def judge(self, pool: PoolConfig) -> Judge:
        """How these flows would fare in another pool."""
        never_busy = np.zeros(len(self._start_us))
        return _FixedLimits(pool, self.replay(pool, Objective.of(pool), never_busy))


class _FixedLimits:
    """A replay, as a judge of plain stairways."""

    def __init__(self, pool: PoolConfig, replay: Replay) -> None:
        self.objective, self._replay = replay.objective, replay
        self._space = Space.of(pool, replay.common_size)

    def scores(self, stairways: Array) -> Scores:
        return self._replay.run(stairways, stairways, STRETCHES).scores

    def optimum(self, start: Sequence[int] | None = None) -> tuple[int, ...]:
        search = Search(self._space, self.objective, self.scores)
        return search.run([start] if start else [], _SIZING_CANDIDATES)
