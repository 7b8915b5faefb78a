"""Seeded faults on three daemons and three members of etcd, each in a network namespace.

    python -m tests.standby.chaos --rounds 100 --seed 1

It needs root, and first moves into namespaces of its own, so nothing outlasts it. Every daemon is
asked to decide all the time, from a place that no partition cuts off.
"""

import argparse
import itertools
import os
import random
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import NamedTuple

import grpc
import numpy as np

from admctl.events import Op
from admctl.v1 import admission_pb2 as pb
from admctl.v1.admission_pb2_grpc import AdmissionStub
from tests.daemon import Daemon, wait_until
from tests.server.tools import events, pool_toml
from tests.standby.tools import Etcd, fill, status_if_leading

DAEMONS, ETCD = ("d0", "d1", "d2"), ("e0", "e1", "e2")
ADDRESSES = {host: f"192.0.2.{10 + index}" for index, host in enumerate(DAEMONS + ETCD)}
HELD = 1000
PROBE = np.concatenate([events(Op.ADMIT, [HELD + 1]), events(Op.RELEASE, [HELD + 1])]).tobytes()


class Answer(NamedTuple):
    asked_at: float
    answered_at: float
    instance: int  # a daemon has a new one each time it takes the lead


def overlaps(history):
    """The answers to requests that were made after a later leader had answered."""
    first = {}
    for answer in sorted(history, key=lambda each: each.answered_at):
        first.setdefault(answer.instance, answer.answered_at)
    order = list(first)
    replaced_at = {old: first[new] for old, new in itertools.pairwise(order)}
    return [each for each in history if each.asked_at > replaced_at.get(each.instance, np.inf)]


def shell(script, host=None):
    subprocess.run([*(inside(host) if host else ()), "sh", "-ec", script], check=True)


def inside(host):
    return ("nsenter", f"--net=/run/netns/{host}")


class Chaos(ExitStack):
    def __init__(self, folder, seed):
        super().__init__()
        self.random, self.history, self.faults = random.Random(seed), [], Counter()
        self._build_network()
        hosts = [ADDRESSES[host] for host in ETCD]
        self.etcd = self.enter_context(Etcd(folder, hosts, [inside(host) for host in ETCD]))
        self.daemons = {host: self._start(folder, host) for host in DAEMONS}
        self.leader, self._done = None, threading.Event()
        self.callback(self._done.set)
        for host in DAEMONS:
            threading.Thread(target=self._keep_asking, args=[host], daemon=True).start()

    def play_round(self):
        faults = [self.kill, self.stop, self.freeze, self.isolate, self.cut, self.cut_from_etcd]
        faults += [self.lose_etcd_members, self.fill_a_standbys_disk]
        for fault in self.random.choices(faults, k=self.random.randint(1, 3)):
            self.faults[fault.__name__] += 1
            fault(self.leader if self.random.random() < 0.6 else self.random.choice(DAEMONS))
            time.sleep(self.random.uniform(0, 1))
        time.sleep(self.random.choice([0.5, 3, 5]))
        self.heal()

    def kill(self, host):
        self.daemons[host].kill()

    def stop(self, host):
        self.daemons[host].process.send_signal(signal.SIGTERM)

    def freeze(self, host):
        self.daemons[host].process.send_signal(signal.SIGSTOP)

    def isolate(self, host):
        self._part(host, set(ADDRESSES) - {host})

    def cut(self, host):
        self._part(host, self.random.sample(sorted(set(ADDRESSES) - {host}), 3))

    def cut_from_etcd(self, host):
        self._part(host, ETCD)

    def lose_etcd_members(self, _):
        members = self.random.sample(range(3), self.random.randint(1, 3))
        if self.random.random() < 0.5:
            self.etcd.kill(*members)
        else:
            for member in members:
                self.isolate(ETCD[member])

    def fill_a_standbys_disk(self, _):
        host = self.random.choice(sorted(set(DAEMONS) - {self.leader}))
        filler = self.daemons[host].state_dir / "filler"
        with suppress(OSError), filler.open("ab", buffering=0) as file:
            while True:
                file.write(bytes(1 << 20))

    def heal(self):
        for host in ADDRESSES:
            shell("iptables -F", host)
        for daemon in self.daemons.values():
            (daemon.state_dir / "filler").unlink(missing_ok=True)
            daemon.process.send_signal(signal.SIGCONT)
        self.etcd.start()
        wait_until(self._is_whole, seconds=120, every=0.1)

    def _is_whole(self):
        """One leader with every flow, and two standbys. A daemon that has ended is started."""
        for daemon in self.daemons.values():
            if (ended := daemon.process.poll()) is not None:
                assert ended in (0, -signal.SIGKILL), daemon.log_file.read_text()
                daemon.start()
        with suppress(grpc.RpcError, KeyError):
            status = self.daemons[self.leader].stub.GetStatus(pb.GetStatusRequest(), timeout=1)
            assert status.occupancy in (0, HELD) and (status.occupancy or not self.faults)
            return status.daemon.standbys == 2
        return False

    def _part(self, host, others):
        target = self.random.choice(["DROP", "REJECT"])
        for other in map(ADDRESSES.get, sorted(others)):
            shell(f"iptables -A INPUT -s {other} -j {target}", host)
            shell(f"iptables -A OUTPUT -d {other} -j DROP", host)

    def _keep_asking(self, host):
        """With a new channel after each failure, so that no back-off leaves a daemon unasked."""
        while not self._done.wait(0.03):
            with self.daemons[host].new_channel() as channel, suppress(grpc.RpcError):
                stub = AdmissionStub(channel)
                while not self._done.wait(0.01):
                    asked_at = time.monotonic()
                    (reply,) = stub.Decide(iter([pb.DecideRequest(packed=PROBE)]), timeout=30)
                    self.history.append(Answer(asked_at, time.monotonic(), reply.instance))
                    self.leader = host

    def _build_network(self):
        shell("mount -t tmpfs none /run; ip link set lo up; ip link add hub type bridge")
        shell("ip addr add 192.0.2.1/24 dev hub; ip link set hub up")
        for host, address in ADDRESSES.items():
            shell(f"ip netns add {host}; ip link add {host} type veth peer name eth0 netns {host}")
            shell(f"ip link set {host} master hub up; ip -n {host} link set lo up")
            shell(f"ip addr add {address}/24 dev eth0; ip link set eth0 up", host)

    def _start(self, folder, host):
        config = pool_toml(capacity=2 * HELD) + self.etcd.table()
        daemon = Daemon(folder / host, config, "--insecure", prefix=inside(host))
        daemon.address = f"{ADDRESSES[host]}:50051"
        shell(f"mkdir {daemon.state_dir}; mount -t tmpfs -o size=64m none {daemon.state_dir}")
        self.callback(shell, f"umount {daemon.state_dir}")
        return self.enter_context(daemon)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=100)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    if os.getpid() != 1:
        own = ["unshare", "--net", "--mount", "--pid", "--kill-child", "--mount-proc"]
        os.execvp("unshare", [*own, sys.executable, "-m", __spec__.name, *sys.argv[1:]])
    with tempfile.TemporaryDirectory() as folder, Chaos(Path(folder), options.seed) as chaos:
        chaos.heal()
        fill(chaos.daemons[chaos.leader], HELD)
        time.sleep(1)
        for round_ in range(1, options.rounds + 1):
            try:
                chaos.play_round()
                assert not (late := overlaps(chaos.history)), f"two leaders at once: {late[0]}"
            except BaseException:
                print(f"Round {round_} of seed {options.seed} failed.")
                print(f"{chaos.leader} last answered, at {chaos.history[-1]}.")
                for host, daemon in chaos.daemons.items():
                    status = status_if_leading(daemon, timeout=2)  # it may be frozen
                    print(host, status and status.daemon, daemon.log_file.read_text()[-3000:])
                raise
        leaders = len({answer.instance for answer in chaos.history})
        print(
            f"{options.rounds} rounds, {leaders} leaders in turn, {len(chaos.history):,} answers, "
            f"none from a replaced leader. Faults: {dict(chaos.faults)}"
        )


if __name__ == "__main__":
    main()
