"""The two HTTP ports: the JSON calls, and the read-only status port."""

import http.client
import json
import random
import socket
import ssl
from contextlib import ExitStack, closing, suppress

import pytest
from google.protobuf import json_format

from admctl.net.addresses import TcpAddress
from admctl.server.fronts.http import Request
from admctl.server.fronts.listener import Port
from admctl.server.fronts.origin_guard import BrowserGuard
from admctl.server.maxima import MAX_HTTP_CONNECTIONS, MAX_HTTP_REQUEST_BYTES
from admctl.v1 import admission_pb2 as pb
from tests.daemon import Daemon
from tests.server.raw_grpc import connect
from tests.server.test_arbitrary_bytes import garbled
from tests.server.test_safety import TLS, issue
from tests.server.tools import pool_toml, post

FLOW = {"flow": {"key": "call-1"}}
BROWSER = {"User-Agent": "Mozilla/5.0", "Accept-Language": "en"}


def admit(id_, extra=b""):
    body = b'{"flow": {"id": %d}}' % id_
    head = b"POST /v1/admit HTTP/1.1\r\nHost: x\r\nContent-Type: application/json\r\n"
    return head + extra + b"Content-Length: %d\r\n\r\n" % len(body) + body


def exchange(address, data):
    """All that the daemon says to these bytes."""
    with connect(address) as connection:
        connection.sendall(data)
        connection.shutdown(socket.SHUT_WR)
        return connection.makefile("rb").read()


def test_the_json_port_is_off_unless_asked_for(wall_on_grpcio):
    assert not wall_on_grpcio.api and not wall_on_grpcio.status().daemon.api


def test_a_reply_is_the_grpc_message_with_every_field(wall):
    wall.fresh_pool(capacity=3, lease_seconds=90)
    assert post(wall.api, "/v1/admit", FLOW | {"size": 3})[0] == 200
    status, reply = post(wall.api, "/v1/admit", {"flow": {"id": "2"}, "trafficClass": "gold"})
    same = wall.stub.Admit(pb.AdmitRequest(flow={"id": 2}, traffic_class="gold"))
    assert (status, reply["admitted"], reply["cause"]) == (429, False, "CAUSE_FULL")
    assert {reply["retry_after_seconds"], same.retry_after_seconds} <= {*range(1, 61)}
    same.retry_after_seconds = reply["retry_after_seconds"]  # which has jitter
    assert reply == json_format.MessageToDict(same, True, preserving_proto_field_name=True)
    assert post(wall.api, "/v1/release", FLOW) == (200, {"outcome": "OUTCOME_RELEASED"})


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (b"", "truncated"),
        (b"[1]", "Expected `object`"),
        (b'{"flow":' * 3000, "not a valid AdmitRequest"),
        ({"flow": {"id": 1}, "sise": 2}, 'no field named "sise"'),
        ({"flow": {"id": -1}}, "out of range"),
        ({"flow": {"id": 1}, "size": True}, "size"),
        ({"flow": "x"}, "flow"),
        ({"flow": {"id": 1}, "pool": "nope"}, "There is no pool"),
        ({}, "empty flow"),
    ],
    ids=lambda each: str(each)[:20],
)
def test_a_bad_call_is_told_its_fault_and_counted(wall, body, cause):
    before = wall.fresh_pool().metric("admctl_requests_refused_total")
    status, reply = post(wall.api, "/v1/admit", body)
    assert status == 400 and cause in reply["error"]
    assert (wall.metric("admctl_requests_refused_total"), wall.status().arrivals) == (before + 1, 0)


def test_a_byte_order_mark_or_a_strangers_bytes_in_a_key_fail_no_call(wall):
    body = b'\xef\xbb\xbf{"flow": {"key": "\xff"}, "tenant": "\xc3"}'
    assert post(wall.fresh_pool().api, "/v1/admit", body)[1]["outcome"] == "OUTCOME_ADMITTED"
    assert post(wall.api, "/v1/admit", body)[1]["outcome"] == "OUTCOME_RENEWED"


def test_a_lone_surrogate_is_replaced_and_other_escapes_are_not(wall):
    def outcome(key):
        return post(wall.api, "/v1/admit", b'{"flow": {"key": "%s"}}' % key)[1]["outcome"]

    wall.fresh_pool(capacity=10)
    same = [
        (rb"a\ud800", b"a\xff"),
        (rb"\uDC00\ud83d\ude00", "\ufffd\U0001f600".encode()),
        (rb"\\ud800", rb"\u005cud800"),
    ]
    for first, second in same:
        assert (outcome(first), outcome(second)) == ("OUTCOME_ADMITTED", "OUTCOME_RENEWED")


def test_a_rejection_has_a_retry_after_header(wall):
    wall.fresh_pool(capacity=1)
    admitted, rejected = exchange(wall.api, admit(1) + admit(2)).split(b"HTTP/1.1 ")[1:]
    seconds = json.loads(rejected.partition(b"\r\n\r\n")[2])["retry_after_seconds"]
    assert b"Retry-After" not in admitted and b"\r\nRetry-After: %d\r\n" % seconds in rejected


def test_a_batch_is_decided_in_order_and_names_each_outcome(wall):
    wall.fresh_pool(capacity=1)
    events = [
        {"op": "OP_ADMIT", "key": "a", "traffic_class": "bulk"},
        {"op": "OP_ADMIT", "key": "b"},
        {"op": "OP_RELEASE", "key": "a"},
        {"op": "OP_ADMIT", "key": "b", "traffic_class": "gold", "tenant": "Acme Corp"},
    ]
    status, reply = post(wall.api, "/v1/decide", {"events": events})
    outcomes = ["ADMITTED", "REJECTED_FULL", "RELEASED", "ADMITTED"]
    assert (status, reply["outcomes"]) == (200, [f"OUTCOME_{each}" for each in outcomes])
    assert reply["causes"][1] == "CAUSE_FULL"
    assert [each > 0 for each in reply["retry_after_seconds"]] == [False, True, False, False]
    assert [each.live for each in wall.status().classes] == [1, 0]
    assert wall.stub.Explain(pb.ExplainRequest(source="Acme Corp")).flows == 1


@pytest.mark.parametrize("count", [1, 1000])
def test_an_unknown_class_fails_a_batch_only_if_its_caller_does_not_fail_open(wall, count):
    wall.fresh_pool(capacity=2000)
    events = [{"op": 1, "id": 1 + id_, "class": 1} for id_ in range(count)]
    batch = {"events": [*events, {"op": 1, "key": "odd", "traffic_class": "golf"}]}
    status, reply = post(wall.api, "/v1/decide", batch)
    assert status == 400 and "the nearest is 'gold'" in reply["error"]
    assert post(wall.api, "/v1/decide", batch | {"fails_open": True})[0] == 200
    assert [each.live for each in wall.status().classes] == [count, 1]


def test_pipelined_calls_are_answered_in_order(wall):
    wall.fresh_pool(capacity=5000)
    with connect(wall.api) as connection, connection.makefile("rb") as replies:
        connection.sendall(b"".join(map(admit, range(1, 500))) + admit(1, b"Connection: close\r\n"))
        bodies = [each.partition(b"\r\n\r\n")[2] for each in replies.read().split(b"HTTP/1.1 ")[1:]]
    assert [json.loads(each)["occupancy"] for each in bodies] == [*range(1, 500), 499]


def test_a_call_may_trickle_in_be_chunked_or_wait_for_leave(wall):
    wall.fresh_pool()
    with closing(http.client.HTTPConnection(wall.api)) as client:
        headers = {"Content-Type": "application/json; charset=utf-8"}
        client.request("POST", "/v1/admit", iter([b'{"flow": {"id"', b": 1}}"]), headers)
        assert json.load(client.getresponse())["admitted"]
        head, _, body = admit(2, b"Expect: 100-continue\r\n").partition(b"\r\n\r\n")
        client.sock.sendall(head + b"\r\n\r\n")
        assert client.sock.recv(100) == b"HTTP/1.1 100 Continue\r\n\r\n"
        for byte in body:
            client.sock.sendall(bytes([byte]))
        assert b'"occupancy":2' in client.sock.recv(1000)
    assert b'"occupancy":3' in exchange(wall.api, admit(3).replace(b"HTTP/1.1", b"HTTP/1.0"))


def test_an_offer_of_http2_is_declined_and_the_call_is_answered(wall):
    offer = b"Connection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\nHTTP2-Settings: AAMAAABk\r\n"
    answer = exchange(wall.fresh_pool().api, admit(1, offer) + admit(2, offer))
    assert (answer.count(b"HTTP/1.1 200"), wall.status().occupancy) == (2, 2)
    assert exchange(wall.api, b"CONNECT x:1 HTTP/1.1\r\n\r\n").startswith(b"HTTP/1.1 400")


def test_an_endless_request_is_refused_after_the_sound_ones_before_it(wall):
    endless = admit(2, b"Padding: " + b"x" * 2 * MAX_HTTP_REQUEST_BYTES + b"\r\n")
    answer = exchange(wall.fresh_pool().api, admit(1) + endless + admit(3))
    assert [each[:3] for each in answer.split(b"HTTP/1.1 ")[1:]] == [b"200", b"413"]
    assert wall.status().occupancy == 1


def test_any_bytes_get_an_answer_and_harm_no_one(wall):
    chance, statuses = random.Random(0), set()
    wall.fresh_pool()
    for _ in range(500):
        with suppress(ConnectionError):
            statuses.add(exchange(wall.api, garbled(admit(1) + admit(2), chance))[9:12])
    assert {b"200", b"400"} <= statuses <= {b"", b"200", b"400", b"403", b"404", b"415", b"429"}
    assert "Traceback" not in wall.log_file.read_text()


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Content-Type": "text/plain"}, 415),  # a form
        ({"Origin": "https://other.example"}, 403),
        ({"Origin": "null"}, 403),
        ({"Host": "rebound.example:9465"}, 403),
        ({"Host": "localhost:9465", "Sec-Fetch-Mode": "cors"}, 200),  # as Node's fetch sends
    ],
)
def test_no_web_page_can_make_a_call(wall, headers, status):
    assert post(wall.fresh_pool().api, "/v1/admit", FLOW, **headers)[0] == status
    assert wall.status().occupancy == (status == 200)


@pytest.mark.parametrize(
    ("listens_on", "headers", "may_read"),
    [
        ("127.0.0.1", {"Host": "[::1]:9464"} | BROWSER, True),
        ("127.0.0.1", {"Host": "GW.example.org."} | BROWSER, True),
        ("127.0.0.1", {"Host": "rebound.example"}, False),
        ("127.0.0.1", {"Host": "127.0.0.1.rebound.example"}, False),
        ("127.0.0.1", {"Host": "localhost", "Origin": "http://other.example"}, False),
        ("127.0.0.1", {"Host": "localhost:1", "Origin": "http://localhost:1"}, True),
        ("127.0.0.1", {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "script"}, False),
        ("127.0.0.1", {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}, True),
        ("0.0.0.0", {"Host": "admctl.edge:9464", "User-Agent": "Prometheus/3.5.0"}, True),
        ("0.0.0.0", {"Host": "10.1.2.3:9464", "User-Agent": "kube-probe/1.33"}, True),
        ("0.0.0.0", {"Host": "admctl.edge.svc.cluster.local"} | BROWSER, True),
        ("0.0.0.0", {"Host": "rebound.example"} | BROWSER, False),
        ("0.0.0.0", {"Host": "rebound.example"} | BROWSER | {"User-Agent": "Prometheus"}, False),
    ],
)
def test_who_may_read_the_status_port(listens_on, headers, may_read):
    guard, request = BrowserGuard(Port(TcpAddress(listens_on, 1)), ["gw.example.org"]), Request()
    request.headers = {name.lower().encode(): value.encode() for name, value in headers.items()}
    assert (not guard.against_reading(request)) == may_read


def test_under_tls_a_json_call_needs_a_signed_certificate(tmp_path):
    def status_of_a_call():
        with closing(http.client.HTTPSConnection(daemon.api, context=context)) as client:
            client.request(
                "POST", "/v1/admit", json.dumps(FLOW), {"Content-Type": "application/json"}
            )
            return client.getresponse().status

    credentials = issue(tmp_path)
    context = ssl.create_default_context(cafile=tmp_path / "ca.pem")
    with Daemon(
        tmp_path, 'api = "127.0.0.1:0"\n' + TLS + pool_toml(), credentials=credentials
    ) as daemon:
        with pytest.raises(OSError):
            status_of_a_call()
        context.load_cert_chain(tmp_path / "client.pem", tmp_path / "client.key")
        assert status_of_a_call() == 200
        assert daemon.metric("admctl_gateway_problems_total", kind="tls_handshake") == 1
        assert daemon.stop() == 0
        assert "Traceback" not in daemon.log_file.read_text()


@pytest.mark.parametrize(
    ("request_", "status"),
    [
        (b"GET /healthz", b"200"),
        (b"HEAD /metrics", b"200"),
        (b"POST /status.json", b"405"),
        (b"POST /v1/admit", b"405"),
        (b"GET /../admctl.toml", b"404"),
        (b"GET /status.json?pool=%ff", b"400"),
        (b"\x16\x03\x01", b"400"),
    ],
)
def test_the_status_port_only_reads(wall, request_, status):
    answer = exchange(wall.http, request_ + b" HTTP/1.1\r\nHost: x\r\n\r\n")
    assert answer.split()[1] == status
    assert answer.endswith(b"\r\n\r\n") == request_.startswith(b"HEAD")


def test_the_status_port_refuses_a_rebound_name(wall):
    answer = exchange(wall.http, b"GET /status.json HTTP/1.1\r\nHost: rebound.example\r\n\r\n")
    assert answer.startswith(b"HTTP/1.1 403") and b"http_names" in answer


def test_an_unknown_path_points_to_the_pages_and_not_their_scripts(wall):
    answer = exchange(wall.http, b"GET /health HTTP/1.1\r\nHost: x\r\n\r\n")
    assert answer.endswith(
        b"Try one of /, /healthz, /metrics, /readyz, /status.json, /timeline.json.\n"
    )


def test_idle_connections_do_not_lock_out_a_probe(wall):
    with ExitStack() as stack:
        idle = [stack.enter_context(connect(wall.http)) for _ in range(MAX_HTTP_CONNECTIONS)]
        assert wall.get("/healthz") == "ok\n"
        assert idle[0].recv(1) == b""
