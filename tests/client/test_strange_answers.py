"""What a newer daemon, a proxy or a lost connection may answer."""

import socketserver
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import grpc
import ngh2
import pytest

from admctl.client import Cause, Client, Decision, Flow, Outcome
from admctl.events import OP_COLUMN, Op
from admctl.v1 import admission_pb2 as pb
from admctl.v1.admission_pb2_grpc import AdmissionServicer, add_AdmissionServicer_to_server
from tests.client.tools import CALL
from tests.daemon import PATIENCE_SECONDS, wait_until

CUT = None  # in a script: end the stream instead of answering
PAGE = b"<html><body><h1>Bad Gateway</h1></body></html>"


class ScriptedDaemon(AdmissionServicer):
    def __init__(self, script):
        self.script, self.ops = iter(script), []

    def GetStatus(self, *_):
        return pb.GetStatusResponse(pool="p", pools=["p"], lease_seconds=60)

    def Reconcile(self, requests, _):
        list(requests)
        return pb.ReconcileResponse()

    def WatchNotices(self, _, context):
        context.add_callback((ended := threading.Event()).set)
        yield pb.WatchNoticesResponse()
        ended.wait(PATIENCE_SECONDS)

    def Decide(self, requests, context):
        for request in requests:
            self.ops += request.packed[OP_COLUMN]
            said = next(self.script) if request.packed else ()
            if said is CUT:
                context.abort(grpc.StatusCode.UNAVAILABLE, "The daemon is stopping.")
            yield pb.DecideResponse(
                outcomes=bytes(said[:1]), causes=bytes(said[1:]), lease_seconds=60
            )


@contextmanager
def scripted(*script, **options):
    """A client, and the operations that it sends. The script has an (outcome, cause) for each."""
    server, daemon = grpc.server(ThreadPoolExecutor(8)), ScriptedDaemon(script)
    add_AdmissionServicer_to_server(daemon, server)
    address = f"127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"
    server.start()
    try:
        with Client(address, timeout_seconds=PATIENCE_SECONDS, **options) as client:
            yield client, daemon.ops
    finally:
        server.stop(0)


@contextmanager
def proxy(headers, body):
    """An HTTP/2 server with one answer to everything."""

    class Answering(socketserver.BaseRequestHandler):
        def handle(self):
            h2 = ngh2.Connection(ngh2.Role.SERVER)
            h2.initiate_connection()
            with suppress(ConnectionError):
                while data := self.request.recv(1 << 16):
                    h2.receive_data(data)
                    for event in h2.events():
                        if isinstance(event, ngh2.RequestReceived):
                            h2.send_response(event.stream_id, headers, end_stream=not body)
                            if body:
                                h2.send_data(event.stream_id, body, end_stream=True)
                    self.request.sendall(h2.data_to_send())

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Answering) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield f"127.0.0.1:{server.server_address[1]}"
        finally:
            server.shutdown()


def test_an_unknown_cause_leaves_the_outcome_standing():
    with scripted((Outcome.REJECTED_FULL, 99)) as (client, _):
        assert client.admit(CALL) == Decision(False, Outcome.REJECTED_FULL, cause=Cause.NONE)


@pytest.mark.parametrize("fail_open", [True, False])
def test_an_unknown_outcome_is_a_fallback_for_that_call_alone(fail_open, caplog):
    script = (99,), (Outcome.RELEASED,), (Outcome.ADMITTED,)
    with scripted(*script, fail_open=fail_open) as (client, ops):
        with client.flow(CALL) as decision:
            assert (decision.admitted, decision.fallback) == (fail_open, True)
        assert client.admit(Flow(id=1)).outcome is Outcome.ADMITTED
    assert ops == [Op.ADMIT, Op.RELEASE, Op.ADMIT]
    assert "outcome 99" in decision.problem and "outcome 99" in caplog.text


def test_an_answer_with_an_outcome_missing_is_asked_for_again():
    with scripted((), (Outcome.ADMITTED,)) as (client, _):
        assert client.admit(CALL).outcome is Outcome.ADMITTED


def test_the_daemon_has_no_outcome_or_cause_that_would_hang_a_released_client():
    """Before adding one, see that it is sent only to callers that ask for it."""
    assert (max(Outcome), max(Cause)) == (9, 6)  # WAITING is only for a call that has a wait


@pytest.mark.parametrize(
    ("was_admitted", "script", "told"),
    [
        (True, [CUT], Outcome.RELEASED),
        (False, [CUT], Outcome.UNKNOWN_FLOW),
        (True, [], Outcome.UNKNOWN_FLOW),
    ],
    ids=["repeated", "repeated but never admitted", "not repeated"],
)
def test_a_release_that_finds_its_flow_gone_succeeded_if_it_is_a_repeat(was_admitted, script, told):
    first = Outcome.ADMITTED if was_admitted else Outcome.REJECTED_FULL
    with scripted((first,), *script, (Outcome.UNKNOWN_FLOW,)) as (client, ops):
        client.admit(CALL)
        assert client.release(CALL) is told
    assert ops.count(Op.RELEASE) == 1 + len(script)


@pytest.mark.parametrize(
    ("status", "more", "body", "problem"),
    [
        (b"502", [], PAGE, "HTTP status 502"),
        (b"503", [], b"", "HTTP status 503"),
        (b"404", [], PAGE, "HTTP status 404"),
        (b"200", [(b"content-type", b"text/html")], PAGE, "does not speak gRPC"),
        (b"200", [(b"content-type", b"application/grpc")], PAGE, "does not speak gRPC"),
        (b"200", [(b"grpc-status", b"13"), (b"grpc-message", b"no route")], b"", "no route"),
    ],
    ids=["502", "503", "404", "page", "page as gRPC", "gRPC error"],
)
def test_a_proxys_error_is_named_and_the_next_target_tried(pool, status, more, body, problem):
    with proxy([(b":status", status), *more], body) as address:
        with Client(f"{address},{pool.daemon.address}", timeout_seconds=PATIENCE_SECONDS) as client:
            assert client.admit(CALL).outcome is Outcome.ADMITTED
        with Client(address, timeout_seconds=0.3) as client:
            wait_until(lambda: problem in client.admit(CALL).problem, seconds=10)
