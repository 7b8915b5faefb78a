"""In the built-in configuration, one address may carry a class's calls, but may not flood it."""

import pytest
from msgspec.structs import replace

from admctl import config
from admsim.run import simulate
from admsim.scenario import Scenario
from admsim.traffic.table import Traffic

BUILT_IN = config.load().pool()


def offering(erlangs, sources=100_000, **keys):
    return Traffic(erlangs=erlangs, mean_hold=60, sources=sources, **keys)


def run(pool, arrivals, by_class):
    traffic = tuple(by_class.get(name, Traffic()) for name in pool.class_names)
    return simulate(pool, Scenario(pool, traffic).flows(arrivals, seed=3)).classes


def test_calls_from_one_address_are_protected_from_best_effort():
    traffic = {"telephony": offering(20_000, sources=1), "best-effort": offering(80_000)}
    assert run(BUILT_IN, 400_000, traffic)["telephony"].blocking < 0.01


@pytest.mark.parametrize(
    ("capacity", "name", "load", "other_load", "learner"),
    [
        (30, "telephony", 0.3, 1.2, "iga"),
        (100, "priority-data", 0.5, 1, "iga-model"),
        (2000, "video", 0.7, 0.28, "iga"),  # all would fit, so nothing else parts the limits
    ],
)
def test_they_lose_little_more_than_without_fair_share(capacity, name, load, other_load, learner):
    traffic = {name: offering(load * capacity, 1), "best-effort": offering(other_load * capacity)}
    pool = replace(BUILT_IN, capacity=capacity, learner=learner)
    fair, unfair = (run(replace(pool, fair_share=on), 30_000, traffic) for on in (True, False))
    assert fair[name].blocking < unfair[name].blocking + 0.01


@pytest.mark.parametrize("flood", [1, 10])
def test_one_source_crowds_out_neither_its_own_class_nor_a_higher_one(flood):
    greedy, quiet = 400 * flood, 60
    traffic = {
        "network-control": offering(20),
        "telephony": offering(greedy + quiet, greedy_share=greedy / (greedy + quiet)),
        "best-effort": offering(480),
    }
    classes = run(replace(BUILT_IN, capacity=400), 100_000, traffic)
    assert classes["network-control"].blocking < 0.02
    assert classes["telephony"].others_blocking < 0.02
