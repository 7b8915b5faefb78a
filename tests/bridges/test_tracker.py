"""Races between packets, conntrack's events and its dumps, which a real kernel hits only rarely."""

from time import monotonic

import pytest

from admctl.bridges.netfilter.rules import Rules
from admctl.bridges.netfilter.tracker import CONFIRM_SECONDS, Connection, Tracker
from admctl.client import Flow
from admctl.client.aio import LoopSession
from admctl.client.leader import Targets
from admctl.client.link import Route
from tests.bridges.traffic import scenario

A, B, C, D = (Flow(id=number).identity() for number in (1, 2, 3, 4))
GUARDED_EF = 64 | 46


@pytest.fixture
def session(tmp_path):
    """With no daemon it admits everything, and still remembers what it would tell one."""
    return LoopSession(Route(Targets(f"unix:{tmp_path}/none"), "", "router", 0.01), fail_open=True)


@pytest.fixture
def tracker(session):
    return Tracker(session, Rules(queue=0, mark_shift=0, fail_open=True))


def opened(key, mark=GUARDED_EF):
    return Connection(key, mark, is_open=True)


def closed(key):
    return Connection(key, GUARDED_EF, is_open=False)


def arrive(tracker, *keys):
    return tracker.decide(dict.fromkeys(keys, 0))


@scenario
async def test_a_second_packet_that_was_queued_is_no_second_flow(tracker, session):
    for _ in range(2):
        assert (await arrive(tracker, A))[A].admitted
    assert session.bookings[A].callers == tracker.counts["accepted"] == 1


@scenario
async def test_the_close_of_an_older_connection_between_the_same_ports_frees_nothing(
    tracker, session
):
    await arrive(tracker, A)
    tracker.observe(closed(A))
    assert A in session.bookings
    tracker.observe(opened(A))
    tracker.observe(closed(A))
    assert not session.bookings


@scenario
async def test_only_a_grant_that_conntrack_never_confirms_is_taken_back(tracker, session):
    await arrive(tracker, A, B)
    tracker.observe(opened(A))
    tracker.release_unconfirmed(monotonic() - CONFIRM_SECONDS)
    assert set(session.bookings) == {A, B}
    tracker.release_unconfirmed(monotonic() + CONFIRM_SECONDS)
    assert set(session.bookings) == {A}


@scenario
async def test_only_marked_connections_are_adopted(tracker, session):
    tracker.observe(opened(A))
    tracker.observe(opened(B, mark=46))
    assert {key: booking.terms.dscp for key, booking in session.bookings.items()} == {A: 46}


@scenario
async def test_what_happens_during_a_dump_wins_over_it(tracker, session):
    gone, closes_meanwhile, starting, missed = A, B, C, D
    tracker.observe(opened(gone))
    tracker.observe(opened(closes_meanwhile))
    await arrive(tracker, starting)

    async def table():
        tracker.observe(closed(closes_meanwhile))
        yield opened(closes_meanwhile)
        yield opened(missed)
        yield closed(gone)

    await tracker.resync(table())
    assert set(session.bookings) == {starting, missed}
