"""The rules of leader election. There is no I/O here, and the time is an argument.

Each daemon keeps a `Member` in etcd under a lease. The `Term` names the leader's lease, and is
changed only by compare-and-swap, so the lead is free once that lease has ended.

A leader must survive an outage of etcd. So the term lists its successors, and one that hears from
the leader promises not to take over for a while: a lease granted by the standby. A leader with a
promise from every successor cannot be replaced, whatever etcd holds.
"""

import math
import time
from collections.abc import Iterable
from typing import NamedTuple

from msgspec import Struct

from admctl.server.standby.cluster.lineage import Lineage

LEASE_SECONDS = 3  # and the length of a promise
RENEW_SECONDS = 0.5

_TRUSTED_SECONDS = 0.9 * LEASE_SECONDS  # two hosts' clocks run at slightly different rates
# How long a daemon whose state may be behind leaves the gateways without a leader.
_WAIT_FOR_ABSENT_SECONDS = 20  # for one that the term lists
_WAIT_FOR_ANY_SECONDS = 5


def now() -> float:
    """Unlike `time.monotonic`, it runs while the machine is suspended."""
    return time.clock_gettime(time.CLOCK_BOOTTIME)


class Progress(NamedTuple):
    """How recent a daemon's state is. Greater is newer."""

    term: int
    log_entries: int
    time_us: int


class Member(Struct, frozen=True):
    address: str
    progress: Progress | None = None  # unset while it is loading, leading or hearing a leader
    caught_up_in_term: int = 0  # the last in which this process had a complete copy
    differs: bool = False  # in its pools' settings, from the last leader that it copied
    shares_no_pool: bool = False


class Term(Struct, frozen=True):
    number: int
    leader: str
    instance: int  # of the leader's process
    lease: int
    successors: tuple[str, ...] = ()
    resigned: bool = False  # the leader has stopped, and the successors have all that it had
    edits: int = 0  # a version, so that a delayed compare-and-swap fails (ABA)
    page: str = ""  # where the others' pages may link to the leader's
    lineage: Lineage = ()

    def lists(self, address: str) -> bool:
        return address == self.leader or address in self.successors


class View(NamedTuple):
    """What etcd held at some moment after `asked_at`."""

    term: Term | None
    members: dict[int, Member]  # by lease
    own_lease: int
    asked_at: float
    term_text: bytes = b""  # as stored, to compare with

    @property
    def others(self) -> list[Member]:
        return [member for lease, member in self.members.items() if lease != self.own_lease]

    @property
    def is_led(self) -> bool:
        return bool(self.term and not self.term.resigned and self.term.lease in self.members)


class Authority:
    """Until when a leader is sure that nobody else leads."""

    def __init__(self) -> None:
        self.until = self._leased_until = 0.0
        self.successors: frozenset[str] = frozenset()  # all that the term may list
        self._promised_until: dict[str, float] = {}

    def expect(self, successors: Iterable[str]) -> None:
        """Call this before writing the term, since a write that fails may still take effect."""
        self.successors |= frozenset(successors)
        self._update()

    def confirm(self, successors: Iterable[str], asked_at: float) -> None:
        """The term lists just these, and its lease was renewed after `asked_at`."""
        self.successors, self._leased_until = frozenset(successors), asked_at + _TRUSTED_SECONDS
        self._promised_until = {
            each: until for each, until in self._promised_until.items() if until > asked_at
        }
        self._update()

    def note_promise(self, successor: str, sent_at: float, at: float) -> None:
        """The successor got our heartbeat of `sent_at`. Expired authority only etcd can renew."""
        if at < self.until:
            self._promised_until[successor] = sent_at + _TRUSTED_SECONDS
            self._update()

    def _update(self) -> None:
        promises = (self._promised_until.get(each, 0.0) for each in self.successors)
        self.until = max(self._leased_until, min(promises, default=math.inf))


def is_current(term: Term | None, me: Member) -> bool:
    """Whether it is sure to have all that the last leader had, but for a copy's usual lag.

    A standby that has been restarted cannot know for how long the leader outlived it.
    """
    if not term:
        return True
    saw_the_end = term.resigned or me.address == term.leader or me.caught_up_in_term == term.number
    is_of_the_term = me.progress is not None and me.progress.term >= term.number
    return term.lists(me.address) and is_of_the_term and saw_the_end


def absentees(view: View) -> list[str]:
    """The daemons that had the last leader's state, and are not running."""
    listed = (view.term.leader, *view.term.successors) if view.term else ()
    return [each for each in listed if all(m.address != each for m in view.members.values())]


def reason_to_wait(view: View, me: Member, promise_seconds: float, vacant_seconds: float) -> str:
    """Why this daemon should not take a lead that is free, as a clause; empty if it should."""
    term = view.term
    if any(other.address == me.address for other in view.others):
        return f"another daemon advertises {me.address}, or did until a moment ago"
    if term and me.shares_no_pool:
        return "it has none of the last leader's pools"
    if term and not _may_succeed(view, me):
        return (
            f"{term.leader} may still be deciding, cut off from etcd, and did not know of this "
            "daemon"
        )
    if promise_seconds > 0 and not (term and term.resigned):
        return "the last leader may still be deciding"
    if me.progress is None:
        return "it is reading its state"
    rivals = [each for each in view.others if _may_succeed(view, each) and not each.shares_no_pool]
    if term and term.resigned and is_current(term, me):
        if not me.differs:
            return ""
        rivals = [each for each in rivals if term.lists(each.address) and not each.differs]
    for rival in rivals:
        if rival.progress is None or rival.progress > me.progress:
            return f"{rival.address} may have more recent state"
        if rival.progress == me.progress and me.differs and not rival.differs:
            return f"{rival.address} has the same state, and the last leader's settings too"
    return "" if is_current(term, me) else _reason_to_wait_for_newer_state(view, vacant_seconds)


def _may_succeed(view: View, member: Member) -> bool:
    """Any daemon may, once the last leader is known to have stopped or to be standing by."""
    term = view.term
    if not term or term.resigned or term.lists(member.address):
        return True
    return any(each.address == term.leader and each.progress for each in view.members.values())


def _reason_to_wait_for_newer_state(view: View, vacant_seconds: float) -> str:
    absent = absentees(view)
    seconds = _WAIT_FOR_ABSENT_SECONDS if absent else _WAIT_FOR_ANY_SECONDS
    if vacant_seconds >= seconds:
        return ""
    who = " or ".join(absent) or "a daemon with newer state"
    return f"its state may be out of date, so {who} has {seconds} s to come back"
