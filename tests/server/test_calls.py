"""What is particular to each gRPC call."""

from collections import Counter

import grpc
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import (
    ProtoReflectionDescriptorDatabase,
)

from admctl.events import Cause, Op, Outcome, tenant_id
from admctl.server.maxima import MAX_BATCH_EVENTS, MAX_MESSAGE_BYTES
from admctl.v1 import admission_pb2 as pb
from tests.daemon import wait_until
from tests.server.tools import BULK, CLASSES, GOLD, Requests, decide, events, pool_toml, refusal

EXHAUSTED = grpc.StatusCode.RESOURCE_EXHAUSTED
SOUND = pb.Event(op=Op.ADMIT, id=1)


def send(daemon, **fields):
    return next(daemon.stub.Decide(iter([pb.DecideRequest(**fields)])))


def test_admit_explains_its_decision(either):
    either.fresh_pool(lease_seconds=90, classes=[CLASSES[0], CLASSES[1] | {"limit": 1}])
    first, second = (
        either.stub.Admit(pb.AdmitRequest(flow={"id": id_}, dscp=dscp))
        for id_, dscp in ((1, 46), (2, 0))
    )
    both = {"occupancy": 1, "lease_seconds": 90}
    assert first == pb.AdmitResponse(
        admitted=True, outcome=Outcome.ADMITTED, traffic_class="gold", limit=4, **both
    )
    assert second.retry_after_seconds in (1, 2)
    assert second == pb.AdmitResponse(
        retry_after_seconds=second.retry_after_seconds,
        outcome=Outcome.REJECTED_RESERVED,
        traffic_class="bulk",
        limit=1,
        cause="CAUSE_LIMIT",
        **both,
    )


def test_pools_are_apart_and_no_name_means_the_first(either):
    either.rewrite(pool_toml("east") + pool_toml("west"))
    outcomes = [decide(either, events(Op.ADMIT, [1]), pool=name) for name in ("", "west", "east")]
    assert outcomes == [[Outcome.ADMITTED], [Outcome.ADMITTED], [Outcome.RENEWED]]
    assert refusal(either.status, "wets") == "There is no pool 'wets'; the nearest is 'west'."


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"flow": {"src_ip": "10.0.0"}}, "'10.0.0' is not an IPv4 or IPv6 address"),
        ({"flow": {"dst_port": 65_536}}, "dst_port 65536 is outside 0 to 65535"),
        ({"flow": {"id": 1}, "dscp": 256}, "dscp 256 is outside 0 to 63"),
        ({"flow": {"id": 1}, "traffic_class": "glod"}, "the nearest is 'gold'"),
        ({}, "The request has an empty flow"),
    ],
)
def test_a_bad_admit_is_told_its_fault(either, fields, cause):
    either.fresh_pool()
    assert cause in refusal(either.stub.Admit, pb.AdmitRequest(**fields))
    assert either.status().arrivals == 0


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"packed": events(Op.ADMIT, [1, 2]).tobytes()[:-1]}, "111 bytes long"),
        ({"packed": events([1, 9], [1, 2]).tobytes()}, "Event 2 of 2 has op 9"),
        ({"packed": events(1, [1, 2], [1, 2]).tobytes(), "class_names": ["bulk"]}, "only 1"),
        ({"packed": events(1, [1], 1).tobytes(), "class_names": ["gone"]}, "no class 'gone'"),
        ({"events": [*[SOUND] * 600, {"op": 1, "dst_ip": "x"}]}, "Event 601 of 601: 'x' is not"),
        ({"events": [SOUND, {"op": -1, "id": 1}]}, "Event 2 of 2: The op -1"),
        ({"events": [SOUND], "packed": bytes(56)}, "not both"),
        ({"events": [SOUND], "sizes": bytes(4)}, "not both"),
        ({"packed": events(1, [1, 2]).tobytes(), "sizes": bytes(4)}, "2 events need 8"),
        ({"packed": events(1, [1, 2]).tobytes(), "tenants": bytes(17)}, "2 events need 16"),
    ],
)
def test_a_malformed_batch_is_refused_whole(either, fields, cause):
    either.fresh_pool()
    assert cause in refusal(send, either, **fields)
    assert either.status().arrivals == 0


def test_a_batch_over_the_size_limit_is_refused_and_one_at_it_is_not(either):
    either.fresh_pool()
    records = events(Op.ADMIT, range(1, MAX_BATCH_EVENTS + 2))
    assert "limit of 65536" in refusal(send, either, packed=records.tobytes(), code=EXHAUSTED)
    assert "limit of 65536" in refusal(send, either, events=[SOUND] * len(records), code=EXHAUSTED)
    too_long = bytes(MAX_MESSAGE_BYTES)
    assert str(MAX_MESSAGE_BYTES) in refusal(send, either, packed=too_long, code=EXHAUSTED)
    assert either.status().arrivals == 0
    assert len(send(either, packed=records[1:].tobytes()).outcomes) == MAX_BATCH_EVENTS


def test_the_causes_are_the_engines_and_a_batch_has_one_for_each_event(wall):
    assert pb.Cause.items()[1:] == [(f"CAUSE_{each.name}", each) for each in Cause if each]
    wall.fresh_pool(classes=[CLASSES[0], CLASSES[1] | {"max_slots": 1}])
    flows = [{"op": Op.ADMIT, "id": id_} for id_ in (1, 2)]
    reply = send(wall, events=[*flows, {"op": Op.ADMIT, "id": 3, "dscp": 46, "size": 4}])
    assert list(reply.causes) == [Cause.NONE, Cause.MAX_SLOTS, Cause.FULL]


def test_reconciled_flows_keep_their_sizes_and_are_found_by_tenant_or_key(wall):
    def listed(**wanted):
        pages = wall.stub.ListFlows(pb.ListFlowsRequest(filter=wanted))
        return [(each.size, each.tenant_id) for page in pages for each in page.flows]

    flows = [{"key": f"call-{n}", "size": n, "tenant": "ab"[n % 2]} for n in range(1, 601)]
    wall.fresh_pool(capacity=10**6).stub.Reconcile(
        iter([pb.ReconcileRequest(owner="east", flows=flows)])
    )
    assert wall.status().occupancy == sum(range(601))
    assert listed(flow={"key": "call-599"}) == [(599, tenant_id("b"))]
    assert wall.stub.FreeFlows(pb.FreeFlowsRequest(filter={"tenant": "a"})).freed == 300
    assert wall.status().occupancy == sum(range(1, 601, 2))


def test_an_unknown_class_from_a_caller_that_fails_open_goes_by_the_rules(wall):
    request = pb.AdmitRequest(flow={"id": 1}, dscp=46, traffic_class="blk", fails_open=True)
    assert wall.fresh_pool().stub.Admit(request).traffic_class == "gold"
    assert any("no class 'blk'" in each for each in wall.status().problems)


def test_an_empty_batch_tells_the_lease_and_the_instance(either):
    either.fresh_pool(lease_seconds=7.5)
    assert send(either) == pb.DecideResponse(lease_seconds=7.5, instance=either.status().instance)


def test_class_names_keep_a_clients_numbers_right_when_a_reload_reorders_them(either):
    either.fresh_pool(classes=CLASSES[::-1])
    records = events(Op.ADMIT, [1, 2, 3], [GOLD, GOLD, BULK])
    decide(either, records, class_names=["gold", "bulk", "unused"])
    assert {each.name: each.live for each in either.status().classes} == {"gold": 2, "bulk": 1}


def test_of_many_callers_racing_for_the_last_slot_one_wins(either):
    either.fresh_pool()
    decide(either, events(Op.ADMIT, [1, 2, 3]))
    calls = [either.stub.Admit.future(pb.AdmitRequest(flow={"id": id_})) for id_ in range(10, 210)]
    outcomes = Counter(call.result().outcome for call in calls)
    assert outcomes == {Outcome.ADMITTED: 1, Outcome.REJECTED_FULL: 199}


def test_slots_of_lost_releases_and_cancelled_calls_return_with_no_traffic(either):
    either.fresh_pool(capacity=5000, lease_seconds=0.05)
    requests = Requests(pb.DecideRequest(packed=events(Op.ADMIT, range(1, 5001)).tobytes()))
    call = either.stub.Decide(requests)
    assert set(next(call).outcomes) == {Outcome.ADMITTED}
    call.cancel()
    requests.close()
    wait_until(lambda: either.status().occupancy == 0)
    assert either.metric("admctl_leases_expired_total") == 5000


def test_on_the_events_clock_a_mass_expiry_is_complete_before_the_next_decision(events_clock):
    events_clock.fresh_pool(capacity=100_000, lease_seconds=10)
    decide(events_clock, events(Op.ADMIT, range(1, 100_001)))
    assert decide(events_clock, events(Op.RENEW, [100_000], seconds=10)) == [Outcome.UNKNOWN_FLOW]
    assert events_clock.status().expired == 100_000


def test_watch_policy_gives_the_limits_now_and_at_each_change(either):
    either.fresh_pool()
    watch = either.stub.WatchPolicy(pb.WatchPolicyRequest(pool=either.pool_name))
    assert next(watch).limits == {"gold": 4, "bulk": 4}
    either.stub.SetPolicy(pb.SetPolicyRequest(limits={"bulk": 1}, reason="drill"))
    change = next(watch)
    assert change.limits == {"gold": 4, "bulk": 1}
    assert "drill" in change.reason
    either.change_pool(capacity=6)
    assert next(watch).capacity == 6
    either.fresh_pool()
    assert "There is no pool" in refusal(next, watch)


@pytest.mark.parametrize(
    "known", [{"filter": {"flow": {}}}, {"filter": {"owner": "east"}}, {"all": True}], ids=str
)
@pytest.mark.parametrize("depth", range(3))
def test_flows_are_not_freed_or_listed_by_a_field_that_the_daemon_does_not_know(wall, known, depth):
    decide(wall.fresh_pool(), events(Op.ADMIT, [1, 2]), owner="east")
    request = pb.FreeFlowsRequest(**known)
    (request, request.filter, request.filter.flow)[depth].MergeFromString(b"\xf8\x07\x01")
    assert "does not know" in refusal(wall.stub.FreeFlows, request)
    if depth:
        listing = wall.stub.ListFlows(pb.ListFlowsRequest(filter=request.filter))
        assert "does not know" in refusal(next, listing)
    assert wall.status().occupancy == 2


def test_health_and_reflection_answer(either):
    health = health_pb2_grpc.HealthStub(either.channel)
    for service in ("", "admctl.v1.Admission"):
        reply = health.Check(health_pb2.HealthCheckRequest(service=service))
        assert reply.status == reply.SERVING
    database = ProtoReflectionDescriptorDatabase(either.channel)
    assert "admctl.v1.Admission" in database.get_services()
    assert database.FindFileContainingSymbol("admctl.v1.Admission").name == pb.DESCRIPTOR.name


def test_a_reader_that_expects_another_layout_of_the_log_is_refused(wall):
    with pytest.raises(grpc.RpcError, match="use the daemon's own version"):
        list(wall.fresh_pool().stub.ExportLog(pb.ExportLogRequest(layout=0)))


def test_the_status_has_the_revision_that_clients_of_version_0_2_look_for(wall):
    assert wall.fresh_pool().status().api_revision == 1
