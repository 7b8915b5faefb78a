"""What a pool did lately, from samples of its counters. It adds nothing to a call's work."""

from collections import Counter, deque
from collections.abc import Callable
from time import monotonic

from admctl.events import Outcome
from admctl.objective import CAPPED, CROWDED
from admctl.pool import Pool

Counts = Counter[tuple[str, str]]  # by class name, or "" for the whole pool, and what was counted

REJECTIONS = (Outcome.REJECTED_RESERVED, Outcome.REJECTED_FULL, Outcome.SHADOW_REJECTED)
REQUESTS, ADOPTED, EXPIRED = (("", what) for what in ("requests", "adopted", "expired"))

_SAMPLES_PER_WINDOW = 60
_SHORTEST_STOP_SECONDS = 5
_REQUESTS_MISSED_IN_A_STOP = 5
_TOLERANCE = 1.25
_BEYOND_CHANCE = 3  # standard errors


class Window:
    """How far some counters rose over the last so many seconds, or a sixtieth longer."""

    def __init__(self, seconds: float, now: float, counts: Counts) -> None:
        self.seconds = seconds
        self._samples = deque([(now, counts)])
        self._latest = now, counts

    def add(self, now: float, counts: Counts) -> None:
        self._latest = now, counts
        if now - self._samples[-1][0] >= self.seconds / _SAMPLES_PER_WINDOW:
            self._samples.append(self._latest)
        while len(self._samples) > 1 and now - self._samples[1][0] >= self.seconds:
            self._samples.popleft()

    def rise(self) -> Counts:
        return self._latest[1] - self._samples[0][1]

    def rate(self, key: tuple[str, str]) -> float:
        (began, first), (now, last) = self._samples[0], self._latest
        return max(last[key] - first[key], 0) / max(now - began, 1)


class Recent:
    """Times are real on either clock, since they answer "is traffic arriving now?"."""

    def __init__(self, pool: Pool, clock: Callable[[], float] = monotonic) -> None:
        self._pool, self._clock = pool, clock
        self._began = self._now = now = clock()
        self._counts, self._steps = _counts_of(pool), pool.steps_taken
        self._asked_at: float | None = None
        self._estimated_at = now  # when the last flow came that the learner has seen
        self.minute, self.hour = Window(60, now, self._counts), Window(3600, now, self._counts)

    def keep_up(self) -> None:
        if self._clock() - self._now >= 1:
            self.sample()

    def sample(self) -> None:
        self._now, counts = self._clock(), _counts_of(self._pool)
        if counts[REQUESTS] > self._counts[REQUESTS]:
            self._asked_at = self._now
        if self._pool.steps_taken != self._steps and self._asked_at is not None:
            self._estimated_at = self._asked_at
        self._counts, self._steps = counts, self._pool.steps_taken
        self.minute.add(self._now, counts)
        self.hour.add(self._now, counts)

    @property
    def counted_seconds(self) -> float:
        return self._now - self._began

    @property
    def idle_seconds(self) -> float | None:
        return None if self._asked_at is None else self._now - self._asked_at

    @property
    def estimates_age_seconds(self) -> float:
        """Stored estimates are older than the counts, by a time that is not known."""
        return self._now - self._estimated_at

    @property
    def stopped(self) -> bool:
        idle = self.idle_seconds or 0
        missed = idle * self.minute.rate(REQUESTS)
        unusual = idle >= _SHORTEST_STOP_SECONDS and missed >= _REQUESTS_MISSED_IN_A_STOP
        return unusual or idle >= self.minute.seconds


def against_target(counts: Counts, name: str) -> tuple[int, int]:
    """A class's rejections and requests, as `objective` says that they count against a target."""
    requests = counts[name, "admitted"] + counts[name, "rejected"] - counts[name, "capped"]
    return counts[name, "crowded"], requests


def is_over(target: float, rejections: int, requests: int) -> bool:
    """Clearly so: a learner aims at its target, and is a little over it half the time."""
    allowed = target * requests
    return rejections > max(_TOLERANCE * allowed, allowed + _BEYOND_CHANCE * allowed**0.5)


def _counts_of(pool: Pool) -> Counts:
    counts: Counts = Counter({EXPIRED: pool.engine.expired})
    for name, each in pool.engine.counts().items():
        counts[name, "admitted"] = each.outcomes[Outcome.ADMITTED]
        counts[name, "rejected"] = sum(each.outcomes[outcome] for outcome in REJECTIONS)
        counts[REQUESTS] += counts[name, "admitted"] + counts[name, "rejected"]
        counts[name, "crowded"] = sum(each.causes[cause] for cause in CROWDED)
        counts[name, "capped"] = sum(each.causes[cause] for cause in CAPPED)
        counts[ADOPTED] += each.outcomes[Outcome.ADOPTED]
    return counts
