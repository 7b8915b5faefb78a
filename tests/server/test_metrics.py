import json
import math
import re
import subprocess
from pathlib import Path

import pytest

from admctl.events import Op
from tests import needs
from tests.server.tools import BULK, GOLD, decide, events, pool_toml

AWKWARD = 'a "b" \\ <c>\n# d'
PATIENT = [{"name": "gold", "max_wait_seconds": 1}, {"name": "bulk"}]


def test_metrics_and_status_agree_with_what_happened(events_clock):
    events_clock.fresh_pool(capacity=3)
    decide(events_clock, events(Op.ADMIT, [1, 2, 3, 4], [GOLD, GOLD, BULK, BULK]))
    decide(events_clock, events(Op.RELEASE, [1, 4]))
    counts = {
        (each.labels["class"], each.labels["outcome"]): each.value
        for each in events_clock.samples()
        if each.name == "admctl_decisions_total" and each.value
    }
    assert counts == {
        ("gold", "admitted"): 2,
        ("gold", "released"): 1,
        ("bulk", "admitted"): 1,
        ("bulk", "rejected_full"): 1,
        ("", "unknown_flow"): 1,
    }
    assert (events_clock.metric("admctl_occupancy"), events_clock.metric("admctl_capacity")) == (
        2,
        3,
    )
    assert events_clock.metric("admctl_limit", pool=events_clock.pool_name, class_="bulk") == 3
    assert events_clock.metric("admctl_reward_earned") == 21
    assert events_clock.metric("admctl_batch_duration_seconds_count") == 2
    assert math.isnan(events_clock.metric("admctl_estimated_gain_ratio"))
    status = json.loads(events_clock.get("/status.json?last=5"))
    assert (status["occupancy"], status["clock"], status["learner"]["gain"]) == (2, "events", None)
    assert [change["limits"] for change in status["changes"]] == [{"gold": 3, "bulk": 3}]


@pytest.fixture
def crowded(events_clock):
    classes = [{"name": AWKWARD}, *({"name": f"class-{number}"} for number in range(19))]
    events_clock.rewrite(pool_toml(AWKWARD, classes) + pool_toml("second", PATIENT))
    return events_clock


def test_each_family_is_whole_and_documented_and_names_stay_text(crowded):
    families = re.findall(r"^# TYPE (admctl_\w+)", crowded.get("/metrics"), re.MULTILINE)
    manual = (Path(__file__).parents[2] / "docs/monitoring.md").read_text()
    first_cells = " ".join(re.findall(r"^\| [^|]*", manual, re.MULTILINE))
    assert sorted(families) == sorted(re.findall(r"`(admctl_\w+)`", first_cells))
    decisions = [each for each in crowded.samples() if each.name == "admctl_decisions_total"]
    assert len(decisions) == 22 * 7 + 2
    assert crowded.metric("admctl_limit", pool=AWKWARD, class_=AWKWARD) == 4


@pytest.mark.e2e
def test_promtool_accepts_the_metrics(crowded):
    check = [needs.program("promtool"), "check", "metrics"]
    subprocess.run(check, input=crowded.get("/metrics"), text=True, check=True)
