"""The logs of HTTP and TCP proxies that name their fields, as JSON does."""

from admsim.traces.formats.format import OTHER_KINDS, PLAIN, Format, names


def host_in(field: str) -> str:
    """SQL for the host of 192.0.2.1:80 or [2001:db8::1]:80. A unix socket has none."""
    without_port = rf"regexp_replace({field}, '^([\d.]+):\d+$', '\1')"
    return rf"regexp_extract({without_port}, '^\[?([[:xdigit:].:]+)(\]|$)', 1)"


def port_in(field: str) -> str:
    return rf"regexp_extract({field}, '^([\d.]+|\[.*\]):(\d+)$', 2)"


ENDS = {
    **{field: host_in(field) for field in ("src_ip", "dst_ip")},
    **{field: port_in(field) for field in ("src_port", "dst_port")},
}
_TERMS = "class: class traffic_class | size: size_slots | tenant: tenant"
_MS = "try_cast(cells.duration AS DOUBLE)"
_ANY_FRACTION = "bool_or(try_cast(duration AS DOUBLE) % 1 <> 0)"

ENVOY = Format(
    "Envoy",
    names(
        f"start: start_time timestamp | duration: duration | {_TERMS}"
        "| src_ip: downstream_remote_address | src_port: downstream_remote_address"
        "| dst_ip: downstream_local_address | dst_port: downstream_local_address"
        "| protocol: protocol | path: path x-envoy-origin-path | backend: upstream_host"
        "| kind: access_log_type log_type type | request_id: stream_id request_id x-request-id"
        "| connection: connection_id downstream_remote_address"
        "| request: path x-envoy-origin-path | upstream: upstream_host | http: protocol"
    ),
    "http",
    marks="response_flags | upstream_cluster | upstream_service_time | access_log_type"
    "| downstream_remote_address | downstream_local_address",
    units={"duration": "ms"},
    duration_unit=f"if({_ANY_FRACTION}, NULL, 'ms')",
    unset=("-",),
    derived={
        **ENDS,
        "protocol": "if(protocol = 'HTTP/3', 'udp', 'tcp')",
        "stream": "hash(start, coalesce(request_id, upstream), connection, request)",
        # One HTTP connection may carry several requests at once.
        "has_id": "request_id NOT NULL OR connection NOT NULL AND coalesce(request, http) IS NULL",
    },
    # With access_log_flush_interval, a stream is logged again and again while it lasts. Without
    # an id, only a duration of whole seconds gives such a record away.
    interim=f"""has_id OR {_MS} > 900 AND {_MS} < try_cast(last.duration AS DOUBLE)
        AND abs({_MS} - round({_MS}, -3)) < least(100, 15 + {_MS} / 2000)""",
    others=(
        "kind SIMILAR TO '(Tcp|Udp|Downstream|Upstream).*(Periodic|Start|Connected|Ready|ished)'"
        "OR start IS NULL AND duration IS NULL",
        "that do not end a stream",
    ),
)

PROXIES = (
    ENVOY,
    ENVOY._replace(marks="response_code | upstream_host", only_json=True),
    # What the shipped nginx and HAProxy files write.
    PLAIN._replace(
        name="a gateway's trace",
        gateway="http",
        marks="end class size_slots tenant src_ip | end_ms class size_slots tenant src_ip",
        only_json=True,
        is_generic=False,
    ),
    Format(
        "nginx",
        names(
            "end: msec time_iso8601 time_local timestamp time | duration: request_time"
            f"| {_TERMS} | src_ip: remote_addr | path: request_uri uri request path"
            "| backend: upstream_addr"
        ),
        "http",
        marks="request_time msec | request_time time_local | request_time time_iso8601"
        "| request_time remote_addr | request_time body_bytes_sent"
        "| request_time upstream_response_time",
        since_1970=True,
        unset=("-",),
        derived={"src_ip": host_in("src_ip")},
        others=('"end" IS NULL AND duration IS NULL', OTHER_KINDS),
    ),
    Format(
        "Caddy",
        names(
            "end: ts | duration: duration latency | msg: msg | logger: logger | path: request.uri"
            "| src_ip: request.client_ip request.remote_ip request.remote_addr"
        ),
        "http",
        marks="ts request.uri | ts request.proto | ts request.remote_ip",
        # Whole numbers come from a duration_format other than the default.
        duration_unit=f"""if(
            {_ANY_FRACTION} OR coalesce(max(try_cast(duration AS DOUBLE)), 0) < 1000, 's', NULL
        )""",
        since_1970=True,
        derived={"src_ip": host_in("src_ip")},
        # A failed request is in the error log too, with the same fields.
        others=(
            "msg NOT ILIKE 'handled request' AND coalesce(logger, '') NOT ILIKE 'http.log.access%'",
            OTHER_KINDS,
        ),
    ),
    Format(
        "Traefik",
        names(
            "start: StartUTC StartLocal | duration: Duration | path: RequestPath"
            "| src_ip: ClientHost | backend: ServiceAddr ServiceURL ServiceURL.Host BackendAddr"
        ),
        "http",
        marks="OriginDuration | DownstreamStatus | RouterName | entryPointName"
        "| StartUTC RequestPath | StartUTC ClientHost",
        units={"duration": "ns"},
        unset=("-",),
        derived={"src_ip": host_in("split_part(src_ip, ',', 1)")},
        others=("start IS NULL AND duration IS NULL", OTHER_KINDS),
    ),
)
