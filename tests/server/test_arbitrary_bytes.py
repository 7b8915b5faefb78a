"""Seeded rubbish for a daemon whose kernels check their bounds."""

import random

import grpc
import pytest

from admctl.core.errors import AdmctlError
from admctl.events import Op, Outcome
from admctl.server.calls.service import SERVICE
from admctl.server.process.settings import Options
from admctl.v1 import admission_pb2 as pb
from tests.daemon import Daemon
from tests.server.tools import CLASSES, decide, events, pool_toml

BOUNDS_CHECKED = {"NUMBA_BOUNDSCHECK": "1"}
RULES = {"sources": ["10.0.0.0/8", "2001:db8::/32"], "dst_ports": ["5060-5061", 443]}
CONFIG = pool_toml(classes=[CLASSES[0] | RULES | {"reserve": 1}, CLASSES[1]], lease_seconds=60)

FLOW = {"src_ip": "10.0.0.1", "dst_ip": "::1", "src_port": 1, "dst_port": 443, "id": 7}
RECORDS = events([1, 1, 2, 3, 4], [1, 2, 1, 2, 3], [0, 1, 2, 0, 1], dscp=46).tobytes()
SOUND_FIELDS = {
    "flow": FLOW,
    "dscp": 46,
    "traffic_class": "gold",
    "owner": "east",
    "time_us": 1 << 40,
    "class_names": ["bulk", "gold"],
    "limits": {"bulk": 2},
    "filter": {"flow": FLOW, "idle_seconds": 1, "owner": "east", "traffic_class": "gold"},
    "most": 3,
    "last": 3,
}
BATCHES = [{"packed": RECORDS}, dict.fromkeys(["events", "flows"], (FLOW | {"op": 1},))]


def garbled(sound, chance):
    if chance.random() < 0.1:
        return chance.randbytes(chance.randrange(200))
    data = bytearray(sound)
    for _ in range(chance.choice([1, 1, 2, 8])):
        at, removed = chance.randrange(len(data) + 1), chance.choice([0, 1, 1, 1, 1, 1, 9])
        data[at : at + removed] = bytes([chance.choice([*b"\0\xff09-e", chance.randrange(256)])])
    return bytes(data)


def sound_request(method, chance):
    fields = (SOUND_FIELDS | chance.choice(BATCHES)).items()
    known = {name: value for name, value in fields if name in method.input_type.fields_by_name}
    return getattr(pb, method.input_type.name)(**known).SerializeToString()


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    folder = tmp_path_factory.mktemp("checked")
    with Daemon(folder, CONFIG, "--clock", "events", env=BOUNDS_CHECKED) as daemon:
        yield daemon
        assert "Traceback" not in daemon.log_file.read_text()


def assert_sound(daemon):
    daemon.rewrite(CONFIG)
    daemon.stub.FreeFlows(pb.FreeFlowsRequest(all=True))
    status = daemon.status()
    assert (status.occupancy, [each.live for each in status.classes]) == (0, [0, 0])
    assert decide(daemon, events(Op.ADMIT, [1], 1)) == [Outcome.ADMITTED]


def test_any_bytes_as_a_request_get_an_answer_or_a_refusal(daemon):
    chance, codes = random.Random(0), set()
    for method in [*SERVICE.methods] * 30 + [SERVICE.methods_by_name["Decide"]] * 400:
        path = f"/{SERVICE.full_name}/{method.name}"
        call = daemon.channel.unary_stream(path)(garbled(sound_request(method, chance), chance))
        try:
            next(call) if method.name.startswith("Watch") else list(call)
            codes.add("OK")
        except grpc.RpcError as error:
            codes.add(error.code().name)
        call.cancel()
    assert codes - {"RESOURCE_EXHAUSTED"} == {"OK", "INVALID_ARGUMENT"}
    assert_sound(daemon)


def test_any_bytes_as_a_configuration_are_taken_or_refused(daemon, tmp_path):
    chance, file, taken, refused = random.Random(1), tmp_path / "admctl.toml", [], []
    for _ in range(1000):
        file.write_bytes(text := garbled(CONFIG.encode(), chance))
        try:
            Options(file).load()
            taken.append(text)
        except AdmctlError:
            refused.append(text)
    for text in taken[:25] + refused[:5]:
        daemon.rewrite(text)
        decide(daemon, events([1, 1, 2], [1, 2, 1], dscp=46))
    assert daemon.metric("admctl_reloads_total", result="refused") == 5
    assert len(taken) >= 25
    assert_sound(daemon)
