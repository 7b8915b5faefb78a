"""Recent figures, and what may make gateways fail open, on a clock that the test turns."""

import asyncio
import itertools

import pytest

from admctl.config import ClassConfig, PoolConfig
from admctl.core.errors import BadRequest, LimitExceeded, Unavailable, UnknownPool
from admctl.events import MICROSECONDS, Cause, Op
from admctl.pool.pool import Pool
from admctl.server.gateway_problems import FADE_SECONDS, GatewayProblems, Problem
from admctl.server.pools import comparing
from admctl.server.pools.recent import REQUESTS, Recent, against_target
from tests.server.tools import events, poisson


class Watched:
    """A pool of three slots, sampled each second."""

    def __init__(self):
        self.now, self.ids = 1000.0, itertools.count(1)
        self.pool = Pool(PoolConfig("uplink", 3, (ClassConfig("web"),), learner="fixed"))
        self.recent = Recent(self.pool, lambda: self.now)

    def wait(self, seconds, arrivals_a_second=0):
        for _ in range(seconds):
            ids = list(itertools.islice(self.ids, arrivals_a_second))
            self.pool.decide(events(Op.ADMIT, ids, 1), 0)
            self.now += 1
            self.recent.keep_up()
        return self.recent


def test_the_last_minute_forgets_what_the_last_hour_keeps():
    watched = Watched()
    recent = watched.wait(1, arrivals_a_second=20)
    assert watched.wait(59).minute.rise() == {
        ("web", "admitted"): 3,
        ("web", "rejected"): 17,
        ("web", Cause.FULL): 17,
        REQUESTS: 20,
    }
    assert not watched.wait(1).minute.rise()
    assert watched.wait(3500).hour.rise()["web", "rejected"] == 17
    assert not watched.wait(100).hour.rise()
    assert len(recent.hour._samples) == len(recent.minute._samples) == 61


@pytest.mark.parametrize(("minutes", "covered", "rejected"), [(10, 600, 97), (90, 3600, 600)])
def test_after_a_restart_the_hour_comes_from_the_log_and_then_passes(minutes, covered, rejected):
    watched = Watched()
    pool = watched.pool = Pool(PoolConfig("uplink", 3, (ClassConfig("web"),), lease_seconds=1e6))
    for minute in range(minutes):
        ids = list(itertools.islice(watched.ids, 10))
        pool.decide(events(Op.ADMIT, ids, 1), 60 * minute * MICROSECONDS)
    pool.engine.expire(60 * minutes * MICROSECONDS, 1)
    recent = watched.recent = Recent(pool, lambda: watched.now)
    asyncio.run(recent.recall())
    assert (recent.hour.covered_seconds, recent.minute.covered_seconds) == (covered, 0)
    assert against_target(recent.hour.rise(), "web") == (rejected, covered // 6)
    assert against_target(watched.wait(3420).hour.rise(), "web") == (30, 30)
    assert not watched.wait(180).hour.rise()


def test_the_hour_reaches_into_a_run_that_was_killed_at_its_only_batch():
    watched = Watched()
    watched.pool.decide(events(Op.ADMIT, range(1, 6), 1), MICROSECONDS)
    recent = watched.recent = Recent(watched.pool, lambda: watched.now)
    asyncio.run(recent.recall())
    assert against_target(watched.wait(7).hour.rise(), "web") == (2, 5)
    assert recent.hour.covered_seconds > recent.counted_seconds == 7


def test_a_request_that_could_never_fit_counts_against_no_target_before_or_after_a_restart():
    watched = Watched()
    sizes = b"".join(size.to_bytes(4, "little") for size in (2, 3, 4))
    watched.pool.decide(events(Op.ADMIT, [1, 2, 3], 1), 0, sizes=sizes)
    assert against_target(watched.wait(1).hour.rise(), "web") == (1, 2)
    watched.pool.engine.expire(MICROSECONDS, 1)
    recent = Recent(watched.pool, lambda: watched.now)
    asyncio.run(recent.recall())
    assert against_target(recent.hour.rise(), "web") == (1, 2)


def test_releases_that_stop_are_missed_but_a_usual_gap_between_them_is_not():
    def after(gap_seconds, release_every_seconds):
        watched, held = Watched(), [1, 2, 3]
        watched.wait(1, arrivals_a_second=3)
        for _ in range(1200 // release_every_seconds):
            watched.pool.decide(events(Op.RELEASE, [held.pop(0)]), 0)
            held.append(flow := next(watched.ids))
            watched.pool.decide(events(Op.ADMIT, [flow], 1), 0)
            watched.wait(release_every_seconds, arrivals_a_second=1)
        return watched.wait(gap_seconds, arrivals_a_second=1).unreleased_seconds()

    assert after(30, release_every_seconds=1) == {}
    assert after(90, release_every_seconds=1) == {"web": 90}
    assert after(600, release_every_seconds=120) == {}


def test_a_comparison_ages_in_a_silence_and_then_raises_no_warning(monkeypatch):
    now = 0
    monkeypatch.setattr(comparing, "monotonic", lambda: now)
    classes = (ClassConfig("gold", reward=10), ClassConfig("bulk", reward=1, baseline_limit=5))
    pool = Pool(PoolConfig("uplink", 10, classes, learner="fixed"))
    recent = Recent(pool, lambda: now)
    comparer = comparing.Comparer(pool, recent)
    pool.decide(poisson([8, 12], 1, 4000, seed=1))
    recent.sample()
    now = 100

    async def compare_once():
        task = asyncio.create_task(comparer.keep_up(None))
        while not (comparer.latest or task.done()):
            await asyncio.sleep(0.01)

    asyncio.run(compare_once())
    assert (comparer.age_seconds, comparer.latest.behind_baseline) == (100, True)
    now = 901
    assert (comparer.latest.arrivals, comparer.latest.behind_baseline) == (4000, False)


def test_busy_traffic_is_seen_to_stop_in_seconds_and_a_trickle_in_a_minute():
    busy, trickle = Watched(), Watched()
    assert (busy.wait(100).idle_seconds, busy.recent.stopped) == (None, False)
    assert busy.wait(70, arrivals_a_second=4).minute.rate(REQUESTS) == 4
    assert not busy.wait(4).stopped
    assert (busy.wait(1).stopped, busy.recent.idle_seconds) == (True, 5)
    for _ in range(5):
        trickle.wait(1, arrivals_a_second=1)
        assert not trickle.wait(40).stopped
    assert trickle.wait(20).stopped


def test_estimates_are_as_old_as_the_last_flow_that_a_step_saw():
    watched = Watched()
    watched.wait(10, arrivals_a_second=1)
    watched.wait(30)
    watched.pool.take(watched.pool.step)
    assert watched.wait(5).estimates_age_seconds == 35
    assert watched.wait(5, arrivals_a_second=1).estimates_age_seconds == 40


def test_a_problem_is_counted_for_good_and_told_until_it_has_stopped():
    now = 0
    problems = GatewayProblems(lambda: now)
    for now in (0, 20, 40):
        problems.refused("ShouldRateLimit", UnknownPool(f"There is no pool 'uplnk-{now}'."))
    now = 45
    assert problems.sentences() == [
        "Gateways may be failing open, as calls name an unknown pool (3 times in 45 s, the latest "
        "5 s ago). Refused Envoy's ShouldRateLimit. There is no pool 'uplnk-40'."
    ]
    now = 41 + FADE_SECONDS
    assert problems.sentences() == []
    problems.report(Problem.UNKNOWN_POOL, "Again.")
    assert "(once, " in problems.sentences()[0]
    assert problems.counts[Problem.UNKNOWN_POOL] == 4


@pytest.mark.parametrize("sent", ["192.0.2.300", "192.0.2.1'", "' 192.0.2.1 \"", "\n192.0.2.1"])
def test_what_a_caller_sent_is_not_repeated(sent):
    problems = GatewayProblems()
    problems.refused("Admit", BadRequest(f"The flow's {sent!r} is not an address."))
    (sentence,) = problems.sentences()
    assert sentence.endswith("Refused Admit. The flow's […] is not an address.")


def test_an_operators_slip_is_no_problem_of_the_gateways():
    problems = GatewayProblems()
    problems.refused("GetStatus", UnknownPool("There is no pool 'uplnk'."))
    problems.refused("SetPolicy", LimitExceeded("Too long."))
    assert (problems.sentences(), sum(problems.counts.values())) == ([], 0)
    assert problems.refusals == {"invalid_argument": 1, "resource_exhausted": 1}


def test_a_standbys_refusal_and_the_daemons_own_fault_count_too():
    problems = GatewayProblems()
    problems.refused("Admit", Unavailable("This daemon stands by."))
    problems.refused("Admit", KeyError("192.0.2.1"))
    assert [kind for kind, count in problems.counts.items() if count] == [
        "not_leading",
        "call_failed",
    ]
    assert "192.0.2.1" not in " ".join(problems.sentences())
    assert not any(problems.refusals.values())
