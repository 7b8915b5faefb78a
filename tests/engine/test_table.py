"""Strangers choose the 5-tuples. Speed is judged by the length of probes, not by a clock."""

import numpy as np
import pytest

from admctl.engine.records import EVENT_WORDS
from admctl.events import Op
from tests.engine.tools import new_pool

FLOWS = 30_000


def crafted(count):
    """Sets of flows that defeat common hashes: by name, the fields that vary."""
    n = np.arange(1, count + 1, dtype=np.uint64)
    one, half = np.uint64(1), np.uint64(32)
    ipv4 = n.astype(">u4").view("<u4").astype(np.uint64) << half | np.uint64(0xFFFF_0000)
    return {
        "random": {"id": np.random.default_rng(0).integers(1, 2**63, count)},
        "address scan": {"dst_tail": ipv4},
        "port scan": {"src_port": n % 65536, "dst_port": n // 65536},
        "equal under xor": {"src_tail": n, "dst_tail": n},
        "equal under addition": {"src_tail": n, "dst_tail": ~n},
        "equal halves": {"id": n << half | n},
        "only high bits": {"src_head": n << np.uint64(64 - count.bit_length())},
        "a bit or two in each word": {
            name: (n >> np.uint64(5 * place) & np.uint64(31)) << np.uint64(27)
            | one << np.uint64(63)
            for place, name in enumerate(["src_head", "src_tail", "dst_head", "dst_tail", "id"])
        },
    }


def admits(fields):
    events = np.zeros(len(next(iter(fields.values()))), EVENT_WORDS)
    events["op"] = Op.ADMIT
    for name, values in fields.items():
        events[name] = values
    return events


def probes(engine):
    """How many buckets past its own each flow sits."""
    buckets = engine.state.buckets
    used = np.flatnonzero(buckets)
    return (used - (buckets[used] >> 32)) % len(buckets)


@pytest.mark.parametrize("pattern", crafted(1))
def test_no_pattern_of_flows_lengthens_probes(pattern):
    pool = new_pool(capacity=FLOWS)
    pool.decide(admits(crafted(FLOWS)[pattern]))
    assert pool.engine.occupancy == FLOWS
    assert probes(pool.engine).mean() < 0.3


def test_flows_that_collide_in_one_pool_do_not_in_the_next():
    def homes(pool):
        buckets = pool.engine.state.buckets[pool.engine.state.buckets != 0]
        return pool.engine.state.flows["id"][(buckets & 0xFFFF_FFFF) - 1], buckets >> 32

    scout = new_pool(capacity=FLOWS)
    scout.decide(admits({"id": np.arange(1, FLOWS + 1)}))
    ids, hashes = homes(scout)
    colliding = admits({"id": ids[hashes % 1024 < 8][:200]})

    informed, victim = new_pool(capacity=200), new_pool(capacity=200)
    informed.engine.state.pool["hash_key"] = scout.engine.state.pool["hash_key"]
    for pool in (informed, victim):
        pool.decide(colliding)
    assert probes(informed.engine).mean() > 50
    assert probes(victim.engine).mean() < 1
