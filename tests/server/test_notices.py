"""WatchNotices, as a gateway in any language would use it."""

from contextlib import contextmanager

import numpy as np

from admctl.engine.records import EVENT_DTYPE
from admctl.events import Op
from admctl.server.pools.notices import MOST_KEPT
from admctl.v1 import admission_pb2 as pb
from tests.daemon import PATIENCE_SECONDS
from tests.server.tools import decide, events


@contextmanager
def watching(daemon, **request):
    call = daemon.stub.WatchNotices(pb.WatchNoticesRequest(**request), timeout=PATIENCE_SECONDS)
    try:
        yield call
    finally:
        call.cancel()


def told(response):
    return np.frombuffer(response.packed, EVENT_DTYPE)[["op", "id"]].tolist()


def test_an_owner_hears_only_what_others_did_to_its_flows_and_to_unknown_ones(either):
    either.fresh_pool(capacity=9)
    decide(either, events(Op.ADMIT, [1, 2, 3, 4]), owner="a")
    decide(either, events(Op.ADMIT, [5]), owner="c")
    with watching(either, owner="a") as notices:
        start = next(notices)
        assert told(start) == []
        decide(either, events(Op.RELEASE, [1, 98]), owner="a")
        ops = [Op.RELEASE, Op.RENEW, Op.RELEASE, Op.RELEASE]
        decide(either, events(ops, [2, 3, 5, 99]), owner="b")
        expected = [(Op.RELEASE, 2), (Op.RENEW, 3), (Op.RELEASE, 99)]
        assert next(filter(None, map(told, notices))) == expected
    with watching(either, owner="a", after=start.through) as again:
        latest = next(again)
        assert told(latest) == expected
    with watching(either, owner="a", after=latest.through) as caught_up:
        assert told(next(caught_up)) == []


def test_a_gateway_that_was_away_gets_the_latest_that_are_kept(wall):
    decide(wall.fresh_pool(), events(Op.RELEASE, range(1, MOST_KEPT + 11)))
    with watching(wall, owner="a", after=0) as notices:
        assert [id_ for _, id_ in told(next(notices))] == list(range(11, MOST_KEPT + 11))
