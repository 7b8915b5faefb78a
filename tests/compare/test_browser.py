import pytest

from tests.compare.browser import WIDTHS, readable_text
from tests.compare.example import AWKWARD_NAME, SCENARIO, admsim

pytestmark = pytest.mark.e2e

LONG_NAME = "Enterprise_customers_on_the_platinum_plan_" * 3


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    options = ("--seeds", 2, "--learner", "all", "--report", folder / "report.html")
    admsim("compare", folder, *options, text=SCENARIO.replace("voice", LONG_NAME))
    return folder / "report.html"


@pytest.mark.parametrize("width", WIDTHS)
def test_the_whole_report_can_be_read_on_a_phone_and_on_a_desktop(report, width):
    text = readable_text(report, width)
    for expected in (AWKWARD_NAME, LONG_NAME, "Blocking by class", "Limits over time", "±"):
        assert expected in text
