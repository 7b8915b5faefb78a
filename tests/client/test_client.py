"""The clients' calls, against a real daemon."""

import asyncio
import logging
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from admctl.client import AsyncClient, BadRequest, Client, Flow, Outcome, Unreachable
from admctl.v1 import admission_pb2 as pb
from tests.client.tools import BULK, CALL, VIDEO, VOICE, Pool, config, frozen, numbered
from tests.daemon import PATIENCE_SECONDS, Daemon, wait_until


def test_a_block_holds_a_slot_until_it_ends_even_by_an_exception(pool):
    with pool.client() as client:
        with pytest.raises(ZeroDivisionError), client.flow(CALL, dscp="EF") as decision:
            assert decision and decision.outcome is Outcome.ADMITTED and not decision.fallback
            assert pool.live() == {"voice": 1, "bulk": 0}
            raise ZeroDivisionError
        assert client.status().occupancy == 0


def test_a_rejected_flow_is_false_and_releases_nothing(pool):
    pool.configure(classes=VOICE + BULK + "limit = 0")
    with pool.client() as client, client.flow(CALL) as decision:
        assert not decision and decision.outcome is Outcome.REJECTED_RESERVED
    assert pool.status().unknown_flows == 0


def test_the_last_of_two_blocks_on_one_flow_releases_it(pool):
    respelt = CALL._replace(dst_ip="2001:DB8:0::1", protocol=17)
    with pool.client() as client:
        with client.flow(CALL):
            with client.flow(respelt) as again:
                assert again.outcome is Outcome.RENEWED
            assert pool.occupancy() == 1
        assert pool.occupancy() == 0


def test_single_calls_give_the_daemons_outcomes(pool):
    with pool.client() as client:
        assert client.admit(CALL).outcome is Outcome.ADMITTED
        assert client.renew(CALL) is Outcome.RENEWED
        assert client.release(CALL) is Outcome.RELEASED
        assert client.renew(CALL) is client.release(CALL) is Outcome.UNKNOWN_FLOW
        assert {client.adopt(Flow(id=n)) for n in range(1, 6)} == {Outcome.ADOPTED}
    assert pool.occupancy() == 5


def test_of_many_threads_racing_for_the_slots_only_so_many_win(pool):
    with pool.client() as client, ThreadPoolExecutor(16) as threads:
        decisions = list(threads.map(client.admit, [Flow(id=n) for n in range(1, 101)]))
    assert sum(map(bool, decisions)) == pool.occupancy() == 3


def test_concurrent_callers_share_batches_and_each_get_their_own_answer(pool):
    pool.configure(capacity=9000, classes=VOICE + BULK + "limit = 0")
    names = ["voice" if n % 3 else "bulk" for n in range(6000)]

    async def ask():
        async with pool.client(AsyncClient) as client:
            calls = (client.admit(Flow(id=n), traffic_class=k) for n, k in enumerate(names, 1))
            return await asyncio.gather(*calls)

    assert [each.admitted for each in asyncio.run(ask())] == [name == "voice" for name in names]
    assert pool.daemon.metric("admctl_batch_duration_seconds_count", pool=pool.name) < 100


def test_a_caller_cancelled_at_any_moment_leaves_no_slot_taken(pool):
    pool.configure(capacity=1000)

    async def hold(client, number):
        async with client.flow(Flow(id=number)):
            await asyncio.Event().wait()

    async def cancel_each_a_turn_later():
        async with pool.client(AsyncClient) as client:
            await client.renew(CALL)
            for turns in range(1, 60):
                task = asyncio.create_task(hold(client, turns))
                for _ in range(turns):
                    await asyncio.sleep(0)
                while task.cancel():  # again while it releases
                    await asyncio.sleep(0)
            late = asyncio.create_task(client.admit(CALL, hold=True))
            await asyncio.sleep(0)
            late.cancel()
            await asyncio.wait([late])

    asyncio.run(cancel_each_a_turn_later())
    assert pool.count("admitted") == pool.count("released") == 60
    assert pool.occupancy() == 0


def test_a_held_flow_outlives_five_leases_and_a_forgotten_one_only_one(tmp_path):
    """The pool's clock moves only after a renewal, so a slow machine cannot end a lease."""
    with Daemon(tmp_path, config("p"), "--no-state", "--clock", "events") as daemon:
        pool = Pool(daemon, "p")
        with pool.client() as client, client.flow(CALL, dscp="EF"):
            pool.configure(settings="lease_seconds = 0.3")
            wait_until(lambda: pool.count("renewed"))  # the client has to notice, too
            client.admit(Flow(id=1))
            for time_us in range(200_000, 1_700_000, 200_000):
                daemon.stub.Renew(pb.RenewRequest(flow={"id": 2}, time_us=time_us))
                assert pool.live() == {"voice": 1, "bulk": int(time_us < 300_000)}
                renewed = pool.count("renewed")
                wait_until(lambda before=renewed: pool.count("renewed") > before)
            assert (pool.status().expired, pool.count("adopted")) == (1, 0)
            assert client.reconcile() == (0, 0)  # the forgotten flow is not restored


def test_a_held_flow_that_the_daemon_forgot_is_adopted_in_its_class(pool):
    pool.configure(settings="lease_seconds = 0.6")
    with pool.client() as client, client.flow(CALL, traffic_class="voice"):
        free = pb.FreeFlowsRequest(pool=pool.name, all=True)
        wait_until(lambda: pool.daemon.stub.FreeFlows(free).freed)
        wait_until(lambda: pool.live()["voice"] == 1)
        assert pool.count("adopted") >= 1


def test_flows_let_through_by_shadow_mode_are_adopted_when_it_ends(pool):
    pool.configure(capacity=1, settings="shadow = true")
    with pool.client() as client, client.flow(CALL), client.flow(Flow(id=1)) as second:
        assert second and second.outcome is Outcome.SHADOW_REJECTED
        pool.configure(capacity=1, settings="lease_seconds = 1")
        wait_until(lambda: pool.occupancy() == 2)


def test_a_restarted_gateway_states_the_flows_it_really_has(pool):
    with pool.client(owner="edge") as before, pool.client(owner="core") as other:
        before.admit(Flow(id=1)), before.admit(Flow(id=2)), other.admit(Flow(id=3))
    with pool.client(owner="edge") as after:
        assert after.adopt(Flow(id=1)) is Outcome.RENEWED
        assert after.reconcile() == (0, 1)
    assert pool.occupancy() == 2


def test_classes_go_by_name_through_reloads(pool):
    pool.configure(capacity=9)
    with pool.client() as client:
        client.admit(Flow(id=1), traffic_class="voice")
        pool.configure(capacity=9, classes=VIDEO + BULK + VOICE)
        client.admit(Flow(id=2), traffic_class="voice")
        client.admit(Flow(id=3), traffic_class="video")
        assert pool.live() == {"video": 1, "bulk": 0, "voice": 2}
        pool.configure(capacity=9)
        with pytest.raises(BadRequest, match="no class 'video'"):
            client.admit(Flow(id=4), traffic_class="video")
        assert client.renew(Flow(id=3)) is Outcome.RENEWED


@pytest.mark.parametrize(
    ("flow", "options", "cause"),
    [
        (Flow("192.0.2"), {}, "not an IPv4 or IPv6 address"),
        (Flow(src_port=65536), {}, "ports are 0 to 65535"),
        (Flow(protocol="tpc"), {}, "not a protocol"),
        (Flow(), {}, "empty"),
        (CALL, {"dscp": 184}, "not a DSCP"),
        (CALL, {"traffic_class": "vioce"}, "nearest is 'voice'"),
    ],
    ids=["address", "port", "protocol", "empty", "dscp", "class"],
)
def test_a_bad_call_names_its_cause_and_spares_the_rest_of_its_batch(pool, flow, options, cause):
    async def ask():
        async with pool.client(AsyncClient) as client:
            calls = client.admit(flow, **options), client.admit(Flow(id=1))
            return await asyncio.gather(*calls, return_exceptions=True)

    error, neighbour = asyncio.run(ask())
    assert isinstance(error, BadRequest) and cause in str(error)
    assert neighbour.outcome is Outcome.ADMITTED and pool.occupancy() == 1


def test_an_unknown_pool_is_an_error_and_not_an_outage(daemon):
    with Pool(daemon, "nowhere").client() as client:
        for _ in range(2):
            with pytest.raises(BadRequest, match="no pool 'nowhere'"):
                client.admit(CALL)


def test_a_closed_client_takes_no_calls(pool):
    with pool.client() as client:
        client.admit(CALL)
    with pytest.raises(RuntimeError, match="closed"):
        client.admit(CALL)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"target": None}, "target must be text"),
        ({"target": ("127.0.0.1", 1)}, "target must be text"),
        ({"pool": 1}, "pool must be text"),
        ({"owner": 7}, "owner must be text"),
        ({"owner": "x" * 129}, "at most 128 characters"),
        ({"owner": "not UTF-8: \udcff"}, "owner must be text"),
        ({"target": "localhost"}, "not HOST:PORT or unix:PATH"),
        ({"target": "http://127.0.0.1:50051"}, "not HOST:PORT or unix:PATH"),
    ],
)
def test_a_bad_option_is_an_error_and_not_an_outage(options, cause):
    with pytest.raises(BadRequest, match=cause):
        Client(**options)


def test_a_second_event_loop_is_an_error_and_not_an_outage(tmp_path):
    client = AsyncClient(f"unix:{tmp_path}/none", timeout_seconds=0.05)
    asyncio.run(client.admit(CALL))
    with pytest.raises(RuntimeError, match="another event loop"):
        asyncio.run(client.admit(CALL))


@pytest.mark.parametrize("fail_open", [True, False])
def test_without_a_daemon_it_follows_its_choice_and_says_so(tmp_path, caplog, fail_open):
    with Client(f"unix:{tmp_path}/none", fail_open=fail_open, timeout_seconds=0.05) as client:
        for number in (1, 2):
            with client.flow(Flow(id=number)) as decision:
                assert (decision.admitted, decision.outcome) == (fail_open, None)
                assert decision.fallback and "Cannot reach admctl" in decision.problem
        assert client.release(CALL) is client.reconcile() is None
        with pytest.raises(Unreachable):
            client.status()
    (warning,) = [each.message for each in caplog.records if each.levelno >= logging.WARNING]
    assert ("admitted unchecked" if fail_open else "rejected") in warning


def test_a_hung_daemon_times_out_and_is_put_right_when_it_wakes(pool):
    with pool.client(timeout_seconds=0.3) as client:
        client.admit(Flow(id=1))
        wait_until(lambda: client.renew(Flow(id=1)))
        with frozen(pool.daemon):
            decision = client.admit(CALL, dscp="EF")
            assert decision.fallback and client.release(Flow(id=1)) is None
        wait_until(lambda: pool.live() == {"voice": 1, "bulk": 0})


def test_a_stall_of_the_callers_own_loop_is_no_outage(pool):
    async def ask():
        async with pool.client(AsyncClient, timeout_seconds=2) as client:
            answer = asyncio.create_task(client.admit(CALL))
            for _ in range(3):
                await asyncio.sleep(0)
            time.sleep(2.1)
            return await answer

    assert asyncio.run(ask()).outcome is Outcome.ADMITTED


def test_after_a_crash_it_reconnects_and_each_flow_counts_once(pool):
    with pool.client() as client, ExitStack() as held:
        held.enter_context(client.flow(Flow(id=1), traffic_class="voice"))
        client.admit(Flow(id=2)), client.admit(Flow(id=3))
        pool.daemon.kill()
        assert held.enter_context(client.flow(Flow(id=4))).fallback
        client.release(Flow(id=3))
        pool.daemon.start()
        wait_until(pool.occupancy)
        assert pool.live() == {"voice": 1, "bulk": 2}
        assert client.admit(Flow(id=5)).outcome is Outcome.REJECTED_FULL
        held.close()
        assert pool.occupancy() == 1


def test_the_client_loads_no_heavy_library():
    script = "import sys, admctl.client; sys.exit(any(map(sys.modules.get, sys.argv[1:])))"
    subprocess.run([sys.executable, "-c", script, "numba", "numpy", "grpc"], check=True)


def test_with_no_pool_named_it_stays_with_the_first_for_as_long_as_that_exists(pool):
    with pool.client(pool="") as client:
        client.admit(CALL)
        pool.daemon.rewrite(config("newcomer") + config(pool.name))
        assert client.status().pool == pool.name
        assert client.release(CALL) is Outcome.RELEASED
        pool.daemon.rewrite(config("newcomer"))
        assert client.admit(CALL).outcome is Outcome.ADMITTED
        assert pool.daemon.status("newcomer").occupancy == 1


def test_a_fault_of_its_own_is_reported_like_an_outage(pool, caplog, monkeypatch):
    monkeypatch.delattr("admctl.client.link.Link.decide")
    with pool.client() as client:
        assert "The client failed" in client.admit(CALL).problem
    assert "admitted unchecked" in caplog.text


def test_a_renamed_pool_is_reconciled_there_and_back(tmp_path):
    old, new = config("old", capacity=10), config("new", capacity=10)
    with Daemon(tmp_path, old) as daemon, Pool(daemon, "").client() as client:
        assert all(client.admit(flow) for flow in numbered(10))
        daemon.rewrite(new)
        assert not any(client.admit(flow) for flow in numbered(10, first=11))
        assert {client.release(flow) for flow in numbered(10)} == {Outcome.RELEASED}
        daemon.rewrite(old)
        wait_until(lambda: daemon.status("old").occupancy == 0)


def test_closing_just_after_an_outage_delivers_its_releases(pool, monkeypatch):
    monkeypatch.setattr("admctl.client.session._RETRY_SECONDS", PATIENCE_SECONDS)
    with pool.client() as other, pool.client(timeout_seconds=1) as client:
        wait_until(lambda: client.admit(CALL).outcome)
        other.admit(Flow(id=1))
        with frozen(pool.daemon):
            assert client.renew(CALL) is client.release(CALL) is client.release(Flow(id=1)) is None
    assert pool.occupancy() == 0


def test_a_release_that_waits_behind_a_reconciling_is_still_a_release(pool):
    async def ask():
        async with pool.client(AsyncClient) as client:
            await client.admit(CALL)
            reconciled = asyncio.create_task(client.reconcile())
            with frozen(pool.daemon):
                for _ in range(5):
                    await asyncio.sleep(0)
                released = asyncio.create_task(client.release(CALL))
                await asyncio.sleep(0)
            return await reconciled, await released

    assert asyncio.run(ask()) == ((0, 0), Outcome.RELEASED)
