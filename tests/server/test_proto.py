import subprocess
import sys
from pathlib import Path

import pytest

from admctl.events import Op, Outcome
from admctl.v1 import admission_pb2 as pb
from tests import needs

ROOT = Path(__file__).parents[2]


def test_the_generated_code_is_not_stale(tmp_path):
    subprocess.run([sys.executable, ROOT / "proto/generate.py", tmp_path], check=True)
    fresh = {path.name: path.read_text() for path in (tmp_path / "admctl/v1").iterdir()}
    kept = {path.name: path.read_text() for path in (ROOT / "admctl/v1").glob("*_pb2*")}
    assert kept == fresh, "run `python proto/generate.py`"


@pytest.mark.parametrize(("ours", "wire"), [(Op, pb.Op), (Outcome, pb.Outcome)])
def test_the_wire_numbers_are_the_engines(ours, wire):
    prefix = ours.__name__.upper()
    expected = {f"{prefix}_{each.name}": each.value for each in ours}
    assert dict(wire.items()) == {f"{prefix}_UNSPECIFIED": 0, **expected}


@pytest.mark.e2e
def test_the_proto_passes_buf_lint():
    subprocess.run([needs.program("buf"), "lint"], cwd=ROOT / "proto", check=True)
