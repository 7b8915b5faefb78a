import heapq
import weakref

import numpy as np
import pytest
from pytest import approx

from admctl.core.policy import Policy
from admctl.learning.step import Step
from admctl.solver.sizing import unbounded
from admsim import scenario
from admsim.gateway.policy import Adoption, worth
from admsim.run import simulate, with_limits
from admsim.scenario import Scenario
from admsim.traffic.flows import Flows
from admsim.traffic.table import Traffic
from tests.simulator.helpers import flows_of, pool_of


def admitted(pool, *rows, **options):
    return simulate(pool, flows_of(*rows), **options).admitted_flows.tolist()


def test_a_flow_that_ends_leaves_before_one_arrives_at_the_same_instant():
    assert admitted(pool_of(1), (0, 5), (4.999999, 1), (5, 1)) == [True, False, True]


def test_equal_starts_keep_their_order():
    assert admitted(pool_of(1, {}, {}), (3, 9, 1), (3, 1, 0)) == [True, False]


def test_a_flow_of_no_duration_needs_a_slot_and_frees_it_at_once():
    assert admitted(pool_of(1), (0, 0), (0, 0), (0, 1), (0, 0)) == [True, True, True, False]


def test_leases_never_expire_unless_releases_are_lost():
    assert admitted(pool_of(1, lease_seconds=1), (0, 10**9), (10**8, 1)) == [True, False]


def test_a_lost_release_keeps_the_slot_for_a_lease_after_the_last_renewal():
    pool, lossy = pool_of(1, lease_seconds=30), [Traffic(lost_releases=1)]
    # Renewed at 10, 20, ... 90, and gone unannounced at 95.
    assert admitted(pool, (0, 95), (119, 1), (120, 1), traffic=lossy) == [True, False, True]


def test_the_stated_share_of_releases_is_lost():
    flows = flows_of(*((second, 0) for second in range(5000)))
    pool = pool_of(1000, lease_seconds=10**6)
    result = simulate(pool, flows, traffic=[Traffic(lost_releases=0.25)])
    assert result.admitted == approx(4000, rel=0.1)  # and then the lost ones fill the pool


def test_rewards_per_second_are_paid_for_the_whole_stay_waiting_included():
    pool = pool_of(2, {"reward": 100, "reward_per_second": -1}, servers=1)
    result = simulate(pool, flows_of((0, 10), (1, 5), (2, 50)))
    assert result.reward == 200 - 10 - 14
    assert result.fates["left_us"].tolist() == [10_000_000, 15_000_000, -1]


def test_a_retry_is_no_new_arrival_and_holds_from_its_admission():
    result = simulate(
        pool_of(1), flows_of((0, 3), (0, 2), (0, 2)), traffic=[Traffic(retry_after=(1, 2))]
    )
    assert result.fates.tolist() == [(0, 3_000_000), (3_000_000, 5_000_000), (-1, -1)]
    assert result.classes["a"][:3] == (3, 2, 4)


@pytest.mark.parametrize(("new_port", "logged"), [(False, 2), (True, 5)])
def test_only_a_retry_from_a_new_port_looks_like_a_new_flow_to_the_learner(new_port, logged):
    seen = []

    def spy(pool, history, previous):
        seen.append(len(history))
        return Step(previous.policy, "Watching.", wait_arrivals=1)

    warm_up = [(0, 0)] * 8  # until the first step, each with an arrival and a departure
    traffic = [Traffic(retry_after=(1, 1, 1), retry_from_new_port=new_port)]
    simulate(pool_of(1), flows_of(*warm_up, (1, 100), (2, 1)), traffic=traffic, learner=spy)
    assert seen[-1] == 16 + logged


def test_a_run_frees_its_pools_memory_as_it_ends():
    logs = []

    def spy(pool, history, previous):
        logs.append(weakref.ref(history._log))
        return previous

    simulate(pool_of(1), flows_of(*[(0, 0)] * 9), learner=spy)
    assert logs[0]() is None


def reference(pool, flows, traffic):
    """When each flow entered and left, one event at a time."""
    leave, retry, arrive = range(3)
    events = [(start, arrive, index, 0) for index, start in enumerate(flows.start_us.tolist())]
    fates, occupancy, free_at = [(-1, -1)] * len(flows), 0, [0] * (pool.servers or pool.capacity)
    while events:
        now, kind, index, retries = heapq.heappop(events)
        position = flows.position[index]
        if kind == leave:
            occupancy -= 1
        elif occupancy < pool.starting_limits[position]:
            left = max(now, heapq.heappop(free_at)) + int(flows.hold_us[index])
            heapq.heappush(free_at, left)
            heapq.heappush(events, (left, leave, index, 0))
            fates[index], occupancy = (now, left), occupancy + 1
        elif waits := traffic[position].retry_after[retries:]:
            heapq.heappush(events, (now + waits[0] * 10**6, retry, index, retries + 1))
    return fates


@pytest.mark.parametrize("seed", range(12))
def test_queues_retries_and_ties_play_out_as_in_a_plain_event_loop(seed):
    random = np.random.default_rng(seed)
    capacity = int(random.integers(1, 70))
    servers = int(random.integers(1, capacity + 2)) if seed % 2 else None
    pool = pool_of(capacity, {}, {"limit": capacity // 2}, servers=servers)
    traffic = [Traffic(retry_after=tuple(random.integers(1, 4, seed % 4).tolist())), Traffic()]
    starts, holds = np.sort(random.integers(0, 100, 1000)), random.integers(0, 12, 1000)
    flows = Flows(starts * 10**6, holds * 10**6, random.integers(0, 2, 1000, np.uint8))
    assert simulate(pool, flows, traffic=traffic).fates.tolist() == reference(pool, flows, traffic)


@pytest.mark.parametrize("name", ["retries", "ucrl-ac", "lost-releases"])
def test_chunking_changes_nothing(name):
    example = scenario.load(name)
    flows = example.flows(2000, 1)
    whole = simulate(example.pool, flows, traffic=example.traffic)
    in_pieces = simulate(example.pool, flows.chunks(7), traffic=example.traffic)
    assert len(whole.history) > 1
    assert (in_pieces.classes, in_pieces.history) == (whole.classes, whole.history)


def poisson(pool, rate, hold):
    return Scenario(pool, (Traffic(arrival_rate=rate, mean_hold=hold),))


@pytest.mark.parametrize(
    ("case", "limits"),
    [
        (scenario.load("slides"), (10, 10, 7, 4)),
        (scenario.load("ucrl-ac"), (20, 10)),
        (scenario.load("mm1-overloaded"), (2,)),
        (poisson(pool_of(190, {"reward": 1}), 200, 1), (190,)),
        (poisson(pool_of(6, {"reward_per_second": 1}, servers=4), 50, 0.1), (6,)),
    ],
)
def test_blocking_and_reward_match_the_exact_model_within_a_confidence_interval(case, limits):
    runs = [simulate(with_limits(case.pool, limits), case.chunks(150_000, s)) for s in range(20)]
    measured = np.array(
        [
            [*(each.blocking for each in run.classes.values()), run.reward / run.end_us * 1e6]
            for run in runs
        ]
    )
    exact = [*case.model.blocking(limits), case.model.reward_rate(limits)]
    margin = 3.88 * measured.std(axis=0, ddof=1) / np.sqrt(len(runs))  # Student's t at 99.9%
    assert (abs(measured.mean(axis=0) - exact) < margin).all()
    assert (margin < np.maximum(0.005, 0.01 * np.abs(exact))).all()


@pytest.mark.parametrize("hold", ["lognormal", "pareto", "fixed"])
def test_blocking_with_no_control_is_erlangs_whatever_the_shape_of_the_holds(hold):
    shape = {"lognormal": {"sigma": 1}, "pareto": {"alpha": 2.5}}.get(hold, {})
    case = Scenario(pool_of(10), (Traffic(arrival_rate=1, mean_hold=20, hold=hold, **shape),))
    result = simulate(unbounded(case.pool), case.chunks(300_000, 0))
    assert result.classes["a"].blocking == approx(0.53796, abs=0.005)


def test_regret_weighs_each_policys_shortfall_by_its_time_in_force():
    history = [
        Adoption(0, 0, Policy((10, 10, 10, 10))),
        Adoption(100_000_000, 99, Policy((10, 10, 7, 4))),
        Adoption(900_000_000, 905, Policy((0, 0, 0, 0))),
    ]
    final, best, regret = worth(scenario.load("slides").model, history, 910_000_000)
    assert (final, best) == approx((0, 4.943404))
    assert regret == approx(100 * (4.943404 - 3.465276) + 10 * 4.943404)


def test_a_soft_stairway_is_valued_at_what_it_earns():
    case = scenario.load("slides")

    def blurred(pool, history, previous):
        return Step(Policy((9.7, 8.2, 6.5, 3.1), softness=1.5), "Blurred.", wait_arrivals=10**9)

    result = simulate(case.pool, case.chunks(500_000, 0), learner=blurred)
    valued = worth(case.model, result.history, result.end_us).final_reward_rate
    assert valued == approx(result.reward / result.end_us * 1e6, rel=0.005)
    assert valued < 0.97 * case.model.reward_rate((10, 8, 6, 3))
