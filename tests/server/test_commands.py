import csv
import gzip
import json
import re
import socket
import subprocess
import sys

import numpy as np
import pytest

from admctl import config
from admctl.events import Op, Outcome
from admsim.traces import read_trace
from tests.server.tools import CLASSES, decide, events, poisson, pool_toml

MARKUP = "[red]:smile:\x1b[2J"


@pytest.fixture
def ask(command, events_clock):
    """`admctl`, pointed at a daemon."""
    return lambda *args, **how: command(*args, "--target", events_clock.address, **how)


def test_admit_and_release_speak_in_sentences_or_json(ask, events_clock):
    events_clock.fresh_pool(capacity=1)
    call = ("192.0.2.1:5060", "[2001:db8::1]:5060", "--protocol", "udp")
    admitted = ask("admit", *call, "--dscp", "EF")
    assert admitted == "Admitted: class gold, occupancy 1, limit 1, lease 1 h.\n"
    rejected = json.loads(ask("admit", "2001:db8::2", "--json"))
    assert (rejected["admitted"], rejected["outcome"]) == (False, "rejected_full")
    assert ask("release", *call) == "Released.\n"
    assert json.loads(ask("release", *call, "--json")) == {"outcome": "unknown_flow"}


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        (["admit", "192.0.2.1:http"], "'http' in '192.0.2.1:http' is not a port"),
        (["admit", "--id", 1, "--dscp", "184"], "'184' is not a DSCP"),
        (["admit", "--id", 1, "--owner", "\udcff"], "not valid UTF-8"),
        (["status", "--pool", "nowhere"], "There is no pool 'nowhere'"),
        (["status", "--ca", "ca.pem"], "all of --ca, --cert and --key"),
        (["flows", "--free"], "Say which flows"),
        (["policy", "set"], "Limits go with set"),
        (["policy", "set", "gold"], "'gold' is not CLASS=LIMIT"),
        (["policy", "set", "gold=5"], "outside 0 to 4"),
        (["policy", "set", "gold=1"], "keep_order"),
        (["export"], "no arrivals yet"),
    ],
)
def test_an_error_is_one_sentence_naming_the_cause(ask, events_clock, args, cause):
    events_clock.fresh_pool()
    error = ask(*args, fails=True)
    assert cause in error
    assert error.count("\n") == 1
    assert not events_clock.status().learner.frozen


def test_a_missing_daemon_is_named(command):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        target = f"127.0.0.1:{unused.getsockname()[1]}"
        assert f"No daemon is listening at {target}" in command(
            "status", "--target", target, fails=True
        )


def test_status_shows_names_as_text(ask, events_clock):
    events_clock.fresh_pool(classes=[{"name": MARKUP}, {"name": "a"}], shadow=True)
    decide(events_clock, events(Op.ADMIT, range(1, 6), 1))
    shown = ask("status")
    assert r"[red]:smile:\x1b[2J 4 5 4 1 20% 20%" in " ".join(shown.split())
    assert "Shadow mode is on" in shown
    status = json.loads(ask("status", "--json"))
    assert (status["occupancy"], list(status["limits"])) == (4, [MARKUP, "a"])


def test_status_loads_neither_numpy_nor_numba(events_clock):
    command = [sys.executable, "-X", "importtime", "-m", "admctl", "status"]
    ran = subprocess.run(
        [*command, "--target", events_clock.address], capture_output=True, text=True
    )
    imported = {line.rpartition("| ")[2].strip() for line in ran.stderr.splitlines()}
    assert (ran.returncode, imported & {"grpc", "numpy", "numba"}) == (0, {"grpc"})


def test_flows_lists_by_any_filter_and_frees_what_it_would_list(ask, events_clock):
    def listed(*args):
        reply = json.loads(ask("flows", "--json", *args))
        return reply["matched"], len(reply["flows"])

    events_clock.fresh_pool(capacity=50_000)
    decide(events_clock, events(Op.ADMIT, range(1, 20_001), [1, 2] * 10_000), owner="stuck")
    decide(events_clock, events(Op.RENEW, range(1, 301), seconds=100), owner="alive")
    ask("admit", "192.0.2.1:5060", "[2001:db8::1]:443", "--protocol", "tcp", "--owner", MARKUP)
    assert listed() == (20_001, 100)
    assert listed("--owner", "alive", "--most", 0) == (300, 300)
    assert listed("--owner", "alive", "--class", "gold", "--most", 129) == (150, 129)
    assert listed("--owner", "nobody") == (0, 0)
    assert listed("", ":443") == (1, 1)
    row = r"192.0.2.1:5060  [2001:db8::1]:443  tcp       bulk   [red]:smile:\x1b[2J"
    assert row in ask("flows", "192.0.2.1")
    assert ask("flows", "--free", "--idle", 60) == "Freed 19,700 flows.\n"
    assert events_clock.status().occupancy == 301
    assert ask("flows", "--free", "--all") == "Freed 301 flows.\n"


def test_policy_sets_freezes_resumes_and_shows_why(ask, events_clock):
    events_clock.fresh_pool()
    assert "frozen" in ask("policy", "set", "bulk=1", "--reason", "launch day")
    assert (
        decide(events_clock, events(Op.ADMIT, [1, 2], seconds=60))[1] == Outcome.REJECTED_RESERVED
    )
    assert "frozen" not in ask("policy", "resume")
    ask("policy", "set", "bulk=2", "--keep-learning")
    assert json.loads(ask("policy", "freeze", "--json"))["frozen"]
    assert [" ".join(line.split()) for line in ask("policy", "--last", 4).splitlines()[:5]] == [
        "Ago gold bulk Why",
        "1 min 4 1 An operator set the limits and froze the learner: launch day",
        "0 s 4 1 An operator resumed the learner.",
        "0 s 4 2 An operator set the limits.",
        "0 s 4 2 An operator froze the learner.",
    ]


def test_export_keeps_rejected_and_live_flows_and_admsim_reads_it(ask, events_clock, tmp_path):
    events_clock.fresh_pool(capacity=10, classes=[{"name": '=SUM(1,"2")'}, {"name": "bulk"}])
    records = poisson((0.4, 0.6), 20, 20_000, seed=0)[:-100]
    outcomes = decide(events_clock, records)
    file = tmp_path / "trace.csv"
    summary = json.loads(ask("export", file, "--json"))
    arrivals = records[records["op"] == Op.ADMIT]
    released = outcomes.count(Outcome.RELEASED)
    assert (summary["flows"], summary["measured"]) == (len(arrivals), released)
    assert events_clock.status().occupancy > 0

    rows = list(csv.DictReader(file.read_text().splitlines()))
    assert {row["class"] for row in rows} == {'\'=SUM(1,"2")', "bulk"}
    drawn = [float(row["duration"]) for row in rows if row["measured"] == "false"]
    assert (len(drawn), np.mean(drawn)) == (summary["drawn"], pytest.approx(20, rel=0.05))
    flows = read_trace(file, config.load(events_clock.config_file).pool()).flows
    assert flows.start_us.tolist() == (arrivals["time_us"] - arrivals["time_us"][0]).tolist()
    assert flows.position.tolist() == (arrivals["class"] - 1).tolist()
    assert ask("export") == ask("export", "-") == file.read_text()
    ask("export", zipped := tmp_path / "trace.csv.gz")
    assert gzip.decompress(zipped.read_bytes()) == file.read_bytes()


def test_a_request_too_large_for_any_pool_leaves_the_export_readable(ask, events_clock, tmp_path):
    sizes = np.array([2, 2**32 - 1], "<u4").tobytes()
    decide(events_clock.fresh_pool(), events(Op.ADMIT, [1, 2]), sizes=sizes)
    ask("export", file := tmp_path / "trace.csv")
    flows = read_trace(file, config.load(events_clock.config_file).pool()).flows
    assert flows.size.tolist() == [2, config.MAX_CAPACITY]


def advice(command, tmp_path, *classes):
    file = tmp_path / "admctl.toml"
    named = [{"name": f"c{at}", "reward": 1} | each for at, each in enumerate([*classes, {}])]
    file.write_text(pool_toml(learner="iga", classes=named))
    return json.loads(command("check", file, "--json"))["warnings"]


@pytest.mark.parametrize(
    ("classes", "finding"),
    [
        ([{"dst_ports": [80]}, {"dst_ports": ["80-81"]}], None),
        ([{"dst_ports": [80], "protocols": ["tcp"]}, {"dst_ports": [80]}], None),
        ([{"dscp": ["EF"], "sources": ["10.0.0.0/8"]}], None),
        ([{"dst_ports": ["80-81"]}, {"dst_ports": [80], "protocols": [6]}], "'c1'.*unreachable"),
        ([{"dst_ports": [80]}, {"dst_ports": [81]}, {"dst_ports": ["80-81"]}], "'c2'.*unreach"),
        ([{"sources": ["10.0.0.0/8"]}, {"sources": ["10.1.0.0/16"]}], "'c1'.*unreachable"),
        ([{}], "'c0'.*no match keys"),
        ([{"dscp": ["EF"]}], "trusts DSCP from any source.*'c0'"),
        ([{"dst_ports": [1]}, {"dst_ports": [2], "reward": 2}], "'c1'.*earns more than 'c0'"),
    ],
)
def test_check_points_out_what_looks_unintended(command, tmp_path, classes, finding):
    warnings = advice(command, tmp_path, *classes)
    assert [bool(re.search(finding, each)) for each in warnings] == [True] * bool(finding)


def test_check_shows_a_valid_file_and_names_the_fault_in_another(command, tmp_path):
    file = tmp_path / "admctl.toml"
    file.write_text(pool_toml(learner="iga", classes=[CLASSES[0] | {"reserve": 1}, {"name": "b"}]))
    shown = " ".join(command("check", file).split())
    assert "b 0 0 3 0 3" in shown
    assert "Class 'b' of pool 'uplink' has no reward" in shown
    file.write_text(pool_toml(classes=[CLASSES[0] | {"size": 2, "max_blocking": 0.01}, CLASSES[1]]))
    assert "gold: size = 2, max_blocking = 0.01\n" in command("check", file)
    file.write_text(pool_toml(lease_second=1))
    assert command("check", file, fails=True) == (
        f"{file}: pool 'uplink': unknown key 'lease_second'; the nearest valid one is "
        "'lease_seconds'.\n"
    )
