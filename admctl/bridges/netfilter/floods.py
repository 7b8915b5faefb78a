"""Detects a flood in the daemon's decisions. There is no I/O here.

A class floods when nearly all of its many flows are refused for want of room, and a source when
they are refused by its own bounds. The kernel is then told to shed it: to drop all but a sample.
If the daemon refuses the sample too, the flood is detected again; otherwise the shedding expires.
"""

from collections import Counter
from collections.abc import Iterable
from math import inf
from typing import NamedTuple

from admctl.client.values import Decision
from admctl.events import IPV4_PREFIX, Cause

SHED_SECONDS = 1.0
SAMPLES_PER_SECOND = 1000

# A flood's score in a period is its refusals, less 16 for each admission. So shedding can
# leave unused at most one slot for every 16 flows that would have been refused.
_PERIOD_SECONDS = SHED_SECONDS / 2
_REFUSALS_OF_A_CLASS, _REFUSALS_OF_A_SOURCE = 256, 32
_REFUSALS_PER_ADMISSION = 16
_PER_SOURCE_CAUSES = (Cause.MAX_PER_SOURCE, Cause.FAIR_SHARE)


class Flood(NamedTuple):
    position: int  # of its class
    source: bytes = b""  # an IPv4 or IPv6 network's address; none for the whole class


class Floods:
    def __init__(self, source_prefixes: Iterable[int]) -> None:
        ipv4_bits, ipv6_bits = source_prefixes
        self._masks = {4: 2**32 - 2 ** (32 - ipv4_bits), 16: 2**128 - 2 ** (128 - ipv6_bits)}
        self._scores: Counter[Flood] = Counter()
        self._period_ends = -inf
        self._detected: set[Flood] = set()  # in this period

    def detect(
        self, position: int, decisions: Iterable[tuple[bytes, Decision]], now: float
    ) -> set[Flood]:
        """The floods to shed now, given some decisions on one class's flows, by their keys."""
        if now >= self._period_ends:
            self._scores, self._detected = Counter(), set()
            self._period_ends = now + _PERIOD_SECONDS
        scores, whole_class, found = self._scores, Flood(position), set()
        for key, decision in decisions:
            if decision.admitted:
                for flood in (whole_class, self._of_source(position, key)) if scores else ():
                    scores[flood] -= _REFUSALS_PER_ADMISSION
                    if scores[flood] <= 0:
                        del scores[flood]
            elif decision.cause:
                is_own = decision.cause in _PER_SOURCE_CAUSES
                flood = self._of_source(position, key) if is_own else whole_class
                scores[flood] += 1
                if scores[flood] >= (_REFUSALS_OF_A_SOURCE if is_own else _REFUSALS_OF_A_CLASS):
                    found.add(flood)
        found -= self._detected
        self._detected |= found
        return found

    def _of_source(self, position: int, key: bytes) -> Flood:
        address = key[:16].removeprefix(IPV4_PREFIX)
        network = int.from_bytes(address) & self._masks[len(address)]
        return Flood(position, network.to_bytes(len(address)))
