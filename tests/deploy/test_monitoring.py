"""A real Prometheus and grpcurl on a real daemon."""

import json
import math
import re
import subprocess
from contextlib import suppress
from urllib.parse import urlencode
from urllib.request import urlopen

import pytest
import yaml

from admctl.v1 import admission_pb2 as pb
from tests import needs
from tests.daemon import Daemon, wait_until
from tests.deploy.tools import DEMO_CONFIG, DEPLOY, output_of, running, simulated_traffic
from tests.ports import free_port
from tests.standby.tools import Etcd, leader_among, wait_for_standbys

pytestmark = pytest.mark.e2e

PROMETHEUS = DEPLOY / "prometheus"
RULES = yaml.safe_load((PROMETHEUS / "alerts.yml").read_text())["groups"][0]["rules"]
DASHBOARD = json.loads((DEPLOY / "grafana/dashboard.json").read_text())
QUERIES = [target["expr"] for panel in DASHBOARD["panels"] for target in panel["targets"]]


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    """The demo's pool, with a standby and one of everything that has a line on the dashboard."""
    extras = "min_slots = 2\nmax_slots = 39\nmax_blocking = 0.2\nmax_wait_seconds = 0.01\n"
    config = DEMO_CONFIG.read_text().replace('name = "voice"\n', f'name = "voice"\n{extras}')
    folder = tmp_path_factory.mktemp("daemons")
    with Etcd(folder) as etcd, Daemon(folder / "leader", config + etcd.table()) as leader:
        leader_among(leader)
        with Daemon(folder / "standby", config + etcd.table()):
            wait_for_standbys(leader)
            yield leader


@pytest.fixture(scope="module")
def ask(daemon, tmp_path_factory):
    """Queries a Prometheus that runs the shipped configuration, sped up and aimed at the daemon."""
    folder, address = tmp_path_factory.mktemp("prometheus"), f"127.0.0.1:{free_port()}"
    settings = yaml.safe_load((PROMETHEUS / "prometheus.yml").read_text())
    settings["global"] = {"scrape_interval": "1s", "evaluation_interval": "1s"}
    settings["rule_files"] = [str(PROMETHEUS / name) for name in settings["rule_files"]]
    settings["scrape_configs"][0]["static_configs"] = [{"targets": [daemon.http]}]
    (folder / "prometheus.yml").write_text(yaml.safe_dump(settings))

    def query(expression):
        for variable, value in {
            "$instance": daemon.http,
            "$pool": "uplink",
            "$__rate_interval": "1m",
        }.items():
            expression = expression.replace(variable, value)
        with urlopen(f"http://{address}/api/v1/query?{urlencode({'query': expression})}") as reply:
            return [float(series["value"][1]) for series in json.load(reply)["data"]["result"]]

    def has_seen_learning():
        learnt = "admctl_estimated_gain_ratio > 0 and on (pool) admctl_compared_reward > 0"
        daemon.stub.Admit(pb.AdmitRequest(flow={"key": "waits"}, dscp=46, size=30, wait_seconds=1))
        daemon.stub.Release(pb.ReleaseRequest(flow={"key": "waits"}))
        with suppress(OSError):
            return query(f"count_over_time(({learnt})[1m:1s]) > 3")

    flags = [f"--config.file={folder}/prometheus.yml", f"--storage.tsdb.path={folder}/data"]
    command = [needs.program("prometheus"), *flags, f"--web.listen-address={address}"]
    with running(*command, stderr=subprocess.DEVNULL), simulated_traffic(daemon, speed=20):
        wait_until(has_seen_learning, every=0.5)
        yield query


def test_every_dashboard_query_returns_numbers(ask):
    answers = {query: ask(query) for query in QUERIES}
    assert [query for query, values in answers.items() if not any(map(math.isfinite, values))] == []


def test_every_alert_reads_metrics_that_exist_and_none_is_raised_by_a_healthy_daemon(ask):
    names = {name for rule in RULES for name in re.findall(r"(?:admctl|process)_\w+", rule["expr"])}
    assert len(names) > 10
    from admctl.bridges.netfilter.metrics import _COUNTERS  # needs the extra `linux`

    of_the_bridge = {f"admctl_bridge_{name}_total" for name in _COUNTERS}
    assert [name for name in names - of_the_bridge if not ask(name)] == []
    assert ask('ALERTS{alertstate="firing"}') == []


def test_promtool_passes_the_metrics_and_the_configuration(daemon):
    promtool = needs.program("promtool")
    output_of(promtool, "check", "metrics", stdin=daemon.get("/metrics"))
    assert f"{len(RULES)} rules" in output_of(
        promtool, "check", "config", PROMETHEUS / "prometheus.yml"
    )


def test_every_alert_has_a_unit_test_that_passes():
    file = PROMETHEUS / "alerts_test.yml"
    checks = [
        each
        for test in yaml.safe_load(file.read_text())["tests"]
        for each in test["alert_rule_test"]
    ]
    assert {each["alertname"] for each in checks if each["exp_alerts"]} == {
        r["alert"] for r in RULES
    }
    output_of(needs.program("promtool"), "test", "rules", file)


def test_every_alert_is_in_the_manual():
    manual = (DEPLOY.parent / "docs/monitoring.md").read_text()
    assert sorted(re.findall(r"^\| `(Admctl\w+)`", manual, re.MULTILINE)) == sorted(
        rule["alert"] for rule in RULES
    )


def test_grpcurl_lists_and_calls_the_service(tmp_path):
    grpcurl = (needs.program("grpcurl"), "-plaintext")
    with Daemon(tmp_path) as daemon:

        def call(method, request):
            return json.loads(
                output_of(*grpcurl, "-d", json.dumps(request), daemon.address, method)
            )

        assert "admctl.v1.Admission" in output_of(*grpcurl, daemon.address, "list").split()
        methods = output_of(*grpcurl, daemon.address, "list", "admctl.v1.Admission").split()
        assert "admctl.v1.Admission.Decide" in methods
        flow = {"src_ip": "192.0.2.1", "dst_ip": "2001:db8::1", "src_port": 5060, "protocol": 17}
        admitted = call("admctl.v1.Admission/Admit", {"flow": flow, "dscp": 46})
        assert (admitted["outcome"], admitted["traffic_class"]) == ("OUTCOME_ADMITTED", "telephony")
        assert call("admctl.v1.Admission/Release", {"flow": flow}) == {
            "outcome": "OUTCOME_RELEASED"
        }
        assert call("grpc.health.v1.Health/Check", {}) == {"status": "SERVING"}
