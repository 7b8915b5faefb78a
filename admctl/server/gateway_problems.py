"""Whatever may make a gateway fail open, which it does without a word. Every front reports here.

Each kind has a count for the metrics, and its latest cause as a sentence for the status. The
sentence fades once the problem has stopped.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum, auto
from math import ceil
from time import monotonic

from admctl.errors import AdmctlError, LimitExceeded, UnknownName, UnknownPool
from admctl.server import logs
from admctl.terminal import count, duration

FADE_SECONDS = 300
_LONGEST_CAUSE = 300
# An operator's slip in any other call lets no flow through.
_OWN_CALLS = ("Admit", "Release", "Renew", "Adopt", "Decide", "Reconcile")
_ENVOY_CALLS = ("ShouldRateLimit", "StreamAccessLogs")
_QUOTED = re.compile(r"""(?<!\w)['"].*['"]""", re.DOTALL)


class Problem(StrEnum):
    UNKNOWN_POOL = auto()
    UNKNOWN_CLASS = auto()  # the flow was decided all the same, by the match rules
    MALFORMED = auto()
    OVER_LIMIT = auto()  # of a message, a batch, streams or connections
    TLS_HANDSHAKE = auto()


_HEADLINES = {
    Problem.UNKNOWN_POOL: "Gateways may be failing open, as calls name an unknown pool",
    Problem.UNKNOWN_CLASS: "Gateways name an unknown class, so flows go by the match rules",
    Problem.MALFORMED: "Gateways may be failing open, as calls are malformed",
    Problem.OVER_LIMIT: "Gateways may be failing open, as callers are past a limit",
    Problem.TLS_HANDSHAKE: "Gateways may be failing open, as TLS handshakes fail",
}


@dataclass
class _Spell:
    """Reports of one kind, with no gap long enough to fade."""

    began: float
    latest: float = 0.0
    reports: int = 0
    cause: str = ""


class GatewayProblems:
    def __init__(self, clock: Callable[[], float] = monotonic) -> None:
        self.counts = dict.fromkeys(Problem, 0)
        self.refusals = {"invalid_argument": 0, "resource_exhausted": 0}  # operators' calls too
        self._clock = clock
        self._spells: dict[Problem, _Spell] = {}

    def refused(self, call: str, error: AdmctlError) -> None:
        """Note that a call, such as "Admit", was answered with this error."""
        too_much = isinstance(error, LimitExceeded)
        self.refusals["resource_exhausted" if too_much else "invalid_argument"] += 1
        if isinstance(error, UnknownPool):
            problem = Problem.UNKNOWN_POOL
        else:
            problem = Problem.OVER_LIMIT if too_much else Problem.MALFORMED
        # Apart from a name, what the caller sent may be an address.
        cause = str(error) if isinstance(error, UnknownName) else _QUOTED.sub("[…]", str(error))
        if call in _ENVOY_CALLS:
            self.report(problem, f"Refused Envoy's {call}. {cause}", "envoy_refused")
        elif call in _OWN_CALLS:
            self.report(problem, f"Refused {call}. {cause}", "request_refused")

    def report(self, problem: Problem, cause: str, log_event: str = "gateway_problem") -> None:
        """Count and log a problem. `cause` is a sentence that names no address, tenant or key."""
        now = self._clock()
        spell = self._spells.get(problem)
        if not spell or now - spell.latest > FADE_SECONDS:
            spell = self._spells[problem] = _Spell(now)
        cause = cause[:_LONGEST_CAUSE]
        self.counts[problem] += 1
        spell.reports += 1
        # A repeat is logged only as the count doubles, so that a flood costs next to nothing.
        if cause != spell.cause or spell.reports.bit_count() == 1:
            logs.warning(log_event, cause, kind=problem.value, count=spell.reports)
        spell.latest, spell.cause = now, cause

    def sentences(self) -> list[str]:
        now = self._clock()
        return [
            f"{_HEADLINES[problem]} ({count(spell.reports, 'time')} in "
            f"{duration(ceil(now - spell.began))}, the latest "
            f"{duration(ceil(now - spell.latest))} ago). {spell.cause}"
            for problem, spell in self._spells.items()
            if now - spell.latest <= FADE_SECONDS
        ]
