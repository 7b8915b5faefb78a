"""The status page, in a real browser on a real daemon."""

import json
import re

import pytest
from playwright.sync_api import expect

from admctl.v1 import admission_pb2 as pb
from tests.daemon import Daemon, wait_until
from tests.deploy.browser import chromium
from tests.deploy.tools import DEMO_CONFIG, simulated_traffic

pytestmark = pytest.mark.e2e
expect.set_options(timeout=60_000)

MARKUP = '<img src=x onerror="alert(1)"> & "q" </script>'


def pool(name, capacity, limits):
    head = f'[[pool]]\nname = {json.dumps(name)}\ncapacity = {capacity}\nlearner = "fixed"\n'
    classes = (
        f"[[pool.class]]\nname = {json.dumps(n)}\nlimit = {at}\n" for n, at in limits.items()
    )
    return head + "".join(classes)


CONFIG = "".join(
    [
        pool("tiny", 2, {"voice": 2, "bulk": 1}),
        pool("huge", 1_000_000, {"voice": 1_000_000, "web": 999_990, "bulk": 999_950}),
        pool("largest", 10_000_000, {"voice": 10_000_000, "web": 9_999_990, "bulk": 0}),
        pool("crowded", 200, {f"{'long-name-' * 12}{k}": 200 - 3 * k for k in range(64)}),
        pool(MARKUP, 3, {MARKUP: 3, "__proto__": 2, "10": 1}),
    ]
)


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture(scope="module")
def daemon(browser, tmp_path_factory):
    with Daemon(tmp_path_factory.mktemp("page"), CONFIG) as started:
        yield started


@pytest.fixture
def visit(browser):
    """Opens a pool's page. It must raise nothing, break no policy and ask no other host."""
    page, faults = browser.new_page(), []
    page.on("pageerror", faults.append)
    page.on("dialog", faults.append)
    page.on("console", lambda said: "Failed to load" in said.text or faults.append(said.text))
    page.on("request", lambda it: it.url.startswith("http://127.0.0.1:") or faults.append(it.url))

    def open_page(daemon, pool_name=None):
        page.goto(f"http://{daemon.http}/")
        if pool_name:
            page.select_option("#pools", pool_name)
            expect(page.locator("h1")).to_have_text(pool_name)
        expect(page.locator("#link")).to_have_text("Live")
        return page

    yield open_page
    page.close()
    assert not faults


def widths(page, selector):
    return [each.bounding_box()["width"] for each in page.locator(selector).all()]


def test_it_follows_admits_rejects_and_a_change_of_limits(daemon, visit):
    page = visit(daemon)
    expect(page.locator(".state")).to_have_text(["admitting", "admitting"])
    for flow_id in (1, 2, 3, 4):
        daemon.stub.Admit(pb.AdmitRequest(flow={"id": flow_id}, traffic_class="bulk"))
    expect(page.locator("#level")).to_have_text("1 in use")
    expect(page.locator(".state")).to_have_text(["admitting", "rejecting"])
    expect(page.locator(".admitted")).to_have_text(["0", "1"])
    expect(page.locator(".rejected")).to_have_text(["0", "3"])
    expect(page.locator(".share")).to_have_text(["–", "75%"])

    daemon.stub.SetPolicy(pb.SetPolicyRequest(limits={"bulk": 2}, reason="a quiet night"))
    expect(page.locator(".step .limit")).to_have_text(["2", "2"])
    expect(page.locator("#changes li").first).to_contain_text(re.compile("bulk 1 → 2.*quiet night"))
    expect(page.locator("#legend b")).to_have_text(["1", "2", "2"])


def test_limits_ten_slots_apart_in_a_million_look_different(daemon, visit):
    page = visit(daemon, "huge")
    expect(page.locator("#zoom-note")).to_have_text("Showing the top 100 slots.")
    expect(page.locator("#level")).to_have_text("← 0 in use")
    shares = pytest.approx([1, 0.9, 0.5], abs=0.01)
    wait_until(
        lambda: [bar / widths(page, ".track")[0] for bar in widths(page, ".track i")] == shares
    )


@pytest.mark.parametrize("width", [390, 1280])
def test_the_largest_limit_fits_on_one_line(daemon, visit, width):
    page = visit(daemon, "largest")
    page.set_viewport_size({"width": width, "height": 800})
    assert len({each.bounding_box()["height"] for each in page.locator(".step .limit").all()}) == 1


def test_a_limit_below_a_zoomed_axis_is_not_drawn_on_it(daemon, visit):
    lines = (
        visit(daemon, "largest")
        .locator("#timeline")
        .evaluate(
            "chart => [...chart.querySelectorAll('.limit')].map(line => line.getTotalLength() > 0)"
        )
    )
    assert lines == [True, True, False]


def test_a_shadow_pool_is_not_said_to_reject_and_rewards_are_as_configured(tmp_path, visit):
    config = pool("trial", 2, {"bulk": 0}).replace("capacity", "shadow = true\ncapacity")
    with Daemon(tmp_path, config + "reward = 1024\nreward_per_second = 0.0001225") as daemon:
        page = visit(daemon)
        assert page.locator(".state").text_content() == "would reject"
        assert page.locator(".reward").text_content() == "1,024, 0.0001225/s"


@pytest.mark.parametrize("width", [390, 1280])
def test_many_long_names_fit_the_window(daemon, visit, width):
    page = visit(daemon, "crowded")
    page.set_viewport_size({"width": width, "height": 800})
    expect(page.locator(".step")).to_have_count(64)
    assert page.locator("html").evaluate("root => root.scrollWidth") == width


def test_names_and_reasons_stay_text(daemon, visit):
    daemon.stub.SetPolicy(pb.SetPolicyRequest(pool=MARKUP, limits={"__proto__": 1}, reason=MARKUP))
    page = visit(daemon, MARKUP)
    expect(page.locator(".step .name")).to_have_text([MARKUP, "__proto__", "10"])
    expect(page.locator("#reason")).to_contain_text(MARKUP)
    expect(page.locator(".moves").first).to_have_text("__proto__ 2 → 1")
    assert page.locator("img").count() == 0


def test_it_follows_the_dark_theme(daemon, visit):
    page = visit(daemon)
    expect(page.locator("body")).to_have_css("background-color", "rgb(244, 245, 247)")
    page.emulate_media(color_scheme="dark")
    expect(page.locator("body")).to_have_css("background-color", "rgb(14, 17, 22)")


def test_it_shows_the_learners_gain_then_a_refused_reload_then_an_outage(tmp_path, visit):
    with Daemon(tmp_path, DEMO_CONFIG.read_text()) as daemon:
        with simulated_traffic(daemon, speed=20):
            wait_until(lambda: daemon.status().learner.gain > 0)
            page = visit(daemon)
            expect(page.locator("#gain")).to_have_text(re.compile(r"\+[\d.]+%"))
            expect(page.locator("#changes")).to_contain_text("bulk")
            expect(page.locator("#timeline .limit")).to_have_count(4)
        daemon.rewrite("capacty = 3")
        expect(page.locator("#problems")).to_contain_text("unknown key 'capacty'")
        daemon.kill()
        expect(page.locator("#problems")).to_contain_text("not answering")
        daemon.config_file.write_text(DEMO_CONFIG.read_text())
        daemon.start()
        expect(page.locator("#problems")).to_be_hidden()
