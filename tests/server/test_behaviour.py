"""One suite, over every way in. Time is the events' own."""

import re
import tomllib
from contextlib import closing

import pytest
from google.protobuf import json_format

from admctl.client import Client, Flow
from admctl.config import Config, toml
from admctl.core.errors import BadRequest
from admctl.events import EVENT, MICROSECONDS, Op, Outcome, flow_id, pack_address, tenant_id
from admctl.pool.pool import Pool
from admctl.v1 import admission_pb2 as pb
from tests.daemon import PATIENCE_SECONDS
from tests.server.tools import BULK, CLASSES, GOLD, pool_toml, post, refusal

ADMIT, RELEASE, RENEW, ADOPT = Op
GOLD_CLASS, BULK_CLASS = CLASSES


class Way:
    def __init__(self, daemon):
        self.daemon = daemon

    def open(self, **settings):
        self.daemon.fresh_pool(**settings)

    def close(self):
        pass

    def reload(self, **settings):
        self.daemon.change_pool(**settings)

    def send(self, op, id=0, number=0, at=0, **fields):
        fields = {"op": op, "id": id, "class": number, "time_us": at * MICROSECONDS, **fields}
        return Outcome(self.deliver(pb.Event(**fields)))

    def fill(self, ids, number=0, at=0):
        return [self.send(ADMIT, id_, number, at) for id_ in ids]

    def refusal(self, *args, **fields):
        return refusal(self.send, *args, **fields)

    def live(self):
        return {each.name: each.live for each in self.daemon.status().classes}

    def occupancy(self):
        return self.daemon.status().occupancy


def packed(event):
    """Its record, its size and its tenant."""
    addresses = map(pack_address, (event.src_ip, event.dst_ip))
    names = ("src_port", "dst_port", "protocol", "dscp", "op", "class", "time_us")
    numbers = [*(getattr(event, name) for name in names), flow_id(event.id, event.key)]
    return {
        "packed": EVENT.pack(*addresses, *numbers),
        "sizes": event.size.to_bytes(4, "little"),
        "tenants": tenant_id(event.tenant).to_bytes(8, "little"),
    }


def as_unary(event):
    flow = {name: getattr(event, name) for name in pb.Flow.DESCRIPTOR.fields_by_name}
    fields, call = {"flow": flow, "time_us": event.time_us}, Op(event.op).name.title()
    if event.op in (ADMIT, ADOPT):
        name = ["", "gold", "bulk", "unheard-of"][getattr(event, "class")]
        fields |= {"traffic_class": name, "dscp": event.dscp}
        fields |= {"size": event.size, "tenant": event.tenant}
    return call, getattr(pb, f"{call}Request")(**fields)


class Unary(Way):
    def deliver(self, event):
        name, request = as_unary(event)
        return getattr(self.daemon.stub, name)(request).outcome


class Json(Way):
    def deliver(self, event):
        name, request = as_unary(event)
        body = json_format.MessageToDict(request, preserving_proto_field_name=True)
        status, reply = post(self.daemon.api, f"/v1/{name.lower()}", body)
        if status == 400:
            raise BadRequest(reply["error"])
        assert status == (429 if reply["outcome"].startswith("OUTCOME_REJECTED") else 200)
        return pb.Outcome.Value(reply["outcome"])

    def refusal(self, *args, **fields):
        return InProcess.refusal(self, *args, **fields)


class Messages(Way):
    def deliver(self, event):
        return next(self.daemon.stub.Decide(iter([pb.DecideRequest(events=[event])]))).outcomes[0]


class Packed(Way):
    def deliver(self, event):
        request = pb.DecideRequest(**packed(event))
        return next(self.daemon.stub.Decide(iter([request]))).outcomes[0]


class PythonClient(Way):
    def open(self, **settings):
        super().open(**settings)
        self.client = Client(self.daemon.address, fail_open=False, timeout_seconds=PATIENCE_SECONDS)

    def close(self):
        self.client.close()

    def deliver(self, event):
        if event.time_us:
            pytest.skip("the client sends no times")
        _, request = as_unary(event)
        flow = Flow(**{name: getattr(request.flow, name) for name in Flow._fields})
        call = getattr(self.client, Op(event.op).name.lower())
        if event.op in (RELEASE, RENEW):
            return call(flow)
        terms = ("dscp", "traffic_class", "size", "tenant")
        answer = call(flow, **{name: getattr(request, name) for name in terms})
        return answer.outcome if event.op == ADMIT else answer

    def refusal(self, *args, **fields):
        return InProcess.refusal(self, *args, **fields)


class InProcess(Way):
    def open(self, **settings):
        self.pool = Pool(self._config(settings))

    def reload(self, **settings):
        self.pool.reconfigure(self._config(settings))

    def _config(self, settings):
        return toml.convert(tomllib.loads(pool_toml(**settings)), Config, "test").pool()

    def deliver(self, event):
        return self.pool.decide(**packed(event))[0]

    def refusal(self, *args, **fields):
        with pytest.raises(BadRequest) as refused:
            self.send(*args, **fields)
        return str(refused.value)

    def live(self):
        return {name: counts.live for name, counts in self.pool.engine.counts().items()}

    def occupancy(self):
        return self.pool.engine.occupancy


@pytest.fixture(
    params=[
        pytest.param((way, daemon), id=f"{way.__name__}{daemon.removeprefix('events_clock')}")
        for way in (InProcess, Unary, Json, Messages, Packed, PythonClient)
        for daemon in ("events_clock", "events_clock_on_grpcio")[
            : 1 if way in (InProcess, Json) else 2
        ]
    ]
)
def way(request):
    way, daemon = request.param
    with closing(way(request.getfixturevalue(daemon))) as opened:
        yield opened


def test_each_class_is_admitted_up_to_its_limit(way):
    way.open(capacity=3, classes=[GOLD_CLASS, BULK_CLASS | {"limit": 2}])
    assert way.fill([1, 2, 3], BULK) == [*[Outcome.ADMITTED] * 2, Outcome.REJECTED_RESERVED]
    assert way.fill([4, 5], GOLD) == [Outcome.ADMITTED, Outcome.REJECTED_FULL]
    assert way.send(RELEASE, 1) == Outcome.RELEASED
    assert way.fill([6], BULK) + way.fill([7], GOLD) == [
        Outcome.REJECTED_RESERVED,
        Outcome.ADMITTED,
    ]


def test_a_named_class_overrides_the_rules_and_a_retry_keeps_its_class(way):
    way.open()
    way.send(ADMIT, 1, dscp=46)
    way.send(ADMIT, 2, BULK, dscp=46)
    way.send(ADMIT, 3)
    assert way.send(ADMIT, 3, GOLD) == Outcome.RENEWED
    assert way.live() == {"gold": 1, "bulk": 2}


def test_every_field_is_part_of_a_flows_identity(way):
    way.open(capacity=10)
    flow = {"src_ip": "192.0.2.1", "dst_ip": "2001:db8::1", "src_port": 1, "dst_port": 2}
    flow |= {"protocol": 6, "id": 2**64 - 1}
    others = {"src_ip": "192.0.2.2", "dst_ip": "2001:db8::2"}
    assert way.send(ADMIT, **flow) == Outcome.ADMITTED
    for field in flow:
        assert way.send(ADMIT, **flow | {field: others.get(field, 17)}) == Outcome.ADMITTED
    respelt = {"src_ip": "::ffff:192.0.2.1", "dst_ip": "2001:DB8:0::1"}
    assert way.send(RELEASE, **flow | respelt) == Outcome.RELEASED


def test_a_key_is_part_of_a_flows_identity_and_enough_alone(way):
    way.open(capacity=10)
    flows = [{"key": "a84b@pc33"}, {"key": "A84b@pc33"}, {"key": "a84b@pc33", "id": 1}, {"id": 1}]
    assert {way.send(ADMIT, **flow) for flow in flows} == {Outcome.ADMITTED}
    assert way.send(RENEW, key="a84b@pc33") == Outcome.RENEWED
    assert way.send(RELEASE, key="a84b@pc33") == Outcome.RELEASED
    assert way.occupancy() == 3


def test_a_flow_takes_its_own_size_or_else_its_classs(way):
    way.open(capacity=10**9, classes=[GOLD_CLASS, BULK_CLASS | {"size": 300}])
    assert [way.send(ADMIT, 1), way.send(ADMIT, 2, size=10**9 - 400)] == [Outcome.ADMITTED] * 2
    assert [way.send(ADMIT, 3), way.send(ADMIT, 3, size=2**32 - 1)] == [Outcome.REJECTED_FULL] * 2
    assert way.send(ADOPT, 4, size=150) == Outcome.ADOPTED
    assert way.occupancy() == 10**9 + 50
    way.send(RELEASE, 2)
    assert way.occupancy() == 450


def test_a_flows_source_is_its_tenant_or_else_its_address(way):
    way.open(capacity=10, classes=[GOLD_CLASS, BULK_CLASS | {"max_per_source": 1}])
    sources = [{"tenant": "a"}, {"tenant": "b"}, {}]
    for id_, outcome in [(10, Outcome.ADMITTED), (20, Outcome.REJECTED_RESERVED)]:
        for number, source in enumerate(sources):
            assert way.send(ADMIT, id_ + number, src_ip="192.0.2.1", **source) == outcome


def test_a_repeated_release_or_one_for_a_rejected_flow_changes_nothing(way):
    way.open(capacity=2)
    way.fill([1, 2, 3])
    outcomes = [way.send(RELEASE, id_) for id_ in (1, 1, 3)]
    assert outcomes == [Outcome.RELEASED, Outcome.UNKNOWN_FLOW, Outcome.UNKNOWN_FLOW]
    assert (way.occupancy(), way.live()) == (1, {"gold": 0, "bulk": 1})


def test_a_renewed_flow_outlives_five_leases_and_a_late_renewal_takes_no_slot(way):
    way.open(lease_seconds=10)
    way.fill([1, 2])
    assert {way.send(RENEW, 1, at=at) for at in range(9, 64, 9)} == {Outcome.RENEWED}
    assert way.occupancy() == 1
    way.send(RELEASE, 1, at=64)
    assert way.send(RENEW, 1, at=65) == Outcome.UNKNOWN_FLOW
    assert way.occupancy() == 0


def test_adopted_flows_count_even_above_capacity(way):
    way.open(capacity=1)
    outcomes = [way.send(ADOPT, id_) for id_ in (1, 2, 2)]
    assert outcomes == [Outcome.ADOPTED, Outcome.ADOPTED, Outcome.RENEWED]
    way.send(RELEASE, 1)
    assert way.fill([3], GOLD) == [Outcome.REJECTED_FULL]


def test_lowering_capacity_keeps_live_flows_and_new_ones_wait_for_room(way):
    way.open(capacity=4)
    way.fill([1, 2, 3, 4])
    way.reload(capacity=2)
    assert way.occupancy() == 4
    for id_ in (1, 2, 3):
        assert way.fill([9], GOLD) == [Outcome.REJECTED_FULL]
        assert way.send(RELEASE, id_) == Outcome.RELEASED
    assert way.fill([9], GOLD) == [Outcome.ADMITTED]


def test_flows_let_through_in_shadow_mode_are_adopted_once_it_is_off(way):
    way.open(capacity=1, shadow=True)
    assert way.fill([1, 2]) == [Outcome.ADMITTED, Outcome.SHADOW_REJECTED]
    assert way.occupancy() == 1
    way.reload(capacity=1)
    if isinstance(way, PythonClient):  # which takes the second step unasked
        assert way.send(RENEW, 2) == Outcome.ADOPTED
    else:
        assert [way.send(op, 2) for op in (RENEW, ADOPT)] == [Outcome.UNKNOWN_FLOW, Outcome.ADOPTED]
    assert way.occupancy() == 2


def test_bad_input_is_refused_with_its_cause_and_changes_nothing(way):
    way.open()
    assert "empty" in way.refusal(ADMIT)
    assert re.search("DSCP 64|'64' is not a DSCP", way.refusal(ADMIT, 1, dscp=64))
    assert "class" in way.refusal(ADMIT, 1, 3)
    assert way.occupancy() == 0
