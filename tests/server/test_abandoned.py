"""Callers that give up while the daemon is held up."""

import time
from socket import AF_INET, AF_UNIX, SHUT_WR, socket

import grpc
import pytest

from admctl.events import Op
from admctl.net.framing import Code, frame
from admctl.server.pools.gatherer import _STALL_SECONDS
from admctl.v1 import admission_pb2 as pb
from tests.client.tools import frozen
from tests.daemon import Daemon
from tests.server.raw_grpc import ADMIT, DECIDE, RawClient, admit, batch
from tests.server.test_http import admit as json_admit
from tests.server.tools import events, pool_toml

RELEASE = "/admctl.v1.Admission/Release"
IDS = range(1, 51)


def ask(daemon, id_, **options):
    return daemon.stub.Admit.future(pb.AdmitRequest(flow={"id": id_}), **options)


def wait_out_a_pause():
    """The daemon looks for callers that have gone only after a stall of some length."""
    time.sleep(10 * _STALL_SECONDS)


def settled_occupancy(daemon):
    """Once a later call has been decided."""
    daemon.stub.Renew(pb.RenewRequest(flow={"id": 999}))
    return daemon.status().occupancy


def test_admits_that_time_out_in_a_pause_take_no_slots_and_a_patient_one_does(either):
    daemon = either.fresh_pool(capacity=1000)
    with frozen(daemon):
        hasty, patient = [ask(daemon, id_, timeout=0.2) for id_ in IDS], ask(daemon, 51)
        assert {each.code() for each in hasty} == {grpc.StatusCode.DEADLINE_EXCEEDED}
        wait_out_a_pause()
    assert patient.result().admitted and settled_occupancy(daemon) == 1


@pytest.mark.parametrize("how", ["cancels", "hangs up"])
@pytest.mark.parametrize("call", ["single", "split", "batch"])
def test_a_caller_that_has_gone_takes_no_slots(wall, call, how):
    daemon = wall.fresh_pool(capacity=1000)
    with RawClient(daemon.address) as raw, frozen(daemon):
        streams = [
            raw.begin(DECIDE, batch(events(Op.ADMIT, [id_])), end=False)
            if call == "batch"
            else raw.begin(ADMIT, admit(id_), end=call == "single")
            for id_ in IDS
        ]
        raw.flush()
        for stream in streams * (call == "split"):
            raw.h2.end_stream(stream)
        raw.flush()
        if how == "hangs up":
            raw.socket.close()
        else:
            for stream in streams:
                raw.h2.reset_stream(stream)
            raw.flush()
        wait_out_a_pause()
    assert settled_occupancy(daemon) == 0


def test_an_admit_whose_deadline_is_over_on_arrival_is_told_so(wall):
    with RawClient(wall.fresh_pool().address) as raw:
        assert {raw.call(ADMIT, admit(id_), grpc_timeout="1n").status for id_ in IDS} == {
            Code.DEADLINE_EXCEEDED
        }
        assert raw.call(ADMIT, admit(1), grpc_timeout="1H").status == Code.OK
    assert wall.status().occupancy == 1


def test_releases_and_adoptions_count_though_their_caller_has_gone(wall):
    wall.fresh_pool(capacity=1000)
    assert ask(wall, 1).result().admitted and ask(wall, 2).result().admitted
    mixed = [(Op.ADMIT, 3), (Op.RELEASE, 2), (Op.ADMIT, 4), (Op.ADOPT, 5)]
    request = pb.DecideRequest(
        events=[{"op": op, "id": id_, "size": 10 * id_} for op, id_ in mixed]
    )
    with RawClient(wall.address) as raw, frozen(wall):
        raw.begin(RELEASE, frame(pb.ReleaseRequest(flow={"id": 1}).SerializeToString()))
        raw.begin(DECIDE, frame(request.SerializeToString()), end=False)
        raw.flush()
        raw.socket.close()
        wait_out_a_pause()
    assert settled_occupancy(wall) == 50


@pytest.mark.parametrize("listener", ["tcp", "unix"])
def test_json_callers_that_gave_up_take_no_slots_and_one_that_only_finished_does(
    tmp_path, listener
):
    api = f"unix:{tmp_path}/api" if listener == "unix" else "127.0.0.1:0"
    with Daemon(tmp_path, pool_toml(capacity=1000), "--api", api) as daemon:
        host, _, port = daemon.api.rpartition(":")
        family, address = (AF_UNIX, port) if host == "unix" else (AF_INET, (host, int(port)))
        patient, *hasty = callers = [socket(family) for _ in IDS]
        with frozen(daemon):
            for id_, caller in zip(IDS, callers, strict=True):
                caller.connect(address)
                caller.sendall(json_admit(id_))
                if caller is patient:
                    caller.shutdown(SHUT_WR)
            wait_out_a_pause()
            for caller in hasty:
                caller.close()
        with patient:
            assert b'"admitted":true' in patient.recv(1000)
        assert settled_occupancy(daemon) == 1
