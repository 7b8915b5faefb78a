"""Short ways to write configurations and events, and to send them."""

import http.client
import json
import queue
from contextlib import closing

import grpc
import numpy as np
import pytest

from admctl.engine.records import EVENT_DTYPE
from admctl.events import MICROSECONDS, Op, Outcome
from admctl.v1 import admission_pb2 as pb
from tests.daemon import PATIENCE_SECONDS

GOLD, BULK = 1, 2
CLASSES = ({"name": "gold", "reward": 10, "dscp": ["EF"]}, {"name": "bulk", "reward": 1})


def pool_toml(name="uplink", classes=CLASSES, **settings):
    def table(header, values):
        return header + "".join(f"\n{key} = {json.dumps(value)}" for key, value in values.items())

    settings = {"name": name, "capacity": 4, "learner": "fixed", **settings}
    tables = [table("[[pool]]", settings), *(table("[[pool.class]]", each) for each in classes)]
    return "\n".join(tables) + "\n"


def events(op, ids, class_number=0, seconds=0, dscp=0):
    """Records for flows told apart by their ids. Any argument may be an array."""
    records = np.zeros(len(ids), EVENT_DTYPE)
    records["op"], records["id"], records["class"], records["dscp"] = op, ids, class_number, dscp
    records["time_us"] = np.round(np.multiply(seconds, MICROSECONDS))
    return records


def poisson(rates, mean_hold, arrivals, seed):
    """Each flow's admit and release, in order of time. A rejected flow's release is harmless."""
    random, total = np.random.default_rng(seed), sum(rates)
    starts = np.cumsum(random.exponential(1 / total, arrivals))
    classes = 1 + random.choice(len(rates), arrivals, p=np.divide(rates, total))
    ids = 1 + np.arange(arrivals)
    ends = starts + random.exponential(mean_hold, arrivals)
    both = np.concatenate(
        [events(Op.ADMIT, ids, classes, starts), events(Op.RELEASE, ids, 0, ends)]
    )
    return both[np.argsort(both["time_us"], kind="stable")]


def decide(daemon, records, batch_size=65_536, **fields):
    """The outcomes of these records, sent packed."""
    requests = (
        pb.DecideRequest(packed=records[start : start + batch_size].tobytes(), **fields)
        for start in range(0, len(records), batch_size)
    )
    outcomes = b"".join(reply.outcomes for reply in daemon.stub.Decide(requests))
    return list(map(Outcome, outcomes))


def refusal(call, *args, code=grpc.StatusCode.INVALID_ARGUMENT, **fields):
    """What the daemon said in refusing the call."""
    with pytest.raises(grpc.RpcError) as refused:
        call(*args, **fields)
    assert refused.value.code() == code, refused.value.details()
    return refused.value.details()


def post(address, path, body, **headers):
    """The status and the JSON of the answer to a JSON call."""
    headers = {"Content-Type": "application/json"} | headers
    with closing(http.client.HTTPConnection(address, timeout=PATIENCE_SECONDS)) as connection:
        connection.request("POST", path, body if type(body) is bytes else json.dumps(body), headers)
        response = connection.getresponse()
        return response.status, json.load(response)


class Requests:
    """The request side of a stream that stays open until it is closed."""

    def __init__(self, *first):
        self._queue = queue.SimpleQueue()
        self.send = self._queue.put
        for request in first:
            self.send(request)

    def __iter__(self):
        return self

    def __next__(self):
        if (request := self._queue.get()) is None:
            raise StopIteration
        return request

    def close(self):
        self.send(None)


def resident_mib(daemon):
    return daemon.metric("process_resident_memory_bytes") / 2**20
