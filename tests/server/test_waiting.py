"""Flows that wait, through a real daemon."""

import json
import queue
import socket

import grpc
import pytest

from admctl.v1 import admission_pb2 as pb
from tests.daemon import Daemon, wait_until

LONG = 600


def pool_toml(name="line", wait=LONG, keys="", capacity=1):
    return f"""
        [[pool]]
        name = "{name}"
        capacity = {capacity}
        learner = "fixed"
        {keys}
        [[pool.class]]
        name = "gold"
        max_wait_seconds = {wait}
        [[pool.class]]
        name = "bulk"
        max_wait_seconds = {wait}
    """


def with_a_full_pool(daemon, **settings):
    daemon.rewrite(pool_toml(daemon.fresh_pool().pool_name + "-waits", **settings))
    assert admit(daemon, 1).result().admitted
    return daemon


@pytest.fixture
def full(either):
    return with_a_full_pool(either)


def admit(daemon, id_, wait=0, name="bulk", **options):
    request = pb.AdmitRequest(flow=pb.Flow(id=id_), traffic_class=name, wait_seconds=wait)
    return daemon.stub.Admit.future(request, **options)


def release(daemon, id_):
    return daemon.stub.Release(pb.ReleaseRequest(flow=pb.Flow(id=id_))).outcome


def until_waiting(daemon, count):
    wait_until(lambda: sum(each.waiting for each in daemon.status().classes) == count)


def waiter(daemon, id_, name="bulk", **options):
    before = sum(each.waiting for each in daemon.status().classes)
    call = admit(daemon, id_, LONG, name, **options)
    until_waiting(daemon, before + 1)
    return call


def test_a_call_is_held_until_a_slot_is_freed_and_earlier_classes_go_first(full):
    bulk, gold = waiter(full, 2), waiter(full, 3, "gold")
    release(full, 1)
    assert gold.result().admitted and gold.result().waited_seconds > 0
    assert not bulk.done()
    release(full, 3)
    assert bulk.result().outcome == pb.OUTCOME_ADMITTED


def test_a_wait_runs_out_though_no_other_call_comes(full):
    reply = admit(full, 2, wait=0.05).result()
    assert (reply.outcome, reply.cause) == (pb.OUTCOME_REJECTED_FULL, pb.CAUSE_FULL)
    assert reply.waited_seconds == pytest.approx(0.05) and reply.retry_after_seconds


def test_a_flow_waits_only_if_both_its_request_and_its_class_allow(wall):
    assert admit(with_a_full_pool(wall), 2).result().outcome == pb.OUTCOME_REJECTED_FULL
    reply = admit(with_a_full_pool(wall, wait=0), 2, LONG).result()
    assert (reply.outcome, reply.waited_seconds) == (pb.OUTCOME_REJECTED_FULL, 0)


@pytest.mark.parametrize("wait", [-1, float("nan"), -1e300])
def test_a_wait_that_is_no_length_of_time_is_an_error(wall, wait):
    assert "wait_seconds" in admit(with_a_full_pool(wall), 2, wait).exception().details()


def test_a_cancelled_call_blocks_no_one_and_gets_no_slot(full):
    cancelled, behind = waiter(full, 2), waiter(full, 3)
    cancelled.cancel()
    until_waiting(full, 1)
    release(full, 1)
    assert behind.result().admitted
    release(full, 3)
    assert full.status().occupancy == 0


def test_a_call_whose_deadline_passes_leaves_the_queue(full):
    call = admit(full, 2, LONG, timeout=0.1)
    assert call.exception().code() == grpc.StatusCode.DEADLINE_EXCEEDED
    until_waiting(full, 0)
    release(full, 1)
    assert full.status().occupancy == 0


def test_callers_that_give_up_just_as_they_ask_cause_no_error_and_leave_nothing(full):
    for number in range(2, 200):
        admit(full, number, LONG, timeout=number * 1e-5).exception()
    until_waiting(full, 0)
    release(full, 1)
    wait_until(lambda: full.status().occupancy == 0)
    assert not full.logged("call_failed")


def test_a_repeated_call_keeps_the_flow_s_place_and_may_outlast_the_first(full):
    first, _ = waiter(full, 2), waiter(full, 3)
    calls = full.status().traffic.calls
    again = admit(full, 2, LONG)
    wait_until(lambda: full.status().traffic.calls > calls)
    first.cancel()
    release(full, 1)
    assert again.result().admitted


def test_a_lapsed_lease_a_larger_pool_and_a_freed_flow_each_wake_a_waiter(wall):
    assert admit(with_a_full_pool(wall, keys="lease_seconds = 0.2"), 2, LONG).result().admitted
    call = waiter(with_a_full_pool(wall), 2)
    wall.rewrite(pool_toml(wall.status().pool, capacity=2))
    assert call.result().admitted
    call = waiter(wall, 3)
    wall.stub.FreeFlows(pb.FreeFlowsRequest(filter=pb.FlowFilter(flow=pb.Flow(id=1))))
    assert call.result().admitted


def test_turning_shadow_mode_on_lets_the_waiting_flows_through(wall):
    call = waiter(with_a_full_pool(wall), 2)
    wall.rewrite(pool_toml(wall.status().pool, keys="shadow = true"))
    assert call.result().outcome == admit(wall, 3, LONG).result().outcome
    assert call.result().outcome == pb.OUTCOME_SHADOW_REJECTED


class Stream:
    def __init__(self, daemon):
        self._requests = queue.Queue()
        self.responses = daemon.stub.Decide(iter(self._requests.get, None))

    def send(self, *events, **fields):
        self._requests.put(pb.DecideRequest(events=events, **fields))
        return self

    def read(self):
        return next(self.responses)


def asking(id_, wait=LONG):
    return pb.Event(op=pb.OP_ADMIT, id=id_, wait_seconds=wait)


def test_a_batch_is_answered_at_once_and_the_release_brings_the_grant(full):
    stream = Stream(full)
    asked = stream.send(asking(2), asking(3, 0), asking(4)).read()
    assert [*asked.outcomes] == [pb.OUTCOME_WAITING, pb.OUTCOME_REJECTED_FULL, pb.OUTCOME_WAITING]
    released = stream.send(pb.Event(op=pb.OP_RELEASE, id=1)).read()
    (end,) = released.ended
    assert (end.ticket, end.outcome) == (asked.tickets[0], pb.OUTCOME_ADMITTED)
    assert released.still_waiting == 1
    stream.responses.cancel()
    until_waiting(full, 0)
    assert full.status().occupancy == 1


def test_a_listening_batch_is_held_until_a_wait_ends(full):
    stream = Stream(full)
    (ticket,) = stream.send(asking(2, 0.1)).read().tickets
    (end,) = stream.send(listen_seconds=LONG).read().ended
    assert (end.ticket, end.outcome, end.cause) == (ticket, pb.OUTCOME_REJECTED_FULL, pb.CAUSE_FULL)
    stream.responses.cancel()


def test_the_next_request_ends_the_listening(full):
    stream = Stream(full).send(listen_seconds=LONG).send(asking(2, 0))
    assert (stream.read().outcomes, len(stream.read().outcomes)) == (b"", 1)
    stream.responses.cancel()


def test_a_slot_that_a_stream_never_heard_of_goes_back_when_it_closes(full):
    stream = Stream(full)
    stream.send(asking(2)).read()
    release(full, 1)
    assert full.status().occupancy == 1
    stream.responses.cancel()
    wait_until(lambda: full.status().occupancy == 0)


def post(connection, call, **fields):
    body = json.dumps(fields)
    head = f"POST /v1/{call} HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json"
    connection.write(f"{head}\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode())
    connection.flush()


def answer(connection):
    lines = iter(connection.readline, b"\r\n")
    headers = dict(line.split(maxsplit=1) for line in lines)
    return json.loads(connection.read(int(headers[b"Content-Length:"])))


def connect(daemon):
    host, port = daemon.api.split(":")
    with socket.create_connection((host, int(port))) as connected:
        return connected.makefile("rwb")


def test_json_calls_wait_too_and_a_caller_that_hangs_up_gets_no_slot(wall):
    with_a_full_pool(wall)
    with connect(wall) as leaving, connect(wall) as staying:
        for count, connection in enumerate([leaving, staying], 1):
            post(connection, "admit", flow={"id": 1 + count}, wait_seconds=LONG)
            until_waiting(wall, count)
        leaving.close()
        until_waiting(wall, 1)
        release(wall, 1)
        reply = answer(staying)
    assert reply["admitted"] and reply["waited_seconds"] > 0


def test_a_json_batch_hears_of_its_waits_on_its_connection(wall):
    with connect(with_a_full_pool(wall)) as connection:
        post(connection, "decide", events=[{"op": "OP_ADMIT", "id": 2, "wait_seconds": LONG}])
        (ticket,) = answer(connection)["tickets"]
        post(connection, "decide", listen_seconds=LONG)
        post(connection, "decide", events=[{"op": "OP_RELEASE", "id": 1}])
        assert answer(connection)["still_waiting"] == 1
        (end,) = answer(connection)["ended"]
    assert (end["ticket"], end["outcome"]) == (ticket, "OUTCOME_ADMITTED")


def test_a_granted_slot_is_stored_before_the_reply_and_a_wait_is_not(tmp_path):
    with Daemon(tmp_path, pool_toml()) as daemon:
        assert admit(daemon, 1).result().admitted
        granted, _ = waiter(daemon, 2), waiter(daemon, 3)
        release(daemon, 1)
        assert granted.result().admitted
        daemon.kill()
        daemon.start()
        assert (daemon.status().occupancy, daemon.status().classes[1].waiting) == (1, 0)
        assert admit(daemon, 2, LONG).result().outcome == pb.OUTCOME_RENEWED
        held = waiter(daemon, 3)
        daemon.process.terminate()
        assert held.exception().code() == grpc.StatusCode.UNAVAILABLE
