"""How the limits in force did, beside the operator's own and no control, on the same flows.

All three are replayed from the log with the same durations and values. What really happened is a
candidate too: one that admits just the flows that the log says were admitted.
"""

import numpy as np
from msgspec import Struct

from admctl.config import PoolConfig
from admctl.core.jit import Array
from admctl.core.objective import Objective, counted_blocking
from admctl.engine import log
from admctl.events import MICROSECONDS, Cause
from admctl.learning.estimate.flows import join
from admctl.learning.estimate.replayable import replay_of
from admctl.learning.history import History
from admctl.solver.replay.ascent import STRETCHES, Trial

_WINDOW_ENTRIES = 1 << 17
_FEWEST_ARRIVALS = 50
_NO_LIMIT = 1 << 30  # above any capacity, and exact in single precision
_BEYOND_CHANCE = 3.0  # standard errors
_WORTH_SAYING = 0.005  # of the reward


class Score(Struct, frozen=True):
    reward: float
    blocking: dict[str, float]  # by name, of the classes that had flows


class Comparison(Struct, frozen=True):
    arrivals: int
    seconds: float
    actual: Score
    baseline: Score | None  # None if no class has a `baseline_limit`
    no_control: Score
    behind_baseline: bool  # by more than chance
    behind_no_control: bool


def compare(pool: PoolConfig, history: History, first_entry: int = 0) -> Comparison | None:
    """Of the latest flows that were logged from `first_entry` on.

    None until there are enough; and in a queue, where stays depend on the limits.
    """
    moment, classes = history.moment, len(pool.classes)
    entries = history.last(min(_WINDOW_ENTRIES, moment.log_end - first_entry))
    flows = join(entries, classes, moment.now_us)
    if pool.is_queue or len(flows.arrivals) < _FEWEST_ARRIVALS:
        return None
    decisions = flows.entries[flows.arrivals["entry"]]
    refused = log.is_rejection(decisions["kind"])
    objective = Objective.of(pool)
    replay = replay_of(pool, objective, flows, np.ones(classes), refused * 1.0, moment, True)

    def tried(calm: Array, busy: Array, own_bounds: bool) -> Trial:
        tally = replay.run(calm[None], busy[None], STRETCHES, own_bounds=own_bounds, counting=True)
        return Trial(calm, *(part[0] for part in tally))

    def score(trial: Trial) -> Score:
        shares = zip(pool.class_names, trial.blocking.tolist(), replay.arrived, strict=True)
        return Score(trial.reward, {name: share for name, share, arrived in shares if arrived})

    by_cause = np.zeros((classes, len(Cause)))
    # Entries from before causes were logged have none.
    causes = np.where(refused & (decisions["cause"] == Cause.NONE), Cause.LIMIT, decisions["cause"])
    judged = ~objective.is_oversized(decisions["class_id"], decisions["size"], decisions["source"])
    np.add.at(by_cause, (decisions["class_id"], causes), judged)
    actual = tried(np.full(classes, _NO_LIMIT), np.zeros(classes, int), own_bounds=False)
    actual = actual._replace(counted=counted_blocking(by_cause))
    everything = np.full(classes, pool.capacity)
    no_control, baseline = tried(everything, everything, own_bounds=False), None
    if pool.baseline_limits:
        limits = np.array(pool.baseline_limits)
        baseline = tried(limits, limits, own_bounds=True)
    return Comparison(
        len(decisions),
        int(decisions["time_us"][-1] - decisions["time_us"][0]) / MICROSECONDS,
        score(actual),
        score(baseline) if baseline else None,
        score(no_control),
        baseline is not None and _is_better(objective, baseline, actual, replay.arrived),
        _is_better(objective, no_control, actual, replay.arrived),
    )


def _is_better(objective: Objective, rival: Trial, actual: Trial, arrived: Array) -> bool:
    """Clearly nearer a target, or clearly richer; and no further from any target before that."""
    for position in objective.targeted:
        theirs, ours = (
            max(trial.counted[position], objective.max_blocking[position]) * arrived[position]
            for trial in (rival, actual)
        )
        if theirs > ours:
            return False
        if ours - theirs > _BEYOND_CHANCE * (ours + theirs) ** 0.5:
            return True
    matters = rival.reward - actual.reward > _WORTH_SAYING * abs(actual.reward)
    return matters and rival.beats(actual, _BEYOND_CHANCE)
