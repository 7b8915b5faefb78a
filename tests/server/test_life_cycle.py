"""Starting, being refused a start, stopping, and coming back."""

import json
import os
import signal
import socket
import stat
import subprocess
import sys
from pathlib import Path

import grpc
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc

from admctl.events import Op, Outcome
from admctl.net.addresses import parse
from admctl.server.process.settings import Options
from admctl.v1 import admission_pb2 as pb
from tests import needs
from tests.daemon import ADMCTL, Daemon, admctl, wait_until
from tests.server.tools import Requests, decide, events, pool_toml, refusal

FREE_PORTS = ("--listen", "127.0.0.1:0", "--http", "127.0.0.1:0")


def has_ended(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].startswith("Z")
    except (FileNotFoundError, ProcessLookupError):
        return True


def test_after_kill_9_the_learner_is_gone_and_flows_and_policy_are_back(tmp_path):
    with Daemon(tmp_path, pool_toml(capacity=20, learner="iga")) as daemon:
        decide(daemon, events(Op.ADMIT, range(1, 11)), owner="router")
        (child,) = wait_until(daemon.children)
        wait_until(lambda: daemon.status().learner.steps)
        os.kill(child, signal.SIGSTOP)
        daemon.stub.SetPolicy(pb.SetPolicyRequest(limits={"bulk": 3}))
        daemon.stub.SetPolicy(pb.SetPolicyRequest(frozen=True, reason="audit"))
        before = daemon.status()
        daemon.kill()
        wait_until(lambda: has_ended(child))

        after = daemon.start().status()
        assert (after.occupancy, after.limits, after.learner.frozen) == (10, before.limits, True)
        assert after.learner.reason == "An operator froze the learner: audit"
        assert after.instance != before.instance
        announced = decide(daemon, events([Op.ADMIT, Op.ADOPT] * 5, range(1, 11)), owner="router")
        assert announced == [Outcome.RENEWED] * 10
        assert daemon.status().occupancy == 10


def test_a_learner_whose_daemon_died_as_it_started_waits_for_no_job():
    ours, theirs = socket.socketpair()
    command = [sys.executable, "-m", "admctl.server.learner.main", "-1"]
    with ours, theirs:
        subprocess.run(command, stdin=theirs.fileno(), timeout=60, check=True)


def test_with_no_file_it_serves_dscp_classes_and_sigterm_ends_it_with_streams_open(
    tmp_path_factory,
):
    folder = tmp_path_factory.mktemp("s")  # socket paths must be short
    with socket.socket(socket.AF_UNIX) as stale:
        stale.bind(str(folder / "grpc"))
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(str(folder / "notify"))
        flags, env = ("--listen", f"unix:{folder}/grpc"), {"NOTIFY_SOCKET": f"{folder}/notify"}
        with Daemon(folder, None, *flags, env=env) as daemon:
            assert systemd.recv(64) == b"READY=1"
            assert stat.S_IMODE((folder / "grpc").stat().st_mode) == 0o660
            reply = daemon.stub.Admit(pb.AdmitRequest(flow={"id": 1}, dscp=46))
            assert reply.traffic_class == "telephony"
            second = admctl("serve", *FREE_PORTS, *flags, "--no-state")
            assert "already in use" in second.stderr

            requests = [Requests(pb.DecideRequest()) for _ in range(2)]
            idle, cancelled = (daemon.stub.Decide(each) for each in requests)
            policy = daemon.stub.WatchPolicy(pb.WatchPolicyRequest())
            health = health_pb2_grpc.HealthStub(daemon.channel).Watch(
                health_pb2.HealthCheckRequest()
            )
            for stream in (idle, cancelled, policy, health):
                next(stream)
            cancelled.cancel()
            daemon.process.terminate()
            assert next(health).status == health_pb2.HealthCheckResponse.NOT_SERVING
            assert daemon.process.wait(60) == 0
            refusal(next, idle, code=grpc.StatusCode.UNAVAILABLE)
            for each in requests:
                each.close()
    levels = {json.loads(line)["level"] for line in daemon.log_file.read_text().splitlines()}
    assert levels == {"info"}


def test_sigterm_while_it_is_starting_is_no_failure():
    with subprocess.Popen([*ADMCTL, "serve", *FREE_PORTS], stderr=subprocess.PIPE) as process:
        assert b"starting" in process.stderr.readline()
        process.terminate()
        assert process.wait(60) == 0


def test_a_second_daemon_on_the_same_port_or_state_exits_and_says_why(wall):
    clashes = [
        ("--listen", wall.address, f"{wall.address}: address already in use"),
        ("--http", wall.http, f"{wall.http}: address already in use"),
        ("--state-dir", wall.state_dir, "Another admctl is using the state folder"),
    ]
    for flag, value, why in clashes:
        second = admctl("serve", *FREE_PORTS, flag, value)
        assert (second.returncode, second.stderr.count("\n")) == (1, 1)
        assert why in second.stderr


def test_by_default_each_address_has_a_state_folder_and_replays_have_none(tmp_path, monkeypatch):
    def folder(listen, **options):
        return Options(**options).state_folder(parse(listen, "listen"))

    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    monkeypatch.delenv("STATE_DIRECTORY", raising=False)
    folders = [folder(each) for each in ("[::1]:1", "[::1]:2", "unix:/a/b", "unix:/a-b")]
    assert len(set(folders)) == 4
    assert {each.parent for each in folders} == {tmp_path / "admctl"}
    assert folder("[::1]:1", clock="events") is folder("[::1]:1", no_state=True) is None
    monkeypatch.setenv("STATE_DIRECTORY", "/var/lib/admctl")
    assert folder("[::1]:1") == Path("/var/lib/admctl")


@pytest.mark.e2e
def test_a_limit_on_file_size_stops_learning_but_not_decisions(tmp_path):
    limited = (needs.program("prlimit"), f"--fsize={1 << 20}")
    with Daemon(tmp_path, pool_toml(capacity=100, learner="iga"), prefix=limited) as daemon:
        assert decide(daemon, events(Op.ADMIT, range(1, 101))) == [Outcome.ADMITTED] * 100
        assert "limit on file size" in wait_until(lambda: daemon.status().problems)[0]


@pytest.mark.e2e
def test_a_jump_of_the_wall_clock_changes_no_lease_and_no_estimate(tmp_path):
    offset = tmp_path / "offset"
    offset.write_text("+0")
    show = [needs.program("faketime"), "-m", "now", "printenv", "LD_PRELOAD"]
    env = {
        "LD_PRELOAD": subprocess.check_output(show, text=True).strip(),
        "FAKETIME_TIMESTAMP_FILE": str(offset),
        "FAKETIME_CACHE_DURATION": "1",
        "FAKETIME_DONT_FAKE_MONOTONIC": "1",
    }
    with Daemon(tmp_path, pool_toml(lease_seconds=1800), env=env) as daemon:

        def logged_hour():
            daemon.rewrite(daemon.config_file.read_text())
            return daemon.logged("reloaded")[-1]["time"][:13]

        decide(daemon, events(Op.ADMIT, [1, 2]))
        for jump in ("+3600", "-3600"):
            before, hour = daemon.status(), logged_hour()
            offset.write_text(jump)
            wait_until(lambda was=hour: logged_hour() != was, every=1)
            after = daemon.status()
            # Leases and estimates are both reckoned in this time alone.
            assert 0 < after.time_us - before.time_us < 1800e6
            assert after.occupancy == 2


def test_further_signals_while_it_stops_leave_the_exit_status_at_0(tmp_path):
    with Daemon(tmp_path, pool_toml()) as daemon:

        def is_gone_after_more_signals():
            for number in (signal.SIGTERM, signal.SIGHUP, signal.SIGINT):
                daemon.process.send_signal(number)
            return daemon.process.poll() is not None

        wait_until(is_gone_after_more_signals, every=0.005)
        assert daemon.process.returncode == 0
