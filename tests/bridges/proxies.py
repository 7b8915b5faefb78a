"""Real proxies on loopback: Envoy for TCP and for HTTP, nginx and HAProxy."""

import os
import re
import signal
import socket
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import ClassVar

import yaml

from admctl import config
from tests import needs
from tests.bridges.gateways import DEPLOY, Program, replaced
from tests.daemon import wait_until
from tests.ports import free_port


class Proxy(Program):
    names = ("backend", "paid", "free")

    def __init__(self, folder, backend_port=None):
        super().__init__(folder)
        self.listener = self.enter_context(socket.create_server(("127.0.0.1", 0), backlog=4096))
        self.backend_port = backend_port or self.listener.getsockname()[1]
        self.http2_port = self.port  # for HTTP/2 without TLS

    def new_client(self, top, source=0):
        return socket.socket(), ("127.0.0.1", self.port)


class EnvoyHttp(Proxy):
    shipped = "envoy/http.yaml"
    impatience: ClassVar = {"stream_idle_timeout: 300s": "stream_idle_timeout: 2s"}
    hooks = (
        r"- name: envoy.filters.http.header_mutation.*?(?=- name: envoy.filters.http.router)",
        r"access_log_options:.*?(?=\n  clusters:)",
    )

    def changes(self, daemon):
        ports = {10000: self.port, 8080: self.backend_port, 50051: daemon.address.split(":")[1]}
        lease_seconds = config.load(daemon.config_file).pools[0].lease_seconds
        renewals = f"flush_interval: {min(lease_seconds / 3, 5):.3f}s"  # a short one is the grace
        changes = {f"port_value: {old} ": f"port_value: {new} " for old, new in ports.items()}
        return changes | {"flush_interval: 5s": renewals}

    def start_for_cluster(self, daemon, addresses, tls=None):
        """With the pieces of failover.yaml pasted in, and the manual's for TLS."""
        pieces = yaml.safe_load((DEPLOY / "envoy/failover.yaml").read_text())
        _, *with_addresses = pieces["clusters"]
        with_addresses[0]["load_assignment"]["endpoints"][0]["lb_endpoints"] = [
            {"endpoint": {"address": {"socket_address": {"address": host, "port_value": port}}}}
            for host, port in (each.split(":") for each in addresses)
        ]
        manual = (DEPLOY.parent / "docs/gateways.md").read_text()
        for cluster in with_addresses if tls else ():
            piece = re.search("transport_socket:[^`]*", manual)[0]
            cluster |= yaml.safe_load(piece.replace("/etc/admctl", str(tls)))
        text = replaced((DEPLOY / self.shipped).read_text(), self.changes(daemon))
        pasted = f"retry_policy: {pieces['retry_policy']}"
        settings = yaml.safe_load(re.sub(r"retry_policy:(.*\n){3}.*", pasted, text))
        settings["static_resources"]["clusters"][-2:] = pieces["clusters"]
        self.config_file.write_text(yaml.safe_dump(settings))
        self.launch()

    def address_of(self, daemon):
        return daemon.address

    def command(self):
        beside_python = Path(sys.executable).with_name("envoy")
        program = beside_python if beside_python.exists() else needs.program("envoy")
        workers = str(min(len(os.sched_getaffinity(0)), 2))
        return [program, "-c", self.config_file, "--concurrency", workers, "--disable-hot-restart"]

    def is_ready(self):
        return "starting workers" in self.log_file.read_text() and super().is_ready()


class EnvoyTcp(EnvoyHttp):
    shipped = "envoy/envoy.yaml"
    impatience: ClassVar = {
        "stat_prefix: backend": f"stat_prefix: backend\n{'':16}idle_timeout: 2s"
    }
    hooks = (
        r"- name: envoy.filters.network.rbac.*?(?=- name: envoy.filters.network.tcp_proxy)",
        EnvoyHttp.hooks[1],
    )

    def __init__(self, folder, backend_port=None):
        super().__init__(folder, backend_port)
        self.top_port = free_port()
        self.top_rule = f"dst_ports = [{self.top_port}]"

    def changes(self, daemon):
        ports = {10000: self.top_port, 10001: self.port}
        changes = {f"port_value: {old} ": f"port_value: {new} " for old, new in ports.items()}
        return super().changes(daemon) | changes

    def new_client(self, top, source=0):
        client = socket.socket()
        if source:
            client.bind((f"127.0.1.{source}", 0))
        return client, ("127.0.0.1", self.top_port if top else self.port)


class JsonProxy(Proxy):
    def changes(self, daemon):
        return {
            "1:10000": f"1:{self.port}",
            "1:8080": f"1:{self.backend_port}",
            "9465": self.api_port,
            "/etc/admctl/?.lua": DEPLOY / "http/?.lua",
        }


class Nginx(JsonProxy):
    shipped = "nginx/nginx.conf"
    impatience: ClassVar = {"proxy_read_timeout 300s": "proxy_read_timeout 2s"}
    hooks = (r"access_by_lua_block.*?(?=proxy_pass)", r"log_by_lua_block {.*?}")

    def changes(self, daemon):
        self.trace_file, self.http2_port = self.folder / "trace.jsonl", free_port()
        return super().changes(daemon) | {
            "    server {": f"    server {{ listen 127.0.0.1:{self.http2_port} http2;",
            "/run/nginx.pid": self.folder / "nginx.pid",
            "/var/log/nginx/trace.jsonl": self.trace_file,
            "worker_processes auto": "worker_processes 2",
        }

    def across_hosts(self, addresses, tls):
        return self.uncommented("resolver", tls)

    def reload(self):
        old = {each.pid for each in self.processes()}
        self.process.send_signal(signal.SIGHUP)
        wait_until(lambda: len({each.pid for each in self.processes()} - old) == 2)

    def command(self):
        needs.root()  # for its folders under /var/lib
        return [needs.program("nginx"), "-c", self.config_file, "-g", "daemon off; user root;"]


class Haproxy(JsonProxy):
    shipped = "haproxy/haproxy.cfg"
    impatience: ClassVar = {"timeout server 300s": "timeout server 2s"}
    hooks = (r"http-request lua.admctl", r"filter lua.admctl")

    def __init__(self, folder, backend_port=None):
        super().__init__(folder, backend_port)
        # For its sockets, whose paths must be shorter than a test's folder may be.
        self.home = Path(self.enter_context(TemporaryDirectory()))
        self.home.chmod(0o755)

    def changes(self, daemon):
        self.trace_file = self.log_file
        return super().changes(daemon) | {
            "/etc/admctl/haproxy.lua": DEPLOY / "haproxy/haproxy.lua",
            "/var/lib/haproxy": self.home,
            **({"600 user haproxy": "600"} if os.geteuid() else {}),
        }

    def across_hosts(self, addresses, tls):
        return {
            "# setenv ADMCTL_SOCKET": "setenv ADMCTL_SOCKET",
            "admctl-1:9465": addresses[0],
            "admctl-2:9465": addresses[-1],
            **{f"/etc/admctl/{name}": tls / name for name in ("ca.pem", "client.pem")},
        }

    def reload(self):
        loads = self.log_file.read_text().count("Loading success")
        self.process.send_signal(signal.SIGUSR2)
        wait_until(lambda: self.log_file.read_text().count("Loading success") > loads)

    def command(self):
        return [needs.program("haproxy"), "-W", "-db", "-f", self.config_file]
