"""The Python client of version 0.1, as it was released, against today's daemon."""

import subprocess
import sys

from admctl.events import Op
from tests import released
from tests.daemon import ADMCTL, PATIENCE_SECONDS
from tests.server.tools import CLASSES, decide, events

PROGRAM = """
import sys
import admctl.client as released

print(released.__file__)
with released.Client(sys.argv[1], fail_open=False, timeout_seconds=60) as client:
    flows = [released.Flow("192.0.2.1", "192.0.2.2", port, 443, "tcp") for port in (1, 2, 3)]
    with client.flow(flows[0], dscp="EF") as held:
        print(held.outcome.name, *(client.admit(each).outcome.name for each in flows[1:]))
        print(client.renew(flows[1]).name, client.reconcile().dropped, client.status().occupancy)
    print(client.release(flows[1]).name, client.status().occupancy)
"""


def test_the_released_client_works_with_sizes_and_source_bounds_that_it_does_not_know(
    wall, tmp_path
):
    released.unpack(tmp_path)
    wall.fresh_pool(
        capacity=20, classes=[CLASSES[0], CLASSES[1] | {"size": 5, "max_per_source": 5}]
    )
    command = [sys.executable, "-c", PROGRAM, wall.address]
    printed = subprocess.check_output(command, cwd=tmp_path, text=True, timeout=PATIENCE_SECONDS)
    assert printed.splitlines() == [
        str(tmp_path / "admctl/client/__init__.py"),
        "ADMITTED ADMITTED REJECTED_RESERVED",
        "RENEWED 0 6",
        "RELEASED 0",
    ]


def test_the_released_export_is_told_that_it_cannot_read_the_log(wall, tmp_path):
    released.unpack(tmp_path)
    decide(wall.fresh_pool(), events(Op.ADMIT, [1]))
    command = [*ADMCTL, "export", "log.csv", "--target", wall.address]
    ran = subprocess.run(
        command, cwd=tmp_path, capture_output=True, text=True, timeout=PATIENCE_SECONDS
    )
    assert ran.returncode == 1
    assert "use the daemon's own version" in ran.stderr
    assert not (tmp_path / "log.csv").exists()
