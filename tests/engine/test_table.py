"""Strangers choose the 5-tuples. Speed is judged by the length of probes, not by a clock."""

import numpy as np
import pytest

from tests.engine.crafted import admits, patterns, probes
from tests.engine.tools import new_pool

FLOWS = 30_000


@pytest.mark.parametrize("pattern", patterns(1))
def test_no_pattern_of_flows_lengthens_probes(pattern):
    pool = new_pool(capacity=FLOWS)
    pool.decide(admits(patterns(FLOWS)[pattern]))
    assert pool.engine.occupancy == FLOWS
    assert probes(pool.engine).mean() < 0.3


def test_flows_that_collide_in_one_pool_do_not_in_the_next():
    def homes(pool):
        buckets = pool.engine.state.buckets[pool.engine.state.buckets["value"] != 0]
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
