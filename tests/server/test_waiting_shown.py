"""What an operator is shown of waits, and `admctl admit --wait`."""

import re
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from admctl.events import MICROSECONDS
from admctl.v1 import admission_pb2 as pb
from tests.client.tools import frozen
from tests.daemon import ADMCTL, wait_until
from tests.server.test_waiting import LONG, Stream, release, until_waiting, with_a_full_pool

CLASSES = ({"name": "gold", "max_wait_seconds": 10}, {"name": "bulk"})


def event(id_, seconds=0, op=pb.OP_ADMIT, **fields):
    time_us = round(seconds * MICROSECONDS)
    return pb.Event(op=op, id=id_, time_us=time_us, traffic_class="gold", tenant="acme", **fields)


@pytest.fixture
def queue(events_clock):
    """One of three slots is free, and a flow that needs two is waiting."""
    stream = Stream(events_clock.fresh_pool(classes=CLASSES, capacity=3, max_waiting=2))
    stream.send(
        event(1, size=2),
        event(2, size=2, wait_seconds=2),  # runs out
        event(3, size=2, wait_seconds=10),
        event(3, 0.25, pb.OP_RELEASE),
        event(4, 1, size=2, wait_seconds=10),
        event(5, 1, wait_seconds=10),  # finds the queue full
        event(6, 3, size=4, wait_seconds=10),
        event(7, 3),
    ).read()
    yield events_clock
    stream.responses.cancel()


def test_the_status_and_the_metrics_count_waits(queue, command):
    shown = " ".join(command("status", "--target", queue.address).split())
    assert "2 of 3 slots in use, 1 flow waiting" in shown
    assert "Ran out Callers left gold 10 s 1 3 750 ms 1 1 bulk 0 s 0 0 - 0 0" in shown
    assert "Waits of up to 10 ms 250 ms 2.5 s gold 1 1 1" in shown
    samples = {(s.name, s.labels.get("le")): s.value for s in queue.samples("admctl_wait")}
    for name in ("waiting_flows", "waits_ran_out_total", "waits_abandoned_total"):
        assert samples[f"admctl_{name}", None] == 1
    buckets = [samples["admctl_wait_duration_seconds_bucket", le] for le in ("0.1", "0.25", "2.5")]
    assert (buckets, samples["admctl_wait_duration_seconds_sum", None]) == ([1, 2, 3], 2.25)


def test_why_tells_of_each_wait_and_of_those_that_never_began(queue, command):
    shown = command("why", "acme", "--target", queue.address)
    assert "acme holds 2 slots in 1 flow, and has 1 flow waiting." in shown
    behind = "2 of 3 slots in use, but with flows waiting ahead of it."
    assert re.findall(r"refused: \w+ +(.*?) *\n", shown)[:5] == [
        f"{behind} It did not ask to wait.",
        "It needs 4; 2 of 3 slots in use. It was refused at once, as no release could have made "
        "room for it.",
        "It needs 2; 2 of 3 slots in use. It had waited 2 s.",
        f"{behind} It was refused at once, as the queue was too long or full, with 2 flows of its "
        "class waiting.",
        "It needs 2; 2 of 3 slots in use. It had waited 250 ms.",
    ]
    assert re.search(r"gold +would wait: limit .* may wait up to 10 s, with 1 flow of", shown)
    refused = command("admit", "--id", 8, "--class", "gold", "--target", queue.address)
    assert refused.startswith("Rejected, as flows are waiting ahead of it")


@pytest.mark.parametrize("last", ["gold", "bulk"])
def test_a_full_queue_is_named_and_why_knows_who_could_still_wait(events_clock, command, last):
    classes = [{"name": name, "max_wait_seconds": 10} for name in ("gold", "bulk")]
    daemon = events_clock.fresh_pool(classes=classes, capacity=1, max_waiting=2)
    stream = Stream(daemon)
    stream.send(event(1), event(2, wait_seconds=10)).read()
    assert "queue is full" not in " ".join(daemon.status().remarks)
    stream.send(pb.Event(op=pb.OP_ADMIT, id=3, traffic_class=last, wait_seconds=10)).read()
    assert "The queue is full, with the 2 flows" in " ".join(daemon.status().remarks)
    shown = command("why", "acme", "--target", daemon.address)
    assert re.search(r"bulk +refused: full .* could not wait, as the queue is full", shown)
    assert bool(re.search("gold +would wait", shown)) == (last == "bulk")
    stream.responses.cancel()


def test_a_flow_is_traffic_when_it_asks_and_not_again_when_its_wait_ends(wall):
    def requests_lately():
        traffic = wall.status().traffic
        return round(traffic.requests_per_second * max(traffic.last_minute_seconds, 1))

    stream = Stream(with_a_full_pool(wall))
    stream.send(event(2, wait_seconds=LONG)).read()
    assert requests_lately() == 2
    stream.responses.cancel()
    until_waiting(wall, 0)
    assert requests_lately() == 2


def test_waits_are_mentioned_only_where_there_are_some(wall, command):
    wall.fresh_pool().stub.Admit(pb.AdmitRequest(flow={"id": 1}))
    own, *_ = command("status", "--target", wall.address).split("Problem: Gateways")  # other tests'
    assert "wait" not in own.lower()
    assert not wall.samples("admctl_wait")
    wall.fresh_pool(classes=CLASSES, shadow=True)
    assert "rejections of 'gold' would have waited" in " ".join(wall.status().remarks)
    assert "gold: max_wait_seconds = 10" in command("check", wall.config_file)


def test_admit_says_how_long_it_waited_and_notices_a_hung_daemon(wall, command, monkeypatch):
    monkeypatch.setattr("admctl.cli.held_call._HEARTBEAT_SECONDS", 0.01)
    admit = ("admit", "--target", with_a_full_pool(wall).address, "--id")
    assert command(*admit, 2, "--wait", 0.05).startswith("Rejected after waiting 50 ms, as too few")
    assert "--wait" in command(*admit, 2, "--wait", "nan", fails=True)
    with ThreadPoolExecutor() as threads:
        threads.submit(lambda: (until_waiting(wall, 1), release(wall, 1)))
        assert command(*admit, 2, "--wait-seconds", LONG).startswith("Admitted after waiting")
        monkeypatch.setattr("admctl.cli.held_call._LONGEST_SILENCE_SECONDS", 0.3)
        failure = threads.submit(command, *admit, 3, "--wait", LONG, fails=True)
        wait_until(lambda: wall.status().classes[1].waiting or failure.done())
        with frozen(wall):
            assert "no answer in time" in failure.result()


def test_admit_leaves_the_queue_on_ctrl_c(wall):
    admit = ["admit", "--target", with_a_full_pool(wall).address, "--id=2", f"--wait={LONG}"]
    with subprocess.Popen([*ADMCTL, *admit], stderr=subprocess.PIPE, text=True) as child:
        until_waiting(wall, 1)
        child.send_signal(signal.SIGINT)
        assert "Traceback" not in child.stderr.read()
    until_waiting(wall, 0)
    release(wall, 1)
    assert wall.status().occupancy == 0
