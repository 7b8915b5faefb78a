"""Interrupts a client's calls at random moments, and counts what becomes of each interrupt.

    python -m tests.client.interrupts HOST:PORT --trials 20000

The first pool needs a slot for each thread, and one more: no spare, so that a leak is a refusal.
"""

import argparse
import errno
import itertools
import random
import signal
import threading
import time
from collections import Counter
from functools import partial

from admctl.client import Client, Flow, Outcome

ERRORS = (
    TimeoutError,
    partial(TimeoutError, errno.ETIMEDOUT, "Soft time limit"),
    ConnectionResetError,
    KeyboardInterrupt,
    SystemExit,
    Exception,
    TypeError,
    ValueError,
    BlockingIOError,
)
_ports = itertools.count(1)


class Alarm:
    def __init__(self, chance):
        self.raised = []  # kept with their tracebacks, as an error tracker would keep them
        self._chance = chance
        signal.signal(signal.SIGALRM, self._ring)

    def set(self, seconds):
        self.has_rung = False
        signal.setitimer(signal.ITIMER_REAL, seconds)

    def _ring(self, _number, _frame):
        self.has_rung = True
        self.raised.append(self._chance.choice(ERRORS)())
        raise self.raised[-1]


def new_flow():
    return Flow("192.0.2.1", "192.0.2.2", 1, 2, "udp", next(_ports))


def use_flow(client, _):
    with client.flow(new_flow()) as decision:
        return decision


def use_admit(client, unreleased):
    flow = new_flow()
    decision = client.admit(flow, hold=True)
    unreleased[0] = flow  # a call here could be interrupted, through no fault of the client's
    client.release(flow)
    return decision


def trial(client, use, alarm, seconds):
    unreleased, verdict = [None], "swallowed"
    try:
        alarm.set(seconds)
        while not alarm.has_rung:
            use(client, unreleased)
    except BaseException as error:
        verdict = "caught" if error is alarm.raised[-1] else f"became {type(error).__name__}"
    if unreleased[0]:
        client.release(unreleased[0])
    return verdict


def is_decided(client):
    return use_flow(client, None).outcome is Outcome.ADMITTED


def main(target, call, threads, trials, seed):
    chance, counts, done = random.Random(seed), Counter(), threading.Event()
    alarm, use = Alarm(chance), {"flow": use_flow, "admit": use_admit}[call]

    def keep_calling():
        while not done.wait(0.001):
            if not is_decided(client):
                counts["another thread's call undecided"] += 1

    with Client(target, timeout_seconds=60) as client:
        others = [threading.Thread(target=keep_calling, daemon=True) for _ in range(threads)]
        for thread in others:
            thread.start()
        for _ in range(trials):
            counts[trial(client, use, alarm, chance.uniform(1e-6, 1e-3))] += 1
            if not is_decided(client):
                counts["next call undecided"] += 1
                time.sleep(0.001)
        done.set()
        for thread in others:
            thread.join()
        if left := client.status().occupancy:
            counts["slots left"] = left
    print(dict(counts))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("target")
    parser.add_argument("--call", choices=["flow", "admit"], default="flow")
    for name, default in (("threads", 0), ("trials", 2000), ("seed", 1)):
        parser.add_argument(f"--{name}", type=int, default=default)
    main(**vars(parser.parse_args()))
