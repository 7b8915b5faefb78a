"""Standard output that is closed, full, or a pipe that nobody reads."""

import os
import subprocess
import sys

import pytest

from admctl import config
from admctl.events import Op
from tests.daemon import ADMCTL, PATIENCE_SECONDS
from tests.server.tools import decide, events


def run(command, redirection="", target="", **streams):
    return subprocess.run(
        ["sh", "-c", f'exec "$@" {redirection}', "sh", *map(str, command)],
        env=os.environ | {"ADMCTL_TARGET": target, "PYTHONUNBUFFERED": ""},
        text=True,
        timeout=PATIENCE_SECONDS,
        **{"stderr": subprocess.PIPE} | streams,
    )


@pytest.mark.parametrize(
    "command",
    [
        (*ADMCTL, "status"),
        (*ADMCTL, "check", config.DEFAULT_FILE, "--json"),
        (sys.executable, "-m", "admsim", "--help"),
    ],
    ids=["table", "json", "admsim"],
)
def test_output_that_goes_nowhere_gives_no_traceback(wall, command):
    closed = run(command, ">&-", wall.address)
    assert (closed.returncode, closed.stderr) == (0, "")
    reading, writing = os.pipe()
    os.close(reading)
    unread = run(command, "", wall.address, stdout=writing)
    os.close(writing)
    assert (unread.returncode, unread.stderr) == (1, "")


def test_a_full_disk_is_one_sentence(wall):
    full = run((*ADMCTL, "flows", "--json"), ">/dev/full", wall.address)
    assert (full.returncode, full.stderr) == (1, "No space left on device.\n")


def test_export_keeps_its_trace_and_its_remarks_apart_when_either_stream_is_closed(wall):
    decide(wall.fresh_pool(), events(Op.ADMIT, [1]))
    lost = run((*ADMCTL, "export"), ">&-", wall.address)
    assert lost.returncode == 1 and "name a file" in lost.stderr
    quiet = run((*ADMCTL, "export"), "2>&-", wall.address, stdout=subprocess.PIPE)
    assert len(quiet.stdout.splitlines()) == 2
