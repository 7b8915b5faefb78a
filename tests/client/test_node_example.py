import shutil
import subprocess
from pathlib import Path

import pytest

from tests import needs
from tests.daemon import Daemon

pytestmark = pytest.mark.e2e

ROOT = Path(__file__).parents[2]
CONFIG = """
[[pool]]
name = "trunk"
capacity = 1
lease_seconds = 3
[[pool.class]]
name = "voice"
dscp = ["EF"]
[[pool.class]]
name = "rest"
"""


@pytest.mark.parametrize("transport", ["ngh2", "grpcio"])
def test_the_node_example_takes_renews_and_releases_a_slot(tmp_path, transport):
    node, npm = needs.program("node"), needs.program("npm")
    shutil.copytree(ROOT / "proto", tmp_path / "proto")
    example = shutil.copytree(ROOT / "examples/node", tmp_path / "examples/node")
    subprocess.run([npm, "install", "--no-audit", "--no-fund"], cwd=example, check=True)
    with Daemon(tmp_path, CONFIG, "--transport", transport) as daemon:
        output = subprocess.check_output([node, "call.js", daemon.address, "1.5"], cwd=example)
        voice = daemon.status().classes[0]
    assert output.decode().splitlines() == [
        "Admit: OUTCOME_ADMITTED",
        "Adopt: OUTCOME_RENEWED",
        "Release: OUTCOME_RELEASED",
    ]
    assert (voice.admitted, voice.live) == (1, 0)
