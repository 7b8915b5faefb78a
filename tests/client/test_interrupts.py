"""Exceptions that a signal handler raises in the middle of a call."""

import subprocess
import sys

import pytest

from tests.daemon import PATIENCE_SECONDS


@pytest.mark.parametrize("threads", [0, 2])
@pytest.mark.parametrize("call", ["flow", "admit"])
def test_each_interrupt_reaches_the_caller_and_costs_no_slot(pool, call, threads):
    pool.configure(capacity=1 + threads)
    command = [sys.executable, "-Werror", "-m", "tests.client.interrupts", pool.daemon.address]
    options = [f"--call={call}", f"--threads={threads}", "--trials=500"]
    child = subprocess.run(
        command + options, capture_output=True, text=True, timeout=PATIENCE_SECONDS
    )
    assert (child.stdout, child.stderr) == ("{'caught': 500}\n", "")
