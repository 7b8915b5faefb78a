from itertools import product

import numpy as np
import pytest
from msgspec.structs import replace

from admctl.config import ClassConfig, PoolConfig
from admctl.core.errors import BadRequest
from admctl.core.objective import Objective, Scores
from admctl.core.policy import Policy
from admctl.solver.search import Search, Space
from admsim.hindsight import Hindsight, best_stairway
from admsim.run import simulate, with_limits
from admsim.scenario import Scenario
from admsim.traffic.flows import Flows
from admsim.traffic.table import Traffic
from admsim.tuning.static_rules import Caps

CLASSES = (ClassConfig("a", 5), ClassConfig("b", 1, reward_per_second=0.5), ClassConfig("c", 3))
POOL = PoolConfig("uplink", 4, CLASSES)


def rough_flows(seed, count=80):
    """Whole seconds, so that starts tie, flows end as others arrive, and some last no time."""
    random = np.random.default_rng(seed)
    start_us = np.sort(random.integers(count // 2, size=count)) * 10**6
    hold_us = random.integers(9, size=count) * 10**6
    return Flows(start_us, hold_us, random.integers(3, size=count, dtype=np.uint8))


def reference_reward(flows, admits, pool=POOL):
    """`admits(position, live flows by class)` is asked only while a slot is free."""
    holders, reward = [], 0
    columns = (flows.start_us.tolist(), flows.hold_us.tolist(), flows.position.tolist())
    for start_us, hold_us, position in zip(*columns, strict=True):
        holders = [(end_us, each) for end_us, each in holders if end_us > start_us]
        positions = [each for _, each in holders]
        if len(holders) < pool.capacity and admits(position, list(map(positions.count, range(3)))):
            holders.append((start_us + hold_us, position))
            each = pool.classes[position]
            reward += each.reward + each.reward_per_second * hold_us / 1e6
    return reward


def stairway(limits):
    return lambda position, live: sum(live) < limits[position]


def mam(caps):
    return lambda position, live: live[position] < caps[position]


def rdm(caps):
    return lambda position, live: all(sum(live[at:]) < caps[at] for at in range(position + 1))


def mar(settings):
    *caps, reserve = settings
    return lambda position, live: mam(caps)(position, live) or POOL.capacity - sum(live) > reserve


@pytest.mark.parametrize(
    ("caps", "rule"),
    [
        (Caps((3, 1, 2), 4, nested=False), mam((3, 1, 2))),
        (Caps((3, 2, 1), 4, nested=True), rdm((3, 2, 1))),
        (Caps((2, 0, 1), 2, nested=False), mar((2, 0, 1, 2))),
    ],
)
def test_a_rule_in_front_of_the_engine_decides_as_defined(caps, rule):
    flows = rough_flows(0, 400)
    result = simulate(POOL, flows, learner=caps.agent())
    assert result.reward == pytest.approx(reference_reward(flows, rule))


@pytest.mark.parametrize(
    ("name", "rule", "size"), [("mam", mam, 3), ("rdm", rdm, 3), ("mar", mar, 4)]
)
def test_a_rule_named_as_the_learner_gets_its_best_settings(name, rule, size):
    flows = rough_flows(1)
    best = max(reference_reward(flows, rule(each)) for each in product(range(5), repeat=size))
    assert simulate(replace(POOL, learner=name), flows).reward == pytest.approx(best)


@pytest.mark.parametrize("rule", ["mam", "rdm", "mar"])
def test_with_sizes_a_rule_is_tuned_for_what_it_earns_in_front_of_the_engine(rule):
    classes = (replace(CLASSES[0], size=2), replace(CLASSES[1], min_slots=3))
    pool, flows = PoolConfig("uplink", 6, classes), rough_flows(5, 200)
    sizes = np.random.default_rng(0).choice([0, 0, 1, 3], 200).astype("u4")
    flows = Flows(flows.start_us, flows.hold_us, flows.position % 2, sizes)
    hindsight, reserves = Hindsight(pool, flows), range(7) if rule == "mar" else [6]
    every = [
        Caps(caps, each, rule == "rdm") for caps in product(range(7), repeat=2) for each in reserves
    ]
    best = max(hindsight.run_caps(caps).reward for caps in every)
    assert simulate(replace(pool, learner=rule), flows).reward == pytest.approx(best)


@pytest.mark.parametrize("learner", ["sage", "iga-window", "q-learning"])
def test_a_learner_that_counts_flows_refuses_flows_with_sizes(learner):
    flows = rough_flows(6)
    sized = Flows(flows.start_us, flows.hold_us, flows.position, np.full(len(flows), 2, "u4"))
    with pytest.raises(BadRequest, match="cannot handle sizes"):
        simulate(replace(POOL, learner=learner), sized)


def test_with_sizes_and_sources_the_best_stairway_is_the_best_in_the_engine():
    classes = (replace(CLASSES[0], size=3, max_slots=6), replace(CLASSES[1], max_per_source=2))
    pool, flows = PoolConfig("uplink", 9, classes, keep_order=False), rough_flows(7, 300)
    sources = np.random.default_rng(0).integers(3, size=300, dtype="u8")
    flows = Flows(flows.start_us, flows.hold_us, flows.position % 2, source=sources)
    runs = [simulate(with_limits(pool, limits), flows) for limits in product(range(10), repeat=2)]
    assert best_stairway(pool, flows).reward == pytest.approx(max(run.reward for run in runs))


def test_share_all_ignores_reserves_and_limits():
    guarded = replace(POOL, classes=(replace(CLASSES[0], reserve=2), *CLASSES[1:]))
    flows = rough_flows(2)
    result = simulate(replace(guarded, learner="share-all"), flows)
    assert result.reward == pytest.approx(reference_reward(flows, lambda position, live: True))


@pytest.mark.parametrize("keep_order", [True, False])
@pytest.mark.parametrize("bounds", [{}, {"min_limit": 2, "max_limit": 3}])
def test_the_best_stairway_is_the_best_that_the_pool_allows(keep_order, bounds):
    classes = (CLASSES[0], replace(CLASSES[1], **bounds), CLASSES[2])
    pool, flows = replace(POOL, classes=classes, keep_order=keep_order), rough_flows(3)
    allowed = {Policy(limits).clamped(pool) for limits in product(range(5), repeat=3)}
    tuned = best_stairway(pool, flows)
    assert tuned.settings in allowed
    best = max(reference_reward(flows, stairway(limits)) for limits in allowed)
    assert tuned.reward == pytest.approx(best)


def test_a_pool_that_never_fills_is_left_unlimited():
    assert Hindsight(replace(POOL, capacity=30), rough_flows(4)).limits == (30, 30, 30)


@pytest.mark.parametrize(("servers", "retry_after"), [(2, ()), (None, (0.5, 1.0))])
def test_queues_and_retries_are_tuned_on_the_simulator(servers, retry_after):
    classes = (ClassConfig("a", 9, -1), ClassConfig("b", 4, -1))
    pool = PoolConfig("uplink", 6, classes, servers=servers)
    traffic = (Traffic(arrival_rate=3, mean_hold=1.5, retry_after=retry_after),) * 2
    flows = Scenario(pool, traffic).flows(500, seed=0)
    best = max(
        simulate(with_limits(pool, (a, b)), flows, traffic=traffic).reward
        for a in range(7)
        for b in range(a + 1)
    )
    assert best_stairway(pool, flows, traffic).reward == best


def test_a_climb_crosses_a_large_ordered_space_in_few_tries():
    target, tried = np.array([90_000, 71_234, 71_234, 17]), []

    def scores(points):
        tried.extend(points)
        return Scores(-((points - target) ** 2).sum(axis=1), *np.zeros((2, len(points), 3)))

    space = Space(np.zeros(4, int), np.full(4, 100_000), ordered=True)
    assert Search(space, Objective.of(POOL), scores).run([], budget=0) == tuple(target)
    assert (np.diff(tried) <= 0).all()
    assert len(tried) < 3000


@pytest.mark.parametrize("seed", range(3))
def test_on_heavy_tails_the_search_does_as_well_as_trying_everything(seed, monkeypatch):
    random, count = np.random.default_rng(seed), 800
    flows = Flows(
        np.sort(random.integers(10**9, size=count)),
        random.lognormal(16, 2, count).astype(np.int64),
        random.integers(4, size=count, dtype=np.uint8),
    )
    pool = PoolConfig("uplink", 16, (*CLASSES, ClassConfig("d", 2)), keep_order=False)
    monkeypatch.setattr("admsim.hindsight._MOST_CANDIDATES", 17**4 // 8)
    searched = best_stairway(pool, flows).reward
    monkeypatch.setattr("admsim.hindsight._MOST_CANDIDATES", 17**4)
    assert searched == pytest.approx(best_stairway(pool, flows).reward)
