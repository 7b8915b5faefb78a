"""Real gateways in front of a backend's socket: Envoy on loopback, and a Linux router."""

import ctypes
import json
import os
import secrets
import socket
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec
from pathlib import Path

from tests import needs
from tests.daemon import ADMCTL, PATIENCE_SECONDS, wait_until

DEPLOY = Path(__file__).parents[2] / "deploy"
EF = 46


def pool_config(top_rule, learner="fixed", lease_seconds=3600, capacity=10):
    return f"""
        [[pool]]
        name = "backend"
        capacity = {capacity}
        learner = "{learner}"
        lease_seconds = {lease_seconds}
        [[pool.class]]
        name = "top"
        reward = 10
        {top_rule}
        [[pool.class]]
        name = "rest"
        reward = 1
    """


def replaced(text, changes):
    for old, new in changes.items():
        assert old in text, old
        text = text.replace(old, new)
    return text


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def end(process):
    process.kill()
    process.wait()


class Envoy(ExitStack):
    """deploy/envoy/envoy.yaml, with only its ports and its reporting interval changed."""

    give_up_seconds = PATIENCE_SECONDS
    daemon_flags = ()

    def __init__(self, folder):
        super().__init__()
        beside_python = Path(sys.executable).with_name("envoy")
        self._program = beside_python if beside_python.exists() else needs.program("envoy")
        self._folder = folder
        self.listener = self.enter_context(socket.create_server(("127.0.0.1", 0)))
        self._ports = {True: free_port(), False: free_port()}
        self.top_rule = f"dst_ports = [{self._ports[True]}]"

    def start(self, daemon, changes=None):
        ports = {
            10000: self._ports[True],
            10001: self._ports[False],
            8080: self.listener.getsockname()[1],
            50051: daemon.address.rpartition(":")[2],
        }
        changes = {f"port_value: {old} ": f"port_value:  {new} " for old, new in ports.items()} | {
            "flush_interval: 10s": f"flush_interval: {daemon.status().lease_seconds / 3:.3f}s",
            **(changes or {}),
        }
        config, log = self._folder / "envoy.yaml", self._folder / "envoy.log"
        config.write_text(replaced((DEPLOY / "envoy/envoy.yaml").read_text(), changes))
        flags = ["-c", config, "--concurrency", "2", "--disable-hot-restart"]
        with log.open("w") as output:
            self.process = subprocess.Popen([self._program, *flags], stderr=output)
        self.callback(end, self.process)
        wait_until(lambda: "starting workers" in log.read_text() or self.process.poll() is not None)
        assert self.process.poll() is None, log.read_text()
        listening = f":{self._ports[False]:04X} 00000000:0000 0A"
        wait_until(lambda: listening in Path("/proc/net/tcp").read_text())

    def new_client(self, top):
        return socket.socket(), ("127.0.0.1", self._ports[top])


class Router(ExitStack):
    """client -- router -- server, in three new network namespaces with no way out of them."""

    # Before the first retransmission, so that a dropped SYN is a rejected connection.
    give_up_seconds = 0.9
    top_rule = 'dscp = ["EF"]'
    SERVER, SERVER_V6, PORT = "198.51.100.2", "2001:db8:2::2", 8080

    def __init__(self, folder):
        super().__init__()
        needs.root()
        for program in ("ip", "iptables", "ip6tables", "sysctl"):
            needs.program(program)
        if not (find_spec("netfilterqueue") and find_spec("pyroute2")):
            needs.unavailable("needs the extra `linux`")
        self.log_file = folder / "bridge.log"
        self._prefix = f"admctl-{secrets.token_hex(4)}"
        self.daemon_flags = ("--listen", f"unix:{folder}/s")

    def __enter__(self):
        try:
            self._build()
        except BaseException:
            self.close()
            raise
        return self

    def _build(self):
        for host in ("client", "router", "server"):
            subprocess.run(["ip", "netns", "add", self._namespace(host)], check=True)
            self.callback(subprocess.run, ["ip", "netns", "delete", self._namespace(host)])
            self.run("sysctl -qw net.ipv6.conf.default.accept_dad=0; ip link set lo up", host)
        self._join("client", "lan", "192.0.2", "2001:db8:1")
        self._join("server", "wan", "198.51.100", "2001:db8:2")
        self.run("sysctl -qw net.ipv4.ip_forward=1 net.ipv6.conf.all.forwarding=1")
        with self.inside("server"):
            both = {"family": socket.AF_INET6, "dualstack_ipv6": True}
            self.listener = self.enter_context(socket.create_server(("", self.PORT), **both))

    def _join(self, host, link, net, net_v6):
        self.run(f"ip link add {link} type veth peer name eth0 netns {self._namespace(host)}")
        for where, device, number in (("router", link, 1), (host, "eth0", 2)):
            self.run(
                f"ip address add {net}.{number}/24 dev {device}\n"
                f"ip address add {net_v6}::{number}/64 dev {device}\n"
                f"ip link set {device} up",
                where,
            )
        self.run(f"ip route add default via {net}.1; ip route add default via {net_v6}::1", host)

    def _namespace(self, host):
        return f"{self._prefix}-{host}"

    def command(self, host="router"):
        return ["ip", "netns", "exec", self._namespace(host)]

    def run(self, script, host="router"):
        command = [*self.command(host), "sh", "-ec", script]
        return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout

    @contextmanager
    def inside(self, host):
        """Sockets made meanwhile belong to that host for good."""
        with (
            Path("/proc/thread-self/ns/net").open() as home,
            Path("/run/netns", self._namespace(host)).open() as away,
        ):
            _enter_namespace(away)
            try:
                yield
            finally:
                _enter_namespace(home)

    def printed(self, *flags):
        return subprocess.check_output([*ADMCTL, "bridge", "netfilter", *flags], text=True)

    def start(self, daemon, *flags):
        self.run(self.printed("--print-rules", "--interface", "wan", *flags))
        self.start_bridge(daemon, *flags)

    def start_bridge(self, daemon, *flags):
        command = [*self.command(), *ADMCTL, "bridge", "netfilter", "--target", daemon.address]
        self.launch([*command, *flags])

    def launch(self, command):
        with self.log_file.open("w") as log:
            self.process = subprocess.Popen(command, stderr=log)
        self.callback(end, self.process)
        wait_until(lambda: self.logged("guarding") or self.process.poll() is not None)
        assert self.process.poll() is None, self.log_file.read_text()

    def logged(self, event):
        lines = self.log_file.read_text().split("\n")[:-1]
        records = [json.loads(line) for line in lines if line.startswith("{")]
        return [record for record in records if record["event"] == event]

    def new_client(self, top, address=SERVER, port=PORT, kind=socket.SOCK_STREAM):
        with self.inside("client"):
            client = socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET, kind)
        marking = (
            (socket.IPPROTO_IPV6, socket.IPV6_TCLASS)
            if ":" in address
            else (socket.IPPROTO_IP, socket.IP_TOS)
        )
        client.setsockopt(*marking, EF << 2 if top else 0)
        return client, (address, port)


_LIBC = ctypes.CDLL(None, use_errno=True)


def _enter_namespace(file):
    if _LIBC.setns(file.fileno(), 0):
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
