import json
import re
from html import escape

import pytest

from admctl.config import LEARNERS
from admctl.core.errors import BadRequest
from tests.compare.example import AWKWARD_NAME, SCENARIO, admsim

QUICK = ("--learner", "iga-model", "--no-report")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("compare")


@pytest.fixture(scope="module")
def data(folder):
    options = ("--seed", 7, "--seeds", 2, "--report", folder / "report.html", "--json")
    return json.loads(admsim("compare", folder, "--learner", "all", *options))


def reward_of_run(folder, *options):
    return json.loads(admsim("run", folder, "--json", *options))["reward"]


def test_every_policy_is_ranked_by_reward(data):
    assert set(data["policies"]) == {*LEARNERS, "best-stairway"} - {"fixed"}
    means = [policy["reward"]["mean"] for policy in data["policies"].values()]
    assert means == sorted(means, reverse=True)


@pytest.mark.parametrize("name", ["iga", "q-learning", "mam", "share-all"])
def test_each_figure_can_be_had_again_from_run(data, folder, name):
    again = reward_of_run(folder, "--learner", name, "--seed", 8)
    assert data["policies"][name]["runs"][1]["reward"] == again


def test_shares_and_gains_are_paired_by_seed(data):
    own, best, shared = (
        [run["reward"] for run in data["policies"][name]["runs"]]
        for name in ("iga", "best-stairway", "share-all")
    )
    iga, shares = data["policies"]["iga"], [own[0] / best[0], own[1] / best[1]]
    margin = 12.706 * abs(shares[0] - shares[1]) / 2
    assert iga["share_of_best"] == pytest.approx({"mean": sum(shares) / 2, "margin": margin})
    gain = (own[0] / shared[0] + own[1] / shared[1]) / 2 - 1
    assert iga["gain_over_share_all"]["mean"] == pytest.approx(gain)


def test_a_what_if_agrees_with_the_sweep(data, folder):
    def rewards_with(capacity):
        options = ("--seed", 7, "--seeds", 1, "--capacity", capacity, "--json", *QUICK)
        policies = json.loads(admsim("compare", folder, *options))["policies"]
        return {name: policy["reward"]["mean"] for name, policy in policies.items()}

    sweep = data["by_capacity"]
    at_six = sweep["rewards"]["best-stairway"][sweep["capacities"].index(6)]
    assert rewards_with("+50%")["best-stairway"] == at_six
    short, enough = (rewards_with(sweep["slots_to_match"] + step)["share-all"] for step in (-1, 0))
    assert short < data["policies"]["iga"]["runs"][0]["reward"] <= enough


def test_the_report_stands_alone_and_keeps_names_as_text(data, folder):
    page = (folder / "report.html").read_text(encoding="utf-8")
    assert page.count("<svg") == 5
    assert escape(AWKWARD_NAME) in page
    assert not re.search(r"<script|<b>|<link|<img|https?:|@import|url\(", page)


def test_a_trace_is_compared_under_other_rewards(folder):
    trace = folder / "trace.csv"
    trace.write_text("start,duration,class\n" + "0,2,voice\n" * 5)
    options = ("--reward", "voice=3", "--reward-per-second", "voice=0.5")
    printed = admsim("compare", folder, "--trace", trace, *options, *QUICK)
    assert re.search(r"share-all +static +16\.00 +100\.00% +\+0\.0% +limits 4 4", printed)
    assert re.search(r"^voice +20\.00% +20\.00% +20\.00%", printed, re.MULTILINE)
    assert "What if: reward voice=3; reward per second voice=0.5." in printed


def test_learners_that_a_pool_is_too_large_for_are_left_out_by_name(folder):
    options = ("--learner", "all", "--capacity", 200_000, "--seeds", 1, "--no-report")
    printed = admsim("compare", folder, *options)
    assert "q-learning, reinforce and actor-critic are left out." in printed
    assert re.search(r"^iga +learner", printed, re.MULTILINE)


def test_by_default_the_learner_meets_only_what_an_operator_would_choose_instead(folder):
    limited = SCENARIO.replace("reward = 1 }", "reward = 1, limit = 2 }")
    for text, own in ((SCENARIO, set()), (limited, {"fixed"})):
        printed = admsim("compare", folder, "--seeds", 1, "--no-report", "--json", text=text)
        assert set(json.loads(printed)["policies"]) == {"iga", "share-all", "best-stairway", *own}


def test_a_policy_that_misses_a_target_cannot_win_by_earning_more(folder):
    options = ("--max-blocking", "voice=20%", "--reward", "voice=0.01", "--capacity", 6, "--json")
    limited = SCENARIO.replace("reward = 1 }", "reward = 1, baseline_limit = 0 }")
    found = json.loads(admsim("compare", folder, *options, "--no-report", text=limited))
    policies, last = found["policies"], list(found["policies"])[-1]
    assert (last, policies[last]["keeps_targets"]) == ("share-all", False)
    assert policies[last]["reward"]["mean"] == max(p["reward"]["mean"] for p in policies.values())
    assert policies["baseline"]["blocking"][AWKWARD_NAME]["mean"] == 1
    assert policies["best-stairway"]["blocking"]["voice"]["mean"] <= 0.2
    assert "No control (share-all) missed its targets: voice lost" in " ".join(found["conclusion"])


def test_sizes_and_tenants_in_a_trace_bind_every_policy_but_no_control(tmp_path):
    rows = "0,9,voice,2,noisy\n1,9,voice,2,noisy\n2,9,voice,1,quiet\n3,9,voice,1,quiet\n"
    (tmp_path / "trace.csv").write_text("start,duration,class,size_slots,tenant\n" + rows)
    capped = SCENARIO.replace("reward = 20 }", "reward = 20, max_per_source = 2 }")
    options = ("--trace", tmp_path / "trace.csv", "--report", tmp_path / "report.html", "--json")
    policies = json.loads(admsim("compare", tmp_path, *options, text=capped))["policies"]
    earned = {name: policy["reward"]["mean"] for name, policy in policies.items()}
    assert earned == {"iga": 60, "best-stairway": 60, "share-all": 40}


def test_a_schedule_that_ends_before_any_flow_comes_is_still_reported(tmp_path):
    brief = SCENARIO.replace("mean_hold = 3", "mean_hold = 3, schedule = [[0, 1], [1e-5, 0]]")
    options = ("--learner", "iga-model", "--report", tmp_path / "report.html")
    assert admsim("compare", tmp_path, *options, text=brief).startswith("0 flows")
    assert "0.0% of flows" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_one_flow_and_one_slot_are_not_plural(folder):
    printed = admsim("compare", folder, "--arrivals", 1, "--capacity", 1, *QUICK)
    assert re.match(r"1 flow over .* to 1 slot\..* What if: 1 slot instead of 4\.", printed)


def test_no_share_is_taken_of_a_loss(folder):
    printed = admsim("compare", folder, "--reward", "voice=-20", "--seeds", 1, "--json", *QUICK)
    assert json.loads(printed)["policies"]["best-stairway"]["gain_over_share_all"] is None


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (("--learner", "iga,mma"), "no learner 'mma'"),
        (("--reward", "vioce=1"), "the nearest is 'voice'"),
        (("--reward", "voice=nan"), "not a class and a reward"),
        (("--reward", "voice=0", "--reward", f"{AWKWARD_NAME}=0"), "every policy would earn 0"),
        (("--merge", 1), "only with --trace"),
        (("--report", "nowhere/report.html"), "an existing folder"),
        (("--report", "scenario.toml"), "would overwrite"),
    ],
)
def test_a_bad_option_is_refused_before_anything_is_written(tmp_path, monkeypatch, options, cause):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(BadRequest, match=cause):
        admsim("compare", tmp_path, *options)
    assert [path.name for path in tmp_path.iterdir()] == ["scenario.toml"]


def test_a_pool_with_waits_is_compared_with_each_of_its_halves(data, folder, tmp_path):
    options = ("--seed", 7, "--seeds", 1, "--learner", "fixed,mam", "--max-wait", 1)
    printed = admsim("compare", folder, *options, "--report", tmp_path / "report.html")
    for expected in ("refused after", "a queue alone", "No flow waits under mam and share-all."):
        assert expected in " ".join(printed.split())
    assert "Waits by class" in (tmp_path / "report.html").read_text("utf-8")
    policies = json.loads(admsim("compare", folder, *options, "--no-report", "--json"))["policies"]
    assert {name for name in policies if "waits" in policies[name]} == {
        *("fixed", "queue", "best-stairway")
    }
    for name, alone in (("best-no-waits", "best-stairway"), ("mam", "mam")):
        assert policies[name]["runs"][0] == data["policies"][alone]["runs"][0]
