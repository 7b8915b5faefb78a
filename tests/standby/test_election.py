"""The rules of succession, on numbers that can be checked by hand."""

import math

import pytest
from msgspec.structs import replace

from admctl.server.standby.cluster.election import (
    Authority,
    Member,
    Progress,
    Term,
    View,
    reason_to_wait,
)
from admctl.server.standby.cluster.lineage import continued, lost_changes
from tests.standby.chaos import Answer, overlaps

TERM = Term(7, "a:1", instance=1, lease=10, successors=("b:1", "c:1"))
CURRENT, FURTHER, STALE = Progress(7, 100, 5), Progress(7, 101, 5), Progress(6, 900, 9)


def watcher(address, progress, **more):
    """A standby that followed the leader to its end."""
    return Member(address, progress, caught_up_in_term=TERM.number, **more)


def waits(me, *others, term=TERM, promise_seconds=0, vacant_seconds=0):
    view = View(term, dict(enumerate([me, *others])), own_lease=0, asked_at=0)
    return reason_to_wait(view, me, promise_seconds, vacant_seconds)


def test_the_successor_with_the_most_recent_state_takes_the_lead():
    b, c = watcher("b:1", CURRENT), watcher("c:1", FURTHER)
    assert "c:1 may have more" in waits(b, c)
    assert not waits(c, b)
    assert "c:1 may have more" in waits(b, Member("c:1"))


def test_a_promise_holds_unless_the_leader_has_resigned():
    me = Member("b:1", CURRENT)
    assert "may still be deciding" in waits(me, promise_seconds=0.1)
    assert not waits(me, Member("c:1"), term=replace(TERM, resigned=True), promise_seconds=3)


def test_a_stranger_never_succeeds_a_leader_that_may_be_alive_nor_holds_others_up():
    stranger = Member("d:1", FURTHER)
    assert "did not know of this daemon" in waits(stranger, vacant_seconds=1e9)
    assert not waits(watcher("b:1", CURRENT), stranger)
    assert not waits(stranger, term=replace(TERM, resigned=True), vacant_seconds=20)


def test_stale_state_leads_only_when_nothing_better_has_come():
    me = Member("b:1", STALE)
    assert "a:1 or c:1 has 20 s" in waits(me, vacant_seconds=19)
    assert not waits(me, vacant_seconds=20)
    everyone = me, Member("a:1", STALE), Member("c:1", STALE)
    assert waits(*everyone, vacant_seconds=4) and not waits(*everyone, vacant_seconds=5)
    assert "a:1 may have more" in waits(me, Member("a:1", CURRENT), vacant_seconds=1e9)


def test_after_a_restart_only_the_leader_is_sure_that_its_state_is_the_latest():
    assert "out of date" in waits(Member("b:1", CURRENT))
    assert not waits(Member("a:1", CURRENT))


def test_a_stranger_with_better_state_succeeds_a_leader_that_has_come_back_empty():
    empty, stranger = Member("a:1", Progress(0, 0, 0)), Member("d:1", CURRENT)
    assert "d:1 may have more" in waits(empty, stranger, vacant_seconds=1e9)
    assert not waits(stranger, empty, vacant_seconds=20)
    assert "did not know" in waits(stranger, Member("a:1"), vacant_seconds=1e9), "it still leads"


@pytest.mark.parametrize("term", [TERM, replace(TERM, resigned=True)])
def test_other_settings_lose_a_tie_but_never_to_less_state(term):
    same, other = watcher("b:1", CURRENT), watcher("c:1", CURRENT, differs=True)
    assert "settings too" in waits(other, same, term=term) and not waits(same, other, term=term)
    assert not waits(replace(other, progress=FURTHER), same, term=term)


def test_a_daemon_with_no_pool_in_common_neither_leads_nor_holds_others_up():
    alien = watcher("c:1", FURTHER, differs=True, shares_no_pool=True)
    assert "none of the last leader's pools" in waits(alien, vacant_seconds=1e9)
    assert not waits(watcher("b:1", CURRENT), alien)


def test_a_journal_has_lost_changes_if_it_reaches_past_what_later_leaders_took_over():
    lineage = continued(continued((), 3, {"p": (100, 5_000_000)}), 4, {"p": (150, 9_000_000)})
    assert not lost_changes(lineage, 3, {"p": (100, 5_000_000)})
    assert not lost_changes(lineage, 4, {"p": (120, 6_000_000)})
    lost = lost_changes(lineage, 3, {"p": (107, 5_250_000)})
    assert lost == {"p": "the last 0.250 s, with 7 arrivals and departures"}
    from_stale = continued(lineage, 3, {"p": (90, 4_000_000)})
    assert "120 arrivals" in lost_changes(from_stale, 4, {"p": (120, 6_000_000)})["p"]
    assert lost_changes(continued((), 0, {"p": (9, 9)}), 0, {"p": (1, 1)}), "from before a cluster"


def test_two_daemons_that_advertise_one_address_do_not_lead():
    assert "another daemon advertises" in waits(Member("b:1", FURTHER), Member("b:1", CURRENT))


def test_without_etcd_a_leader_needs_a_promise_from_every_successor():
    authority = Authority()
    authority.confirm(["b", "c"], asked_at=100)
    authority.note_promise("b", sent_at=102, at=102)
    assert authority.until == pytest.approx(102.7)
    authority.note_promise("c", sent_at=101, at=102)
    assert authority.until == pytest.approx(103.7)
    authority.note_promise("c", sent_at=104, at=104)
    assert authority.until == pytest.approx(103.7), "promises do not mend a lapse"


def test_a_successor_counts_from_before_it_is_written_until_after_it_is_removed():
    authority = Authority()
    authority.confirm([], asked_at=100)
    assert authority.until == math.inf
    authority.expect(["b"])
    authority.expect([])
    assert authority.until == pytest.approx(102.7)
    authority.confirm([], asked_at=101)
    assert authority.until == math.inf


def test_the_history_check_finds_an_old_leader_that_answers_after_a_new_one():
    history = [Answer(0, 1, instance=1), Answer(0.5, 9, instance=1), Answer(2, 3, instance=2)]
    assert not overlaps(history), "a reply may be late"
    assert overlaps([*history, Answer(4, 5, instance=1)])
