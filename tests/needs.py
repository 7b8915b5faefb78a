"""What end-to-end tests need of the machine. CI turns a missing piece into a failure."""

import os
import shutil

import pytest


def unavailable(why):
    if os.environ.get("ADMCTL_REQUIRE_E2E"):
        pytest.fail(why)
    pytest.skip(why)


def program(name):
    return shutil.which(name) or unavailable(f"{name} is not on PATH")


def root():
    if os.geteuid() != 0:
        unavailable("needs root")
