"""Access logs that are lines of text.

A line is cut into pieces, mostly at its double quotes, and a format says what is in some of them,
counted from 0: a pattern with named groups, or one name for the whole piece. This is several times
faster than one pattern over the line, most of which is a user agent. A prefix, such as syslog's,
may stand before the record.

A quote that a client sent would shift the pieces after it. HAProxy writes it as #22, and nginx and
AWS as \\x22, but Envoy writes it bare, and others may put a backslash before it. So a format also
lists the client's own pieces, each with a pattern for what follows the quote that really ends it.

RE2 is fastest on a pattern that is anchored, never has to look ahead, and captures at most four
groups. So the patterns for times are written that way.
"""

import re
from collections import defaultdict
from collections.abc import Sequence

from admsim.traces.formats.format import Format, names
from admsim.traces.formats.proxies import ENDS, ENVOY, host_in

Line = list[str]  # its pieces
WHOLE_LINE = -1  # in place of a piece's number

_DAY = r"\d\d/[A-Za-z]{3}/\d{4}"
_ISO = r"\d{4}-\d\d-\d\dT[\d:.]+"
_ADDRESS = r"[\d.]{7,15}|[\da-f]{0,4}:[\da-f:.]{2,40}"
_WORDS = r"(?:[^ \[][^ ]* +)*"
# Up to the first word that begins with a bracket and a digit.
_TO_BRACKET = rf"^ *{_WORDS}\[(?:[^\d ][^ ]* +{_WORDS}\[)*"
# $time_local or $time_iso8601.
_DATE = r"(?P<time_local>\d\d(?:/[A-Za-z]{3}/\d{4}:[^\]]+|\d\d-[\d-]+T[\d:]+[+-][\d:]+))\]"
_REQUEST = (1, r" (?:\d+|-) ")
_REFERRER = (3, ' "')
_LOG = Format("", {}, "http", since_1970=True, unset=("-",))

_COMMON = (
    (0, _TO_BRACKET + _DATE),
    (0, rf"(?:^| )(?P<remote_addr>{_ADDRESS}) - "),
    (1, "request"),
)
_NGINX = _LOG._replace(
    name="nginx",
    names=names(
        "end: msec time_local | duration: request_time | src_ip: remote_addr | path: request"
        "| backend: upstream_addr"
    ),
    pieces=(*_COMMON, (2, r"^ (?P<status>\d{3}) ")),
    clients_own=(_REQUEST, (3, " |$"), (5, " |$")),  # anything may have been added to the format
    hints={
        "duration": "Add $request_time to the end of nginx's log_format; "
        "for another server's log, use --pattern.",
        "end": "Add $msec to nginx's log_format for exact times.",
    },
)


def _haproxy(dated: int) -> Format:
    """The date begins the piece at `dated`, which depends on what syslog has put before it."""
    route = r"(?P<frontend_name>[^ ]+) (?P<backend_name>[^ /]+)/[^ ]+"
    # httplog's TR/Tw/Tc/Tr/Ta, or tcplog's Tw/Tc/Tt.
    timers = r"[\d-]+/[\d-]+(?:/(?P<total>[\d+-]+))+"
    queued = "nullif(string_split(timers, '/')[len(string_split(timers, '/')) // 2], '-1')"
    return _LOG._replace(
        name="HAProxy",
        names=names(
            "start: date | duration: total | wait: timers | timers: timers"
            "| src_ip: client | path: request"
        ),
        cut_at=" [",
        pieces=(
            (dated - 1, rf"(?:^| )(?P<client>{_ADDRESS}):\d+$"),
            (dated, rf"^(?P<date>{_DAY}:[\d:.]+)\] {route} (?P<timers>{timers}) "),
            # A captured header, which comes before the request, may have brackets.
            (WHOLE_LINE, rf'\[{_DAY}:[^"]*"(?P<request>[^"]*)'),
        ),
        units={"duration": "ms"},
        # Splitting is slow, and most lines need none.
        derived={
            "duration": "replace(duration, '+', 'over ')",
            "wait": f"if(starts_with(timers, '0/0/'), NULL, {queued})",
        },
        hints={"duration": "Under `option logasap` HAProxy logs no durations: turn it off."},
    )


def _envoy(name: str, timed: int) -> Format:
    """Istio puts more before the numbers, which are in the piece at `timed`."""
    addresses = (
        r"^ (?P<upstream_cluster>\S+) \S+ (?P<downstream_local_address>\S+) "
        r"(?P<downstream_remote_address>\S+)"
    )
    status = r" \d+ [^ ]+" * (timed == 2)
    return ENVOY._replace(
        name=name,
        pieces=(
            (0, rf"{_TO_BRACKET}(?P<start_time>{_ISO}Z)\] $"),
            (1, "path"),
            (timed, rf"^{status} \d+ \d+ (?P<duration>\d+|-) [\d-]+ $"),
            (timed + 5, "request_id"),
            (timed + 7, "authority"),
            (timed + 9, "upstream_host"),
            *[(timed + 10, addresses)] * (timed > 2),
        ),
        clients_own=(_REQUEST, *((timed + after, ' "') for after in (1, 3, 5))),
        duration_unit="",
        others=("duration IS NULL", ENVOY.others[1]),
    )


_UPSTREAM = (
    (6, r"^ \d+ (?P<request_time>\d+\.\d{3}) (?:\[[^ ]* )+(?P<upstream_addr>[^ \[])"),
    (6, r"\[(?P<proxy_upstream_name>[^\]]*)"),
)
_INGRESS = _NGINX._replace(
    name="ingress-nginx",
    pieces=(*_COMMON, *_UPSTREAM),
    clients_own=(_REQUEST, _REFERRER, (5, r" \d+ \d+\.\d{3} ")),
)
_TIMES = r"(?P<target>[^ ]+) (?P<times>[\d.-]+ [\d.-]+ [\d.-]+) "
_SUM = "list_sum(list_transform(string_split(duration, ' '), lambda x: greatest(0, x::DOUBLE)))"
_ELB = _LOG._replace(
    names=names("duration: times | src_ip: client | path: request | backend: target | times: times")
)
_ELB_DERIVED = {
    "src_ip": host_in("src_ip"),
    # A Lambda function is a target with no address.
    "backend": "if(times LIKE '-1%', backend, 'yes')",
}

TEXT_LOGS = (
    _haproxy(1),
    _haproxy(2),
    _INGRESS,
    # Older versions have an address in brackets before the date.
    _INGRESS._replace(pieces=((0, rf"\[{_DATE}"), *_INGRESS.pieces[1:])),
    _LOG._replace(
        name="Traefik",
        names=names(
            "start: time_local | duration: duration | src_ip: remote_addr | path: request"
            "| backend: server_url"
        ),
        pieces=(*_COMMON, (7, "router"), (9, "server_url"), (10, r"^ (?P<duration>\d+)ms\s*$")),
        clients_own=(_REQUEST, _REFERRER, (5, r' \d+ ["-]')),
        units={"duration": "ms"},
    ),
    _envoy("Envoy", 2),
    _envoy("Istio", 4),
    _envoy("Istio", 6),  # before 1.9
    _ELB._replace(
        name="AWS ALB",
        names={**_ELB.names, "end": "time", "created": "request_creation_time"},
        pieces=(
            (0, rf"^[a-z2]+ (?P<time>{_ISO}Z) [^ ]+ (?P<client>[^ ]+) {_TIMES}"),
            (1, "request"),
            (10, rf"^ ?[\d-]+ (?P<request_creation_time>{_ISO})Z"),
        ),
        clients_own=((1, ' "'), (3, r' [\w-]+ [\w.-]+ [^ "]+(?: "|$)')),
        # The three timers stop at the response's headers, and are -1 after a timeout.
        derived=_ELB_DERIVED
        | {
            "duration": f"""coalesce(
                abs(epoch(try_cast("end" AS TIMESTAMP) - try_cast(created AS TIMESTAMP))),
                try({_SUM})
            )""",
        },
    ),
    _ELB._replace(
        name="AWS Classic Load Balancer",
        names={**_ELB.names, "start": "time", "status": "status"},
        pieces=(
            (0, rf"^(?P<time>{_ISO}Z) [^ ]+ (?P<client>[^ ]+) {_TIMES}"),
            (0, r" (?P<status>[\d-]+) [\d-]+ \d+ \d+ $"),
            (1, "request"),
        ),
        derived=_ELB_DERIVED
        | {"duration": f"if(status IS NULL, 'of a TCP listener', try({_SUM})::VARCHAR)"},
        hints={"duration": "The load balancer does not log how long a connection lasts."},
    ),
    _LOG._replace(
        name="AWS NLB",
        names=names(
            "end: time | duration: connection_time | src_ip: client | src_port: client"
            "| dst_ip: destination | dst_port: destination"
        ),
        pieces=(
            (
                0,
                rf"^tls [\d.]+ (?P<time>{_ISO})Z? [^ ]+ [^ ]+ (?P<client>[^ ]+) "
                r"(?P<destination>[^ ]+) (?P<connection_time>\d+) ",
            ),
        ),
        units={"duration": "ms"},
        derived=ENDS,
    ),
)

_SECONDS = re.compile(r"(\w{1,30}[=:])?(\d{1,10}\.\d{3})[,;]?")
_CLIENTS_OWN = (0, *dict(_NGINX.clients_own))  # the first has a user's name
_ROUNDING_SECONDS = 0.001
# After a retry an upstream variable is a list, as in "0.100, 0.200 : 0.300", but still one word.
_WORD_OR_LIST = r"(?:[^ ]*(?:,| :) )*[^ ]*"


def combined_log(lines: Sequence[Line]) -> Format:
    """nginx's, with $request_time and $msec wherever these lines have them.

    $request_time is on every line, and includes any upstream time that stands beside it.
    """
    commas_separate = 2 * sum(", " in "".join(line[2::2]) for line in lines) > len(lines)
    any_word = "[^ ]*" if commas_separate else _WORD_OR_LIST
    words_in = re.compile(f"({any_word}) ").findall
    found: dict[tuple[int, int, str], list[float]] = defaultdict(list)
    for line in lines:
        for at, piece in enumerate(line):
            for place, word in enumerate(() if at in _CLIENTS_OWN else words_in(f"{piece} ")[:30]):
                if number := _SECONDS.fullmatch(word):
                    found[at, place, number[1] or ""].append(float(number[2]))
    clocks = [spot for spot in found if min(found[spot]) > 1e9]
    timers = [spot for spot in found if spot not in clocks]
    timers = [spot for spot in timers if spot[2][:-1] in ("rt", "request_time")] or timers
    if not timers:
        return _NGINX
    commonest = max(len(found[spot]) for spot in timers)
    totals = {spot: sum(found[spot]) for spot in timers if len(found[spot]) > 0.9 * commonest}
    enough = max(totals.values()) - _ROUNDING_SECONDS * commonest
    spots = {"request_time": min(spot for spot in totals if totals[spot] >= enough)}
    # A $msec that was added later than $request_time would cost the lines before it.
    if clocks and len(found[clocks[0]]) >= len(found[spots["request_time"]]):
        spots["msec"] = clocks[0]
    pieces = (
        (at, rf"^(?:{any_word} ){{{place}}}{label}(?P<{name}>\d+\.\d{{3}})")
        for name, (at, place, label) in spots.items()
    )
    return _NGINX._replace(pieces=(*_NGINX.pieces, *pieces))
