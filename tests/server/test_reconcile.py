import grpc
import pytest

from admctl.events import Op, Outcome
from admctl.v1 import admission_pb2 as pb
from admctl.v1.admission_pb2_grpc import AdmissionStub
from tests.daemon import wait_until
from tests.server.tools import Requests, decide, events, refusal


def statement(ids, owner="east"):
    return pb.ReconcileRequest(owner=owner, packed=events(0, ids).tobytes())


def live_ids(daemon):
    pages = daemon.stub.ListFlows(pb.ListFlowsRequest())
    return sorted(each.flow.id for page in pages for each in page.flows)


@pytest.fixture
def daemon(either):
    either.fresh_pool(capacity=10)
    decide(either, events(Op.ADMIT, [1, 2, 3]), owner="east")
    decide(either, events(Op.ADMIT, [11]), owner="west")
    decide(either, events(Op.ADMIT, [21]))
    return either


def begin(daemon, stub):
    """A reconciliation that has stated flows 1 and 4, and is still open."""
    requests = Requests(statement([1, 4]))
    call = stub.Reconcile.future(requests)
    wait_until(lambda: 4 in live_ids(daemon))
    return requests, call


def test_it_adopts_what_is_sent_and_drops_only_that_owners_others(daemon):
    messages = pb.ReconcileRequest(flows=[{"id": 5, "dscp": 46}])
    reply = daemon.stub.Reconcile(iter([statement([1, 4]), messages]))
    assert (reply.adopted, reply.renewed, reply.dropped) == (2, 1, 2)
    assert live_ids(daemon) == [1, 4, 5, 11, 21]
    assert daemon.status().classes[0].live == 1
    assert daemon.status().arrivals == 5


def test_flows_heard_of_since_it_began_stay(daemon):
    requests, call = begin(daemon, daemon.stub)
    decide(daemon, events([Op.ADMIT, Op.RENEW], [6, 2]), owner="east")
    decide(daemon, events(Op.ADMIT, [12]), owner="west")
    requests.close()
    assert call.result().dropped == 1
    assert live_ids(daemon) == [1, 2, 4, 6, 11, 12, 21]


@pytest.mark.parametrize("how", ["cancelled", "disconnected", "malformed"])
def test_a_broken_stream_drops_nothing(daemon, how):
    with daemon.new_channel() as channel:
        requests, call = begin(daemon, AdmissionStub(channel))
        if how == "cancelled":
            call.cancel()
        elif how == "malformed":
            requests.send(pb.ReconcileRequest(packed=b"short"))
            assert call.exception().code() == grpc.StatusCode.INVALID_ARGUMENT
    requests.close()
    wait_until(lambda: daemon.metric("admctl_open_streams") == 0)
    assert live_ids(daemon) == [1, 2, 3, 4, 11, 21]


def test_it_is_for_one_named_owner(daemon):
    for requests in ([], [statement([], "")], [statement([]), statement([], "west")]):
        assert "owner" in refusal(daemon.stub.Reconcile, iter(requests))
    assert live_ids(daemon) == [1, 2, 3, 11, 21]


def test_it_adopts_what_shadow_mode_let_through_once_that_is_off(either):
    either.fresh_pool(capacity=1, shadow=True)
    assert decide(either, events(Op.ADMIT, [1, 2]), owner="east")[1] == Outcome.SHADOW_REJECTED
    assert either.stub.Reconcile(iter([statement([1, 2])])).adopted == 0
    either.change_pool(capacity=1)
    assert either.stub.Reconcile(iter([statement([1, 2])])).adopted == 1
    assert either.status().occupancy == 2


def test_a_large_table_is_swept_whole(either):
    either.fresh_pool(capacity=30_000)
    decide(either, events(Op.ADMIT, range(1, 30_001)), owner="east")
    assert either.stub.Reconcile(iter([statement([30_000])])).dropped == 29_999
