"""When the default learner reviews its plan.

A review is costly, so the interval between reviews doubles while they change nothing. Cheap checks
in between call one early if the traffic shifts or a target is being missed. Intervals are counted
in log entries, about two for each flow, so no unit of time matters.
"""

from collections.abc import Callable

from admctl.config import PoolConfig
from admctl.learning.estimate.fit import Fit
from admctl.learning.history import Moment
from admctl.learning.iga.aims import is_overrun
from admctl.learning.iga.memory import Schedule
from admctl.learning.iga.model import arrivals_until_probed, lacked_room
from admctl.learning.iga.review import Review, window_entries

CHECKED_ENTRIES = 2048  # that a check reads: enough to see a rate change by a sixth

# A review is due once this share of the entries that it would read are new.
_LEAST_NEWS, _MOST_NEWS = 1 / 24, 1 / 8
# An older pool has less to learn, and waits longer: at this age, for a whole window.
_MATURE_ENTRIES = 1 << 22
_STEADY_WINDOWS = 8  # between reviews at most, while checks would notice a change
_TRUSTED_WINDOWS = 32  # without a replay at most, once one has confirmed the model
_FEW_FLOWS = 8  # admitted in a window, which tell next to nothing of their class
_LIVE_SHARE = 1 / 32  # of the live flows, between steps at least: a step's cost grows with them
_SHORTEST_WAIT = 4  # entries, or two flows
_FEWEST_BETWEEN_CHECKS, _MOST_BETWEEN_CHECKS = 64, 1 << 15  # arrivals
_AGE_BETWEEN_CHECKS = 1 / 128  # of the log so far, where checks hold up decisions
_CHECKS_ONCE_SETTLED = 8  # between reviews that are over a window apart, likewise

FitLatest = Callable[[int], list[Fit]]  # the stretches of so many of the latest entries


def brought_forward(pool: PoolConfig, schedule: Schedule, now: int, latest: FitLatest) -> Schedule:
    """The schedule, with a review due at once if what the plan rests on has changed."""
    fresh = min(now - schedule.reviewed_at, CHECKED_ENTRIES)
    if fresh <= 0:
        return schedule
    steady = schedule.steady
    if steady and any(part.rates.differ_from(steady) for part in latest(fresh)[::-2]):
        return Schedule(model_until=(now + 2 * CHECKED_ENTRIES) * schedule.fits_model)
    if schedule.had_room and lacked_room(pool, latest(fresh)[-1]):
        return Schedule()
    return schedule


def is_due(
    pool: PoolConfig, schedule: Schedule, now: int, latest: FitLatest, can_meet: bool
) -> bool:
    """On time; or early, if a target that the pool `can_meet` is being missed."""
    fresh = now - schedule.reviewed_at
    if not 0 <= fresh < schedule.wait:
        return True
    watches_targets = can_meet and any(each.max_blocking for each in pool.classes)
    return (
        watches_targets
        and fresh >= _MOST_NEWS * schedule.interval
        and is_overrun(pool, latest(min(fresh, CHECKED_ENTRIES))[-1])
    )


def after(pool: PoolConfig, done: Review, old: Schedule, moment: Moment) -> Schedule:
    used, now = len(done.fit.entries), moment.log_end
    # Checks see neither the refusals that a target is owed nor the holds of a shut-out class.
    is_shut_out = done.fit.starved & (done.fit.admitted < _FEW_FLOWS)
    is_blind = any(each.max_blocking for each in pool.classes) or is_shut_out.any()
    longest = used * _MOST_NEWS
    if (done.steady or done.had_room) and not is_blind:
        longest = used * _STEADY_WINDOWS if used >= window_entries(moment) else 2 * longest
    shortest = used * min(max(now / _MATURE_ENTRIES, _LEAST_NEWS), 1)
    interval = max(min(2 * old.interval * done.settled, longest), shortest, sum(moment.live) / 2)
    grounds = done.fit.rates if done.steady else None, done.had_room, done.fits_model
    wait = max(int(min(interval, arrivals_until_probed(pool, done.fit, done.step))), _SHORTEST_WAIT)
    model_until = old.model_until if done.steady else min(old.model_until, now + CHECKED_ENTRIES)
    if done.steady and done.fits_model and now >= model_until:
        model_until = now + min(now // 2, _TRUSTED_WINDOWS * used)
    return Schedule(now, int(interval), wait, model_until, done.size_at, *grounds)


def arrivals_between_checks(moment: Moment, schedule: Schedule) -> tuple[int, int]:
    """For a learner in the deciding thread, and for one that has its own process."""
    eager = max(_FEWEST_BETWEEN_CHECKS, int(sum(moment.live) * _LIVE_SHARE))
    by_age = min(int(moment.log_end * _AGE_BETWEEN_CHECKS), _MOST_BETWEEN_CHECKS)
    is_settled = schedule.interval > window_entries(moment)
    by_calm = schedule.interval // 2 // _CHECKS_ONCE_SETTLED * is_settled
    return max(eager, by_age, by_calm, sum(moment.live) // 4), eager
