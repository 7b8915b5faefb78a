"""Each shipped proxy between programs that we did not write, beside the same proxy without admctl.

Every test ends with all slots given back, by releases, and with the proxy idle.
"""

import re
import resource
import subprocess
from contextlib import ExitStack
from typing import NamedTuple

import pytest
from websockets.sync.client import connect

from tests import needs
from tests.bridges import backends
from tests.bridges.proxies import EnvoyHttp, EnvoyTcp, Haproxy, Nginx, Proxy
from tests.bridges.traffic import total
from tests.daemon import Daemon, wait_until
from tests.deploy.tools import output_of, running

pytestmark = pytest.mark.e2e

CROWD = 2000
UPLOAD = backends.LARGE[:900_000]
_VARYING = re.compile(rb"^(date|x-envoy-upstream-service-time):.*\n", re.IGNORECASE | re.MULTILINE)

REQUESTS = {
    "a length": ["/small"],
    "a large body": ["/large"],
    "chunks": ["/chunks"],
    "a body that ends with its connection": ["/unframed"],
    "no body": ["/empty"],
    "HEAD": ["/large", "--head"],
    "a range": ["/large", "--range", "5-9"],
    "not modified": ["/large", "--header", "If-None-Match: *"],
    "an upload": ["/echo", "--data-binary", "@-"],
    "an upload that asks leave": ["/echo", "--data-binary", "@-", "-H", "Expect: 100-continue"],
    "an upload of unknown length": ["/echo", "--upload-file", "-", "-H", "Expect:"],
    "an error": ["/error"],
    "no reply": ["/silent"],
    "a reply cut short": ["/cut"],
}


class Bench(NamedTuple):
    proxy: Proxy
    alone: Proxy
    daemon: Daemon


@pytest.fixture(scope="module", params=[backends.nginx, backends.uvicorn])
def backend(request, tmp_path_factory):
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    with request.param(tmp_path_factory.mktemp("backend")) as port:
        yield request.param, port


@pytest.fixture(scope="module", params=[EnvoyHttp, Nginx, Haproxy, EnvoyTcp])
def started(request, backend, tmp_path_factory):
    folder = tmp_path_factory.mktemp("proxies")
    with (
        request.param(folder / "guarded", backend[1]) as proxy,
        request.param(folder / "alone", backend[1]) as alone,
    ):
        proxy.start(daemon := proxy.new_daemon(capacity=CROWD))
        alone.start(daemon, alone=True)
        yield Bench(proxy, alone, daemon)


@pytest.fixture
def bench(started):
    proxy, _, daemon = started
    yield started
    wait_until(lambda: daemon.status().occupancy == 0, 45)
    assert total(daemon, "admitted") == total(daemon, "released") > 0
    assert not (total(daemon, "adopted") or daemon.status().problems)
    wait_until(proxy.is_idle, 45)


def url(port, path):
    return f"http://127.0.0.1:{port}{path}"


def curl(port, version, path, *options):
    """How it ended, and the headers and body."""
    command = [needs.program("curl"), "--silent", "--include", "--max-time", "45", version]
    done = subprocess.run([*command, *options, url(port, path)], input=UPLOAD, capture_output=True)
    return done.returncode, _VARYING.sub(b"", done.stdout)


def h2load(port, requests, *options):
    """How many replies were a success."""
    report = output_of(needs.program("h2load"), "-n", requests, *options, url(port, "/small"))
    return int(re.search(r"status codes: (\d+) 2xx", report)[1])


def speaks_http(proxy):
    return not isinstance(proxy, EnvoyTcp)


def test_every_reply_is_what_the_proxy_alone_gives(bench):
    proxy, alone, daemon = bench
    versions = {"--http1.1": "port", "--http1.0": "port"}
    versions |= {"--http2-prior-knowledge": "http2_port"} if speaks_http(proxy) else {}
    for version, port in versions.items():
        for name, request in REQUESTS.items():
            ours, theirs = (curl(getattr(each, port), version, *request) for each in (proxy, alone))
            assert ours == theirs, (name, version)
    before = total(daemon, "admitted")
    assert curl(proxy.port, "--http1.1", *REQUESTS["an upload"])[1].count(UPLOAD) == 1
    assert total(daemon, "admitted") == before + 1


def test_connections_are_kept_alive_on_both_sides(bench):
    proxy, _, daemon = bench
    before = total(daemon, "admitted")
    paths = 20 * ["/peer"] + 2 * ["/chunks", "/large", "/empty"]
    options = ["--silent", "--write-out", " %{num_connects} %{http_code}\n"]
    for path in paths:
        options += [url(proxy.port, path), "--output", "-" if path == "/peer" else "/dev/null"]
    replies = [line.split(" ") for line in output_of("curl", *options).splitlines()]
    backend_peers, connects, statuses = zip(*replies, strict=True)
    assert statuses == tuple("204" if path == "/empty" else "200" for path in paths)
    assert sum(map(int, connects)) == 1 and len(set(backend_peers[:20])) < 20
    assert total(daemon, "admitted") - before == (len(paths) if speaks_http(proxy) else 1)


def test_a_stream_holds_its_slot_until_its_caller_hangs_up(bench):
    proxy, _, daemon = bench
    ways = [("--http1.1", proxy.port)]
    ways += [("--http2-prior-knowledge", proxy.http2_port)] if speaks_http(proxy) else []
    for version, port in ways:
        command = ["curl", "--silent", "--no-buffer", version, url(port, "/endless")]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as caller:
            lines, occupancy = (
                [caller.stdout.readline() for _ in range(10)],
                daemon.status().occupancy,
            )
            caller.kill()
        assert (lines, occupancy) == (10 * [b"1\n"], 1)
        wait_until(lambda: daemon.status().occupancy == 0, 45)


@pytest.mark.parametrize("backend", [backends.uvicorn], indirect=True)
def test_a_websocket_holds_its_slot_until_it_is_closed(bench):
    for proxy in (bench.alone, bench.proxy):
        with connect(f"ws://127.0.0.1:{proxy.port}/", proxy=None) as socket:
            for message in ("hello", UPLOAD, *20 * ["again"]):
                socket.send(message)
                assert socket.recv(45) == message
            assert bench.daemon.status().occupancy == (proxy is bench.proxy)


@pytest.mark.alone
def test_two_thousand_requests_at_once_are_served_and_the_next_is_refused(bench):
    proxy, _, daemon = bench
    crowd = ["-n", CROWD, "-c", CROWD, "--h1", url(proxy.port, "/endless")]
    with running(needs.program("h2load"), *crowd):
        wait_until(lambda: daemon.status().occupancy == CROWD, 45)
        status, reply = curl(proxy.port, "--http1.1", "/small")
        assert b" 429 " in reply if speaks_http(proxy) else status
        assert daemon.status().occupancy == CROWD


@pytest.mark.alone
@pytest.mark.parametrize("backend", [backends.nginx], indirect=True)
@pytest.mark.parametrize("started", [Nginx, Haproxy], indirect=True)
def test_reloads_under_load_lose_no_slot_and_leave_no_old_worker(bench):
    proxy, _, daemon = bench
    processes, before = len(proxy.processes()), total(daemon, "admitted")
    with ExitStack() as stack:
        stack.enter_context(running("curl", "--silent", url(proxy.port, "/endless")))
        load = [needs.program("wrk"), "-c", "32", "-t", "1", "-d", "60", url(proxy.port, "/small")]
        stack.enter_context(running(*load))
        for _ in range(3):
            wait_until(lambda before=before: total(daemon, "admitted") > before + 1000, 45)
            proxy.reload()
            before = total(daemon, "admitted")
    wait_until(lambda: len(proxy.processes()) == processes, 45)


@pytest.mark.alone
@pytest.mark.parametrize("backend", [backends.nginx], indirect=True)
@pytest.mark.parametrize("started", [EnvoyHttp, Nginx, Haproxy], indirect=True)
def test_memory_does_not_grow_over_200_000_requests(bench):
    def resident_mib_after(requests):
        for port, *options in ((proxy.port, "--h1", "-c", 64), (proxy.http2_port, "-c", 100)):
            assert h2load(port, requests // 2, *options) == requests // 2
        return sum(each.memory_info().rss for each in proxy.processes()) / 2**20

    proxy = bench.proxy
    warm = resident_mib_after(40_000)
    after = resident_mib_after(200_000)
    print(f"{warm:.1f} MiB, then {after:.1f}")
    assert after < warm + 8  # 42 bytes a request
