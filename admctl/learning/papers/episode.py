"""An episode: the decisions made under one policy, and what each admission was worth.

A reward per second is credited at admission, times the stay that the flow can expect, so that
every reward belongs to the decision that earned it.
"""

from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from admctl.config import PoolConfig
from admctl.core.jit import Array
from admctl.engine import log
from admctl.events import MICROSECONDS
from admctl.learning.history import History
from admctl.learning.step import Step
from admctl.solver.models.one_slot import Model

LONGEST_ARRIVALS = 1 << 18  # with their departures, half of the smallest log

_FEWEST_ENDED = 5
_SHORTEST_SECONDS = 1 / MICROSECONDS
# While nothing is admitted no hold can be measured. The last estimate then shrinks, so that one
# which overstated a holding cost is tried again.
_UNMEASURED_HOLD_DECAY = 0.8


class Episode(NamedTuple):
    classes: Array  # by decision
    occupancies: Array  # as each decision found it
    admitted: Array
    seconds: float
    model: Model  # the episode's arrival rates and common hold
    mean_holds: Array  # by class

    @property
    def rewards_per_second(self) -> Array:
        """By class, per second of the model's common stay."""
        return self.model.rewards_per_second * self.mean_holds / self.model.mean_hold

    @property
    def relaxation(self) -> float:
        """About how many decisions occupancy takes to forget where it was.

        As in a random walk: its variance over its rate of spreading, the share admitted.
        """
        return (self.occupancies.var() + 1) * len(self.admitted) / max(self.admitted.sum(), 1)

    def worth(self, classes: Array, occupancies: Array | int) -> Array:
        """What admitting flows of these classes at these occupancies earns."""
        for_stay = self.rewards_per_second[classes] * self.model.stays[occupancies]
        return self.model.rewards[classes] + for_stay


def read_episode(pool: PoolConfig, history: History, previous: Step, began: int) -> Episode | None:
    """All since the entry at which it `began`, or None while too few flows have ended."""
    entries = history.since(began)
    count, kinds = len(pool.classes), entries["kind"]
    is_decision = log.is_decision(kinds) & (entries["class_id"] < count)
    ended = np.bincount(entries["class_id"][log.frees_slots(kinds)], minlength=count)[:count]
    if not is_decision.any() or (ended.sum() < _FEWEST_ENDED and history.moment.occupancy):
        return None
    times = (entries["time_us"] - entries["time_us"][0]) / MICROSECONDS
    seconds = max(float(times[-1]), _SHORTEST_SECONDS)
    if not ended.any():
        holds = np.array(previous.mean_holds or [0.0] * count) * _UNMEASURED_HOLD_DECAY
        common = holds.mean()
    else:
        busy = np.minimum(entries["occupancy"][1:], pool.service_capacity) @ np.diff(times)
        common = busy / ended.sum()
        # One flow of the common hold steadies a class that had few. A queue mixes the classes.
        own = (_seconds_held(entries, times, history.moment.live) + common) / (ended + 1)
        holds = np.full(count, common) if pool.is_queue else own
    classes = entries["class_id"][is_decision].astype(np.intp)
    rates = np.bincount(classes, minlength=count) / seconds
    return Episode(
        classes,
        np.minimum(entries["occupancy"][is_decision], pool.capacity).astype(np.intp),
        log.takes_slots(kinds[is_decision]),
        seconds,
        Model(pool, rates, max(common, _SHORTEST_SECONDS)),
        np.maximum(holds, _SHORTEST_SECONDS),
    )


def keep_waiting(previous: Step) -> Step:
    """Let the episode run on. The waits double, so that reading it again stays cheap."""
    wait = min(2 * previous.wait_arrivals, LONGEST_ARRIVALS)
    reason = "Keeping these limits until more flows have ended."
    return replace(previous, reason=reason, wait_arrivals=wait)


def _seconds_held(entries: Array, times: Array, live: tuple[int, ...]) -> Array:
    """Slot time by class, flows that began earlier or have not ended included."""
    freed = -log.flow_change(entries["kind"])
    changes = np.bincount(entries["class_id"], freed * times, len(live))[: len(live)]
    return np.array(live) * times[-1] + changes
