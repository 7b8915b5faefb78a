import json
import sys
from typing import NamedTuple

import pytest

from admsim import cli


class Exit(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def admsim(monkeypatch, capsys):
    """The command's own entry point, in this process so that kernels load once."""

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["admsim", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            cli.main()
        return Exit(stop.value.code, *capsys.readouterr())

    return run


@pytest.fixture
def admsim_json(admsim):
    def run(*arguments):
        status, out, err = admsim(*arguments, "--json")
        assert status == 0, err
        return json.loads(out)

    return run
