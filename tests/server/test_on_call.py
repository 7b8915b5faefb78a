"""`admctl why` and `admctl flows --top`, against a real daemon."""

import json

import numpy as np
import pytest

from admctl.events import Op, pack_address, tenant_id
from admctl.v1 import admission_pb2 as pb
from tests.server.tools import BULK, decide, events, pool_toml

CAPPED = ({"name": "gold", "min_slots": 2}, {"name": "bulk", "max_per_source": 3})


def admit(daemon, seconds=0, tenant="", size=0, traffic_class="", owner="", **flow):
    request = pb.AdmitRequest(
        flow=flow,
        tenant=tenant,
        size=size,
        traffic_class=traffic_class,
        owner=owner,
        time_us=seconds * 10**6,
    )
    return daemon.stub.Admit(request).admitted


@pytest.fixture
def ask(events_clock, command):
    def ask(*args, as_json=True, **expected):
        printed = command(
            *args, "--target", events_clock.address, *["--json"] * as_json, **expected
        )
        return json.loads(printed) if as_json else printed

    return ask


def test_why_gives_the_numbers_that_decided_and_what_would_happen_now(events_clock, ask):
    events_clock.fresh_pool(capacity=10, classes=CAPPED)
    assert admit(events_clock, 1, size=3, src_ip="192.0.2.1", id=1)
    assert not admit(events_clock, 2, src_ip="192.0.2.1", dst_ip="198.51.100.1", dst_port=443, id=2)
    assert admit(events_clock, 7, src_ip="192.0.2.2", id=3)
    answer = ask("why", "192.0.2.1")
    (refusal,) = answer["refusals"]
    assert (refusal["age_seconds"], refusal["traffic_class"]) == (5, "bulk")
    assert (refusal["cause"], refusal["source_slots"], refusal["max_per_source"]) == (
        "max_per_source",
        3,
        3,
    )
    assert [each["cause"] for each in answer["now"]] == ["unspecified", "max_per_source"]
    assert (answer["flows"], answer["slots"]) == (1, 3)
    text = ask("why", "192.0.2.1:40000", as_json=False)
    assert "5 s ago" in text and "192.0.2.1 to 198.51.100.1:443" in text
    assert "Its source holds 3, and max_per_source is 3" in text

    events_clock.stub.Release(pb.ReleaseRequest(flow={"src_ip": "192.0.2.1", "id": 1}))
    assert {each["cause"] for each in ask("why", "192.0.2.1")["now"]} == {"unspecified"}
    assert "No refusal of it is on record" in ask("why", "192.0.2.9", as_json=False)
    assert (
        "192.0.2."
        not in events_clock.get("/metrics")
        + events_clock.get("/status.json")
        + events_clock.log_file.read_text()
    )


def test_why_finds_a_tenant_a_key_and_a_network(events_clock, ask):
    events_clock.fresh_pool(capacity=10, classes=CAPPED, source_prefixes=[24, 64], shadow=True)
    admit(events_clock, tenant="acme", size=4, key="call-1")
    admit(events_clock, size=9, key="call-2")
    admit(events_clock, size=11, src_ip="2001:db8::1", traffic_class="gold")
    causes = {
        source: [(each["cause"], each["tenant"]) for each in ask("why", source)["refusals"]]
        for source in ("acme", "call-1", "call-2", "2001:db8::77", "2001:db8:1::1", "0.0.0.1")
    }
    assert causes == {
        "acme": [("max_per_source", "acme")],
        "call-1": [("max_per_source", "acme")],
        "call-2": [("min_slots", "")],
        "2001:db8::77": [("full", "")],
        "2001:db8:1::1": [],
        "0.0.0.1": [],
    }
    assert "shadow mode lets it through" in ask("why", "acme", as_json=False)
    assert "Name a source" in ask("why", "", as_json=False, fails=True)


def test_why_looks_in_every_pool_unless_one_is_named(events_clock, ask):
    events_clock.rewrite(pool_toml("first") + pool_toml("second") + pool_toml("third"))
    events_clock.stub.Admit(pb.AdmitRequest(pool="second", flow={"id": 1}, tenant="acme", size=5))
    text = ask("why", "acme", as_json=False)
    assert text.startswith("Pool second: acme holds") and "refused: " in text
    assert text.endswith("has no refusal on record, in: first, third.\n")
    answer = ask("why", "acme")
    refusals = {each["pool"]: len(each["refusals"]) for each in [answer, *answer["other_pools"]]}
    assert refusals == {"first": 0, "second": 1, "third": 0}
    assert ask("why", "acme", "--pool", "third")["other_pools"] == []
    assert ask("why", "nobody", as_json=False).count("A new flow of it, now") == 3


def test_why_says_that_a_floods_drops_are_not_among_the_refusals(events_clock, ask):
    events_clock.fresh_pool().stub.ReportDrops(pb.ReportDropsRequest(dropped={"bulk": 70_000}))
    text = ask("why", "192.0.2.1", as_json=False)
    assert "70,000 of bulk. Their sources are not known" in text
    assert ask("why", "192.0.2.1")["dropped_by_gateways"] == {"bulk": 70_000}


def test_a_flooding_source_pushes_out_only_its_own_refusals(events_clock, ask):
    events_clock.fresh_pool(capacity=1)
    for host in range(1, 31):
        admit(events_clock, src_ip=f"192.0.2.{host}")
    flood = events(Op.ADMIT, range(1, 100_001))
    flood["src_ip"] = list(pack_address("203.0.113.9"))
    decide(events_clock, flood)
    explained = (
        events_clock.stub.Explain(pb.ExplainRequest(source=f"192.0.2.{host}"))
        for host in range(2, 31)
    )
    assert [len(each.refusals) for each in explained] == [1] * 29
    ids = [each["flow"]["id"] for each in ask("why", "203.0.113.9")["refusals"]]
    assert ids == list(range(100_000, 99_984, -1))


def test_top_adds_up_flows_by_source_class_and_owner(events_clock, ask):
    events_clock.fresh_pool(capacity=100, source_prefixes=[24, 128])
    assert ask("flows", "--top", "source", as_json=False) == "0 of 100 slots in 0 flows.\n"
    admit(events_clock, 1, size=4, src_ip="192.0.2.1", owner="east")
    admit(events_clock, 2, size=6, src_ip="192.0.2.2", owner="west", traffic_class="gold")
    admit(events_clock, 3, size=5, src_ip="192.0.2.3", tenant="\x1b[31macme", owner="east")
    admit(events_clock, 4, size=3, src_ip="2001:db8::1")
    admit(events_clock, 11, size=2, id=1)

    def top(*args):
        return [tuple(each.values()) for each in ask("flows", "--top", *args)["holders"]]

    assert top("source") == [
        ("192.0.2.0/24", False, 10, 2, 0.5, 10),
        ("\x1b[31macme", True, 5, 1, 0.25, 8),
        ("2001:db8::1", False, 3, 1, 0.15, 7),
        ("", False, 2, 1, 0.1, 0),
    ]
    assert top("class") == [("bulk", False, 14, 4, 0.7, 10), ("gold", False, 6, 1, 0.3, 9)]
    assert top("owner", "--class", "bulk", "--most", 1) == [("east", False, 9, 2, 9 / 14, 10)]
    assert "tenant \\x1b[31macme" in ask("flows", "--top", "source", as_json=False)
    assert "--top" in ask("flows", "--top", "source", "--free", as_json=False, fails=True)


def test_top_covers_a_table_of_many_slices_and_names_packed_tenants(events_clock, ask):
    events_clock.fresh_pool(capacity=100_000)
    ids = np.arange(1, 50_001)
    tenants = ids.astype("<u8")
    tenants[::10], tenants[1::25] = tenant_id("packed"), 255
    decide(
        events_clock,
        events(Op.ADMIT, ids, BULK),
        tenants=tenants.tobytes(),
        tenant_names=["packed"],
    )
    answer = ask("flows", "--top", "source", "--most", 2)
    assert [(each["name"], each["flows"]) for each in answer["holders"]] == [
        ("packed", 5000),
        ("0xff", 2001),
    ]
    assert (answer["flows"], answer["holder_count"]) == (50_000, 43_001)
    assert ask("why", "0xff")["flows"] == 2001
