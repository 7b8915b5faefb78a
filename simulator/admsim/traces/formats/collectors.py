"""The exports of flow collectors and network sensors."""

from admsim.traces.columns import DAY_FIRST
from admsim.traces.formats.format import OTHER_KINDS, Format, names

_DIRECTIONS = "the two directions"
# The three lines that nfdump closes with: a title, column names and totals.
_NFDUMP_SUMMARY = """
    lower(start) IN ('summary', 'flows')
    OR rowid IN (SELECT rowid + 1 FROM cells WHERE lower(start) = 'flows')
"""
_NFDUMP = Format(
    "nfdump",
    {},
    "router",
    since_1970=True,
    comments=_NFDUMP_SUMMARY,
    merging_joins=_DIRECTIONS,
    hints={"dscp": "nfdump writes the ToS with -o csv-fast or -o ndjson."},
)


def _suricata(kind: str) -> Format:
    return Format(
        "Suricata",
        names(
            f"start: {kind}.start | end: {kind}.end | kind: event_type | src_ip: src_ip"
            "| dst_ip: dest_ip | src_port: src_port | dst_port: dest_port | protocol: proto"
        ),
        gateway="router",
        marks="event_type | flow_id",
        others=(f"lower(kind) <> '{kind}'", OTHER_KINDS),
        ipip=94,
    )


COLLECTORS = (
    _NFDUMP._replace(
        names=names(
            "start: ts | duration: td | end: te | src_ip: sa | dst_ip: da"
            "| src_port: sp | dst_port: dp | protocol: pr | tos: stos"
        ),
        marks="sa | da | sp | dp",
    ),
    _NFDUMP._replace(
        names=names(
            "start: firstSeen | duration: duration | end: lastSeen | src_ip: srcAddr"
            "| dst_ip: dstAddr | src_port: srcPort | dst_port: dstPort | protocol: proto"
            "| tos: srcTos tos"
        ),
        marks="srcAddr | dstAddr | srcPort | dstPort",
        units={"start": "ms", "end": "ms"},
    ),
    _NFDUMP._replace(
        names=names(
            "start: first t_first | end: last t_last | src_ip: src4_addr src6_addr"
            "| dst_ip: dst4_addr dst6_addr | src_port: src_port | dst_port: dst_port"
            "| protocol: proto | tos: src_tos"
        ),
        marks="src4_addr | src6_addr | dst4_addr | dst6_addr | src_tos | t_first",
    ),
    Format(
        "pmacct",
        names(
            "start: timestamp_start | end: timestamp_end | src_ip: src_ip ip_src"
            "| dst_ip: dst_ip ip_dst | src_port: src_port port_src | dst_port: dst_port port_dst"
            "| protocol: protocol ip_proto | tos: tos"
        ),
        gateway="router",
        marks="timestamp_start packets | timestamp_start tos | timestamp_start ip_proto"
        "| timestamp_start src_ip dst_ip",
        since_1970=True,
        may_hold_dscp_as_tos=True,
        ipip=94,
        merging_joins=_DIRECTIONS,
    ),
    Format(
        "Zeek",
        names(
            "start: ts | duration: duration | src_ip: id.orig_h | dst_ip: id.resp_h"
            "| src_port: id.orig_p | dst_port: id.resp_p | protocol: ip_proto proto"
        ),
        gateway="router",
        marks="id.orig_h | id.resp_h | id.orig_p | id.resp_p | conn_state",
        unset=("-", "unknown_transport"),
        comments="start SIMILAR TO '#(.*separator|.*_field|path|open|fields|types|close).*'",
        omits_zero_duration=True,
    ),
    Format(
        "AWS VPC",
        names(
            "start: start | end: end | kind: log-status | action: action"
            "| src_ip: srcaddr | dst_ip: dstaddr"
            "| src_port: srcport | dst_port: dstport | protocol: protocol"
        ),
        gateway="router",
        marks="srcaddr dstaddr | interface-id | log-status",
        since_1970=True,
        unset=("-",),
        others=(
            "upper(kind) IN ('NODATA', 'SKIPDATA') OR upper(action) = 'REJECT'",
            "of rejected packets or of no data",
        ),
        merging_joins="the directions and capture windows",
        headers=(
            "version account-id interface-id srcaddr dstaddr srcport dstport protocol "
            "packets bytes start end action log-status",
        ),
        signature={"version": r"\d+", "log-status": "OK|NODATA|SKIPDATA"},
    ),
    Format(
        "Argus",
        names(
            "start: StartTime | duration: Dur | end: LastTime | kind: Proto | src_ip: SrcAddr"
            "| dst_ip: DstAddr | src_port: Sport | dst_port: Dport | protocol: Proto | tos: sTos"
        ),
        gateway="router",
        marks="SrcAddr | DstAddr | Sport | Dport | sTos | TotPkts | StartTime Dur Proto",
        since_1970=True,
        # Where the ports would be, ESP has its security parameter index.
        derived={
            port: f"if(lower(kind) = 'esp', '0', {port})" for port in ("src_port", "dst_port")
        },
        # Its own status reports, and frames that are not IP.
        others=(
            "lower(kind) IN ('man', 'arp', 'rarp', 'llc', 'lldp', 'ipx/spx', 'decnet', 'loop')",
            OTHER_KINDS,
        ),
        ipip=94,
        hints={
            "start": "ra writes whole times with -u.",
            **dict.fromkeys(("src_port", "dst_port"), "ra writes ports as numbers with -n."),
        },
    ),
    Format(
        "SiLK",
        names(
            "start: sTime | duration: duration dur | end: eTime | src_ip: sIP | dst_ip: dIP"
            "| src_port: sPort | dst_port: dPort | protocol: protocol pro"
        ),
        gateway="router",
        marks="sIP | dIP | sPort | dPort",
        since_1970=True,
        merging_joins=_DIRECTIONS,
    ),
    _suricata("flow"),
    _suricata("netflow")._replace(merging_joins=_DIRECTIONS),
    Format(
        "CICFlowMeter",
        names(
            "start: Timestamp | duration: Flow_Duration | src_ip: Src_IP Source_IP"
            "| dst_ip: Dst_IP Destination_IP | src_port: Src_Port Source_Port"
            "| dst_port: Dst_Port Destination_Port | protocol: Protocol"
            "| rate: Flow_Pkts/s Flow_Packets/s"
        ),
        gateway="router",
        marks="Flow_Duration Flow_ID | Flow_IAT_Mean | Flow_Byts/s | Flow_Bytes/s | Flow_Pkts/s",
        units={"start": DAY_FIRST, "duration": "us"},
        # The Java program writes microseconds, and the one on PyPI seconds in most versions. A
        # duration in seconds, times the packets a second, gives the packets of a flow.
        duration_unit="""if(coalesce(
            min(nullif(try_cast(duration AS DOUBLE) * try_cast(rate AS DOUBLE), 0))
                FILTER (duration NOT LIKE '-%') < 5e5,
            bool_or(try_cast(duration AS DOUBLE) % 1 <> 0)
        ), 's', 'us')""",
        caution=(
            r"bool_and(start SIMILAR TO '[\d/]+ (0?[1-9]|1[0-2]):[\d:]+')",
            "No start has AM, PM or an hour past 12. Some versions of CICFlowMeter drop the AM or "
            "PM, which puts flows 12 hours out of place: check the span.",
        ),
    ),
)
