"""Flows that wait for a slot, through both clients."""

import asyncio
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import pytest

from admctl.client import AsyncClient, BadRequest, Cause, Client, Flow, Outcome
from admctl.v1 import admission_pb2 as pb
from tests.client.tools import CALL, config, frozen, numbered, time_limit
from tests.daemon import PATIENCE_SECONDS, wait_until

LONG = 600
PATIENT = f'[[pool.class]]\nname = "patient"\nmax_wait_seconds = {LONG}\n'
HOLDER = Flow(id=1000)


@pytest.fixture(autouse=True)
def no_heartbeats(monkeypatch):
    """So that a client which did not hear of a wait's end at once would never hear of it."""
    for name in ("_HEARTBEAT_SECONDS", "_WAITING_HEARTBEAT_SECONDS"):
        monkeypatch.setattr(f"admctl.client.session.{name}", LONG)


def fill(pool):
    assert pool.daemon.stub.Admit(pb.AdmitRequest(flow=pb.Flow(id=HOLDER.id))).admitted
    return pool


def free(pool):
    pool.daemon.stub.Release(pb.ReleaseRequest(flow=pb.Flow(id=HOLDER.id)))


def waiting(pool):
    return pool.status().classes[0].waiting


def until_waiting(pool, count):
    wait_until(lambda: waiting(pool) == count, every=0.002)


def assert_nothing_is_left(pool):
    until_waiting(pool, 0)
    free(pool)
    assert pool.occupancy() == 0


@pytest.fixture
def full(pool):
    pool.configure(capacity=1, classes=PATIENT)
    return fill(pool)


class Callers:
    """Either client, with each call on a thread or in a task of its own. Calls give futures."""

    def __init__(self, pool, client, start):
        self.pool, self._client, self._start = pool, client, start

    def __getattr__(self, name):
        return lambda *args, **named: self._start(getattr(self._client, name), *args, **named)

    def waiter(self, flow):
        before = waiting(self.pool)
        call = self.admit(flow, wait_seconds=LONG)
        wait_until(lambda: call.done() or waiting(self.pool) > before, every=0.002)
        return call


@pytest.fixture(params=[Client, AsyncClient])
def callers_of(request):
    def in_a_task(method, *args, **named):
        return asyncio.run_coroutine_threadsafe(method(*args, **named), loop)

    def connect(pool, /, **options):
        start = threads.submit if request.param is Client else in_a_task
        callers = Callers(pool, pool.client(request.param, **options), start)
        stack.callback(lambda: callers.close().result())
        return callers

    with ExitStack() as stack:
        loop = stack.enter_context(closing(asyncio.new_event_loop()))
        threads = stack.enter_context(ThreadPoolExecutor(8))
        threads.submit(loop.run_forever)
        stack.callback(loop.call_soon_threadsafe, loop.stop)
        yield connect


def test_waiting_flows_hold_up_no_call_and_each_hears_how_its_wait_ends(full, callers_of):
    callers, flows = callers_of(full), numbered(4)
    first, second, released, closed = map(callers.waiter, flows)
    at_once = callers.admit(CALL).result()
    assert not at_once and not at_once.waited_seconds and at_once.retry_after_seconds
    late = callers.admit(CALL, wait_seconds=0.01).result()
    assert late.cause is Cause.FULL and late.waited_seconds and late.retry_after_seconds
    free(full)
    assert first.result().outcome is Outcome.ADMITTED and first.result().waited_seconds
    callers.release(flows[0])
    assert second.result().outcome is Outcome.ADMITTED
    callers.release(flows[2])
    assert released.result().outcome is Outcome.REJECTED_FULL
    callers.close().result()
    assert closed.result().outcome is Outcome.REJECTED_FULL
    assert (full.occupancy(), waiting(full)) == (1, 0)


def test_each_caller_of_one_flow_waits_for_its_own_time(full, callers_of):
    callers = callers_of(full)
    brief, patient = (callers.admit(CALL, wait_seconds=each) for each in (0.05, LONG))
    assert not brief.result()
    until_waiting(full, 1)
    for seconds in (0, 0.01):
        assert callers.admit(CALL, wait_seconds=seconds).result().outcome is Outcome.REJECTED_FULL
    also_patient = callers.admit(CALL, wait_seconds=LONG)
    free(full)
    assert patient.result() and also_patient.result() and full.occupancy() == 1


def test_a_cancelled_task_leaves_the_queue_unless_another_wants_its_flow(full):
    async def hold(client, flow):
        async with client.flow(flow, wait_seconds=LONG) as decision:
            return decision

    async def cancel_some():
        async with full.client(AsyncClient) as client:
            *leaving, staying = (
                asyncio.create_task(hold(client, f)) for f in (Flow(id=1), CALL, CALL)
            )
            await asyncio.to_thread(until_waiting, full, 2)
            for task in leaving:
                task.cancel()
            await asyncio.to_thread(until_waiting, full, 1)
            free(full)
            return await staying

    assert asyncio.run(cancel_some()).outcome is Outcome.ADMITTED
    assert_nothing_is_left(full)


def test_the_main_thread_waits_and_a_signal_ends_its_wait(full):
    with full.client() as client, ThreadPoolExecutor() as threads:
        threads.submit(lambda: (until_waiting(full, 1), signal.setitimer(signal.ITIMER_REAL, 1e-6)))
        with time_limit(), client.flow(CALL, wait_seconds=LONG):
            pass
        until_waiting(full, 0)
        threads.submit(lambda: (until_waiting(full, 1), free(full)))
        with client.flow(CALL, wait_seconds=LONG) as decision:
            assert decision.outcome is Outcome.ADMITTED
        assert full.occupancy() == 0


def test_a_killed_process_leaves_the_queue(full):
    call = f"Client({full.daemon.address!r}).admit(Flow(id=1), wait_seconds={LONG})"
    script = f"from admctl.client import Client, Flow; {call}"
    with subprocess.Popen([sys.executable, "-c", script]) as child:
        until_waiting(full, 1)
        child.kill()
    assert_nothing_is_left(full)


def test_a_hung_daemon_leaves_a_waiting_flow_to_fail_open(full, callers_of, monkeypatch):
    monkeypatch.setattr("admctl.client.session._WAITING_HEARTBEAT_SECONDS", 0.01)
    call = callers_of(full, timeout_seconds=0.5).waiter(CALL)
    with frozen(full.daemon):
        assert call.result().admitted and call.result().fallback


def test_a_flow_that_is_granted_as_its_client_reconciles_keeps_its_slot(full):
    async def reconcile_as_it_is_granted():
        async with full.client(AsyncClient) as client:
            link, call = (
                client._session.link,
                asyncio.create_task(client.admit(CALL, wait_seconds=LONG)),
            )
            reconcile = link.reconcile
            link.reconcile = lambda flows: (free(full), reconcile(flows))[1]
            await asyncio.to_thread(until_waiting, full, 1)
            await client.reconcile()
            return await call

    assert asyncio.run(reconcile_as_it_is_granted()) and full.occupancy() == 1


def test_waits_outlast_an_outage_and_keep_their_order(full, monkeypatch, caplog):
    monkeypatch.setattr("admctl.client.session.ELECTION_SECONDS", PATIENCE_SECONDS)
    pool, daemon = full, full.daemon
    with ThreadPoolExecutor() as threads, pool.client() as client:
        client.adopt(HOLDER, hold=True)  # as the daemon keeps no state
        flows = numbered(3)
        released, *calls = map(Callers(pool, client, threads.submit).waiter, flows)
        daemon.kill()
        try:
            wait_until(lambda: "Cannot reach" in caplog.text)
            client.release(flows[0])
            assert not released.result()
        finally:
            daemon.start()
        until_waiting(pool, 2)
        free(pool)
        for flow, call in zip(flows[1:], calls, strict=True):
            assert call.result().outcome is Outcome.ADMITTED
            client.release(flow)


def test_a_flow_whose_class_has_no_wait_is_refused_at_once(pool):
    pool.configure(capacity=1)
    with fill(pool).client() as client:
        decision = client.admit(CALL, wait_seconds=float("inf"))
    assert (decision.outcome, decision.waited_seconds) == (Outcome.REJECTED_FULL, 0)


def test_a_flow_whose_pool_is_replaced_asks_the_new_one(full, callers_of):
    call = callers_of(full, pool="").waiter(CALL)
    full.daemon.rewrite(config("another", classes=PATIENT))
    assert call.result().outcome is Outcome.ADMITTED


@pytest.mark.parametrize("seconds", [-1, float("nan"), "1", None])
def test_a_wait_must_be_a_length_of_time(seconds):
    with Client("unix:/none") as client, pytest.raises(BadRequest, match="wait_seconds"):
        client.admit(CALL, wait_seconds=seconds)
