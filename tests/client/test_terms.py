"""Sizes, tenants, keys and causes, through the clients and the commands."""

import asyncio
import csv
import json

import pytest

from admctl import config as configuration
from admctl.client import AsyncClient, BadRequest, Cause, Client, Flow, Outcome
from admctl.v1 import admission_pb2 as pb
from admsim.run import simulate
from admsim.traces import read_trace
from tests.client.tools import BULK, CALL, VOICE, numbered

BOUNDED = VOICE + "size = 2\n" + BULK + "max_per_source = 5\n"


def live_flows(pool):
    pages = pool.daemon.stub.ListFlows(pb.ListFlowsRequest(pool=pool.name))
    return sorted((each.size, each.tenant) for page in pages for each in page.flows)


def test_each_refusal_has_its_cause(pool):
    pool.configure(capacity=10, classes=BOUNDED)
    one, two, three, four = numbered(4)
    with pool.client() as client, client.flow(one, size=4, tenant="acme") as first:
        assert first.cause is Cause.NONE
        assert client.admit(two, size=2, tenant="acme").cause is Cause.MAX_PER_SOURCE
        assert client.admit(two, size=2, tenant="zenith") and client.admit(three, dscp="EF")
        assert client.admit(four, size=3).cause is Cause.FULL
        assert pool.occupancy() == 8


def test_a_restored_flow_keeps_its_size_tenant_and_key(pool):
    pool.configure(capacity=10, classes=BOUNDED)
    free_all = pb.FreeFlowsRequest(pool=pool.name, all=True)
    call, stream = Flow(key="a84b4c76e66710@example.org"), Flow(key="ünïcode")
    with pool.client() as client:
        client.admit(call, size=3, tenant="acme"), client.adopt(stream, size=4, tenant="zenith")
        assert client.admit(call).outcome is Outcome.RENEWED
        pool.daemon.stub.FreeFlows(free_all)
        assert client.renew(call) is Outcome.ADOPTED and client.reconcile() == (1, 0)
        assert live_flows(pool) == [(3, "acme"), (4, "zenith")]
    by_hand = pb.ReleaseRequest(pool=pool.name, flow={"key": call.key})
    assert pool.daemon.stub.Release(by_hand).outcome == Outcome.RELEASED


def test_a_resized_flow_is_restored_at_its_new_size_and_outlives_a_refused_growth(pool):
    pool.configure(capacity=10, classes=BOUNDED)
    with pool.client() as client:
        with client.flow(CALL, size=4, tenant="acme"):
            assert client.admit(CALL, size=2).outcome is Outcome.RENEWED
            assert client.admit(CALL, size=6).cause is Cause.MAX_PER_SOURCE
            assert live_flows(pool) == [(2, "acme")]
            pool.daemon.stub.FreeFlows(pb.FreeFlowsRequest(pool=pool.name, all=True))
            assert client.reconcile() == (1, 0) and live_flows(pool) == [(2, "acme")]
        assert pool.occupancy() == 0
        assert client.admit(CALL, size=1) and client.admit(CALL, size=3)
        assert not client.admit(CALL, size=11)
        assert client.renew(CALL) is Outcome.RENEWED and pool.occupancy() == 3


def test_an_async_block_releases_a_flow_that_was_resized_in_it(pool):
    async def stream():
        async with AsyncClient(pool.daemon.address, pool=pool.name) as client:
            async with client.flow(CALL, size=4):
                assert await client.admit(CALL, size=2) and not await client.admit(CALL, size=11)
                assert pool.occupancy() == 2
            assert pool.occupancy() == 0

    pool.configure(capacity=10, classes=BOUNDED)
    asyncio.run(stream())


@pytest.mark.parametrize(
    ("flow", "options"),
    [
        (CALL, {"size": -1}),
        (CALL, {"size": 1.5}),
        (CALL, {"size": 2**32}),
        (CALL, {"tenant": 7}),
        (CALL, {"tenant": ["acme"]}),
        (Flow(key=7), {}),
        (Flow(key="\udcff"), {}),
    ],
)
def test_a_malformed_size_tenant_or_key_is_refused(flow, options):
    with Client() as client, pytest.raises(BadRequest, match=next(iter(options), "key")):
        client.admit(flow, **options)


def test_the_commands_take_them_too(pool):
    pool.configure(capacity=10, classes=BOUNDED)
    ask = pool.daemon.cli
    assert "occupancy 4" in ask("admit", "--flow-key=a", "--size=4", "--tenant=acme").stdout
    assert "max_per_source" in ask("admit", "--flow-key=b", "--size=2", "--tenant=acme").stdout
    (listed,) = json.loads(ask("flows", "--tenant=acme", "--flow-key=a", "--json").stdout)["flows"]
    assert (listed["size"], listed["tenant"]) == (4, "acme")
    assert ask("release", "--flow-key=a").stdout == "Released.\n"


def test_an_export_meets_the_same_fate_again_under_source_bounds(pool, tmp_path):
    pool.configure(capacity=12, settings="shadow = true", classes=BOUNDED)
    flows, tenants = numbered(30), ["noisy", "noisy", "", "noisy", "quiet"] * 6
    with pool.client() as client:
        asked = zip(flows, tenants, strict=True)
        decisions = [client.admit(flow, size=1 + flow.id % 3, tenant=name) for flow, name in asked]
        for flow in flows:
            client.release(flow)
    assert {each.cause for each in decisions} == {Cause.NONE, Cause.FULL, Cause.MAX_PER_SOURCE}
    pool.daemon.cli("export", file := tmp_path / "trace.csv")
    rows = list(csv.DictReader(file.read_text().splitlines()))
    assert [row["tenant"] for row in rows[:5]] == [
        "source-1",
        "source-1",
        "",
        "source-1",
        "source-2",
    ]
    assert {row["measured"] for row in rows} == {"true"}  # of those that shadow mode refused too
    settings = configuration.load(pool.daemon.config_file).pool()
    again = simulate(settings, read_trace(file, settings).flows)
    assert again.admitted_flows.tolist() == [not each.cause for each in decisions]
