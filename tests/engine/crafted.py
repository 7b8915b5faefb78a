"""Flows chosen to collide, and a measure of how far they succeed."""

import numpy as np

from admctl.core.request import EVENT_WORDS
from admctl.events import Op


def patterns(count):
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
    buckets = engine.state.flow_buckets
    used = np.flatnonzero(buckets["value"])
    pool, hashes = engine.state.pool[0], buckets["hash"][used].astype(np.int64)
    mask = pool["mask"]
    return used - (hashes & np.where(hashes & mask < pool["split"], 2 * mask + 1, mask))
