"""The speed benchmark's checks can fail, and its Redis peer really limits."""

import json
import sys
from contextlib import nullcontext
from importlib.util import find_spec

import numpy as np
import pytest

from admctl.events import Op, Outcome
from benchmarks.speed.figures import WrongAnswer
from benchmarks.speed.workload import Workload, departures
from tests import needs
from tests.deploy.tools import output_of


@pytest.mark.parametrize(
    ("op", "wrong"),
    [
        (Op.ADMIT, Outcome.RENEWED),
        (Op.ADMIT, Outcome.REJECTED_FULL),
        (Op.RELEASE, Outcome.UNKNOWN_FLOW),
    ],
)
def test_one_wrong_answer_is_caught(op, wrong):
    workload = Workload(live=100)
    workload.check(workload.opening(), bytes([Outcome.ADMITTED]) * 100)

    def right_answers(events):
        return np.where(events["op"] == Op.ADMIT, Outcome.ADMITTED, Outcome.RELEASED).astype("u1")

    events = workload.turnover(1000)
    workload.check(events, right_answers(events))
    assert workload.occupancy == 100

    events = workload.turnover(1000)
    answers = right_answers(events)
    answers[np.flatnonzero(events["op"] == op)[7]] = wrong
    with pytest.raises(WrongAnswer):
        workload.check(events, answers)


@pytest.fixture
def redis_limiter():
    needs.program("redis-server")
    if not all(map(find_spec, ["hiredis", "psutil", "redis"])):
        needs.unavailable("needs the `bench` extra")
    from benchmarks.speed.peers import redis_limiter

    return redis_limiter


@pytest.mark.e2e
def test_the_redis_peer_admits_renews_rejects_and_releases(redis_limiter):
    with redis_limiter.loaded(live=10) as limiter:
        limiter.limit = 12
        new = limiter.workload.arrivals(3)
        events = np.concatenate([new, new[:1], departures(new)])
        outcomes = [Outcome(each).name for each in limiter.pipeline(events, 2, nullcontext())]
    assert outcomes[:4] == ["ADMITTED", "ADMITTED", "REJECTED_RESERVED", "RENEWED"]
    assert outcomes[4:] == ["RELEASED", "RELEASED", "UNKNOWN_FLOW"]


@pytest.mark.e2e
@pytest.mark.usefixtures("redis_limiter")
def test_a_quick_run_reports_ratios_to_the_peer():
    printed = output_of(sys.executable, "-m", "benchmarks.speed", "--quick", "--json", "batches")
    first = json.loads(printed)["parts"]["batches"][0]
    assert (first["peer"], first["ratio"]) == ("Redis", first["value"] / first["peer_value"])


@pytest.mark.e2e
@pytest.mark.usefixtures("redis_limiter")
def test_the_load_generator_gets_every_single_call_answered_rightly():
    needs.program("h2load")
    arguments = ("--quick", "--json", "unary", "json_calls")
    parts = json.loads(output_of(sys.executable, "-m", "benchmarks.speed", *arguments))["parts"]
    assert {each["peer"] for each in parts["unary"]} == {"Redis, 64 clients", "grpcio"}
    assert all(each["value"] > 0 for figures in parts.values() for each in figures)
