import subprocess
from html import escape

import pytest

from tests import needs
from tests.compare.example import AWKWARD_NAME, admsim

pytestmark = pytest.mark.e2e


def test_chromium_builds_every_part_of_the_report_without_complaint(tmp_path):
    chromium, report = needs.program("chromium"), tmp_path / "report.html"
    admsim("compare", tmp_path, "--seeds", 2, "--learner", "iga-model", "--report", report)
    flags = ["--headless", "--no-sandbox", "--disable-background-networking", "--dump-dom"]
    flags += ["--enable-logging=stderr", f"--user-data-dir={tmp_path / 'profile'}"]
    shown = subprocess.run(
        [chromium, *flags, report.as_uri()], capture_output=True, text=True, timeout=120, check=True
    )
    for heading in ("Reward", "Blocking by class", "Limits over time", "Occupancy"):
        assert f"<h2>{heading}</h2>" in shown.stdout
    assert shown.stdout.count("</svg>") == 5
    assert escape(AWKWARD_NAME) in shown.stdout
    assert ":CONSOLE" not in shown.stderr
