"""A stream of 90 s and, from a second later, a page of 0.25 s, as each proxy logs them."""

import gzip

import numpy as np
import pytest

from tests.traces.test_formats import envoy, lines

RULES = ["voice=/live/"]
FLOWS = [(0, 90, "voice"), (1, 0.25, "bulk")]
AGENT = '"-" "Mozilla/5.0 (X11; Linux) Gecko 1.000"'
COMBINED = f"""\
192.0.2.1 - - [01/Mar/2024:10:00:01 +0100] "GET /page?live HTTP/1.1" 200 9 {AGENT}{{0}}
2001:db8::1 - ann [01/Mar/2024:09:01:30 +0000] "GET /live/1 HTTP/2.0" 200 9 {AGENT}{{1}}
"""
HAPROXY = """\
Mar  1 09:00:01 lb haproxy[7]: 192.0.2.1:4000 [01/Mar/2024:09:00:01.000] in~ web/a \
0/750/1/2/1000 200 9 - - ---- 1/1/1/0/0 0/0 {a|b} "GET https://example.com/page HTTP/2.0"
2001:db8::1:4000 [01/Mar/2024:09:00:00.000] in web/b 0/0/1/2/90000 200 9 - - ---- 1/1/1/0/0 0/0 \
"GET /live/1 HTTP/1.1"
"""
ENVOY = """\
[2024-03-01T09:00:01.000Z] "GET /page HTTP/2" 200 -{0} 0 9 250 249 "-" "curl" "a" "h" "192.0.2.9:80"
[2024-03-01T09:00:00.000Z] "GET /live/1 HTTP/2" 0 DC{0} 0 9 90000 - "-" "-" "b" "h" "192.0.2.9:80"
"""
ALB = """\
h2 2024-03-01T09:00:01.250000Z app/lb/1 192.0.2.1:4000 - 0.000 0.200 0.000 200 200 9 9 \
"GET https://example.com:443/page HTTP/2.0" "curl" - - arn "Root=1" "-" "-" 0 \
2024-03-01T09:00:01.000000Z "forward" "-" "-"
http 2024-03-01T09:01:30.000000Z app/lb/1 192.0.2.1:4001 192.0.2.9:80 -1 -1 -1 504 - 9 9 \
"GET http://example.com:80/live/1 HTTP/1.1" "curl" - - arn "Root=2" "-" "-" 0 \
2024-03-01T09:00:00.000000Z "forward" "-" "-"
"""
CLASSIC = """\
2024-03-01T09:00:01.000000Z lb 192.0.2.1:4000 192.0.2.9:80 0.01 0.2 0.04 200 200 0 9 \
"GET http://example.com:80/page HTTP/1.1" "curl" - -
2024-03-01T09:00:00.000000Z lb 192.0.2.1:4001 192.0.2.9:80 0 90 0 200 200 0 9 \
"GET http://example.com:80/live/1 HTTP/1.1" "curl" - -
"""
TRAEFIK = """\
192.0.2.1 - - [01/Mar/2024:09:00:01 +0000] "GET /page HTTP/1.1" 200 9 "-" "-" 1 "r" "http://a" 250ms
192.0.2.1 - - [01/Mar/2024:09:00:00 +0000] "GET /live/ HTTP/1.1" 200 9 "-" "-" 2 "r" "x" 90000ms
"""
ENDED = [(1709283601.25, 0.25, "/page"), (1709283690, 90, "/live/1")]


def caddy(end, duration, uri, msg="handled request"):
    return {"ts": end, "msg": msg, "request": {"uri": uri}, "duration": duration}


def traefik(second, duration, path):
    times = {"StartUTC": f"2024-03-01T09:00:0{second}.000000001Z", "Duration": duration}
    return times | {"RequestPath": path, "DownstreamStatus": 200}


LOGS = {
    "HAProxy": HAPROXY,
    "nginx, with $msec": COMBINED.format(" 0.250 1709283601.250", " 90.000 1709283690.000"),
    "nginx, in JSON": lines(*({"msec": m, "request_time": t, "uri": u} for m, t, u in ENDED)),
    "Envoy": ENVOY.format(""),
    "Istio": ENVOY.format(' via_upstream - "-"'),
    "Istio, before 1.9": ENVOY.format(' "-" "-"'),
    "AWS ALB": ALB,
    "AWS Classic": CLASSIC,
    "Traefik": TRAEFIK,
    "Traefik, in JSON": lines(traefik(1, 25 * 10**7, "/"), {}, traefik(0, 9 * 10**10, "/live/")),
    "Caddy": lines(*(caddy(*each) for each in ENDED), caddy(*ENDED[0], "dial tcp: refused")),
    "HAProxy, zipped": gzip.compress(HAPROXY.replace("\n", "\r\n").encode()),
}


@pytest.mark.parametrize("way", LOGS)
def test_a_log_is_read_as_it_is(read, way):
    assert read(LOGS[way], classes=RULES) == FLOWS
    assert f" as {way.split(',')[0]}" in read.summary
    assert read.gateway == "http"


@pytest.mark.parametrize(
    "ending",
    [
        " {}",
        ' "-" {} 0.100 .',
        " 0.001 0.100 {}",
        ' uct="0.001" rt={}',
        ' "-" "{}"',
        " 89 {} [web-80] [] 192.0.2.9:80, 192.0.2.8:80 0, 9 0.000, 0.100 502, 200 5f",
    ],
)
def test_request_time_is_found_wherever_it_was_added(read, ending):
    log = COMBINED.format(ending.format("0.250"), ending.format("90.000"))
    assert read(log, classes=RULES) == [(0, 90, "voice"), (0.75, 0.25, "bulk")]


def test_a_combined_log_may_have_iso_dates(read):
    log = COMBINED.format(" 0.250", " 90.000").replace("01/Mar/2024:", "2024-03-01T")
    log = log.replace(" +0100", "+01:00").replace(" +0000", "+00:00")
    assert read(log, classes=RULES) == [(0, 90, "voice"), (0.75, 0.25, "bulk")]


def test_a_combined_log_is_read_from_where_it_gained_request_time(read, refusal):
    before = COMBINED.format("", "").replace(" 1.000", "")
    assert "Add $request_time" in refusal(before)
    assert len(read(before * 1500 + COMBINED.format(" 0.250", " 0.500"), classes=RULES)) == 2
    assert "Left out 3,000 of 3,002 lines as not in this format, first line 1." in read.notes


def test_the_requests_of_one_second_are_spread_over_it(read):
    log = COMBINED.format(" 0.010", "").splitlines(keepends=True)[0] * 1000
    starts = np.array([start for start, _, _ in read(log, classes=RULES)])
    at_once = np.arange(1000) - np.searchsorted(starts, starts - 0.01)
    assert 9 < at_once.mean() < 11


def test_a_request_holds_no_slot_in_the_queue(read):
    log = HAPROXY + (
        "\nProxy in started.\n"
        "192.0.2.1:4 [01/Mar/2024:09:00:02.000] db db/a 500/1/2500 9 -- 1/1/0/0/0 0/0\n"
        "192.0.2.1:4 [01/Mar/2024:09:00:03.000] db db/<NOSRV> 900/-1/900 0 sQ 1/1/0/0/0 0/0\n"
    )
    assert read(log, classes=RULES) == [*FLOWS, (2, 2, "bulk"), (3, 0, "bulk")]
    assert "Left out 1 of 5 lines as not in this format, first line 4." in read.notes
    as_logged = read(log, classes=RULES, columns="wait=")
    assert [hold for _, hold, _ in as_logged] == [90, 1, 2.5, 0.9]


def test_a_request_that_never_reached_a_backend_holds_no_slot(read):
    log = ENVOY.format("").replace('"a" "h" "192.0.2.9:80"', '"a" "h" "-"')
    assert read(log, classes=RULES) == [FLOWS[0], (1, 0, "bulk")]
    assert "1 of 2 requests never reached a backend" in " ".join(read.notes)
    assert read(log, classes=RULES, columns="backend=") == FLOWS


def test_a_network_load_balancer_logs_a_connections_end(read):
    line = "tls 2.0 2024-03-01T09:0{} net/lb/1 a 192.0.2.1:4000 192.0.2.9:443 {} 2 9 9 - arn\n"
    log = line.format("0:02", 1000) + line.format("1:30", 90000)
    assert read(log, classes=["voice=192.0.2.9"], columns="path=destination")[1] == (1, 1, "voice")


@pytest.mark.parametrize(
    ("log", "cause"),
    [
        (HAPROXY.replace("/1000 ", "/+1000 "), "option logasap"),
        (CLASSIC.replace("200 200", "- -"), "does not log how long a connection lasts"),
        (lines(caddy(1709283690.5, 9 * 10**10, "/")), "--unit duration="),
        (lines({"start_time": 1, "duration": 0.25, "response_code": 200}), "--unit duration="),
    ],
)
def test_a_log_whose_durations_are_in_doubt_is_refused(refusal, log, cause):
    assert cause in refusal(log, classes=RULES)


@pytest.mark.parametrize(
    "telling", [{"request_id": "a"}, {"downstream_remote_address": "192.0.2.1:4"}, {}]
)
def test_envoys_periodic_records_are_not_flows(read, telling):
    record = {"start_time": "2024-03-01T09:00:00.000Z", "response_flags": "-", "class": "bulk"}
    kinds = [
        {} if telling else {"log_type": f"Tcp{each}"} for each in ("Periodic", "ConnectionEnd")
    ]
    log = lines(
        *(record | telling | kinds[ms > 10_000] | {"duration": ms} for ms in (10_000, 12_000))
    )
    assert read("[info] starting\n" + log) == [(0, 12, "bulk")]


def test_envoys_text_has_periodic_records_too_and_connections_may_start_together(read):
    line = '[2024-03-01T09:00:00.000Z] "- - -" 0 - 9 9 {} - "-" "-" "-" "-" "192.0.2.9:80"\n'
    log = "".join(map(line.format, (4300, 10_002, 19_998, 25_500)))
    assert [hold for _, hold, _ in read(log, classes=RULES)] == [4.3, 25.5]


def test_caddys_end_may_be_stated(read):
    assert read(LOGS["Caddy"], classes=RULES, columns="end=ts") == FLOWS


@pytest.mark.parametrize("unit", ["", "_ms"])
def test_the_shipped_files_traces_come_from_an_http_gateway(read, unit):
    terms = {"class": "bulk", "size_slots": 1, "tenant": "", "src_ip": "192.0.2.1"}
    read(lines({f"end{unit}": 9, f"duration{unit}": 1} | terms))
    assert read.gateway == "http"


INGRESS = " 89 {} [web-80] [] 192.0.2.9:80 9 0.100 200 5f"
TEXT_LOGS = {way: log for way, log in LOGS.items() if "HTTP/" in str(log) and "zip" not in way}
TEXT_LOGS["ingress-nginx"] = COMBINED.format(INGRESS.format("1.000"), INGRESS.format("90.000"))


@pytest.mark.parametrize("way", TEXT_LOGS)
def test_quotes_in_a_path_change_nothing(read, way):
    def with_paths(*paths):
        log = "".join(TEXT_LOGS[way].replace("/live/", f"/live/{path}") for path in paths)
        return read(log, classes=RULES), read.notes

    quoted = with_paths('"', r"\"a\\\"", r"\x22#22", "?q={" + '"a":"b",' * 40 + "}")
    assert quoted == with_paths(*"abcd")
    assert [hold for _, hold, name in quoted[0] if name == "voice"] == [90] * 4


@pytest.mark.parametrize(
    ("way", "agent", "quoted"),
    [
        ("nginx, with $msec", "Gecko", r"\"a\" 2.000 \\"),
        ("ingress-nginx", "Gecko", '"a" b'),
        ("Envoy", "curl", '"a" b'),
        ("Istio", "curl", 'a"'),
        ("AWS ALB", "curl", r"\"a\" b"),
        ("Traefik", '-" 1 ', 'a " b" 1 '),
    ],
)
def test_quotes_in_a_user_agent_change_nothing(read, way, agent, quoted):
    expected = read(TEXT_LOGS[way], classes=RULES), read.notes
    assert (read(TEXT_LOGS[way].replace(agent, quoted), classes=RULES), read.notes) == expected


def test_a_bracket_in_a_header_that_haproxy_captured_does_not_hide_the_path(read):
    assert read(HAPROXY.replace('"GET /live', '{Mozilla [en]} "GET /live'), classes=RULES) == FLOWS


@pytest.mark.parametrize("ending", [" {} {}", " urt={} rt={}"])
def test_request_time_may_follow_the_upstream_times_of_a_retried_request(read, ending):
    retried = ending.format("0.100, 0.200 : 0.300", "90.000")
    log = COMBINED.format(ending.format("0.100", "0.250"), retried)
    assert read(log, classes=RULES) == [(0, 90, "voice"), (0.75, 0.25, "bulk")]


def test_commas_may_separate_what_was_added_to_a_combined_log(read):
    log = COMBINED.format(" 0.100, 0.250", " 0.100, 90.000")
    assert read(log, classes=RULES) == [(0, 90, "voice"), (0.75, 0.25, "bulk")]


def test_lines_from_before_a_log_gained_msec_are_kept(read):
    log = COMBINED.format(" 0.250", " 90.000 1709283690.000")
    assert read(log, classes=RULES) == [(0, 90, "voice"), (0.75, 0.25, "bulk")]


def test_other_messages_among_nginxs_json_are_left_out(read):
    assert read(LOGS["nginx, in JSON"] + lines({"level": "warn"}), classes=RULES) == FLOWS
    assert read.notes == ("Left out 1 record of other kinds.",)


def test_requests_that_start_together_on_one_connection_are_all_flows(read):
    ends = "192.0.2.1:4000", "192.0.2.9:443"
    log = lines(
        *(envoy("09:00:00.000", ms, *ends, "HTTP/2") | {"class": "bulk"} for ms in (30, 70))
    )
    assert read(log) == [(0, 0.03, "bulk"), (0, 0.07, "bulk")]


def test_haproxys_queueing_is_not_taken_out_of_a_stated_duration(read):
    flows = read(HAPROXY, classes=RULES, columns="duration=0.5")
    assert flows == [(0, 0.5, "voice"), (1, 0.5, "bulk")]


def test_a_line_that_is_json_but_no_record_is_left_out(read):
    assert read(LOGS["nginx, in JSON"] + "404\n", classes=RULES) == FLOWS
    assert read.notes == ("Left out 1 of 3 lines as not in this format, first line 3.",)
