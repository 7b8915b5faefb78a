"""The status page, in real browsers on a real daemon."""

import json
import math
import re
import shlex
from contextlib import ExitStack
from pathlib import Path
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect

from admctl.events import Op
from admctl.v1 import admission_pb2 as pb
from tests.daemon import Daemon, admctl, wait_until
from tests.deploy.browser import chromium
from tests.deploy.firefox import firefox
from tests.deploy.tools import DEMO_CONFIG, simulated_traffic
from tests.server.tools import decide, events, poisson, pool_toml, refusal
from tests.standby.tools import Etcd, free_ports, leader_among, standby_for, wait_for_standbys

pytestmark = pytest.mark.e2e
expect.set_options(timeout=60_000)

UNREADABLE = Path(__file__).with_name("unreadable.js").read_text()
MARKUP = '<img src=x onerror="alert(1)"> & "q" </script>'
ARABIC = "مكالمات"
ALIKE = ["Enterprise customers, Europe, tier 1", "Enterprise customers, Europe, tier 2"]
PHONE, DESKTOP = 390, 1280
MINUTE = r"last (minute|\d+ s)"


def pool(name, capacity, limits, **settings):
    classes = [{"name": each, "limit": limit} for each, limit in limits.items()]
    return pool_toml(name, classes, capacity=capacity, **settings)


POOLS = {
    "tiny": (2, {"voice": 2, "bulk": 1}),
    "burst": (3, {"voice": 3}),
    "it's new": (40, {"voice": 40, "bulk": 30}),
    "names": (20, {ALIKE[0]: 20, ALIKE[1]: 20, ARABIC: 19}),
    "huge": (1_000_000, {"voice": 1_000_000, "web": 999_990, "bulk": 999_950}),
    "largest": (10_000_000, {"voice": 10_000_000, "web": 9_999_990, "bulk": 0}),
    "crowded": (200, {f"{'long-name-' * 12}{k}": 200 - 3 * k for k in range(64)}),
    MARKUP: (3, {MARKUP: 3, "__proto__": 2, "10": 1}),
}
LINK = [
    {"name": "voice", "size": 10**6, "reward": 50, "max_blocking": 0.0001},
    {"name": "video", "size": 25_123_456, "max_slots": 600_000_000, "min_slots": 50_000_000},
    {"name": "bulk", "size": 10**7, "reward": 1, "baseline_limit": 700_000_000},
]
PATIENT = [{"name": "chat", "max_wait_seconds": 600}, {"name": "bulk"}]
CONFIG = "".join(
    [
        *(pool(name, *rest) for name, rest in POOLS.items()),
        pool("trial", 10, {"voice": 10, "bulk": 2}, shadow=True),
        pool_toml("link", LINK, capacity=10**9),
        pool_toml("line", PATIENT, capacity=1),
        pool("brief", 10, {"voice": 10}, lease_seconds=0.2),
    ]
)


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    with Daemon(tmp_path_factory.mktemp("page"), CONFIG) as started:
        yield started


def address(daemon, pool_name):
    return f"http://{daemon.http}/?{urlencode({'pool': pool_name})}"


def admit(daemon, pool_name, flows, class_number):
    decide(daemon, events(Op.ADMIT, range(1, flows + 1), class_number), pool=pool_name)


@pytest.mark.parametrize("width", [PHONE, DESKTOP])
def test_firefox_shows_it_all_and_the_picker_waits_for_enter(daemon, tmp_path, width):
    def heading():
        return tab.evaluate("document.querySelector('h1')?.textContent")

    with firefox(tmp_path) as tab:
        for name in reversed(POOLS):
            tab.visit(address(daemon, name), width)
            wait_until(lambda name=name: heading() == name)
            assert tab.evaluate(UNREADABLE) == []
        tab.evaluate("document.getElementById('pools').focus()")
        for key in "\ue015\ue015\ue007":  # down, down, enter
            tab.press(key)
        wait_until(lambda: heading() == list(POOLS)[2], seconds=60)


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture
def visit(browser):
    """Opens a pool's page. It must raise nothing, break no policy and ask no other host."""
    page, faults = browser.new_page(), []
    page.on("pageerror", faults.append)
    page.on("dialog", faults.append)
    page.on("console", lambda said: "Failed to load" in said.text or faults.append(said.text))
    page.on("request", lambda it: it.url.startswith("http://127.0.0.1:") or faults.append(it.url))

    def open_page(daemon, pool_name="", width=DESKTOP):
        page.set_viewport_size({"width": width, "height": 800})
        page.goto(address(daemon, pool_name))
        expect(page.locator("#link")).not_to_have_text("Connecting")
        return page

    yield open_page
    page.close()
    assert not faults


def test_it_follows_admits_rejects_and_a_change_of_limits_but_a_freeze_is_no_move(daemon, visit):
    page = visit(daemon)
    expect(page.locator(".state")).to_have_text(["admitting", "admitting"])
    admit(daemon, "tiny", 4, 2)
    expect(page.locator("#level")).to_have_text("1 in use")
    expect(page.locator(".state")).to_have_text(["admitting", "rejecting"])
    expect(page.locator(".admitted")).to_have_text(["0", "1"])
    expect(page.locator(".rejected")).to_have_text(["0", "3"])
    expect(page.locator(".share")).to_have_text(["–", "75%"])

    daemon.stub.SetPolicy(pb.SetPolicyRequest(frozen=True))
    expect(page.locator("#badges")).to_have_text("Limits frozen")
    assert "moved" not in page.locator("#learner-note").text_content()
    daemon.stub.SetPolicy(pb.SetPolicyRequest(limits={"bulk": 2}, reason="a quiet night"))
    expect(page.locator(".step .limit")).to_have_text(["2", "2"])
    expect(page.locator("#changes li").first).to_contain_text(re.compile("bulk 1 → 2.*quiet night"))
    expect(page.locator("#legend b")).to_have_text(["1", "2", "2"])
    expect(page.locator("#learner-note")).to_contain_text("last moved")


def test_a_new_tab_shows_the_last_minute_and_then_that_traffic_has_stopped(daemon, visit):
    admit(daemon, "burst", 200, 1)
    page = visit(daemon, "burst")
    assert page.locator(".recent").text_content() == "98.5%"
    assert re.search(f"197 of 200 in the {MINUTE}", page.locator("#rejected-figure").text_content())
    expect(page.locator("#link")).to_have_text("No traffic")
    expect(page.locator("#traffic-figure")).to_contain_text(re.compile("Stopped.*last flow .* ago"))


def test_before_any_traffic_it_waits_and_offers_commands_that_work(daemon, visit):
    page = visit(daemon, "it's new")
    expect(page.locator("#link")).to_have_text("Waiting")
    expect(page.locator("#remarks")).to_contain_text(f"Point a gateway at {daemon.address}")
    assert page.locator("#stairway").evaluate("it => it.style.getPropertyValue('--level')") == "0%"
    commands = page.locator("#remarks code").all_text_contents()
    assert [admctl(*shlex.split(each)[1:]).returncode for each in commands] == [0, 0]
    expect(page.locator(".admitted")).to_have_text(["0", "1"])
    expect(page.locator("#remarks code")).to_have_count(0)
    assert daemon.status("it's new").occupancy == 0


def test_shadow_mode_shows_the_real_load_and_would_be_on_the_rest(daemon, visit):
    admit(daemon, "trial", 25, 2)
    page = visit(daemon, "trial")
    load = " ".join(page.locator("#load-figure").inner_text().split())
    assert load == "Real load 25 250% of 10 slots · would be 2 if enforced"
    assert page.locator(".state").all_text_contents() == ["would admit", "would reject"]
    assert not re.search(r"Rejected|Admitted|rejecting", page.locator("main").inner_text())


def test_waits_are_shown_and_a_class_that_may_wait_is_not_said_to_be_rejecting(daemon, visit):
    def ask(id_, seconds):
        flow = {"flow": {"id": id_}, "traffic_class": "chat", "wait_seconds": seconds}
        return daemon.stub.Admit.future(pb.AdmitRequest(pool="line", **flow))

    assert ask(1, 0).result().admitted and not ask(2, 0.01).result().admitted
    waiting = ask(3, 600)
    for width in (PHONE, DESKTOP):
        page = visit(daemon, "line", width)
        expect(page.locator("#load-figure")).to_contain_text("1 waiting")
        assert page.locator(".state").all_text_contents() == ["queueing", "rejecting"]
        cells = page.locator("#waits tbody tr").first.locator("td").all_text_contents()
        assert cells[:6] == ["10 min", "1", "1", "10 ms", "1", "0"]
        assert page.evaluate(UNREADABLE) == []
        assert page.locator("html").evaluate("root => root.scrollWidth") == width
    waiting.cancel()
    expect(visit(daemon).locator("#waits")).to_be_hidden()


def test_lapsed_leases_and_refused_calls_are_shown(daemon, visit):
    admit(daemon, "brief", 3, 1)
    page = visit(daemon, "brief")
    expect(page.locator("#remarks")).to_contain_text(
        re.compile(f"3 leases ran out in the {MINUTE}")
    )
    refusal(daemon.stub.Admit, pb.AdmitRequest(pool="breif", flow={"id": 1}))
    expect(page.locator("#problems")).to_contain_text(re.compile("failing open.*no pool 'breif'"))


@pytest.mark.parametrize("width", [PHONE, 1050, DESKTOP])
def test_a_billion_slots_with_sizes_targets_and_a_baseline_read_well(daemon, visit, width):
    if not daemon.status("link").arrivals:
        decide(daemon, events(Op.ADMIT, range(10_000, 10_030), 2), pool="link")
        decide(daemon, poisson([100, 10, 200], 1, 5000, seed=1), pool="link")
    page = visit(daemon, "link", width)
    expect(page.locator("#comparison")).to_contain_text("In forceYour limitsNo control")
    expect(page.locator("#load-figure")).to_contain_text(re.compile(r"M.*of 1B slots · \d+ flows"))
    expect(page.locator("#remarks")).to_contain_text("over target: 'voice' at ")
    expect(page.locator(".target.bad")).to_contain_text("over target 0.01%")
    expect(page.locator(".causes").nth(1)).to_contain_text(re.compile(r"\d by max_slots"))
    assert page.locator(".size").all_text_contents() == ["1M", "25,123,456", "10M"]
    assert page.evaluate(UNREADABLE) == []


@pytest.mark.parametrize(("width", "theme"), [(PHONE, "light"), (800, "light"), (DESKTOP, "dark")])
def test_every_text_can_be_read(daemon, visit, width, theme):
    for name in [*POOLS, "trial"]:
        page = visit(daemon, name, width)
        page.emulate_media(color_scheme=theme)
        assert page.evaluate(UNREADABLE) == []
        assert page.locator("html").evaluate("root => root.scrollWidth") == width
    paper = {"light": "rgb(244, 245, 247)", "dark": "rgb(14, 17, 22)"}[theme]
    expect(page.locator("body")).to_have_css("background-color", paper)


def test_on_a_phone_each_whole_name_is_beside_its_state_and_share_rejected(daemon, visit):
    page = visit(daemon, "names", PHONE)
    assert page.locator(".step .name").all_inner_texts() == [*ALIKE, ARABIC]
    for row in page.locator(".step").all():
        boxes = [row.locator(each).bounding_box() for each in (".name", ".state", ".recent")]
        middles = [box["y"] + box["height"] / 2 for box in boxes]
        assert max(middles) - min(middles) < 1


def test_an_arabic_name_does_not_reverse_the_numbers_beside_it(daemon, visit):
    request = pb.SetPolicyRequest(pool="names", limits={ARABIC: 18}, reason=f"{ARABIC} 19 → 18")
    daemon.stub.SetPolicy(request)
    left_to_right = """row => {
        const [text, range] = [row.lastChild, new Range()];
        return ["19", "18"].map((number) => {
            range.setStart(text, text.data.indexOf(number));
            range.setEnd(text, text.data.indexOf(number) + 2);
            return range.getBoundingClientRect().left;
        }).reduce((first, second) => first < second);
    }"""
    move, reason = visit(daemon, "names").locator("#changes li:first-child p").all()
    assert move.evaluate(left_to_right)
    assert reason.evaluate(left_to_right)


def test_a_pool_that_does_not_exist_leads_to_the_others(daemon, visit):
    page = visit(daemon, "hueg")
    expect(page.locator("#problems")).to_contain_text("There is no pool 'hueg'")
    page.get_by_role("link", name=MARKUP).click()
    expect(page.locator("h1")).to_have_text(MARKUP)


def test_arrow_keys_choose_a_pool_and_enter_goes_there(daemon, visit):
    page = visit(daemon)
    for _ in range(2):
        page.locator("#pools").press("ArrowDown")
        with page.expect_response(re.compile("timeline.json")):
            pass
    expect(page.locator("#pools")).to_be_focused()
    assert page.locator("h1").text_content() == "tiny"
    page.keyboard.press("Enter")
    expect(page.locator("h1")).to_have_text(list(POOLS)[2])


def test_the_timeline_reads_out_a_time_singles_out_a_class_and_keeps_both_choices(daemon, visit):
    page = visit(daemon, "crowded")
    page.locator("#timeline").hover()
    expect(page.locator("text.cursor")).to_have_text(re.compile(r"\d\d:\d\d:\d\d, −\d+ (s|min)"))
    page.select_option("#span", "300")
    page.locator("#legend button").nth(7).click()
    page.reload()
    expect(page.locator("#timeline .faded")).to_have_count(63)
    expect(page.locator("#legend [aria-pressed=true]")).to_contain_text("name-7")
    expect(page.locator("#span")).to_have_value("300")


@pytest.mark.parametrize(
    ("seconds", "labels"),
    [
        (75, ["0 s", "15 s", "30 s", "45 s", "1 min", "1 min 15 s"]),
        (9000, ["0 s", "30 min", "1 h", "1 h 30 min", "2 h", "2 h 30 min"]),
        (2_000_000, ["0 s", "5 d", "10 d", "15 d", "20 d"]),
    ],
)
def test_times_on_the_axis_are_round(daemon, visit, seconds, labels):
    ticks = f"import('./numbers.js').then(n => n.ageTicks({seconds}, 6).map(it => n.age(it)))"
    assert visit(daemon).evaluate(ticks) == labels


def test_limits_ten_slots_apart_in_a_million_look_different(daemon, visit):
    page = visit(daemon, "huge")
    expect(page.locator("#zoom-note")).to_have_text("Showing the top 100 slots.")
    expect(page.locator("#level")).to_have_text("← 0 in use")
    ends = page.locator(".track").evaluate_all("all => all.map(it => it.style.cssText)")
    assert ends == ["--at: 100%;", "--at: 90%;", "--at: 50%;"]


def test_a_limit_below_a_zoomed_axis_is_not_drawn_on_it(daemon, visit):
    lines = visit(daemon, "largest").locator("#timeline .limit")
    assert lines.evaluate_all("all => all.map(it => it.getTotalLength() > 0)") == [
        True,
        True,
        False,
    ]


def test_names_and_reasons_stay_text(daemon, visit):
    daemon.stub.SetPolicy(pb.SetPolicyRequest(pool=MARKUP, limits={"__proto__": 1}, reason=MARKUP))
    page = visit(daemon, MARKUP)
    expect(page.locator(".step .name")).to_have_text([MARKUP, "__proto__", "10"])
    expect(page.locator("#reason")).to_contain_text(MARKUP)
    expect(page.locator(".moves").first).to_have_text("__proto__ 2 → 1")
    assert page.locator("img").count() == 0


def test_it_shows_the_gain_then_a_refused_reload_then_an_outage_then_old_estimates(tmp_path, visit):
    config = DEMO_CONFIG.read_text().replace("reward = 20", "reward = 20.00125")
    with Daemon(tmp_path, config) as daemon:
        with simulated_traffic(daemon, speed=20):
            wait_until(lambda: daemon.status().learner.gain > 0)
            page = visit(daemon)
            expect(page.locator("#gain-figure .good")).to_have_text(re.compile(r"\+[\d.]+%"))
            expect(page.locator("#changes")).to_contain_text("bulk")
            expect(page.locator("#timeline .limit")).to_have_count(4)
            assert page.locator(".reward").first.text_content() == "20.00125"
        expect(page.locator("#gain-figure .good")).to_have_count(0)
        daemon.rewrite("capacty = 3")
        expect(page.locator("#problems")).to_contain_text(re.compile("old settings.*'capacty'"))
        daemon.kill()
        expect(page.locator("#problems")).to_contain_text(re.compile(r"contact was at \d\d:\d\d"))
        assert page.evaluate(UNREADABLE) == []
        daemon.config_file.write_text(config)
        daemon.start()
        expect(page.locator("#problems")).to_be_hidden()
        expect(page.locator("#link")).to_have_text("Waiting")
        expect(page.locator("#since")).to_contain_text(re.compile(r"Since \d\d:\d\d.* 0 arrivals"))
        expect(page.locator("#gain-figure")).to_contain_text(re.compile("estimated over .* ago"))
        assert json.loads(daemon.get("/status.json"))["traffic"]["idle_seconds"] is None


def test_a_leader_and_its_standby_each_show_their_role(tmp_path, visit):
    def standing(daemon):
        names = ("leader", "standbys", "etcd_reachable")
        return [daemon.metric(f"admctl_{name}", cluster_name="edge") for name in names]

    with Etcd(tmp_path) as etcd, Daemon(tmp_path / "a", pool_toml() + etcd.table()) as leader:
        leader_among(leader)
        expect(visit(leader).locator("#remarks")).to_contain_text("No standby is ready")
        with Daemon(tmp_path / "b", pool_toml() + etcd.table()) as standby:
            wait_for_standbys(leader)
            role = re.compile(r"Leader of edge · 1 standby · [\d.]+ m?s behind")
            expect(visit(leader).locator("#badges")).to_have_text(role)
            assert "leads cluster edge, with 1 standby, " in leader.cli("status").stdout
            assert (standing(leader), standing(standby)) == ([1, 1, 1], [0, 0, 1])
            assert math.isfinite(standby.metric("admctl_standby_lag_seconds"))
            assert leader.address in standby.cli("status").stderr

            page = visit(standby, width=PHONE)
            expect(page.locator("#link")).to_have_text("Standing by")
            expect(page.locator("#remarks")).to_contain_text(leader.address)
            assert page.evaluate(UNREADABLE) == []
            expect(page.locator("h1")).to_have_text("Standby of edge")
            link = page.get_by_role("link", name="leader's page")
            expect(link).to_have_attribute("href", re.compile(f"^http://{leader.http}/"))
            leader.stop()
            expect(page.locator("h1")).to_have_text("uplink")
            expect(page.locator("#remarks")).to_contain_text(f"took over from {leader.address}")


@pytest.mark.parametrize("width", [PHONE, DESKTOP])
def test_a_takeover_on_one_host_is_told_and_keeps_a_missed_target(tmp_path, visit, width):
    classes = [
        {"name": "capped", "max_blocking": 0.01, "max_slots": 1},
        {"name": "voice", "max_blocking": 0.01, "baseline_limit": 2},
    ]
    with Daemon(tmp_path, pool_toml(classes=classes)) as daemon, ExitStack() as stack:
        own_page = f"127.0.0.1:{free_ports(1)[0]}"
        standby = stack.push(standby_for(daemon, "--http", own_page))
        standby.http = own_page
        decide(daemon, events(Op.ADMIT, range(1, 61), [1] * 50 + [2] * 10))
        daemon.stub.ReportDrops(pb.ReportDropsRequest(dropped={"voice": 70_000}))
        page = visit(standby, width=width)
        expect(page.locator("h1")).to_have_text("Standby")
        page.get_by_role("link", name="leader's page").click()
        expect(page.locator("#badges")).to_have_text("Leader · 1 standby")
        expect(page.locator("#rejected-figure")).to_contain_text("gateways dropped 70,000 more")
        expect(page.locator(".dropped")).to_have_text(["–", "70,000"])
        daemon.kill()
        expect(page.locator("#link")).to_have_text("Not answering")
        expect(page.locator("#badges")).to_be_hidden()

        page = visit(standby.wait_to_serve(), width=width)
        expect(page.locator("#badges")).to_have_text("Leader · no standby")
        expect(page.locator("#remarks")).to_contain_text(f"over from process {daemon.process.pid}")
        expect(page.locator(".target")).to_have_text(["0%* target 1%", "70% over target 1%"])
        expect(page.locator("#target-note")).to_contain_text(
            re.compile("49 of capped.*began before the takeover")
        )
        expect(page.locator("#traffic-figure")).to_contain_text("since the takeover")
        expect(page.locator("#comparison")).to_contain_text("Too few flows")
        assert "last hour" not in page.locator("body").inner_text()
        assert page.evaluate(UNREADABLE) == []
