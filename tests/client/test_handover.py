"""Finding the daemon that leads, and following it when that changes."""

import itertools
import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest

from admctl.client import Client, Flow, Outcome
from tests.client.tools import CALL, config, frozen, numbered
from tests.daemon import PATIENCE_SECONDS, Daemon, admctl, wait_until


class Standby(grpc.GenericRpcHandler):
    def service(self, _):
        return grpc.stream_stream_rpc_method_handler(
            lambda _, context: context.abort(grpc.StatusCode.UNAVAILABLE, "This is a standby.")
        )


@pytest.fixture
def not_leading(tmp_path):
    """The addresses of a dead daemon, a frozen one and a standby."""
    server = grpc.server(ThreadPoolExecutor(1), [Standby()])
    standby = f"127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"
    server.start()
    with socket.create_server(("127.0.0.1", 0)) as silent:
        yield f"unix:{tmp_path}/none", f"127.0.0.1:{silent.getsockname()[1]}", standby
    server.stop(0)


def test_the_leader_is_found_behind_the_dead_the_frozen_and_the_standby(pool, not_leading):
    target = ",".join([*not_leading, pool.daemon.address.replace("127.0.0.1", "localhost")])
    with Client(target, timeout_seconds=PATIENCE_SECONDS) as client:
        assert client.admit(CALL).outcome is Outcome.ADMITTED
    assert "1 of 3 slots" in admctl("status", "--target", target).stdout


def test_with_no_leader_each_target_is_accounted_for(not_leading):
    dead, _, standby = not_leading
    with Client(f"{dead},{standby}", timeout_seconds=0.5) as client:
        wait_until(lambda: "This is a standby" in client.admit(CALL).problem)
        assert f"{dead}: no such file" in client.admit(CALL).problem


def test_callers_under_load_ride_out_a_restart_and_lose_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr("admctl.client.session._LONGEST_HANDOVER_SECONDS", PATIENCE_SECONDS)
    numbers, done, outcomes = itertools.count(100), threading.Event(), []

    def carry(_):
        while not done.wait(0.001):
            flow = Flow(id=next(numbers))
            outcomes.append((client.admit(flow).outcome, client.release(flow)))

    with (
        Daemon(tmp_path, config("trunk", capacity=14)) as daemon,
        Client(daemon.address, timeout_seconds=PATIENCE_SECONDS) as client,
        ThreadPoolExecutor(4) as threads,
    ):
        assert all(client.admit(flow, hold=True) for flow in numbered(10))
        callers = threads.map(carry, range(4))
        try:
            wait_until(lambda: len(outcomes) > 100)
            daemon.stop(), daemon.start()
            enough = len(outcomes) + 100
            wait_until(lambda: len(outcomes) > enough)
        finally:
            done.set()
        list(callers)
        assert set(outcomes) == {(Outcome.ADMITTED, Outcome.RELEASED)}
        assert client.reconcile() == (0, 0) and daemon.status().occupancy == 10


def test_a_leader_that_freezes_is_left_for_the_next(pool, tmp_path, monkeypatch):
    monkeypatch.setattr("admctl.client.session._LONGEST_SILENCE_SECONDS", 0.2)
    next_address = f"unix:{tmp_path}/next"
    with Client(
        f"{pool.daemon.address},{next_address}", timeout_seconds=PATIENCE_SECONDS
    ) as client:
        assert all(client.admit(flow) for flow in numbered(3))
        with (
            Daemon(
                tmp_path, config(pool.name), "--no-state", "--listen", next_address
            ) as successor,
            frozen(pool.daemon),
        ):
            assert client.admit(CALL).outcome is Outcome.REJECTED_FULL
            assert successor.status().occupancy == 3
