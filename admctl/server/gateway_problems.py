"""Errors that may make a gateway fail open, which it does silently. Every front reports here.

Each kind has a count for the metrics, and its latest cause as a sentence for the status. The
sentence fades once the problem has stopped.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum, auto
from math import ceil
from time import monotonic

from admctl.core.errors import AdmctlError, LimitExceeded, Unavailable, UnknownName, UnknownPool
from admctl.core.wording import duration
from admctl.server import logs

FADE_SECONDS = 300
_LONGEST_CAUSE = 300
# The calls that gateways make. An error in any other lets no flow through.
_GATEWAY_CALLS = ("Admit", "Release", "Renew", "Adopt", "Decide", "Reconcile")
_ENVOY_CALLS = ("ShouldRateLimit", "StreamAccessLogs")
_QUOTED = re.compile(r"""(?<!\w)['"].*['"]""", re.DOTALL)


class Problem(StrEnum):
    UNKNOWN_POOL = auto()
    UNKNOWN_CLASS = auto()  # the flow was decided all the same, by the match rules
    MALFORMED = auto()
    OVER_LIMIT = auto()  # of a message, a batch, streams or connections
    TLS_HANDSHAKE = auto()
    NOT_LEADING = auto()
    CALL_FAILED = auto()


_KINDS: dict[type[Exception], Problem] = {  # the narrowest first
    UnknownPool: Problem.UNKNOWN_POOL,
    LimitExceeded: Problem.OVER_LIMIT,
    Unavailable: Problem.NOT_LEADING,
    AdmctlError: Problem.MALFORMED,
    Exception: Problem.CALL_FAILED,
}
_CODES = {
    Problem.UNKNOWN_POOL: "invalid_argument",
    Problem.MALFORMED: "invalid_argument",
    Problem.OVER_LIMIT: "resource_exhausted",
}
_HEADLINES = {
    Problem.UNKNOWN_POOL: "Gateways may be failing open, as calls name an unknown pool",
    Problem.UNKNOWN_CLASS: "Gateways name an unknown class, so flows go by the match rules",
    Problem.MALFORMED: "Gateways may be failing open, as calls are malformed",
    Problem.OVER_LIMIT: "Gateways may be failing open, as callers are past a limit",
    Problem.TLS_HANDSHAKE: "Gateways may be failing open, as TLS handshakes fail",
    Problem.NOT_LEADING: "Gateways may be failing open, as they call a daemon that does not lead",
    Problem.CALL_FAILED: "Gateways may be failing open, as the daemon fails to answer",
}


@dataclass
class _Streak:
    """Reports of one kind, with no gap long enough to fade."""

    began: float
    latest: float = 0.0
    reports: int = 0
    cause: str = ""

    def when(self, now: float) -> str:
        latest = f"{duration(ceil(now - self.latest))} ago"
        if self.reports == 1:
            return f"once, {latest}"
        return f"{self.reports:,} times in {duration(ceil(now - self.began))}, the latest {latest}"


class GatewayProblems:
    def __init__(self, clock: Callable[[], float] = monotonic) -> None:
        self.counts = dict.fromkeys(Problem, 0)
        self.refusals = dict.fromkeys(_CODES.values(), 0)  # operators' calls too
        self._clock = clock
        self._streaks: dict[Problem, _Streak] = {}

    def refused(self, call: str, error: Exception) -> None:
        """Note that a call, such as "Admit", was answered with this error."""
        problem = next(kind for type_, kind in _KINDS.items() if isinstance(error, type_))
        if code := _CODES.get(problem):
            self.refusals[code] += 1
        if problem == Problem.CALL_FAILED:
            cause = "The log says why."
        else:  # apart from a name, what the caller sent may be an address
            cause = str(error) if isinstance(error, UnknownName) else _QUOTED.sub("[…]", str(error))
        if call in _ENVOY_CALLS:
            self.report(problem, f"Refused Envoy's {call}. {cause}", "envoy_refused")
        elif call in _GATEWAY_CALLS:
            self.report(problem, f"Refused {call}. {cause}", "request_refused")

    def report(self, problem: Problem, cause: str, log_event: str = "gateway_problem") -> None:
        """Count and log a problem. `cause` is a sentence that names no address, tenant or key."""
        now = self._clock()
        streak = self._streaks.get(problem)
        if not streak or now - streak.latest > FADE_SECONDS:
            streak = self._streaks[problem] = _Streak(now)
        cause = cause[:_LONGEST_CAUSE]
        self.counts[problem] += 1
        streak.reports += 1
        # A repeat is logged only as the count doubles, so that a flood costs next to nothing.
        if cause != streak.cause or streak.reports.bit_count() == 1:
            logs.warning(log_event, cause, kind=problem.value, count=streak.reports)
        streak.latest, streak.cause = now, cause

    def sentences(self) -> list[str]:
        now = self._clock()
        return [
            f"{_HEADLINES[problem]} ({streak.when(now)}). {streak.cause}"
            for problem, streak in self._streaks.items()
            if now - streak.latest <= FADE_SECONDS
        ]
