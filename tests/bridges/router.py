"""A real Linux router, in network namespaces of its own."""

import ctypes
import json
import os
import secrets
import socket
import subprocess
from contextlib import contextmanager
from pathlib import Path

from tests import needs
from tests.bridges.gateways import Gateway, end
from tests.daemon import ADMCTL, wait_until

EF = 46


class Router(Gateway):
    """client -- router -- server, in three new network namespaces with no way out of them."""

    # Before the first retransmission, so that a dropped SYN is a rejected connection.
    give_up_seconds = 0.9
    top_rule = 'dscp = ["EF"]'
    SERVER, SERVER_V6, PORT = "198.51.100.2", "2001:db8:2::2", 8080

    def __init__(self, folder):
        super().__init__(folder)
        needs.root()
        for program in ("ip", "iptables", "ip6tables", "nft", "sysctl"):
            needs.program(program)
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
        # Each connection leaves a port in TIME_WAIT. Once half are, connect() takes milliseconds.
        self.run("sysctl -qw net.ipv4.ip_local_port_range='1024 65535'", "client")
        self.run("ip route add local 192.0.2.128/25 dev lo", "client")  # for more sources
        self.run("ip route add 192.0.2.128/25 via 192.0.2.2")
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

    def start(self, daemon, *flags, impatient=False, alone=False):
        """Alone, it still tracks connections, as any router with NAT or a firewall does."""
        if alone:
            self.run("iptables -A FORWARD -m conntrack --ctstate INVALID -j DROP")
            return
        self.run(self.printed("--print-rules", "--interface", "wan", *flags))
        if impatient:
            self.run("sysctl -qw net.netfilter.nf_conntrack_tcp_timeout_established=2")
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

    def is_shedding(self):
        return "elements" in self.run("nft list sets inet | grep -A4 shed_")

    def guarded_connections(self):
        return self.run("conntrack --dump --mark 0x40000000/0x40000000 2>/dev/null").splitlines()

    def logged(self, event):
        lines = self.log_file.read_text().split("\n")[:-1]
        records = [json.loads(line) for line in lines if line.startswith("{")]
        return [record for record in records if record["event"] == event]

    def new_client(self, top, address=SERVER, port=PORT, kind=socket.SOCK_STREAM, source=0):
        with self.inside("client"):
            client = socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET, kind)
        marking = (
            (socket.IPPROTO_IPV6, socket.IPV6_TCLASS)
            if ":" in address
            else (socket.IPPROTO_IP, socket.IP_TOS)
        )
        client.setsockopt(*marking, EF << 2 if top else 0)
        if source:
            client.bind((f"192.0.2.{128 + source}", 0))
        return client, (address, port)


_LIBC = ctypes.CDLL(None, use_errno=True)


def _enter_namespace(file):
    if _LIBC.setns(file.fileno(), 0):
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
