"""gRPC as others implement it, in Go and in Envoy, over mutual TLS and on both transports."""

import json
import subprocess

import pytest

from tests import needs
from tests.bridges.proxies import EnvoyTcp
from tests.daemon import PATIENCE_SECONDS, Daemon, wait_until
from tests.server.test_safety import TLS, issue
from tests.server.tools import pool_toml

pytestmark = pytest.mark.e2e


def test_grpcurl_makes_every_kind_of_call(tmp_path, transport):
    def call(method, *requests):
        files = ["-cacert", "ca.pem", "-cert", "client.pem", "-key", "client.key"]
        command = [grpcurl, *files, "-d", "@", daemon.address, f"admctl.v1.Admission/{method}"]
        text = "".join(map(json.dumps, requests))
        done = subprocess.run(
            command,
            input=text,
            capture_output=True,
            text=True,
            cwd=tmp_path,
            timeout=PATIENCE_SECONDS,
        )
        return json.loads("[" + done.stdout.replace("}\n{", "},{") + "]") or done.stderr

    grpcurl, credentials = needs.program("grpcurl"), issue(tmp_path)
    config = TLS + pool_toml(capacity=50_000)
    with Daemon(tmp_path, config, "--transport", transport, credentials=credentials) as daemon:
        assert call("Admit", {"flow": {"key": "a"}})[0]["admitted"]
        many = [{"op": "OP_ADMIT", "key": f"{id_:0100}"} for id_ in range(15_000)]  # over a window
        assert len(call("Decide", {"events": many}, {}, {"events": many})) == 3
        assert call("Reconcile", {"owner": "east"}, {"flows": [{"id": 1}]})[0]["adopted"] == 1
        assert call("ListFlows", {"most": 300})[-1]["matched"] == 15_002
        assert "InvalidArgument" in call("Admit", {"pool": "nope"})


def test_envoy_checks_and_reports(tmp_path, transport):
    credentials = issue(tmp_path)
    files = {
        name: {"filename": str(tmp_path / name)} for name in ("ca.pem", "client.pem", "client.key")
    }
    context = {
        "alpn_protocols": ["h2"],
        "tls_certificates": [
            {"certificate_chain": files["client.pem"], "private_key": files["client.key"]}
        ],
        "validation_context": {"trusted_ca": files["ca.pem"]},
    }
    kind = "type.googleapis.com/envoy.extensions.transport_sockets.tls.v3.UpstreamTlsContext"
    tls = {"name": "tls", "typed_config": {"@type": kind, "common_tls_context": context}}
    clusters = [f"    - name: {name}\n      connect_timeout" for name in ("admctl", "admctl-logs")]
    with EnvoyTcp(tmp_path) as envoy:
        config = TLS + envoy.config(capacity=1)
        daemon = Daemon(tmp_path, config, "--transport", transport, credentials=credentials)
        secured = f"transport_socket: {json.dumps(tls)}\n      connect"
        with_tls = {each: each.replace("connect", secured) for each in clusters}
        envoy.start(envoy.enter_context(daemon), with_tls)
        client, address = envoy.new_client(top=True)
        with client:
            client.connect(address)
            wait_until(lambda: daemon.status().classes[0].admitted == 1)
        envoy.listener.accept()[0].close()
        wait_until(lambda: daemon.status().classes[0].outcomes["released"] == 1)
        assert not daemon.status().problems
