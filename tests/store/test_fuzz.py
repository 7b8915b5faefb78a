import json
import os
import subprocess
import sys
from pathlib import Path

import numba
import pytest

from tests.store.fuzz import canaries


def test_arbitrary_bytes_never_crash_or_reach_past_an_array():
    done = subprocess.run(
        [sys.executable, "-m", "tests.store.fuzz", "--rounds", "200"],
        cwd=Path(__file__).parents[2],
        env=os.environ | {"NUMBA_BOUNDSCHECK": "1"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    report = json.loads(done.stdout)
    assert report["canaries"] == {"engine": True, "store": True}
    assert report["journals found damaged"] > 100
    assert report["configurations in use"] > 10


@pytest.mark.skipif(bool(numba.config.BOUNDSCHECK), reason="bounds checks are on")
def test_the_canaries_are_silent_without_bounds_checks():
    assert canaries() == {"engine": False, "store": False}
