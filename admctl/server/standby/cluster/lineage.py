"""Detects divergence: changes in a daemon's journals that the current leader lacks.

A leader's journals go on from those that it took over with. So a term lists, for each leader before
it, how far those reached. A journal that reaches further, or that a leader not on the list wrote,
has changes that the cluster has lost.
"""

from collections.abc import Mapping
from itertools import takewhile
from typing import NamedTuple

from admctl.events import MICROSECONDS

_MOST_ANCESTORS = 8
_NOTHING = (0, 0)

JournalEnds = Mapping[str, tuple[int, int]]
"""For each pool, the length of its log and its time."""


class Ancestor(NamedTuple):
    term: int
    ends: dict[str, tuple[int, int]]


Lineage = tuple[Ancestor, ...]


def continued(lineage: Lineage, term: int, ends: JournalEnds) -> Lineage:
    """For the next leader, whose journals are from that term."""
    earlier = takewhile(lambda each: each.term < term, lineage)
    return (*earlier, Ancestor(term, dict(ends)))[-_MOST_ANCESTORS:]


def lost_changes(lineage: Lineage, term: int, ends: JournalEnds) -> dict[str, str]:
    """What journals from that term have and the leader lacks, in words, by pool."""
    if len(lineage) == _MOST_ANCESTORS and 0 < term < lineage[0].term:
        return {}  # from before all that the list remembers
    # Term 0 stands for any journals that no leader of this cluster wrote.
    kept = next((each.ends for each in lineage if each.term == term != 0), None)
    if kept is None:
        return {
            pool: f"{entries} arrivals and departures in all"
            for pool, (entries, _) in ends.items()
            if entries
        }
    return {
        pool: _between(kept.get(pool, _NOTHING), own)
        for pool, own in ends.items()
        if own > kept.get(pool, _NOTHING)
    }


def _between(kept: tuple[int, int], own: tuple[int, int]) -> str:
    seconds = max(own[1] - kept[1], 0) / MICROSECONDS
    return f"the last {seconds:.3f} s, with {own[0] - kept[0]} arrivals and departures"
