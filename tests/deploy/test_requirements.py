"""pyproject.toml allows no version on which the code is known to break."""

import tomllib
from importlib.metadata import version

from packaging.requirements import Requirement
from packaging.version import Version

from admctl.v1.admission_pb2_grpc import GRPC_GENERATED_VERSION
from tests.deploy.tools import DEPLOY

PROJECT = tomllib.loads((DEPLOY.parent / "pyproject.toml").read_text())["project"]
ALLOWED = {each.name: each.specifier for each in map(Requirement, PROJECT["dependencies"])}


def test_grpcio_is_no_older_than_the_generated_code():
    (oldest,) = (each.version for each in ALLOWED["grpcio"] if each.operator == ">=")
    assert Version(oldest) >= Version(GRPC_GENERATED_VERSION)


def test_numba_is_held_to_the_series_whose_internals_are_tested():
    tested = Version(version("numba"))
    assert tested in ALLOWED["numba"]
    assert f"{tested.major}.{tested.minor + 1}" not in ALLOWED["numba"]
