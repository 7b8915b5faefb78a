"""Another site's page, in a real browser, can neither call the daemon nor read its status."""

import json
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from playwright.sync_api import expect

from tests.daemon import Daemon
from tests.deploy.browser import chromium
from tests.server.tools import pool_toml, post

pytestmark = pytest.mark.e2e

STRANGER = "stranger.example"
CALL = json.dumps({"flow": {"key": "a=b"}})
# A plain-text form sends NAME=VALUE, which here is valid JSON.
NAME, VALUE = CALL.split("=")
FORM = f"<form method=post enctype=text/plain><input name='{NAME}' value='{VALUE}'></form>"
FETCH = "([url, options]) => fetch(url, options).then(each => each.status, () => 'blocked')"
AS_JSON = {"method": "POST", "body": CALL, "headers": {"Content-Type": "application/json"}}


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    with Daemon(tmp_path_factory.mktemp("sites"), pool_toml(), "--api", "127.0.0.1:0") as started:
        yield started


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    (folder / "index.html").write_text(FORM)
    files = partial(SimpleHTTPRequestHandler, directory=folder)
    with ThreadingHTTPServer(("127.0.0.1", 0), files) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://{STRANGER}:{server.server_port}/"
        server.shutdown()


@pytest.fixture(scope="module")
def browser():
    with chromium(f"--host-resolver-rules=MAP {STRANGER} 127.0.0.1", "--no-proxy-server") as opened:
        yield opened


@pytest.fixture
def page(browser, daemon, site):
    """The stranger's. Whatever it tries, no flow may arrive."""
    before = daemon.status().arrivals
    with browser.new_page() as opened:
        opened.set_default_timeout(60_000)
        opened.goto(site)
        yield opened
    assert daemon.status().arrivals == before


def by_strangers_name(address):
    return f"http://{address.replace('127.0.0.1', STRANGER)}"


def test_a_program_may_make_the_very_same_call(daemon):
    assert post(daemon.api, "/v1/admit", CALL.encode())[0] == 200


def test_a_form_cannot_call(page, daemon):
    url = f"http://{daemon.api}/v1/admit"
    with page.expect_response(url) as answer:
        page.locator("form").evaluate("(form, url) => { form.action = url; form.submit() }", url)
    assert answer.value.status == 403


def test_a_script_can_neither_call_nor_read(page, daemon):
    admit, status = f"http://{daemon.api}/v1/admit", f"http://{daemon.http}/status.json"
    assert page.evaluate(FETCH, [admit, AS_JSON]) == "blocked"
    with page.expect_response(admit) as unseen:
        page.evaluate(FETCH, [admit, AS_JSON | {"mode": "no-cors"}])
    assert unseen.value.status == 403
    for mode in ("cors", "no-cors"):
        assert page.evaluate(FETCH, [status, {"mode": mode}]) == "blocked"


def test_a_rebound_name_can_neither_call_nor_read(page, daemon):
    """Once its name stands for the daemon, the browser takes the page for the daemon's own."""
    assert page.goto(by_strangers_name(daemon.http)).status == 403
    page.goto(by_strangers_name(daemon.api))
    assert page.evaluate(FETCH, ["/v1/admit", AS_JSON]) == 403
    page.goto(by_strangers_name(daemon.http))
    for path in ("/status.json", "/timeline.json", "/metrics"):
        assert page.evaluate(FETCH, [path, {}]) == 403


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost"])
def test_a_link_from_that_site_opens_a_status_page_that_works(page, daemon, host):
    url = f"http://{daemon.http.replace('127.0.0.1', host)}/"
    page.evaluate("url => { location = url }", url)
    expect(page.locator("body")).to_contain_text("bulk", timeout=60_000)
    assert page.evaluate(FETCH, ["/status.json", {}]) == 200
