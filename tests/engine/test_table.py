"""Strangers choose the 5-tuples. Speed is judged by the length of probes, not by a clock."""

import numpy as np
import pytest

from admctl.engine.growing import GrowingArray
from admctl.events import Op, Outcome
from tests.engine.crafted import admits, patterns, probes
from tests.engine.tools import check_consistent, many, new_pool

FLOWS = 30_000


@pytest.mark.parametrize("pattern", patterns(1))
def test_no_pattern_of_flows_lengthens_probes(pattern):
    pool = new_pool(capacity=FLOWS)
    pool.decide(admits(patterns(FLOWS)[pattern]))
    assert pool.engine.occupancy == FLOWS
    assert probes(pool.engine).mean() < 0.3


def test_flows_that_collide_in_one_pool_do_not_in_the_next():
    def homes(pool):
        buckets = pool.engine.state.flow_buckets[pool.engine.state.flow_buckets["value"] != 0]
        return pool.engine.state.flows["id"][buckets["value"] - 1], buckets["hash"]

    scout = new_pool(capacity=FLOWS)
    scout.decide(admits({"id": np.arange(1, FLOWS + 1)}))
    ids, hashes = homes(scout)
    colliding = admits({"id": ids[hashes % 8192 < 64][:200]})

    informed, victim = new_pool(capacity=200), new_pool(capacity=200)
    informed.engine.state.pool["hash_key"] = scout.engine.state.pool["hash_key"]
    for pool in (informed, victim):
        pool.decide(colliding)
    assert probes(informed.engine).mean() > 50
    assert probes(victim.engine).mean() < 1


def test_every_flow_is_found_at_every_stage_of_growth():
    pool, random, live = new_pool(capacity=1), np.random.default_rng(0), np.zeros(0, np.int64)
    splits = set()
    for start in range(1, 60_000, 1000):
        live = random.permutation(np.append(live, range(start, start + 1000)))
        assert Outcome.REJECTED_FULL not in pool.decide(many(Op.ADOPT, live))
        assert (pool.decide(many(Op.RELEASE, live[:200])) == Outcome.RELEASED).all()
        live = live[200:]
        assert (pool.decide(many(Op.RENEW, live)) == Outcome.RENEWED).all()
        assert probes(pool.engine).mean() < 0.4
        splits.add(int(pool.engine.state.pool["split"][0]))
    assert len(splits) > 8
    check_consistent(pool.engine)


def test_a_growing_array_keeps_its_contents_even_while_a_view_is_alive():
    array = GrowingArray(np.dtype(np.int32))
    array.view()[0] = 7
    array.grow(10_000)
    view = array.view()
    array.grow(20_000)
    assert array.view().tolist() == [7] + [0] * 19_999
    assert view[0] == 7
