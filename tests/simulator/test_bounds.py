"""Sizes, sources and targets, from a scenario's keys to what a run reports."""

import numpy as np
import pytest
from msgspec.structs import replace

from admctl.config import ClassConfig, PoolConfig
from admctl.core.errors import BadRequest
from admsim import scenario
from admsim.run import simulate, with_limits
from admsim.scenario import Scenario
from admsim.traffic.flows import Flows
from admsim.traffic.table import GREEDY_SOURCE, Traffic

POOL = PoolConfig("link", 100, (ClassConfig("large", 20, size=8), ClassConfig("small", 1)))


def test_erlangs_stand_for_an_arrival_rate():
    assert Traffic(erlangs=12, mean_hold=180) == Traffic(arrival_rate=12 / 180, mean_hold=180)
    with pytest.raises(BadRequest, match="not both"):
        Traffic(1, 1, erlangs=1)
    with pytest.raises(BadRequest, match="erlangs needs mean_hold"):
        Traffic(erlangs=1)


def test_sizes_and_sources_come_in_their_shares_and_move_no_flow():
    plain = Traffic(1, 1)
    labelled = replace(plain, sizes=((2, 3), (9, 1)), sources=4, greedy_share=0.6)
    case = Scenario(POOL, (labelled, plain))
    flows, few = case.flows(80_000, 0), case.flows(100, 0)
    assert (flows.start_us == Scenario(POOL, (plain, plain)).flows(80_000, 0).start_us).all()
    assert (few.source == flows.source[:100]).all() and (few.size == flows.size[:100]).all()
    first, second = flows[flows.position == 0], flows[flows.position == 1]
    assert set(first.size) == {2, 9} and np.mean(first.size == 9) == pytest.approx(0.25, abs=0.01)
    shares = np.bincount(first.source.astype(int)) / len(first)
    assert shares == pytest.approx([0, 0.6, 0.1, 0.1, 0.1, 0.1], abs=0.01)
    assert not second.source.any() and set(second.slots(POOL.sizes)) == {1}


def test_a_reward_per_second_is_paid_for_each_slot():
    pool = PoolConfig("link", 10, (ClassConfig("any", 1, 2, size=3),), learner="fixed")
    seconds = np.array([[0, 0, 0], [5, 7, 1]]) * 10**6
    result = simulate(pool, Flows(*seconds, np.zeros(3, np.uint8), np.array([0, 6, 2], np.uint32)))
    assert result.admitted_flows.tolist() == [True, True, False]
    assert result.reward == 2 + 2 * (3 * 5 + 6 * 7)


def test_a_run_with_sizes_blocks_as_the_whole_chain_says():
    traffic = (Traffic(erlangs=8, mean_hold=1), Traffic(erlangs=50, mean_hold=1))
    flows = Scenario(POOL, traffic).flows(400_000, 0)
    result = simulate(with_limits(POOL, [100, 92]), flows)
    blocking = [each.blocking for each in result.classes.values()]
    assert blocking == pytest.approx([0.220668, 0.306693], abs=0.01)


def test_the_model_of_a_mix_of_sizes_agrees_with_a_run():
    mixed = Traffic(erlangs=3, mean_hold=1, sizes=((10, 3), (40, 1)))
    case = Scenario(POOL, (mixed, Traffic(erlangs=2, mean_hold=1, sizes=((20, 1),))))
    result = simulate(with_limits(POOL, [100, 100]), case.flows(300_000, 0))
    blocking = [each.blocking for each in result.classes.values()]
    assert blocking == pytest.approx(case.model.blocking([100, 100]), abs=0.01)


def test_fair_share_keeps_a_greedy_source_from_blocking_the_others():
    case = scenario.load("greedy-source")
    flows, shared = case.flows(600_000, 0), with_limits(case.pool, [200, 200])
    quiet = flows.source != GREEDY_SOURCE
    fair, unfair = (simulate(replace(shared, fair_share=on), flows) for on in (True, False))
    assert (
        1 - fair.admitted_flows[quiet].mean() < 0.01 < 0.85 < unfair.classes["web"].others_blocking
    )
    assert flows.hold_us[fair.admitted_flows].sum() / fair.end_us > 0.94 * 200
    assert "bounds on each source" in case.departures_from_model()


def test_run_shows_blocking_against_targets_and_leaves_out_a_classs_own_cap(
    admsim, admsim_json, tmp_path
):
    (file := tmp_path / "trunk.toml").write_text(
        'pool = [{name = "trunk", capacity = 10, learner = "fixed", class = ['
        '{name = "sales", max_blocking = 0.001}, '
        '{name = "faxes", max_blocking = 0.5, max_slots = 1}]}]\n'
        "traffic.sales = {erlangs = 6, mean_hold = 1}\n"
        "traffic.faxes = {erlangs = 9, mean_hold = 1}\n"
    )
    faxes = admsim_json("run", file, "--arrivals", 20_000)["classes"]["faxes"]
    assert faxes["counted_blocking"] < faxes["max_blocking"] < faxes["blocking"]
    assert sum(faxes["causes"].values()) == faxes["arrivals"] - faxes["admitted"]
    printed = admsim("run", file, "--arrivals", 20_000).out
    assert "Over target: sales (" in printed and "faxes's own bounds" in printed


def test_the_built_in_configuration_takes_a_trace(admsim_json, tmp_path):
    (trace := tmp_path / "trace.csv").write_text("start,duration,class\n0,1,telephony\n")
    assert admsim_json("run", "default", "--trace", trace)["classes"]["telephony"]["admitted"] == 1
