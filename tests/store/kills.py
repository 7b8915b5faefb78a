"""kill -9 a real daemon under load, again and again, and check every acknowledged event.

python -m tests.store.kills --count 200
"""

import argparse
import queue
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import grpc
import numpy as np

from admctl.events import Op, Outcome
from admctl.v1 import admission_pb2 as pb
from tests.daemon import PATIENCE_SECONDS, Daemon
from tests.engine.tools import many

CONFIG = """
[[pool]]
name = "uplink"
capacity = 20000
learner = "fixed"

[[pool.class]]
name = "gold"
reward = 10

[[pool.class]]
name = "bulk"
reward = 1
"""
FLOWS_PER_GATEWAY = 30_000  # more than fit, so that some are rejected


def decide(daemon, events):
    (reply,) = daemon.stub.Decide(iter([pb.DecideRequest(packed=events.tobytes())]))
    return np.frombuffer(reply.outcomes, np.uint8)


class Gateway:
    """Admits and releases its own flows on one stream, and remembers what it was told."""

    def __init__(self, number, most_per_batch, seed):
        self.ids = np.arange(1, FLOWS_PER_GATEWAY + 1) + number * FLOWS_PER_GATEWAY
        self.live = np.zeros(FLOWS_PER_GATEWAY, bool)
        self.unanswered = np.zeros(0, int)
        self.acknowledged = 0
        self.answered = threading.Event()  # since the last check
        self._most_per_batch = most_per_batch
        self._random = np.random.default_rng([seed, number])

    def load_until_it_dies(self, daemon):
        requests = queue.SimpleQueue()
        replies = daemon.stub.Decide(iter(requests.get, None), timeout=PATIENCE_SECONDS)
        with suppress(grpc.RpcError):
            while True:
                size = self._random.integers(self._most_per_batch) + 1
                self.unanswered = flows = self._random.choice(len(self.ids), size, replace=False)
                ops = np.where(self.live[flows], Op.RELEASE, Op.ADMIT)
                events = many(ops, self.ids[flows], flows % 2 + 1)
                requests.put(pb.DecideRequest(packed=events.tobytes()))
                outcomes = np.frombuffer(next(replies).outcomes, np.uint8)
                self.answered.set()
                assert ((outcomes == Outcome.RELEASED) == self.live[flows]).all()
                assert Outcome.RENEWED not in outcomes
                self.live[flows] = outcomes == Outcome.ADMITTED
                self.acknowledged += size
        requests.put(None)

    def check(self, daemon):
        self.answered.clear()
        found = decide(daemon, many(Op.RENEW, self.ids)) == Outcome.RENEWED
        self.live[self.unanswered] = found[self.unanswered]
        assert not (self.live & ~found).any(), "an acknowledged admit was lost"
        assert not (found & ~self.live).any(), "an acknowledged release was lost"


def kill_repeatedly(folder, count, seed, most_seconds=0.2):
    random, seen = np.random.default_rng(seed), Counter()
    gateways = [Gateway(number, most, seed) for number, most in enumerate([1, 300, 20_000])]
    with Daemon(folder, CONFIG) as daemon, ThreadPoolExecutor(3) as threads:
        for _ in range(count):
            loads = [threads.submit(each.load_until_it_dies, daemon) for each in gateways]
            for each in gateways:
                assert each.answered.wait(PATIENCE_SECONDS)
            time.sleep(random.uniform(0, most_seconds))
            daemon.kill()
            for load in loads:
                load.result()
            seen["kills"] += 1
            seen["kills during a snapshot"] += len(list(daemon.state_dir.glob("*.journal"))) > 1
            daemon.start()
            assert not daemon.logged("state_lost")
            for each in gateways:
                each.check(daemon)
            live = sum(int(each.live.sum()) for each in gateways)
            assert daemon.status().occupancy == live, "a flow was counted twice"
            seen["live flows checked"] += live
    seen["acknowledged events"] = sum(int(each.acknowledged) for each in gateways)
    return seen


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--count", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        seen = kill_repeatedly(folder, options.count, options.seed, most_seconds=0.5)
    print("Nothing acknowledged was lost or doubled.")
    for what, count in seen.items():
        print(f"{count:>14,} {what}")


if __name__ == "__main__":
    main()
