import re
from html import escape

import pytest

from tests.compare.browser import WIDTHS, readable_text
from tests.compare.example import AWKWARD_NAME
from tests.plan.example import plan, write_calls


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plan")
    write_calls(folder / "calls.json", values=(AWKWARD_NAME, "a_very_long_name_" * 7), count=1000)
    plan(folder / "calls.json", "--max-blocking", f"{AWKWARD_NAME}=0.5%", "--report", folder / "r")
    return (folder / "r").rename(folder / "report.html")


def test_the_report_stands_alone_and_keeps_names_as_text(report):
    page = report.read_text(encoding="utf-8")
    assert page.count("<svg") == 4
    assert escape(AWKWARD_NAME) in page
    assert not re.search(r"<script|<link|<img|https?:|@import|url\(", page)


@pytest.mark.e2e
@pytest.mark.parametrize("width", WIDTHS)
def test_the_whole_report_can_be_read_on_a_phone_and_on_a_desktop(report, width):
    text = readable_text(report, width)
    for expected in ("meet every target", "What each further slot buys", "[[pool.class]]"):
        assert expected in text
